"""Encodes the rows of a table as coordinates between which distances make sense.

Each source column gives a run of output columns. A number, date or duration gives one, scaled. A
boolean gives one. A category column is one-hot encoded (see `categories`). If the column had
missing values at fit, it also gives a missing indicator, since the absence of a value is often
informative. A missing number is imputed with the column's mean or median as well.

Two categories, or True and False, lie one `mismatch` apart in Euclidean distance: about one
standard deviation of a scaled number. An unseen category is equally far from all known ones.

A vector gives a column for each part. They share one scale, under which the whole vector spreads as
one number does. They are not centred, since that would change the angles between vectors.
"""

from dataclasses import dataclass, field

import numpy as np

from nearkin._exceptions import RowError
from nearkin._typing import Array, Floats, Positions
from nearkin.preprocessing.categories import NO_CODE, fit_categories
from nearkin.preprocessing.codebook import Codebook
from nearkin.preprocessing.columns import Kind
from nearkin.preprocessing.scaling import Scaler, check_scaling, fit_scaler
from nearkin.preprocessing.table import Table
from nearkin.preprocessing.vectors import mean_and_spread

# A column's range is typically four standard deviations or more.
_MISMATCH = {"standard": 1.0, "robust": 1.0, "minmax": 0.25, "none": 1.0}


@dataclass(frozen=True, eq=False)
class Encoding(Codebook):
    """A codebook with the fitted scales. Each array has one entry for each source column."""

    scaler: Scaler  # sends category and empty columns to 0
    has_missing_indicator: Array  # whether the column has a missing indicator
    mismatch: float  # the Euclidean distance between two categories
    # By column, the factor and the scaled mean. No model file has them: see `VectorEncoder`.
    vector_scales: dict[int, tuple[float, Floats]] = field(default_factory=dict)

    @property
    def widths(self) -> Positions:
        """How many output columns each source column gives."""
        widths = 1 + self.has_missing_indicator.astype(np.int64)
        for column, categories in self.categories.items():
            widths[column] += categories.n_codes - 1
        for column, length in self.lengths.items():
            widths[column] += length - 1
        return widths

    @property
    def sources(self) -> Positions:
        """The source column of each output column."""
        return np.repeat(np.arange(len(self.kinds)), self.widths)

    def output_names(self, source_names: list[str]) -> list[str]:
        """Return a distinct name for each output column."""
        names: dict[str, None] = {}
        taken = set(source_names)
        for column, source in enumerate(source_names):
            derived = []
            if categories := self.categories.get(column):
                derived += [f"{source}={text}" for text in categories.texts]
                derived += [f"{source}_other"] * categories.pooled
            elif column in self.lengths:
                derived += [f"{source}_{part}" for part in range(self.lengths[column])]
            else:
                names[source] = None
            for name in derived + [f"{source}_missing"] * bool(self.has_missing_indicator[column]):
                while name in taken or name in names:
                    name += "_"
                names[name] = None
        return list(names)

    def apply(self, table: Table, keep_gaps: bool = False) -> Floats:
        """Return the coordinates of a table whose columns are in the order seen at fit."""
        encoded = self._imputed(table)
        if keep_gaps:
            encoded[np.isnan(table.values)[:, self.sources]] = np.nan
        return encoded

    def _imputed(self, table: Table) -> Floats:
        self.check_kinds(table)
        scaled = self.scaler.apply(table.values)
        if not np.isfinite(scaled).all():
            _check_no_overflow(scaled, table)
            np.copyto(scaled, self.scaler.imputed, where=np.isnan(scaled))
        if not (self.categories or self.lengths or self.has_missing_indicator.any()):
            return scaled

        widths = self.widths
        ends = np.cumsum(widths)
        starts = ends - widths
        encoded = np.zeros((len(table), ends[-1]))
        encoded[:, starts] = scaled
        height = self.mismatch / np.sqrt(2)  # two categories differ in two columns
        for column in np.flatnonzero(self.has_missing_indicator).tolist():
            rows = np.isnan(table.values[:, column])
            encoded[rows, ends[column] - 1] = height if column in self.categories else self.mismatch
        for column, categories in self.categories.items():
            if widths[column] > 1:  # otherwise it is constant, and stays 0
                codes = categories.codes(table, column)
                rows = np.flatnonzero(codes != NO_CODE)
                encoded[rows, starts[column] + codes[rows]] = height
        for column, (factor, mean) in self.vector_scales.items():
            parts, keys = slice(starts[column], starts[column] + len(mean)), table.values[:, column]
            encoded[:, parts] = mean
            if (rows := ~np.isnan(keys)).any():
                encoded[rows, parts] = table.vectors[column].of(keys[rows]) * np.float64(factor)
        return encoded


def fit_encoding(table: Table, scaling: str | None, has_missing_indicator: bool = True) -> Encoding:
    """Learn the scales, imputed values and categories of a table."""
    mismatch = _MISMATCH[check_scaling(scaling)]
    is_missing = np.isnan(table.values)
    n_missing = is_missing.sum(axis=0) if is_missing.any() else np.zeros(len(table.kinds))
    is_empty = n_missing == len(table)
    kinds = tuple(Kind.EMPTY if is_empty[j] else kind for j, kind in enumerate(table.kinds))

    scaler = fit_scaler(table.values, scaling)
    categories, vector_scales = {}, {}
    for column, kind in enumerate(kinds):
        if kind is Kind.CATEGORY:
            categories[column] = fit_categories(table, column)
            _set_scale(scaler, column, 0.0)
        elif kind is Kind.VECTOR:
            keys = table.values[~is_missing[:, column], column]
            mean, spread = mean_and_spread(table.vectors[column].of(keys))
            factor = mismatch / spread if spread and check_scaling(scaling) != "none" else 1.0
            vector_scales[column] = factor, mean * factor
            _set_scale(scaler, column, 0.0)
        elif kind is Kind.BOOLEAN:
            _set_scale(scaler, column, mismatch if scaler.factor[column] else 0.0)
    has_indicator = (n_missing > 0) & ~is_empty & has_missing_indicator
    lengths = {column: len(mean) for column, (_, mean) in vector_scales.items()}
    fields = table.text_names, kinds, categories, scaler, has_indicator, mismatch, vector_scales
    return Encoding(*fields, lengths=lengths)


def _set_scale(scaler: Scaler, column: int, true_at: float) -> None:
    """Make the scaler send 0 to 0, 1 to `true_at`, and a missing value halfway between."""
    scaler.factor[column], scaler.imputed[column] = true_at, true_at / 2
    scaler.center[column], scaler.spread[column] = 0.0, 1.0


def _check_no_overflow(scaled: Floats, table: Table) -> None:
    infinite = np.isinf(scaled)
    if infinite.any():
        row, column = np.argwhere(infinite)[0]
        message = (
            f"{table.values[row, column]:g} in {{row}} is too far from the training values to be "
            "scaled; correct it or make it a missing value (NaN)"
        )
        raise RowError(message, table.cell(row, column), row, column)
