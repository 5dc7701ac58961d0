"""Writes new values into a column as its other cells are typed: the reverse of `parsing`."""
