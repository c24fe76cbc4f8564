"""Measure how far an in-context learner can be trusted on data unlike its training data."""
