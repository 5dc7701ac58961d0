"""Validation of X: from what a user passes to the rows and queries that a distance can read."""

from numbers import Real
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe
from scipy import sparse
from sklearn.utils._param_validation import HasMethods, Hidden, Interval
from sklearn.utils.validation import validate_data

from nearkin._amounts import MAX_EXACT_INTEGER
from nearkin._estimator import ModelInfo
from nearkin._typing import Array
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.geodesic import GeodesicMetric
from nearkin.metrics.points import Points, SparseRows
from nearkin.metrics.registry import default_metric
from nearkin.models.common.column_order import (
    Names,
    column_names,
    warn_of_column_order,
    warn_of_other_order,
)
from nearkin.preprocessing import Kind, read_table
from nearkin.preprocessing.codebook import set_feature_names
from nearkin.preprocessing.precision import warn_of_rounded_integers
from nearkin.preprocessing.table import check_no_vectors
from nearkin.search.mapped import UnverifiedMmap, mapping_of

# What scikit-learn's validation lets through to `make_metric`, for every estimator with a distance.
METRIC_CONSTRAINTS: dict[str, Any] = {
    "metric": [str, callable, HasMethods("pairwise"), Hidden(Metric)],
    "p": [Interval(Real, 0, None, closed="both"), None],
    "metric_params": [dict, None],
}


def read_rows(estimator: Any, X: Any, metric: Metric) -> tuple[Points, Metric]:
    """Return the validated training rows, and the distance adapted to their columns.

    The number and the names of the columns are recorded on `estimator`.
    """
    warn_of_column_order(X, metric, getattr(estimator, "metric_params", None))
    if metric.input_kind is not InputKind.TABLE:
        rows = _read_numbers(estimator, X, metric, reset=True)
        note_nontext_names(estimator, column_names(X))
        if isinstance(metric, GeodesicMetric):
            _check_same_columns(estimator, metric.unlabeled_names)
        return rows, metric
    table = read_table(X)
    check_no_vectors(table)
    set_feature_names(estimator, table)
    metric = metric.for_table(table)
    assert metric.codebook is not None
    return metric.codebook.codes(table), metric


def note_nontext_names(estimator: Any, names: Names | None) -> None:
    """Record column names that are not text, such as years, which scikit-learn does not check."""
    vars(estimator).pop("_column_names", None)
    if names and not hasattr(estimator, "feature_names_in_"):
        estimator._column_names = names


def read_queries(estimator: Any, X: Any, metric: Metric) -> Points:
    """Return the validated queries, whose columns must match those of the training rows."""
    if metric.codebook:
        return metric.codebook.codes(metric.codebook.read(X, estimator))
    ready = _ready_queries(estimator, X)
    if ready is not None:
        return ready
    queries = _read_numbers(estimator, X, metric, reset=False)
    if fitted_names := getattr(estimator, "_column_names", None):
        warn_of_other_order(column_names(X), "the queries", fitted_names, "the training rows")
    return queries


def _ready_queries(estimator: Any, X: Any) -> Array | None:
    """Return `X` as an array if it needs none of scikit-learn's checks, and otherwise None.

    Those checks take longer than a small search.
    """
    if (names := getattr(estimator, "feature_names_in_", None)) is not None:
        is_frame = is_pandas_dataframe(X) or is_polars_dataframe(X)
        if not is_frame or len(X) != 1 or list(X.columns) != names.tolist():
            return None
        X = X.to_numpy()
        if X.dtype == np.float64 and not np.abs(X).max() < MAX_EXACT_INTEGER:
            return None  # an integer column may have been rounded
    is_numbers = type(X) is np.ndarray and X.dtype.kind in "fiu"
    if not is_numbers or X.shape[1:] != (estimator.n_features_in_,) or not len(X):
        return None
    warn_of_rounded_integers(X, "X")
    return X


def tag_inputs(tags: Any, metric: Any) -> Any:
    """Set and return scikit-learn's input tags for an estimator with this `metric` argument."""
    distance = default_metric(metric)
    tags.input_tags.pairwise = tags.input_tags.positive_only = (
        distance.input_kind is InputKind.DISTANCES
    )
    tags.input_tags.allow_nan = distance.allows_nan
    tags.input_tags.string = distance.input_kind is InputKind.TABLE
    tags.input_tags.sparse = distance.allows_sparse
    return tags


def _read_numbers(estimator: Any, X: Any, metric: Metric, reset: bool) -> Points:
    is_distances = metric.input_kind is InputKind.DISTANCES
    if is_distances and sparse.issparse(X) and X.format in ("bsr", "dia", "dok"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported due to its handling of "
            "explicit zeros. Build the distances as a CSR matrix."
        )
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    try:
        points = validate_data(
            estimator, X, accept_sparse="csr", ensure_all_finite=False, reset=reset
        )
    except ValueError as error:
        if "could not convert string" in str(error):
            check_no_text(X, hasattr(estimator, "metric"))
        raise
    if points.dtype == object:  # Polars' text gets this far
        check_no_text(X, hasattr(estimator, "metric"))
    # The rows of a model file are not read until their first use.
    if not isinstance(mapping_of(points), UnverifiedMmap):
        warn_of_rounded_integers(X, "X")
    return SparseRows.of(points) if sparse.issparse(points) else points


def _check_same_columns(estimator: Any, unlabeled_names: tuple[Any, ...]) -> None:
    names = getattr(estimator, "feature_names_in_", ())
    for ours, theirs in zip(names, unlabeled_names, strict=False):
        if isinstance(theirs, str) and theirs != ours:
            raise ValueError(
                f"unlabeled in metric_params has the column {theirs!r} where X has {ours!r}. "
                "Give both the same columns, in the same order."
            )


def check_no_text(X: Any, offers_gower: bool = False) -> None:
    """Raise an error that names the first text column of `X`, if there is one."""
    table = read_table(X)
    check_no_vectors(table)
    if Kind.CATEGORY in table.kinds:
        column = table.kinds.index(Kind.CATEGORY)
        other_way = ", or use metric='gower'" if offers_gower else ""
        raise ValueError(
            f"could not convert string to float: {table.describe_column(column)} holds "
            f"{table.text(table.first_non_numeral_row(column), column)!r}. "
            f"Put a TableEncoder in front of this estimator{other_way}."
        ) from None


def with_metric_facts(info: ModelInfo, metric: Metric) -> ModelInfo:
    """Return a model's description, completed with the input that its fitted distance takes."""
    codebook = getattr(metric, "codebook", None)
    return info._replace(holds_rows=True, codebook=codebook, skips_missing=metric.allows_nan)


def are_same_distance(one: Metric, other: Metric) -> bool:
    """Return whether two distances have the same name and parameters."""
    return one.name == other.name and are_equal(one.params, other.params)


def are_equal(one: Any, other: Any) -> bool:
    """Return whether two arguments are equal. They may be or contain arrays."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(are_equal(one[key], other[key]) for key in one)
    return np.array_equal(one, other)
