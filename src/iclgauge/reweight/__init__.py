"""Sample weights toward a target, and the choice among them."""
