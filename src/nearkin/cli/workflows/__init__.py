"""The steps of each command, between reading its input and printing its result."""
