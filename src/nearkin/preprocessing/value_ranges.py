"""Reads values as missing where they can only stand for that, as 1e20 does among temperatures.

This is stricter than `extremes`, which finds what is worth a warning. A value is a fill value if it
lies absurdly far outside the range of the others, or far outside it and is a usual code as well.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Floats
from nearkin.preprocessing.columns import Kind
from nearkin.preprocessing.extremes import Extremes, is_usual_code
from nearkin.preprocessing.table import Table

# Distances from the range of the other values, in such ranges.
_MIN_JUMP_TO_CODE, _MIN_JUMP_TO_ANY_VALUE = 10.0, 1e4
_MAX_DISTINCT_FILL_VALUES = 10  # more are measurements, which differ for a reason
_MEASURED = (Kind.NUMBER, Kind.DATE, Kind.DURATION)


class Ranges(NamedTuple):
    """The range of each column's training values, fill values aside. An empty one is no limit."""

    low: Floats
    high: Floats

    def mark_fill_values(self, values: Floats) -> Array:
        with np.errstate(all="ignore"):
            jumps = np.maximum(self.low - values, values - self.high) / (self.high - self.low)
        is_fill = (jumps >= _MIN_JUMP_TO_CODE) & (self.high > self.low)
        if is_fill.any():
            is_absurd = jumps[is_fill] >= _MIN_JUMP_TO_ANY_VALUE
            is_fill[is_fill] = is_absurd | is_usual_code(values[is_fill])
        return is_fill


def fit_ranges(values: Floats, found: list[Extremes], skip: list[int]) -> Ranges:
    """The ranges of a matrix's columns, given their extreme values. Those in `skip` get none."""
    low, high = (np.nan_to_num(end.reduce(values)) for end in (np.fmin, np.fmax))
    for extremes in found:
        column = values[:, extremes.column]
        far = np.unique(column[extremes.marks(column)])
        is_fill = Ranges(*np.array([[extremes.low], [extremes.high]])).mark_fill_values(far)
        if np.count_nonzero(~is_usual_code(far[is_fill])) <= _MAX_DISTINCT_FILL_VALUES:
            others = np.r_[extremes.low, extremes.high, far[~is_fill]]
            low[extremes.column], high[extremes.column] = others.min(), others.max()
    low[skip] = high[skip] = 0
    return Ranges(low, high)


def unmeasured_columns(table: Table) -> list[int]:
    """The columns that hold no quantities, and so can hold no extreme value."""
    return [column for column, kind in enumerate(table.kinds) if kind not in _MEASURED]


def with_missing(table: Table, is_missing: Array) -> Table:
    if not is_missing.any():
        return table
    return replace(table, values=np.where(is_missing, np.nan, table.values))
