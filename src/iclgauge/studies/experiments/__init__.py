"""The paper's experiments. Each is a grid, its charts, and the rules for its verdicts."""
