"""Measures whether later rows are harder to predict from earlier ones than from any others.

If they are, random folds flatter a model: they let it see the future. The real model is too slow
to fit again only for a warning, so a few randomised trees stand in for it. They need no scaling or
encoding and find the columns that matter, and like a neighbour they cannot follow a trend beyond
their training rows.

The latest rows are predicted twice: once from the earlier rows only, and once with the help of
other late rows, as in a random fold. The two losses of each row are then compared in pairs.
"""

import numpy as np

from nearkin._typing import Array, Floats

_MAX_ROWS, _MAX_COLUMNS, _MAX_CLASSES = 2500, 40, 10
_N_TREES, _N_PARTS = 8, 3
_LATE_SHARE = 0.3
_MIN_LATE_ROWS = 15
# Less than this is not worth a warning, or may be chance.
_MIN_RATIO, _MIN_STANDARD_ERRORS = 1.15, 4.0
_MIN_BRIER_GAP = 0.05  # if no late row is of a rare class by chance, both losses are tiny


def later_rows_are_harder(times: Floats, X: Floats, y: Array, is_classification: bool) -> bool:
    """Return whether the latest rows' error is clearly larger without rows of their own time.

    `X` holds the other columns, as numbers and category codes. It and `times` may have NaN.
    """
    random = np.random.default_rng(0)
    rows = random.permutation(np.flatnonzero(~np.isnan(times)))[:_MAX_ROWS]
    X, times = X[rows], times[rows]
    targets = _targets(y[rows], is_classification)
    is_late = times >= np.quantile(times, 1 - _LATE_SHARE, method="higher")
    late, early = np.flatnonzero(is_late), np.flatnonzero(~is_late)
    if len(late) < _MIN_LATE_ROWS or len(early) < len(late):
        return False
    X = np.column_stack([_ranks(times), _strongest_columns(X, targets)]).astype(np.float32)
    timeless = X * (np.arange(X.shape[1]) > 0)

    # By the time, a tree follows the last few rows, which may be odd by chance. So try without it.
    forward = min((_losses(each, targets, early, late) for each in (X, timeless)), key=np.sum)
    mixed = np.empty(len(late))
    for part in np.array_split(np.arange(len(late)), _N_PARTS):
        others = np.delete(np.arange(len(rows)), late[part])
        mixed[part] = _losses(X, targets, others, late[part])
    if is_classification and forward.mean() - mixed.mean() < _MIN_BRIER_GAP:
        return False
    # Absolute misses, since a few large squares would hide a clear difference in their variance.
    gaps = np.sqrt(forward) - np.sqrt(mixed)
    is_clear = gaps.mean() > _MIN_STANDARD_ERRORS * gaps.std() / np.sqrt(len(gaps))
    return bool(is_clear and forward.mean() > _MIN_RATIO**2 * mixed.mean())


def _targets(y: Array, is_classification: bool) -> Floats:
    """Return a column for a number, or one for each of the commonest classes."""
    if is_classification:
        _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        return (codes[:, None] == np.argsort(-counts)[:_MAX_CLASSES]).astype(np.float64)
    values = y.astype(np.float64)[:, None]
    values = values / (np.abs(values).max() or 1)
    values -= values.mean()
    return values / (values.std() or 1)


def _ranks(values: Floats) -> Array:
    """Return ranks, with NaN last. Trees cut evenly over a range, and in float32."""
    return np.searchsorted(np.sort(values), values)


def _strongest_columns(X: Floats, targets: Floats) -> Array:
    """Return the ranks of the columns that go most with the target."""
    ranks = np.reshape(list(map(_ranks, X.T)), X.T.shape).T
    centered = ranks - ranks.mean(axis=0)
    strength = np.abs(centered.T @ targets).max(axis=1) / np.maximum(centered.std(axis=0), 1e-9)
    return ranks[:, np.argsort(-strength)[:_MAX_COLUMNS]]


def _losses(X: Array, targets: Floats, train: Array, test: Array) -> Floats:
    """Return the squared error on each test row of a few trees fitted on the training rows."""
    from sklearn.tree import ExtraTreeRegressor  # most tables have no time, and never need it

    trees = (
        ExtraTreeRegressor(min_samples_leaf=2, random_state=seed).fit(X[train], targets[train])
        for seed in range(_N_TREES)
    )
    predictions = np.mean([tree.predict(X[test]) for tree in trees], axis=0)
    return np.square(predictions.reshape(len(test), -1) - targets[test]).sum(axis=1)
