"""Data frames to numbers: column kinds, missing values and scaling."""
