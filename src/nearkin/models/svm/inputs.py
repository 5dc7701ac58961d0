"""Checks the rows, targets and weights of an SVM, and derives gamma and each row's C."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin._typing import Array, Floats
from nearkin.metrics import make_metric
from nearkin.metrics.points import Points, SparseRows, flat
from nearkin.models.common import validation_y
from nearkin.models.common.extreme_values import largest_columns, warn_of_extreme_targets
from nearkin.models.common.validation_x import read_queries, read_rows
from nearkin.preprocessing.extreme_detection import find_extremes, suspect_columns
from nearkin.search.validation import checked_points

# Rows are read as for this distance: finite numbers, dense or sparse.
NUMBERS = make_metric("euclidean", 2, None)
_MAX_CLASSES = 1000
_MAX_VARIANCE_INFLATION = 1e4  # by extreme values; beyond it, gamma="scale" leaves them out
_SAMPLE_ROWS = 256


def read_points(model: Any, X: ArrayLike, is_training: bool, is_raw: bool) -> Points:
    """Return the rows or queries in X. `is_raw` lets NaN and infinity pass, for a user's kernel."""
    table = read_rows(model, X, NUMBERS)[0] if is_training else read_queries(model, X, NUMBERS)
    if not is_raw:
        return as_points(table, "rows" if is_training else "queries")
    return table if isinstance(table, SparseRows) else np.ascontiguousarray(table, np.float64)


def as_points(table: Any, what: str) -> Points:
    """Return finite float64 rows, dense or sparse. An error calls the table `what`."""
    points = checked_points(table, what, NUMBERS, threads=1, suggest_metrics=False)
    return points if isinstance(points, SparseRows) else points.astype(np.float64, copy=False)


def check_precomputed(rows: Points) -> None:
    """Raise an error unless the rows are a dense, square kernel matrix."""
    if isinstance(rows, SparseRows):
        raise TypeError("Sparse precomputed kernels are not supported. Give X.toarray().")
    if rows.shape[0] != rows.shape[1]:
        raise ValueError(
            "With kernel='precomputed', X must be a square matrix of the kernel values between "
            f"the training rows, but its shape is {rows.shape}."
        )


def check_magnitude(rows: Points, what: str = "the columns, as with TableEncoder") -> None:
    """Raise ValueError if the square of the largest value would overflow or underflow."""
    values = flat(rows)[1]
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if largest > 1e140 or 0 < largest < 1e-140:
        raise ValueError(
            f"The squares of values near {largest:.0e} do not fit in float64. Scale {what}."
        )


def choose_gamma(gamma: str | float, rows: Points, kernel: str) -> float:
    """Return gamma as a number, computing "scale" or "auto" from the rows."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / rows.shape[1]
    values, size = flat(rows)[1], len(rows) * rows.shape[1]
    variance = _variance(values, size)
    # Under these kernels a row with a fill value is merely far away, unless it sets gamma.
    may_be_inflated = kernel in ("rbf", "laplace") and not _is_plain_spread(rows, variance)
    if may_be_inflated and (is_far := _are_far_values(rows)).any():
        of_others = _variance(values[~is_far], size - np.count_nonzero(is_far))
        if variance > _MAX_VARIANCE_INFLATION * of_others > 0:
            variance = of_others
    return 1 / (rows.shape[1] * variance) if rows.shape[1] * variance > 1e-300 else 1.0


def _is_plain_spread(rows: Points, variance: float) -> bool:
    """Return True if some values that cannot be far are spread enough to rule out inflation."""
    if isinstance(rows, SparseRows):
        return False
    with np.errstate(all="ignore"):
        plain = np.delete(rows[:: 1 + len(rows) // _SAMPLE_ROWS], suspect_columns(rows), axis=1)
    if plain.shape[1] == rows.shape[1]:
        return True
    squares = _variance(plain.ravel(), plain.size) * plain.size if plain.size else 0.0
    return variance * rows.size <= _MAX_VARIANCE_INFLATION * squares


def _are_far_values(rows: Points) -> Array:
    """Return which of the stored values lie far from the rest of their column."""
    if isinstance(rows, SparseRows):
        (columns, table), is_far = largest_columns(rows), np.zeros(rows.size, bool)
        for each in find_extremes(table):
            is_far |= (rows.matrix.indices == columns[each.column]) & each.matches(rows.matrix.data)
        return is_far
    cells = np.zeros(rows.shape, bool)
    for each in find_extremes(rows):
        cells[:, each.column] = each.matches(rows[:, each.column])
    return cells.ravel()


def _variance(values: Floats, size: int) -> float:
    """Return the variance of `size` numbers: these values, and zeros for the rest."""
    mean = values.sum() / size
    parts = np.array_split(values, 1 + len(values) // (1 << 16))  # no copy of the whole table
    squares = sum(np.square(part - mean).sum() for part in parts) + (size - len(values)) * mean**2
    return float(squares / size)


def _read_one_output(y: ArrayLike, n_rows: int, estimator: str, wrapper: str) -> Array:
    given = validation_y.flatten_single_output(validation_y.check_targets(y, n_rows))
    if given.ndim != 1:
        raise ValueError(
            f"y should be a 1d array, but its shape is {given.shape}. For several outputs, put "
            f"{estimator} in scikit-learn's {wrapper}."
        )
    return given


def read_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """Return each row's weight, which is 1 by default."""
    weights = validation_y.check_sample_weight(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights


def read_numbers(y: ArrayLike, weights: Floats) -> Floats:
    """Return the targets of a regression."""
    given = _read_one_output(y, len(weights), "SVR", "MultiOutputRegressor")
    targets = validation_y.regression_targets(given, weights).targets
    assert targets is not None
    warn_of_extreme_targets(targets, weights)
    check_magnitude(targets[weights > 0], "y, as with TransformedTargetRegressor")
    return targets[:, 0]


def read_classes(
    y: ArrayLike, sample_weight: ArrayLike | None, class_weight: Any, n_rows: int
) -> tuple[Array, Array, Floats, Floats]:
    """Return the classes, each row's position among them, the class weights and the row weights.

    A row's weight is its sample weight times its class's weight.
    """
    given = _read_one_output(y, n_rows, "SVC", "MultiOutputClassifier")
    weights = validation_y.check_sample_weight(sample_weight, n_rows)
    (classes,), (targets,) = validation_y.class_targets(given, weights, class_weight)
    if len(classes) > _MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, but SVC trains a machine for each pair of them and "
            f"takes up to {_MAX_CLASSES:,}. Use KNeighborsClassifier, or a regressor for numbers."
        )
    labels, weights = targets.labels, np.ones(n_rows) if weights is None else weights
    assert labels is not None
    factors = validation_y.class_multipliers(targets)
    return classes, labels, factors, weights * factors[labels]


def per_sample_C(C: float, weights: Floats) -> Floats:
    """Return C times each row's weight, which is the upper bound on its dual coefficient."""
    with np.errstate(over="ignore"):
        C_per_sample = np.multiply(C, weights, out=np.zeros(len(weights)), where=weights > 0)
    if not C_per_sample.any():
        raise ValueError("C times sample_weight rounds to zero for all rows. Raise one of them.")
    return C_per_sample


def check_two_classes(labels: Array) -> None:
    """Raise ValueError unless the labels of the rows that have weight are of several classes."""
    if len(np.unique(labels)) < 2:
        raise ValueError(
            "SVC needs rows of at least two classes, but those with a weight above 0 are all of "
            "one class. Check y, sample_weight and class_weight."
        )
