"""The linear systems of an RBF network."""
