"""Choosing a model, and judging the choice."""
