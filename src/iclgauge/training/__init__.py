"""One training loop, for one model or many replicas."""
