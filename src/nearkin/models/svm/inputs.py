"""From a user's rows, labels and weights to what the machines are trained on."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin._base import Array, Floats
from nearkin.metrics import make_metric
from nearkin.metrics.points import Points, SparseRows, flat
from nearkin.models import targets
from nearkin.models.inputs import read_queries, read_rows
from nearkin.search.checks import checked_points

# Rows are read as for this distance: finite numbers, dense or sparse.
_NUMBERS = make_metric("euclidean", 2, None)
_MOST_CLASSES = 1000


def read_points(estimator: Any, X: ArrayLike, is_training: bool) -> Points:
    if is_training:
        return as_points(read_rows(estimator, X, _NUMBERS)[0], "rows")
    return as_points(read_queries(estimator, X, _NUMBERS), "queries")


def as_points(table: Any, what: str) -> Points:
    """Finite float64 values, dense or sparse. Errors call the table `what`."""
    points = checked_points(table, what, _NUMBERS, threads=1, offers_metrics=False)
    return points if isinstance(points, SparseRows) else points.astype(np.float64, copy=False)


def check_precomputed(rows: Points) -> None:
    if isinstance(rows, SparseRows):
        raise TypeError("Sparse precomputed kernels are not supported. Give X.toarray().")
    if rows.shape[0] != rows.shape[1]:
        raise ValueError(
            "With kernel='precomputed', X must be a square matrix of the kernel values between "
            f"the training rows, but its shape is {rows.shape}."
        )


def check_magnitude(rows: Points) -> None:
    values = flat(rows)[1]
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if largest > 1e140 or 0 < largest < 1e-140:
        raise ValueError(
            f"The squares of values near {largest:.0e} do not fit in float64. Scale the columns, "
            "as with TableEncoder."
        )


def choose_gamma(gamma: str | float, rows: Points) -> float:
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / rows.shape[1]
    values, size = flat(rows)[1], len(rows) * rows.shape[1]
    mean = values.sum() / size
    parts = np.array_split(values, 1 + len(values) // (1 << 16))  # no copy of the whole table
    squares = sum(np.square(part - mean).sum() for part in parts) + (size - len(values)) * mean**2
    return float(len(rows) / squares) if squares > 1e-300 * len(rows) else 1.0


def read_classes(
    y: ArrayLike, sample_weight: ArrayLike | None, class_weight: Any, n_rows: int
) -> tuple[Array, Array, Floats, Floats]:
    """The classes, each row's position among them, each class's factor, and each row's weight."""
    given = targets.flatten_single_output(targets.check_targets(y, n_rows))
    if given.ndim != 1:
        raise ValueError(
            f"y should be a 1d array, but its shape is {given.shape}. For several outputs, put "
            "SVC in scikit-learn's MultiOutputClassifier."
        )
    weights = targets.check_sample_weight(sample_weight, n_rows)
    (classes,), (voters,) = targets.class_voters(given, weights, class_weight)
    if len(classes) > _MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, but SVC trains a machine for each pair of them and "
            f"takes up to {_MOST_CLASSES:,}. Use KNeighborsClassifier, or a regressor for numbers."
        )
    labels, weights = voters.labels, np.ones(n_rows) if weights is None else weights
    assert labels is not None
    factors = targets.class_multipliers(voters)
    return classes, labels, factors, weights * factors[labels]


def row_bounds(C: float, weights: Floats, labels: Array) -> Floats:
    """The most that each row's coefficient may be."""
    with np.errstate(over="ignore"):
        bounds = np.multiply(C, weights, out=np.zeros(len(weights)), where=weights > 0)
    if len(np.unique(labels[bounds > 0])) < 2:
        raise ValueError(
            "SVC needs rows of at least two classes, but those with a weight above 0 are all of "
            "one class. Check y, sample_weight and class_weight."
        )
    return bounds
