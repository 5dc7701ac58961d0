"""Finds values that lie far from the rest of their column, and warns of them.

A column's distinct values are ordered by their distance from its middle. The far values are those
after the first wide jump in that order. A jump is measured against the range of the values before
it, and must be the wider the longer their own tail is, so skewed columns pass. Counting each
distinct value once lets zero-inflated columns pass too.

Two kinds are reported:

- A *code* repeats, as -999 does where it stands for a missing value. It misleads any model.
- Any other far value takes over a mean, a standard deviation or a range.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from nearkin._exceptions import NearkinWarning, RowWarning, warn
from nearkin._typing import Array, Floats, Positions
from nearkin.preprocessing.table import Table, name_place

# The narrowest jumps, in ranges of the other values.
_MIN_JUMP_TO_NEGATIVE_CODE, _MIN_JUMP_TO_POSITIVE_CODE = 1.0, 3.0
_MIN_JUMP_TO_REPEATED_VALUE = 10.0
_MIN_JUMP_TO_SINGLE_VALUES = 100.0
_MIN_JUMP_ON_LITTLE_EVIDENCE = 1e4

_MIN_DISTINCT = 10  # fewer values say little about a column's range
_MAX_SINGLE_VALUES = 3  # more distinct far values may be a cluster of their own
_MAX_FAR_SHARE = 0.1  # of the rows, unless the far values are codes
_NORMAL_TAIL = 5.0  # a normal sample's largest deviation, in median deviations
_ROUNDING = 1e-12
_SAMPLE_ROWS = 256
_MAX_WARNINGS = 5

_MIN_FILL_VALUE = 1e19  # netCDF's 9.97e36, CMIP's 1e20, and the largest floats
_USUAL_CODES = np.sort(
    [10.0**digits - less for digits in range(2, 11) for less in (1, 0.1, 0.01)]
    + [10.0**digits - less for digits in range(3, 7) for less in (2, 3)]
    + [2.0**bits - less for bits in (15, 16, 31, 32, 63) for less in (0, 1)]
    + [777, 888, 7777, 8888, 999.25]
)


class _Fold(NamedTuple):
    """The fold of a cross-validation that is being fitted."""

    rows: Positions
    reported: set[str]  # the columns that an earlier fold has warned of


_is_checked: ContextVar[bool] = ContextVar("is_checked", default=False)
_fold: ContextVar[_Fold | None] = ContextVar("fold", default=None)


class ExtremeValueWarning(NearkinWarning):
    """A warning about one cell. `complaint` holds "{row}" where `place` is to stand.

    `column` is None for the target.
    """

    def __init__(self, complaint: str, place: str, row: int, column: int | None) -> None:
        super().__init__(complaint, place, row, column)
        self.complaint, self.place, self.row, self.column = complaint, place, row, column

    def __str__(self) -> str:
        return self.complaint.replace("{row}", self.place)


class Extremes(NamedTuple):
    """The far values of one column."""

    column: int
    low: float  # the range of the other values
    high: float
    code: float | None  # the far value that repeats most, if one repeats

    def marks(self, values: Array) -> Array:
        """Which of the column's values are far."""
        return (values < self.low) | (values > self.high)


@contextmanager
def already_checked() -> Iterator[None]:
    """Skip the checks inside, on this thread: for the folds and parts of a fit that made them."""
    token = _is_checked.set(True)
    try:
        yield
    finally:
        _is_checked.reset(token)


def is_checked() -> bool:
    return _is_checked.get()


@contextmanager
def in_fold(rows: Positions, reported: set[str]) -> Iterator[None]:
    """For a fit on these `rows`: count rows as the whole table does, and warn of a column once.

    All folds share one set `reported`, which starts empty.
    """
    token = _fold.set(_Fold(rows, reported))
    try:
        yield
    finally:
        _fold.reset(token)


def warn_of_extremes(
    values: Array,
    names: Sequence[Any] | None = None,
    *,
    sample_weight: Array | None = None,
    codes_only: bool = False,
    skip: Sequence[int] = (),
) -> None:
    """Warn of the far values in a dense matrix, or in the target if `values` is 1-D.

    NaN, rows of weight 0 and the columns in `skip` are left out. `codes_only` is for a caller that
    learns no scale, or one that a far value cannot take over.
    """
    if is_checked():
        return
    matrix, rows = weighted_rows(values.reshape(len(values), -1), sample_weight)
    found = [each for each in find_extremes(matrix, skip) if each.code or not codes_only]
    report_extremes(found, matrix, rows, names, is_target=values.ndim == 1)


def weighted_rows(values: Array, sample_weight: Array | None) -> tuple[Array, Positions]:
    """The rows that have weight, and their positions."""
    if sample_weight is None or sample_weight.all():
        return values, np.arange(len(values))
    rows = np.flatnonzero(sample_weight)
    return values[rows], rows


def report_extremes(
    found: list[Extremes],
    values: Array,
    rows: Positions,
    names: Sequence[Any] | None,
    is_dropped: Array | None = None,
    is_target: bool = False,
) -> None:
    """Warn of what was found in `values`, which are these `rows` of the user's.

    `is_dropped` marks the cells that the caller reads as missing.
    """
    if is_checked():
        return
    for number, extremes in enumerate(found[:_MAX_WARNINGS], 1):
        cells = values[:, extremes.column]
        if is_dropped is not None and is_dropped[:, extremes.column].any():
            dropped = np.flatnonzero(is_dropped[:, extremes.column])
            complaint, position = _describe_dropped(extremes, cells, dropped, is_target)
        else:
            complaint, position = _describe(extremes, cells, is_target)
        if number == _MAX_WARNINGS < len(found):
            complaint += f" Further columns with such values: {len(found) - number:,}."
        row, column = int(rows[position]), None if is_target else extremes.column
        if fold := _fold.get():
            title = name_place(names, 0, column)
            if title in fold.reported or row >= len(fold.rows):  # a pipeline may add rows
                continue
            fold.reported.add(title)
            row = int(fold.rows[row])
        place = "the target, " * is_target + name_place(names, row, column)
        warn(ExtremeValueWarning(complaint, place, row, column))


def warn_of_far_queries(table: Table, is_far: Array, consequence: str) -> None:
    """Give one warning for the marked cells of a table of queries."""
    if is_checked() or not is_far.any():
        return
    cells = np.argwhere(is_far)
    row, column = cells[0].tolist()
    more = f" Further such cells: {len(cells) - 1:,}." if len(cells) > 1 else ""
    complaint = (
        f"{table.values[row, column]:.10g} in {table.title(column)} of {{row}} is extremely far "
        f"from the training values, {consequence}.{more} Correct it, or if it stands for a missing "
        "value, make such cells empty (NaN)."
    )
    fold = _fold.get()
    warn(RowWarning(complaint, int(fold.rows[row]) if fold else row))


def find_extremes(values: Array, skip: Sequence[int] = ()) -> list[Extremes]:
    """The columns of a dense matrix that hold far values. NaN is left out."""
    if len(values) < 3:
        return []
    with np.errstate(all="ignore"):  # the largest floats are among the usual fill values
        columns = np.setdiff1d(_suspect_columns(values), skip).tolist()
        found = (_find_in_column(values[:, column], column) for column in columns)
        return [each for each in found if each]


def _suspect_columns(values: Array) -> Array:
    """The columns that are worth sorting, judged by their ends and a sample."""
    low, high = (end.reduce(values).astype(np.float64) for end in (np.fmin, np.fmax))
    sample = values[:: max(1, len(values) // _SAMPLE_ROWS)].astype(np.float64)
    sample[(sample == low) | (sample == high)] = np.nan
    sample.sort(axis=0)
    counts = np.count_nonzero(~np.isnan(sample), axis=0)
    trimmed, columns = counts // 6, np.arange(values.shape[1])
    inner = sample[counts - 1 - trimmed, columns] - sample[trimmed, columns]
    is_suspect = ~(high - low <= _MIN_JUMP_TO_REPEATED_VALUE * inner)
    is_suspect |= is_usual_code(low) | is_usual_code(high)
    if not counts.all():  # one pass rules out all the columns of two values
        is_suspect &= ((values > low) & (values < high)).any(axis=0)
    return np.flatnonzero(is_suspect)


def is_usual_code(values: Floats) -> Array:
    """Which values, of either sign, are commonly written in the place of a missing one."""
    sizes, tolerance = np.abs(values), 1e-7  # float32 holds -999.9 no better
    at = np.searchsorted(_USUAL_CODES, sizes * (1 - tolerance)).clip(max=len(_USUAL_CODES) - 1)
    return (np.abs(_USUAL_CODES[at] - sizes) <= tolerance * sizes) | (sizes >= _MIN_FILL_VALUE)


def _find_in_column(values: Array, column: int) -> Extremes | None:
    distinct, counts = np.unique(values[np.isfinite(values)].astype(np.float64), return_counts=True)
    if len(distinct) < 3 or (len(distinct) > _SAMPLE_ROWS and _has_no_wide_jump(distinct)):
        return None
    is_usual = is_usual_code(distinct)
    deviations = np.abs(distinct - _middle(distinct, counts, is_usual))
    order = np.argsort(deviations, kind="stable")
    ordered = distinct[order], deviations[order], counts[order], is_usual[order]
    is_near = np.zeros(len(distinct), bool)
    is_near[order[: _count_near(*ordered)]] = True

    # Beside amounts that are never negative, -999 is a code however wide their range is.
    is_negative = is_near & (distinct < 0)
    is_code = is_usual & (counts > 1)
    if is_code[is_negative].all() and np.count_nonzero(is_near & ~is_negative) >= _MIN_DISTINCT:
        is_near &= ~is_negative
    # Most values of a column are not far. In one of mostly zeros, they seem so beside a tiny one.
    if is_near.all() or 2 * np.count_nonzero(is_near) < len(distinct):
        return None
    commonest = np.argmax(counts * ~is_near)
    code = float(distinct[commonest]) if counts[commonest] > 1 else None
    return Extremes(column, float(distinct[is_near][0]), float(distinct[is_near][-1]), code or None)


def _has_no_wide_jump(distinct: Floats) -> bool:
    """A quick test that clears most skewed columns of many values."""
    middle = len(distinct) // 2
    deviations = np.abs(distinct - distinct[middle])
    ranges = np.minimum(deviations[:-1], deviations[1:]).clip(deviations[middle + _MIN_DISTINCT])
    is_wide = np.diff(distinct) >= _MIN_JUMP_TO_REPEATED_VALUE * ranges
    return not (is_wide.any() or is_usual_code(distinct[[0, -1]]).any())


def _middle(distinct: Floats, counts: Array, is_usual: Array) -> float:
    """A value of the column that is not a far one, even if most rows hold a code."""
    if not is_usual.all():
        distinct, counts = distinct[~is_usual], counts[~is_usual]
    if len(distinct) >= _MIN_DISTINCT and 2 * counts.max() > counts.sum():
        return distinct[len(distinct) // 2]
    return distinct[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]


def _count_near(distinct: Floats, deviations: Floats, counts: Array, is_usual: Array) -> int:
    """How many distinct values, in the order of their deviations, come before a wide jump."""
    # Entry i of each array below is about the jump that has i + 1 values before it.
    low, high = np.minimum.accumulate(distinct)[:-1], np.maximum.accumulate(distinct)[:-1]
    following, n_near = distinct[1:], np.arange(1, len(distinct))
    jumps = np.maximum(low - following, following - high) / (high - low)
    tails = np.fmax(deviations[:-1] / deviations[n_near // 2] / _NORMAL_TAIL, 1)

    def all_from_here(marks: Array) -> Array:
        return np.logical_and.accumulate(marks[::-1])[::-1][1:]

    far_rows = counts.sum() - np.cumsum(counts)[:-1]
    is_few = far_rows <= max(1, _MAX_FAR_SHARE * counts.sum())
    is_clear = (n_near >= _MIN_DISTINCT) & (len(distinct) - n_near <= _MAX_SINGLE_VALUES)
    repeats = (counts > 1) & (distinct != 0)
    to_code = np.where(following < low, _MIN_JUMP_TO_NEGATIVE_CODE, _MIN_JUMP_TO_POSITIVE_CODE)
    min_jumps = np.select(
        [
            all_from_here(is_usual) & repeats[1:],
            is_clear & repeats[1:],
            is_clear & is_few,
            is_few | all_from_here(is_usual),
        ],
        [
            to_code,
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


def _describe(extremes: Extremes, values: Array, is_target: bool) -> tuple[str, int]:
    """The warning's text, and the position of the cell that it names."""
    others = f"the other values ({extremes.low:g} to {extremes.high:g})"
    remedy = "drop such rows" if is_target else "make such cells empty (NaN)"
    if extremes.code:
        positions = np.flatnonzero(values == extremes.code)
        return (
            f"{extremes.code:.10g} occurs {len(positions):,} times, first in {{row}}, and lies far "
            f"from {others}. It looks like a code for a missing value, but is used as a number. "
            f"If it is a code, {remedy}."
        ), int(positions[0])
    positions = np.flatnonzero(extremes.marks(values))
    more = f" Further such cells there: {len(positions) - 1:,}." if len(positions) > 1 else ""
    return (
        f"{values[positions[0]]:.10g} in {{row}} is so extreme that {others} look alike beside "
        f"it.{more} Correct it, or if it stands for a missing value, {remedy}."
    ), int(positions[0])


def _describe_dropped(
    extremes: Extremes, values: Array, dropped: Positions, is_target: bool
) -> tuple[str, int]:
    outcome = "its row is left out" if is_target else "it is read as missing"
    more = f" Further such cells there: {len(dropped) - 1:,}." if len(dropped) > 1 else ""
    return (
        f"{values[dropped[0]]:.10g} in {{row}} is so extreme beside the other values "
        f"({extremes.low:g} to {extremes.high:g}) that it looks like a code for a missing value, "
        f"and {outcome}.{more} If it is a true value, correct its units or take logarithms."
    ), int(dropped[0])
