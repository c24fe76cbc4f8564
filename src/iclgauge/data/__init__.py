"""Files, series and built-in tasks, turned into episodes and splits. Imports no torch."""
