"""The commands that run many trainings: the paper's experiments, and the user's grids."""
