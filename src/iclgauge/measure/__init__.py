"""Measurements of models: risk, stability, influence, curvature and shift."""
