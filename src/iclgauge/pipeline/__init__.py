"""The audit as a few stages, and the run folder."""
