"""Interprets cells of text: finds the header, infers each column's kind and parses values."""
