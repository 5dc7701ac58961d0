"""The estimators that are built on a neighbour search, under scikit-learn's names.

`base` builds the index, `queries` adds the search methods, and `predictors` adds `fit` and
`predict` for classes and numbers. The public classes are in `unsupervised`, `classification`,
`regression`, `graph` and `outlier_factor`. The arithmetic of a prediction is in `voting`, and that
of an outlier factor in `reachability`.
"""
