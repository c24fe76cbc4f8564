"""Many trainings at once: cells, their store, executors, and the paper's experiments."""
