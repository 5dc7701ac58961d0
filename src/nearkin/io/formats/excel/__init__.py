"""Spreadsheets: reading every common format, and writing .xlsx."""
