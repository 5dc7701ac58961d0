"""Nearest-neighbour search and voting over shards."""
