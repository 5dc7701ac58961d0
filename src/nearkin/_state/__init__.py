"""A fitted model as plain values: what an estimator hands to the model file, and takes back."""
