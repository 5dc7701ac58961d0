"""Finds the values that lie extremely far from the rest of their column.

A column's distinct values are ordered by their distance from its middle. The far values are those
after the first wide jump in that order. A jump is measured against the range of the values before
it. The longer their own tail is, the wider the jump must be, so skewed columns pass. Counting each
distinct value once lets zero-inflated columns pass too.

There are two kinds of far value:

- A *sentinel* repeats, or is a usual code for a missing value such as -999. It misleads any model.
- Any other far value dominates a mean, a standard deviation or a range.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Floats

# The narrowest jumps that count, as multiples of the range of the other values.
_MIN_JUMP_TO_LOW_SENTINEL, _MIN_JUMP_TO_HIGH_SENTINEL = 1.0, 3.0
_MIN_JUMP_TO_REPEATED_VALUE = 10.0
_MIN_JUMP_TO_SINGLE_VALUES = 100.0
_MIN_JUMP_ON_LITTLE_EVIDENCE = 1e4

_MIN_DISTINCT = 10  # fewer values say little about a column's range
_MAX_SINGLE_VALUES = 3  # more distinct far values may be a cluster of their own
_MAX_FAR_SHARE = 0.1  # of the rows, unless the far values are sentinels
_NORMAL_TAIL = 5.0  # a normal sample's largest deviation, in median deviations
_ROUNDING = 1e-12
_SAMPLE_ROWS = 256
_MIN_REDUCED_WIDTH = 512

_MIN_FILL_VALUE = 1e19  # netCDF's 9.97e36, CMIP's 1e20, and the largest floats
_COMMON_SENTINELS = np.sort(
    [10.0**digits - less for digits in range(2, 11) for less in (1, 0.1, 0.01)]
    + [10.0**digits - less for digits in range(3, 7) for less in (2, 3)]
    + [2.0**bits - less for bits in (15, 16, 31, 32, 63) for less in (0, 1)]
    + [777, 888, 7777, 8888, 999.25]
)


class Extremes(NamedTuple):
    """The far values of one column."""

    column: int
    low: float  # the range of the other values
    high: float
    sentinel: float | None  # the far value that repeats most, or else a usual code

    def matches(self, values: Array) -> Array:
        """Return a mask of the column's far values."""
        return (values < self.low) | (values > self.high)


def find_extremes(values: Array, skip: Sequence[int] = ()) -> list[Extremes]:
    """Return the far values of each column of a dense matrix that has any. NaN is left out."""
    if len(values) < 3:
        return []
    with np.errstate(all="ignore"):  # the largest floats are among the usual fill values
        columns = np.setdiff1d(suspect_columns(values), skip).tolist()
        found = (_find_in_column(values[:, column], column) for column in columns)
        return [each for each in found if each]


def column_bounds(values: Array) -> tuple[Floats, Floats]:
    """Return each column's minimum and maximum. NaN is left out, unless there is nothing else."""
    n_rows, width = values.shape
    fold = _MIN_REDUCED_WIDTH // max(width, 1)  # NumPy is slow to reduce many short rows

    def reduced(end: np.ufunc) -> Floats:
        rows = values
        if width and 1 < fold < n_rows and values.flags.c_contiguous:
            folded = end.reduce(values[n_rows % fold :].reshape(-1, fold * width))
            rows = np.vstack([values[: n_rows % fold], folded.reshape(fold, width)])
        return end.reduce(rows).astype(np.float64)

    return reduced(np.fmin), reduced(np.fmax)


def suspect_columns(values: Array) -> Array:
    """Return the columns that are worth sorting, going by their minimum, maximum and a sample."""
    low, high = column_bounds(values)
    sample = values[:: max(1, len(values) // _SAMPLE_ROWS)].astype(np.float64)
    sample[(sample == low) | (sample == high)] = np.nan
    sample.sort(axis=0)
    counts = np.count_nonzero(~np.isnan(sample), axis=0)
    trimmed, columns = counts // 6, np.arange(values.shape[1])
    inner = sample[counts - 1 - trimmed, columns] - sample[trimmed, columns]
    is_suspect = ~(high - low <= _MIN_JUMP_TO_REPEATED_VALUE * inner)
    is_suspect |= is_common_sentinel(low) | is_common_sentinel(high)
    if not counts.all():  # one pass rules out all the columns of two values
        is_suspect &= ((values > low) & (values < high)).any(axis=0)
    return np.flatnonzero(is_suspect)


def is_common_sentinel(
    values: Floats, max_error: float | Floats = np.inf, usual_size: float | Floats = 0.0
) -> Array:
    """Return a mask of the values, of either sign, that commonly stand for a missing value.

    A huge value does not, in a column whose `usual_size` is about as huge.
    """
    sizes = np.abs(values)
    errors = np.minimum(1e-7 * sizes, max_error)  # float32 holds -999.9 no better
    above = np.searchsorted(_COMMON_SENTINELS, sizes - errors)
    nearest = _COMMON_SENTINELS.take(above, mode="clip")
    is_huge = (sizes >= _MIN_FILL_VALUE) & (sizes / _MIN_JUMP_TO_SINGLE_VALUES > usual_size)
    return (np.abs(nearest - sizes) <= errors) | is_huge


def _find_in_column(values: Array, column: int) -> Extremes | None:
    distinct, counts = np.unique(values[np.isfinite(values)].astype(np.float64), return_counts=True)
    if len(distinct) < 3 or (len(distinct) > _SAMPLE_ROWS and _has_no_wide_jump(distinct)):
        return None
    # A value that occurs once must match closely: 1,000,000 is not 999,999.99.
    usual_size = np.quantile(np.abs(distinct), 0.5, method="lower")
    is_common = is_common_sentinel(distinct, np.where(counts > 1, np.inf, 0.005), usual_size)
    deviations = np.abs(distinct - _middle(distinct, counts, is_common))
    order = np.argsort(deviations, kind="stable")
    ordered = distinct[order], deviations[order], counts[order], is_common[order]
    is_near = np.zeros(len(distinct), bool)
    is_near[order[: _count_near(*ordered)]] = True

    # Beside amounts that are never negative, -999 is a sentinel however wide their range is.
    is_negative = is_near & (distinct < 0)
    if is_common[is_negative].all() and np.count_nonzero(is_near & ~is_negative) >= _MIN_DISTINCT:
        is_near &= ~is_negative
    # Most values of a column are not far. In one of mostly zeros, they seem so beside a tiny one.
    if is_near.all() or 2 * np.count_nonzero(is_near) < len(distinct):
        return None
    # A single huge fill value is no sentinel: it is so far away that a robust model survives it.
    evidence = ~is_near * (counts + (is_common & (np.abs(distinct) < _MIN_FILL_VALUE)))
    sentinel = float(distinct[evidence.argmax()]) if evidence.max() > 1 else None
    low, high = distinct[is_near][[0, -1]].tolist()
    return Extremes(column, low, high, sentinel or None)


def _has_no_wide_jump(distinct: Floats) -> bool:
    """Return True if a quick test rules out far values, as it does in most skewed columns."""
    middle = len(distinct) // 2
    deviations = np.abs(distinct - distinct[middle])
    ranges = np.minimum(deviations[:-1], deviations[1:]).clip(deviations[middle + _MIN_DISTINCT])
    is_wide = np.diff(distinct) >= _MIN_JUMP_TO_REPEATED_VALUE * ranges
    return not (is_wide.any() or is_common_sentinel(distinct[[0, -1]]).any())


def _middle(distinct: Floats, counts: Array, is_common: Array) -> float:
    """Return a central value that is not a far one, even if most rows hold a sentinel."""
    if not is_common.all():
        distinct, counts = distinct[~is_common], counts[~is_common]
    if len(distinct) >= _MIN_DISTINCT and 2 * counts.max() > counts.sum():
        return distinct[len(distinct) // 2]
    return distinct[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]


def _count_near(distinct: Floats, deviations: Floats, counts: Array, is_common: Array) -> int:
    """Count the distinct values, in the order of their deviations, before the first wide jump."""
    # Entry i of each array below is about the jump that has i + 1 values before it.
    low, high = np.minimum.accumulate(distinct)[:-1], np.maximum.accumulate(distinct)[:-1]
    following, n_near = distinct[1:], np.arange(1, len(distinct))
    jumps = np.maximum(low - following, following - high) / (high - low)
    tails = np.fmax(deviations[:-1] / deviations[n_near // 2] / _NORMAL_TAIL, 1)

    def all_from_here(mask: Array) -> Array:
        return np.logical_and.accumulate(mask[::-1])[::-1][1:]

    far_rows = counts.sum() - np.cumsum(counts)[:-1]
    is_rare = far_rows <= max(1, _MAX_FAR_SHARE * counts.sum())
    is_isolated = (n_near >= _MIN_DISTINCT) & (len(distinct) - n_near <= _MAX_SINGLE_VALUES)
    repeats = (counts > 1) & (distinct != 0)
    to_sentinel = np.where(following < low, _MIN_JUMP_TO_LOW_SENTINEL, _MIN_JUMP_TO_HIGH_SENTINEL)
    min_jumps = np.select(
        [all_from_here(is_common), is_isolated & repeats[1:], is_isolated & is_rare, is_rare],
        [
            to_sentinel * np.where(repeats[1:], 1, tails),
            _MIN_JUMP_TO_REPEATED_VALUE * tails,
            _MIN_JUMP_TO_SINGLE_VALUES * tails,
            _MIN_JUMP_ON_LITTLE_EVIDENCE * tails,
        ],
        np.nan,
    )
    # Values that differ by rounding alone, from each other or from 0, have no range to lose.
    has_range = high - low > _ROUNDING * np.maximum(-low, high)
    has_range &= (high - low > _ROUNDING * np.abs(following)) | (np.abs(following) > 1e3)
    is_wide = (jumps >= min_jumps) & has_range
    return int(n_near[is_wide.argmax()]) if is_wide.any() else len(distinct)
