"""One module for each file format. A reader gives cells, whose meaning `parsing` finds."""
