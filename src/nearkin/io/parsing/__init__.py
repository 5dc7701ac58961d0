"""From cells as they were typed to a header, column kinds and values."""
