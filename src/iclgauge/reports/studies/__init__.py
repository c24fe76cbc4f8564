"""Charts and terminal summaries of sweeps and reproductions."""
