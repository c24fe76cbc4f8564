"""Figures, HTML and terminal summaries, drawn from result records alone."""
