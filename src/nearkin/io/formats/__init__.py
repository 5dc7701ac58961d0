"""One module for each file format. A reader gives cells as text, which `parsing` interprets."""
