"""`KNNImputer`, which fills missing numbers from the nearest rows."""

from __future__ import annotations  # keeps the signatures in help() short

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.metrics import pairwise_distances
from sklearn.utils._mask import _get_mask
from sklearn.utils._missing import is_pandas_na, is_scalar_nan
from sklearn.utils._param_validation import Hidden, Interval, MissingValues, StrOptions
from sklearn.utils.validation import (
    FLOAT_DTYPES,
    _check_feature_names_in,
    check_is_fitted,
    validate_data,
)

from nearkin._estimator import Estimator, ModelInfo
from nearkin._jit.threads import thread_count
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats
from nearkin.metrics.nan_euclidean import NanEuclideanMetric
from nearkin.models.common.column_order import column_names, warn_of_other_order
from nearkin.models.common.stored_rows import restore_names, store_names
from nearkin.models.common.validation_x import check_no_text, note_nontext_names
from nearkin.models.impute.donors import Donors, weighted_means
from nearkin.models.neighbors.voting.weights import Weighting
from nearkin.preprocessing.precision import warn_of_rounded_integers
from nearkin.preprocessing.state import output_container
from nearkin.search.indexes.brute import BruteForceIndex

_MIN_SHARED_WORK = 1 << 18  # missing cells x training cells; below it, a thread costs more


class KNNImputer(TransformerMixin, Estimator):
    """Fill each missing value with the mean of the nearest rows that have a value in its column.

    Rows are compared in the columns that both have, so scale the columns first. A row with no
    column in common has no say. If that leaves no row, the cell gets its column's mean. Of rows at
    equal distances, the first in the training data are taken.

    Parameters
    ----------
    missing_values : int, float, np.nan or pandas.NA, default=np.nan
        The value that marks a missing cell. np.nan also covers the nulls of data frames.
    n_neighbors : int, default=5
        The number of rows to average.
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs a row by the inverse of its distance. A function takes an array of
        distances, with a line for each cell, and returns weights of the same shape. A line with too
        few rows ends in infinite distances, whose weights are ignored.
    metric : "nan_euclidean" or callable, default="nan_euclidean"
        The distance. A function is called as ``metric(x, y, missing_values=missing_values)`` on two
        rows, and may return NaN for rows that cannot be compared.
    copy : bool, default=True
        If False, `transform` fills X in place where it can. `fit` always keeps a copy.
    add_indicator : bool, default=False
        Whether to append a column of 0 and 1 for each column that had missing values at fit.
    keep_empty_features : bool, default=False
        Whether a column that had no value at fit is kept, as zeros. Otherwise it is dropped.

    Attributes
    ----------
    indicator_ : sklearn.impute.MissingIndicator or None
        What makes the added columns. None without `add_indicator`.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns seen at fit. Defined only if they are all strings.

    See Also
    --------
    TableEncoder : Turns a raw table into numbers on comparable scales.

    References
    ----------
    O. Troyanskaya and others, "Missing value estimation methods for DNA microarrays",
    Bioinformatics 17(6), 520-525, 2001.

    Examples
    --------
    >>> import numpy as np
    >>> from nearkin import KNNImputer
    >>> X = [[1, 10], [2, 20], [3, np.nan], [4, 50], [9, 90]]
    >>> KNNImputer(n_neighbors=2).fit_transform(X)[2]
    array([ 3., 35.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "missing_values": [MissingValues()],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "weights": [StrOptions({"uniform", "distance"}), callable, Hidden(None)],
        "metric": [StrOptions({"nan_euclidean"}), callable],
        "copy": ["boolean"],
        "add_indicator": ["boolean"],
        "keep_empty_features": ["boolean"],
    }

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: Weighting = "uniform",
        metric: str | Callable[..., float] = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
    ) -> None:
        self.missing_values = missing_values
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.copy = copy
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features

    @atomic_fit
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Keep the rows that values will be taken from.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, which may have missing values themselves.
        y : None
            Ignored.

        Returns
        -------
        self : KNNImputer
            The fitted imputer.
        """
        self.__dict__.pop("_rows", None)
        self._validate_params()
        rows = self._read(X, reset=True, copy=True, order="C")
        note_nontext_names(self, column_names(X))
        self._set_rows(rows)
        return self

    @on_snapshot
    def transform(self, X: ArrayLike) -> Array:
        """Return X with its missing values filled.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to fill.

        Returns
        -------
        filled : ndarray of shape (n_samples, n_features_out)
            The rows, followed by any indicators. A float32 table stays float32.
        """
        check_is_fitted(self)
        self._validate_params()
        if fitted_names := getattr(self, "_column_names", None):
            warn_of_other_order(column_names(X), "X", fitted_names, "the training rows")
        rows = self._read(X, reset=False, copy=self.copy)
        is_missing, is_empty = np.isnan(rows), np.isnan(self._means)
        if n_cells := np.count_nonzero(is_wanted := is_missing & ~is_empty):
            is_plain = not callable(self.metric) and not callable(self.weights)
            is_shared = is_plain and n_cells * self._rows.size >= _MIN_SHARED_WORK
            self._donors().fill(rows, is_wanted, thread_count(None) if is_shared else 1)
        if self.keep_empty_features:
            rows[:, is_empty] = 0
        elif is_empty.any():
            rows = rows[:, ~is_empty]
        if self.add_indicator:
            return np.hstack([rows, is_missing[:, self._indicated_columns]])
        return rows

    @on_snapshot
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input columns. They must equal ``feature_names_in_`` if that is
            defined. None uses the names seen at fit, or ``x0``, ``x1`` and so on for an array.

        Returns
        -------
        names : ndarray of str of shape (n_features_out,)
            The columns that are kept, and then indicators such as ``missingindicator_age``.
        """
        check_is_fitted(self)
        names = _check_feature_names_in(self, input_features)
        kept = names if self.keep_empty_features else names[~np.isnan(self._means)]
        indicated = names[self._indicated_columns] if self.add_indicator else []
        return np.array([*kept, *(f"missingindicator_{name}" for name in indicated)], dtype=object)

    @property
    def _takes_nan(self) -> bool:
        return is_scalar_nan(self.missing_values) or is_pandas_na(self.missing_values)

    def _read(self, X: Any, **options: Any) -> Array:
        """Return X as a writable array of floats, with NaN for its missing values."""
        given, marker = X, self.missing_values
        if np.ma.is_masked(X):
            X = X.astype(np.float64).filled(marker if isinstance(marker, Real) else np.nan)
        _check_no_times(X)
        try:
            rows = validate_data(
                self,
                X,
                dtype=FLOAT_DTYPES,
                force_writeable=True,
                ensure_all_finite="allow-nan" if self._takes_nan else True,
                **options,
            )
        except ValueError as error:
            if "could not convert string" in str(error):
                check_no_text(X)
            raise
        warn_of_rounded_integers(given, "X")
        if not self._takes_nan:
            rows[_get_mask(rows, marker)] = np.nan
        return rows

    def _set_rows(self, rows: Array) -> None:
        is_missing = np.isnan(rows)
        counts = is_missing.sum(axis=0)
        self._indicated_columns = np.flatnonzero(counts)
        self._means = np.full(rows.shape[1], np.nan)
        for column in np.flatnonzero(counts < len(rows)):
            known = rows[:, column][~is_missing[:, column]]
            self._means[column] = weighted_means(known, np.ones(len(known)))
        self.indicator_ = None
        if self.add_indicator:
            indicator = MissingIndicator(missing_values=self.missing_values, error_on_new=False)
            indicator._fit(is_missing, precomputed=True)
            self.indicator_ = indicator
        self._has_indicator, self._rows = self.add_indicator, rows

    def _donors(self) -> Donors:
        metric, weights = NanEuclideanMetric(), self.weights
        index = BruteForceIndex(self._rows, metric)

        def distance_tile(queries: Floats, block: slice) -> Floats:
            if callable(self.metric):
                return self._call_metric(queries, self._rows[block])
            return index.distance_tile(metric, queries, block)

        weighting = _with_none_as_uniform(weights) if callable(weights) else weights
        k = min(int(self.n_neighbors), len(self._rows))
        return Donors(self._rows, self._means, k, weighting, distance_tile)

    def _call_metric(self, *tables: Array) -> Floats:
        """Return the distances from the user's function, which expects the user's own marker."""
        marker = self.missing_values
        if isinstance(marker, Real):
            tables = tuple(np.where(np.isnan(rows), float(marker), rows) for rows in tables)
        tile = pairwise_distances(
            *tables, metric=self.metric, missing_values=marker, ensure_all_finite=False
        )
        if (tile < 0).any():
            raise ValueError(
                f"The metric function returned {np.nanmin(tile):g}. A distance must be 0 or more, "
                "or NaN for rows that cannot be compared."
            )
        return np.ascontiguousarray(tile, np.float64)

    def _get_state(self) -> State:
        require_unchanged("add_indicator", self._has_indicator == self.add_indicator)
        return {"rows": self._rows, **store_names(self), "output": output_container(self)}

    def _set_state(self, state: Fields) -> None:
        self._validate_params()
        rows = state.array("rows", "f", None, None, finite=False)
        require(not np.isinf(rows).any(), "'rows' holds infinity")
        self.n_features_in_ = rows.shape[1]
        restore_names(self, state)
        self.set_output(transform=state.get("output", str | None))
        self._set_rows(np.ascontiguousarray(rows))

    def _describe(self) -> ModelInfo:
        return ModelInfo(None, len(self._rows), holds_rows=True, skips_missing=True)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_rows")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._takes_nan
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_no_times(X: Any) -> None:
    """Refuse NumPy's dates and durations, whose missing value would be read as -9.2e18."""
    dtypes = (
        X.dtypes.items()
        if hasattr(X, "iloc") and X.ndim == 2
        else [(None, getattr(X, "dtype", None))]
    )
    for name, dtype in dtypes:
        if getattr(dtype, "kind", None) in ("M", "m"):
            where = "X" if name is None else f"Column {name!r}"
            raise ValueError(
                f"{where} holds dates or durations. Turn them into numbers, with NaN for the "
                "missing ones, or use the command nearkin fill, which takes dates."
            )


def _with_none_as_uniform(function: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
    """In scikit-learn's imputer, a weights function may return None for equal weights."""

    def weigh(distances: Floats) -> Any:
        weights = function(distances)
        return np.ones(distances.shape) if weights is None else weights

    return weigh
