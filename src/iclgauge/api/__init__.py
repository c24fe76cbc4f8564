"""The public functions: each composes a pipeline with its report."""
