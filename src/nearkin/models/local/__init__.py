"""Locally weighted regression (loess): a polynomial that is fitted anew around each query.

``regressor`` holds the estimator. It checks its arguments with ``settings`` and scales its rows
with ``scaled_rows``. Its ``smoother`` then predicts a tile of queries at a time, in three steps:

1. ``candidates`` finds rows that include each query's neighbourhood, without sorting them.
2. ``window`` turns their distances into weights. ``kth_smallest`` finds the radius for that.
3. ``least_squares`` fits the polynomial under those weights.

The other modules run the smoother over its own training rows. ``residuals`` computes robustness
weights and standard errors, ``selection`` chooses the span and the ridge penalty, and ``stability``
warns of fits that cannot be trusted. ``query_groups`` sets up leave-one-out, and ``stored_model``
saves and loads. ``interpolation`` has a second smoother, which fits exactly only on a grid.
"""
