"""A table on a cluster: its blocks of rows, and their targets, encoding and folds."""
