"""Rows in, neighbours out. Nothing here sees a label."""
