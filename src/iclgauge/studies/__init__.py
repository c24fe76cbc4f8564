"""Sweeps, their executors and store, and the paper's experiments."""
