"""Neighbours to answers."""
