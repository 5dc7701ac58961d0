"""The estimators on a neighbour search, with scikit-learn's names."""
