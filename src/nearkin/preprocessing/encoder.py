"""`TableEncoder`, the scikit-learn transformer from raw tables to numbers."""

from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import Estimator, ModelInfo
from nearkin._snapshot import atomic_update, on_snapshot
from nearkin._state.fields import Fields, State
from nearkin._typing import Array, Floats, Positions
from nearkin.preprocessing.codebook import input_feature_names, set_feature_names
from nearkin.preprocessing.columns import Kind
from nearkin.preprocessing.encoding import fit_encoding
from nearkin.preprocessing.extreme_detection import is_common_sentinel
from nearkin.preprocessing.extreme_warnings import is_checked, warn_of_extremes, warn_of_far_queries
from nearkin.preprocessing.scaling import Scaler, check_scaling
from nearkin.preprocessing.state import output_container, restore_encoding, store_encoding
from nearkin.preprocessing.table import Table, check_no_vectors, read_table
from nearkin.preprocessing.text_dates import warn_of_text_dates

# The scaled sizes beyond which a query's value gives a warning: if a common sentinel, and if not.
_MAX_SCALED_SENTINEL, _MAX_SCALED_VALUE = 100.0, 1e5


class TableEncoder(TransformerMixin, Estimator):
    """Encode a table of numbers, text, booleans and dates as coordinates for distances.

    Numbers, dates and durations are scaled. Text and categories are one-hot encoded: the 100
    commonest values get a column each, and the rest share one. A missing number is imputed with its
    column's mean, or under robust scaling its median. A column that had missing values at fit also
    gets a missing indicator. Constant columns become 0, unless ``scaling`` is None.

    The columns of a data frame are matched by name, in any order, and further ones are ignored. A
    value that dominates its column's scale, or that looks like a code for a missing value, gives a
    warning. So do dates that are held as text, since they are read as categories.

    Parameters
    ----------
    scaling : {"standard", "minmax", "robust", "none"} or None, default="standard"
        How numbers, dates and durations are scaled.

        - "standard" subtracts the mean and divides by the standard deviation (divisor N - 1).
        - "minmax" maps the training range to 0..1.
        - "robust" subtracts the median and divides by the interquartile range.
        - "none" or None leaves numbers as they are, and dates and durations in seconds.
    keep_gaps : bool, default=False
        Whether to leave missing values as NaN, with no imputation and no indicator, as
        ``metric="nan_euclidean"`` needs.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns seen at fit. Defined only if they are all strings.
    kinds_ : list of str
        The kind of each input column: "number", "boolean", "date", "duration", "category" or
        "empty".
    sources_ : ndarray of shape (n_features_out,)
        For each output column, the position of the input column that it comes from.

    See Also
    --------
    FeatureWeighter : Also weights each column by how well it predicts a target.

    Examples
    --------
    >>> import polars as pl
    >>> from nearkin import TableEncoder
    >>> table = pl.DataFrame({"age": [20, 30, 40], "town": ["Ayr", "Ely", "Ayr"]})
    >>> encoder = TableEncoder().fit(table)
    >>> encoder.get_feature_names_out().tolist()
    ['age', 'town=Ayr', 'town=Ely']
    >>> encoder.transform(pl.DataFrame({"town": ["Ely", "Rye"], "age": [50, None]})).round(2)
    array([[2.  , 0.  , 0.71],
           [0.  , 0.  , 0.  ]])
    """

    _never_negative: Array | None = None  # a mask of the columns; a model file may have none

    def __init__(self, scaling: str | None = "standard", *, keep_gaps: bool = False) -> None:
        self.scaling = scaling
        self.keep_gaps = keep_gaps

    @atomic_update
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the scales and categories of a table.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The training table. It may hold numbers, text, booleans, dates, durations and missing
            values.
        y : None
            Ignored. It is accepted so that the encoder works in a pipeline.

        Returns
        -------
        self : TableEncoder
            The fitted encoder.
        """
        table = read_table(X)
        self._check_columns(table)
        self._encoding = fit_encoding(table, self.scaling, has_missing_indicator=not self.keep_gaps)
        warn_of_table_extremes(table, None, self._encoding.scaler)
        self._never_negative = _never_negative(table)
        set_feature_names(self, table)
        return self

    def _check_columns(self, table: Table) -> None:
        check_no_vectors(table)
        warn_of_text_dates(table)

    @on_snapshot
    def transform(self, X: Any) -> Floats:
        """Encode a table with the scales and categories learned at fit.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            A table with the columns seen at fit. A category that was not seen then is equally far
            from all known ones, or joins the rare ones if they share a column.

        Returns
        -------
        encoded : ndarray of shape (n_samples, n_features_out)
            The coordinates, as a new C-contiguous float64 array.
        """
        check_is_fitted(self)
        table = self._encoding.read(X, self)
        encoded = self._encoding.apply(table, self.keep_gaps)
        self._warn_of_far_queries(table, encoded)
        return encoded

    def _warn_of_far_queries(self, table: Table, encoded: Floats) -> None:
        if is_checked():
            return
        scaling, is_far = check_scaling(self.scaling), np.zeros(table.shape, bool)
        ends = (end.reduce(encoded, axis=None) for end in (np.fmin, np.fmax))
        if scaling != "none" and max(map(abs, ends)) > _MAX_SCALED_SENTINEL:
            sizes = np.abs(self._encoding.scaler.apply(table.values))
            is_far = sizes > _MAX_SCALED_VALUE
            if scaling != "robust":  # a long tail reaches hundreds of interquartile ranges
                is_far |= (sizes > _MAX_SCALED_SENTINEL) & is_common_sentinel(table.values)
            warn_of_far_queries(table, is_far, "so all training rows are about equally far away")
        if self._never_negative is not None:
            is_code = (table.values < 0) & self._never_negative & ~is_far
            if is_code.any():
                is_code[is_code] = is_common_sentinel(table.values[is_code])
                warn_of_far_queries(table, is_code, "which are never negative, but it is used")

    @atomic_update
    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Fit the encoder and encode the training table, reading it only once.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The training table. It may hold numbers, text, booleans, dates, durations and missing
            values.
        y : None
            Ignored. It is accepted so that the encoder works in a pipeline.

        Returns
        -------
        encoded : ndarray of shape (n_samples, n_features_out)
            The coordinates, as a new C-contiguous float64 array.
        """
        table = read_table(X)
        return self.fit(table)._encoding.apply(table, self.keep_gaps)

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
            Names such as ``age``, ``age_missing``, ``town=Ely`` and ``town_other``.
        """
        check_is_fitted(self)
        names = input_feature_names(self, self._encoding, input_features)
        return np.array(self._encoding.output_names(names), dtype=object)

    @property
    @on_snapshot
    def kinds_(self) -> list[str]:
        """The kind of each input column, such as "number" or "category"."""
        return [kind.value for kind in self._encoding.kinds]

    @property
    @on_snapshot
    def sources_(self) -> Positions:
        """For each output column, the position of the input column that it comes from."""
        return self._encoding.sources

    def _get_state(self) -> State:
        return {
            **store_encoding(self._encoding),
            "names_are_text": hasattr(self, "feature_names_in_"),
            "never_negative": self._never_negative,
            "output": output_container(self),
        }

    def _set_state(self, state: Fields) -> None:
        self._encoding = restore_encoding(state)
        self.n_features_in_ = len(self._encoding.kinds)
        if state.has("never_negative"):
            self._never_negative = state.array("never_negative", "b", self.n_features_in_)
        if state.get("names_are_text", bool):
            self.feature_names_in_ = np.array(state.items("names", str), dtype=object)
        self.set_output(transform=state.get("output", str | None))

    def _describe(self) -> ModelInfo:
        return super()._describe()._replace(codebook=self._encoding, skips_missing=self.keep_gaps)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class VectorEncoder(TableEncoder):
    """A `TableEncoder` that takes columns of vectors too. It is internal, and is never saved."""

    def _check_columns(self, table: Table) -> None:
        """Its callers have read the dates already, so any text that is left is categories."""


def _never_negative(table: Table) -> Array:
    """Return a mask of the numeric columns with no negative value, other than one usual code."""
    low = np.fmin.reduce(table.values)
    codes = np.where(is_common_sentinel(low), low, np.nan)
    has_negative = ((table.values < 0) & (table.values != codes)).any(axis=0)
    return ~has_negative & ~np.isnan(low) & [kind is Kind.NUMBER for kind in table.kinds]


def warn_of_table_extremes(table: Table, weights: Floats | None, scaler: Scaler | None) -> None:
    """Warn of the far values in a table's numeric columns, as `warn_of_extremes` does."""
    skip, kinds = table.non_numeric_columns, table.kinds
    warn_of_extremes(
        table.values, table.names, sample_weight=weights, scaler=scaler, skip=skip, kinds=kinds
    )
