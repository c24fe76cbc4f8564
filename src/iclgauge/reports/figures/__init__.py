"""The report's figures, drawn with matplotlib's Figure API and no global state."""
