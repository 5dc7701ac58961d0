"""Metric learning: how much each column should count in a distance.

`training_set` checks the input of a fit and turns its targets into columns of numbers.
`feature_transform` turns the table into coordinates on comparable scales. `loss` is a smooth
leave-one-out error as a function of the column weights, and `optimize` minimises it to give a
`LearnedMetric`. `scales` learns a richer kernel from the same `leave_one_out` error.
`FeatureWeighter` and the automatic models share these steps and `base`.
"""
