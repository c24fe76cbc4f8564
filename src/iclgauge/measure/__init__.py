"""Measurements, each written once against the learner interface."""
