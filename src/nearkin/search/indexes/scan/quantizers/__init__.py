"""Bounds on distances, from 8-bit codes."""
