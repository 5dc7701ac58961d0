"""Coordinates for the rows of a table, chosen so that distances between them make sense.

Each source column gives a run of output columns. A number, date or duration gives one, scaled. A
boolean gives one. A category gives one for each slot (see `categories`). If the column had gaps at
fit, a last one marks them, since a gap often says something. A gap in a number takes the typical
value as well.

Two categories, or True and False, lie one `mismatch` apart in Euclidean distance: about one
standard deviation of a scaled number. An unseen category is equally far from all known ones.
"""

from dataclasses import dataclass

import numpy as np

from nearkin._exceptions import RowError
from nearkin._typing import Array, Floats, Positions
from nearkin.preprocessing.categories import NO_SLOT, fit_categories
from nearkin.preprocessing.codebook import Codebook
from nearkin.preprocessing.columns import Kind
from nearkin.preprocessing.scaling import Scaler, check_scaling, fit_scaler
from nearkin.preprocessing.table import Table, name_text

# A column's range is typically four standard deviations or more.
_MISMATCH = {"standard": 1.0, "robust": 1.0, "minmax": 0.25, "none": 1.0}


@dataclass(frozen=True, eq=False)
class Encoding(Codebook):
    """All that is learned from the training rows. Arrays have one entry a source column."""

    scaler: Scaler  # sends category and empty columns to 0
    marks_missing: Array
    mismatch: float

    @property
    def widths(self) -> Positions:
        """How many output columns each source column gives."""
        widths = 1 + self.marks_missing.astype(np.int64)
        for column, categories in self.categories.items():
            widths[column] += categories.n_slots - 1
        return widths

    @property
    def sources(self) -> Positions:
        """The source column of each output column."""
        return np.repeat(np.arange(len(self.kinds)), self.widths)

    def output_names(self, source_names: list[str]) -> list[str]:
        """A distinct name for each output column."""
        names: dict[str, None] = {}
        taken = set(source_names)
        for column, source in enumerate(source_names):
            derived = []
            if categories := self.categories.get(column):
                derived += [f"{source}={text}" for text in categories.texts]
                derived += [f"{source}_other"] * categories.pooled
            else:
                names[source] = None
            for name in derived + [f"{source}_missing"] * bool(self.marks_missing[column]):
                while name in taken or name in names:
                    name += "_"
                names[name] = None
        return list(names)

    def apply(self, table: Table, keep_gaps: bool = False) -> Floats:
        """The coordinates of a table whose columns are in the order of the fit."""
        encoded = self._filled(table)
        if keep_gaps:
            encoded[np.isnan(table.values)[:, self.sources]] = np.nan
        return encoded

    def _filled(self, table: Table) -> Floats:
        self._check_kinds(table)
        scaled = self.scaler.apply(table.values)
        if not np.isfinite(scaled).all():
            _refuse_overflow(scaled, table)
            np.copyto(scaled, self.scaler.typical, where=np.isnan(scaled))
        if not self.categories and not self.marks_missing.any():
            return scaled

        widths = self.widths
        ends = np.cumsum(widths)
        starts = ends - widths
        encoded = np.zeros((len(table), ends[-1]))
        encoded[:, starts] = scaled
        height = self.mismatch / np.sqrt(2)  # two categories differ in two columns
        for column in np.flatnonzero(self.marks_missing).tolist():
            gaps = np.isnan(table.values[:, column])
            encoded[gaps, ends[column] - 1] = height if column in self.categories else self.mismatch
        for column, categories in self.categories.items():
            if widths[column] > 1:  # otherwise it is constant, and stays 0
                slots = categories.slots(table, column)
                rows = np.flatnonzero(slots != NO_SLOT)
                encoded[rows, starts[column] + slots[rows]] = height
        return encoded


def fit_encoding(table: Table, scaling: str | None, marks_missing: bool = True) -> Encoding:
    """Learn the scales, typical values and categories of a table."""
    mismatch = _MISMATCH[check_scaling(scaling)]
    gaps = np.isnan(table.values)
    n_gaps = gaps.sum(axis=0) if gaps.any() else np.zeros(len(table.kinds))
    empty = n_gaps == len(table)
    kinds = tuple(Kind.EMPTY if empty[at] else kind for at, kind in enumerate(table.kinds))

    scaler = fit_scaler(table.values, scaling)
    categories = {}
    for column, kind in enumerate(kinds):
        if kind is Kind.CATEGORY:
            categories[column] = fit_categories(table, column)
            _set_scale(scaler, column, 0.0)
        elif kind is Kind.BOOLEAN:
            _set_scale(scaler, column, mismatch if scaler.factor[column] else 0.0)
    names = None if table.names is None else tuple(map(name_text, table.names))
    return Encoding(
        names, kinds, categories, scaler, (n_gaps > 0) & ~empty & marks_missing, mismatch
    )


def _set_scale(scaler: Scaler, column: int, true_at: float) -> None:
    """Send 0 to 0, 1 to `true_at` and a gap halfway."""
    scaler.factor[column], scaler.typical[column] = true_at, true_at / 2
    scaler.center[column], scaler.spread[column] = 0.0, 1.0


def _refuse_overflow(scaled: Floats, table: Table) -> None:
    infinite = np.isinf(scaled)
    if infinite.any():
        row, column = np.argwhere(infinite)[0]
        complaint = (
            f"{table.values[row, column]:g} in {{row}} is too far from the training values to be "
            "scaled; correct it or leave a gap"
        )
        raise RowError(complaint, table.cell(row, column), row, column)
