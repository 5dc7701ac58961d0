"""The automatic models, which take a raw table and choose everything themselves.

`base` holds the steps of a fit. `folds` splits the rows, and `cross_fit` learns the distances and
fits the `members` on each fold's training rows, which gives out-of-fold scores. Those scores alone
decide the `blending` weights, the target transform, the calibration of probabilities, and the
`conformal` sets and intervals. An interval's width comes from `residual_scale`, by way of
`knn_distance` and `local_noise`. The blend's members are then refitted on all rows.
"""
