"""The scikit-learn transformer from tables to numbers."""

from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import Estimator, ModelInfo
from nearkin._snapshot import atomic_update, on_snapshot
from nearkin._state.fields import Fields, State
from nearkin._typing import Array, Floats, Positions
from nearkin.preprocessing.codebook import note_columns, source_names
from nearkin.preprocessing.encoding import fit_encoding
from nearkin.preprocessing.extremes import (
    Extremes,
    find_extremes,
    is_checked,
    is_usual_code,
    report_extremes,
    warn_of_far_queries,
    weighted_rows,
)
from nearkin.preprocessing.scaling import Scaler, check_scaling
from nearkin.preprocessing.state import chosen_output, restore_encoding, store_encoding
from nearkin.preprocessing.table import Table, read_table
from nearkin.preprocessing.value_ranges import unmeasured_columns

# In a column's scaled units, beyond which a query's value is worth a warning.
_MAX_CODE_SCORE, _MAX_SCORE = 100.0, 1e5


class TableEncoder(TransformerMixin, Estimator):
    """Turn a table of numbers, text, booleans, dates and gaps into coordinates for distances.

    Numbers, dates and durations are scaled. Each category gets a column, up to the 100 commonest;
    the rest share one. A gap takes its column's typical value, and is marked in a further column
    if there were gaps at fit. Constant columns become 0, unless `scaling` is None. Columns are
    matched by name, in any order, and further ones are ignored. A value that takes over its
    column's scale, or that looks like a code for a missing value, gives a warning.

    Parameters
    ----------
    scaling : {"standard", "minmax", "robust", "none"} or None, default="standard"
        "standard" takes off the mean and divides by the standard deviation (divisor N - 1).
        "minmax" maps the training range to 0..1. "robust" takes off the median and divides by the
        interquartile range. None leaves numbers as they are, and dates and durations in seconds.
    keep_gaps : bool, default=False
        Leave NaN in a gap, neither filled nor marked, as ``metric="nan_euclidean"`` wants.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are all strings.
    kinds_ : list of str
        What each held: "number", "boolean", "date", "duration", "category" or "empty".
    sources_ : ndarray of shape (n_features_out,)
        For each output column, the position of the column that it comes from.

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

    def __init__(self, scaling: str | None = "standard", *, keep_gaps: bool = False) -> None:
        self.scaling = scaling
        self.keep_gaps = keep_gaps

    @atomic_update
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn scales and categories from X, a data frame or an array of shape (rows, columns)."""
        table = read_table(X)
        self._encoding = fit_encoding(table, self.scaling, marks_missing=not self.keep_gaps)
        warn_of_extreme_cells(table, scaler=self._encoding.scaler)
        note_columns(self, table)
        return self

    @on_snapshot
    def transform(self, X: Any) -> Floats:
        """Encode X as a new C-contiguous float64 array of shape (rows, n_features_out)."""
        check_is_fitted(self)
        table = self._encoding.read(X, self)
        encoded = self._encoding.apply(table, self.keep_gaps)
        self._warn_of_far_queries(table, encoded)
        return encoded

    def _warn_of_far_queries(self, table: Table, encoded: Floats) -> None:
        scaling = check_scaling(self.scaling)
        if scaling == "none" or is_checked():
            return
        ends = (end.reduce(encoded, axis=None) for end in (np.fmin, np.fmax))
        if max(map(abs, ends)) > _MAX_CODE_SCORE:
            scores = np.abs(self._encoding.scaler.apply(table.values))
            is_far = scores > _MAX_SCORE
            if scaling != "robust":  # a long tail reaches hundreds of interquartile ranges
                is_far |= (scores > _MAX_CODE_SCORE) & is_usual_code(table.values)
            warn_of_far_queries(table, is_far, "so all training rows are about equally far away")

    @atomic_update
    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Fit and transform, reading X once."""
        table = read_table(X)
        return self.fit(table)._encoding.apply(table, self.keep_gaps)

    @on_snapshot
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the output columns, such as ``age``, ``age_missing`` and ``town=Ely``."""
        check_is_fitted(self)
        names = source_names(self, self._encoding, input_features)
        return np.array(self._encoding.output_names(names), dtype=object)

    @property
    @on_snapshot
    def kinds_(self) -> list[str]:
        return [kind.value for kind in self._encoding.kinds]

    @property
    @on_snapshot
    def sources_(self) -> Positions:
        return self._encoding.sources

    def _get_state(self) -> State:
        return {
            **store_encoding(self._encoding),
            "names_are_text": hasattr(self, "feature_names_in_"),
            "output": chosen_output(self),
        }

    def _set_state(self, state: Fields) -> None:
        self._encoding = restore_encoding(state)
        self.n_features_in_ = len(self._encoding.kinds)
        if state.get("names_are_text", bool):
            self.feature_names_in_ = np.array(state.items("names", str), dtype=object)
        self.set_output(transform=state.get("output", str | None))

    def _describe(self) -> ModelInfo:
        return super()._describe()._replace(codebook=self._encoding, skips_missing=self.keep_gaps)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


def warn_of_extreme_cells(
    table: Table, sample_weight: Floats | None = None, scaler: Scaler | None = None
) -> None:
    """Warn of codes for missing values, and of values that take over a scale: `scaler`, or any."""
    if is_checked():
        return
    values, rows = weighted_rows(table.values, sample_weight)
    found = find_extremes(values, unmeasured_columns(table))
    if scaler is not None:
        found = [each for each in found if each.code or _is_taken_over(scaler, each, values)]
    report_extremes(found, values, rows, table.names)


def _is_taken_over(scaler: Scaler, extremes: Extremes, values: Floats) -> bool:
    """Whether the other values are squeezed together, or a missing value is filled outside them."""
    fields = scaler.factor, scaler.center, scaler.spread, scaler.typical
    factor, center, spread, typical = (each[extremes.column] for each in fields)
    low, high = (np.array([extremes.low, extremes.high]) * factor - center) / spread
    if (factor, center, spread) == (1, 0, 1):  # unscaled
        return not low <= typical <= high and bool(np.isnan(values[:, extremes.column]).any())
    return not low <= typical <= high or high - low < 1
