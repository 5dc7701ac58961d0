"""Imputation from the nearest rows: `donors` finds and averages them, for `KNNImputer`."""
