"""Coordinates for the rows of a table, chosen so that distances between them make sense.

Each source column gives a run of output columns. A number, date or duration gives one, scaled. A
boolean gives one. A category gives one for each slot (see `categories`). If the column had gaps at
fit, a last one marks them, since a gap often says something. A gap in a number takes the typical
value as well.

Two categories, or True and False, lie one `mismatch` apart in Euclidean distance: about one
standard deviation of a scaled number. An unseen category is equally far from all known ones.
"""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from nearkin._base import Array, Floats, Positions
from nearkin.tables.categories import NO_SLOT, Categories, fit_categories
from nearkin.tables.columns import Kind
from nearkin.tables.scaling import Scaler, check_scaling, fit_scaler
from nearkin.tables.table import Table, name_text

# A column's range is typically four standard deviations or more.
_MISMATCH = {"standard": 1.0, "robust": 1.0, "minmax": 0.25, "none": 1.0}

# From here on, neighbouring codes round to one float and would be taken for each other.
_EXACT_INTEGERS = 2.0**53
_PLURALS = {
    Kind.NUMBER: "numbers",
    Kind.BOOLEAN: "booleans",
    Kind.DATE: "dates",
    Kind.DURATION: "durations",
    Kind.CATEGORY: "text or categories",
}


@dataclass(frozen=True, eq=False)
class Encoding:
    """All that is learned from the training rows. Arrays have one entry a source column."""

    names: tuple[str, ...] | None
    kinds: tuple[Kind, ...]
    scaler: Scaler  # sends category and empty columns to 0
    categories: dict[int, Categories]
    marks_gaps: Array
    mismatch: float

    @property
    def widths(self) -> Positions:
        """How many output columns each source column gives."""
        widths = 1 + self.marks_gaps.astype(np.int64)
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
            for name in derived + [f"{source}_missing"] * bool(self.marks_gaps[column]):
                while name in taken or name in names:
                    name += "_"
                names[name] = None
        return list(names)

    def apply(self, table: Table) -> Floats:
        """The coordinates of a table whose columns are in the order of the fit."""
        self._check_kinds(table)
        scaled = self.scaler.apply(table.values)
        if not np.isfinite(scaled).all():
            _refuse_overflow(scaled, table)
            np.copyto(scaled, self.scaler.typical, where=np.isnan(scaled))
        if not self.categories and not self.marks_gaps.any():
            return scaled

        widths = self.widths
        ends = np.cumsum(widths)
        starts = ends - widths
        encoded = np.zeros((len(table), ends[-1]))
        encoded[:, starts] = scaled
        height = self.mismatch / np.sqrt(2)  # two categories differ in two columns
        for column in np.flatnonzero(self.marks_gaps).tolist():
            gaps = np.isnan(table.values[:, column])
            encoded[gaps, ends[column] - 1] = height if column in self.categories else self.mismatch
        for column, categories in self.categories.items():
            if widths[column] > 1:  # otherwise it is constant, and stays 0
                slots = categories.slots(table, column)
                rows = np.flatnonzero(slots != NO_SLOT)
                encoded[rows, starts[column] + slots[rows]] = height
        return encoded

    def _check_kinds(self, table: Table) -> None:
        for column, (fitted, given) in enumerate(zip(self.kinds, table.kinds, strict=True)):
            if given is not fitted and not self._accepts(table, column):
                _refuse_kind(table, column, fitted)

    def _accepts(self, table: Table, column: int) -> bool:
        """Whether a column of another kind than at fit still has just one meaning."""
        fitted, given, values = self.kinds[column], table.kinds[column], table.values[:, column]
        present = values[~np.isnan(values)]
        if fitted is Kind.EMPTY or not len(present):
            return True
        if fitted is Kind.CATEGORY:
            is_code = given in (Kind.NUMBER, Kind.BOOLEAN) and not self.categories[column].text_only
            return is_code and bool(np.abs(present).max() < _EXACT_INTEGERS)
        if fitted is Kind.BOOLEAN:
            return given is Kind.NUMBER and bool(np.isin(present, (0, 1)).all())
        return fitted is Kind.NUMBER and given is Kind.BOOLEAN


def fit_encoding(table: Table, scaling: str | None) -> Encoding:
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
    return Encoding(names, kinds, scaler, categories, (n_gaps > 0) & ~empty, mismatch)


def _set_scale(scaler: Scaler, column: int, true_at: float) -> None:
    """Send 0 to 0, 1 to `true_at` and a gap halfway."""
    scaler.factor[column], scaler.typical[column] = true_at, true_at / 2
    scaler.center[column], scaler.spread[column] = 0.0, 1.0


def _refuse_overflow(scaled: Floats, table: Table) -> None:
    infinite = np.isinf(scaled)
    if infinite.any():
        row, column = np.argwhere(infinite)[0]
        raise ValueError(
            f"{table.values[row, column]:g} in {table.cell(row, column)} is too far from the "
            "training values to be scaled; correct it or leave a gap"
        )


def _refuse_kind(table: Table, column: int, fitted: Kind) -> NoReturn:
    given = _PLURALS[table.kinds[column]]
    if column in table.labels:
        row = table.odd_row(column)
        given += f" ({table.text(row, column)!r} is in row {row}, counting from 0)"
    raise ValueError(
        f"{table.title(column)} held {_PLURALS[fitted]} at fit but now holds {given}; "
        f"convert it to {_PLURALS[fitted]}"
    )
