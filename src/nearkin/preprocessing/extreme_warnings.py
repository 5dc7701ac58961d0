"""Warns of extreme values, which `extreme_detection` finds, and names their cells.

An estimator checks its input once. The models that it fits inside run under `already_checked` or
`in_fold`, so that the user sees each warning once, with the row numbers of their own table.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from nearkin._exceptions import ExtremeValueWarning, RowWarning, warn
from nearkin._typing import Array, Floats, Positions
from nearkin.preprocessing.columns import Kind
from nearkin.preprocessing.extreme_detection import Extremes, find_extremes
from nearkin.preprocessing.scaling import Scaler
from nearkin.preprocessing.table import Table, describe_cell

_MAX_WARNINGS = 5


class _Fold(NamedTuple):
    """The fold of a cross-validation that is being fitted."""

    rows: Positions
    reported: set[str]  # the columns that an earlier fold has warned of


_is_checked: ContextVar[bool] = ContextVar("is_checked", default=False)
_fold: ContextVar[_Fold | None] = ContextVar("fold", default=None)


@contextmanager
def already_checked() -> Iterator[None]:
    """Skip the checks for extreme values on this thread, since the caller has made them."""
    token = _is_checked.set(True)
    try:
        yield
    finally:
        _is_checked.reset(token)


def is_checked() -> bool:
    """Return whether this thread is inside `already_checked`."""
    return _is_checked.get()


@contextmanager
def in_fold(rows: Positions, reported: set[str]) -> Iterator[None]:
    """Make the warnings of a fit on these `rows` give row numbers of the whole table.

    All folds share one set `reported`, which starts empty, so that each column warns only once.
    """
    token = _fold.set(_Fold(rows, reported))
    try:
        yield
    finally:
        _fold.reset(token)


def is_in_fold() -> bool:
    """Return whether this thread is inside `in_fold`."""
    return _fold.get() is not None


def warn_of_extremes(
    values: Array,
    names: Sequence[Any] | None = None,
    *,
    sample_weight: Array | None = None,
    sentinels_only: bool = False,
    scaler: Scaler | None = None,
    skip: Sequence[int] = (),
    kinds: Sequence[Kind] = (),
) -> None:
    """Warn of the far values in a dense matrix, or in the target if `values` is 1-D.

    NaN, rows of weight 0 and the columns in `skip` are left out. Sentinels always warn. With a
    `scaler`, other far values warn only if they dominate it. With `sentinels_only` they never do,
    which suits a caller that learns no scale, or one that a far value cannot dominate.
    """
    if is_checked():
        return
    matrix, rows = rows_with_weight(values.reshape(len(values), -1), sample_weight)
    found = [each for each in find_extremes(matrix, skip) if each.sentinel or not sentinels_only]
    if scaler is not None:
        found = [each for each in found if each.sentinel or _dominates_scale(scaler, each, matrix)]
    report_extremes(found, matrix, rows, names, is_target=values.ndim == 1, kinds=kinds)


def _dominates_scale(scaler: Scaler, extremes: Extremes, values: Floats) -> bool:
    """Return whether the other values are squeezed together, or the imputed one is outside them."""
    fields = scaler.factor, scaler.center, scaler.spread, scaler.imputed
    factor, center, spread, imputed = (each[extremes.column] for each in fields)
    low, high = (np.array([extremes.low, extremes.high]) * factor - center) / spread
    if (factor, center, spread) == (1, 0, 1):  # unscaled
        return not low <= imputed <= high and bool(np.isnan(values[:, extremes.column]).any())
    return not low <= imputed <= high or high - low < 1


def rows_with_weight(values: Array, sample_weight: Array | None) -> tuple[Array, Positions]:
    """Return the rows whose weight is not 0, and their positions."""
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
    kinds: Sequence[Kind] = (),
) -> None:
    """Warn of the extremes `found` in `values`, which are these `rows` of the user's table.

    `is_dropped` is a mask of the cells that the caller reads as missing. With the columns' `kinds`,
    dates are shown as dates.
    """
    if is_checked():
        return
    for number, extremes in enumerate(found[:_MAX_WARNINGS], 1):
        dropped = None if is_dropped is None else is_dropped[:, extremes.column]
        kind = kinds[extremes.column] if kinds else Kind.NUMBER
        message, position = _message(extremes, values[:, extremes.column], kind, dropped, is_target)
        if number == _MAX_WARNINGS < len(found):
            message += f" Further columns with such values: {len(found) - number:,}."
        row, column = int(rows[position]), None if is_target else extremes.column
        if fold := _fold.get():
            title = describe_cell(names, 0, column)
            if title in fold.reported or row >= len(fold.rows):  # a pipeline may add rows
                continue
            fold.reported.add(title)
            row = int(fold.rows[row])
        place = "the target, " * is_target + describe_cell(names, row, column)
        warn(ExtremeValueWarning(message, place, row, column))


def warn_of_far_queries(table: Table, is_far: Array, consequence: str) -> None:
    """Give one warning for all the cells in the mask `is_far` of a table of queries."""
    if is_checked() or not is_far.any():
        return
    cells = np.argwhere(is_far)
    row, column = cells[0].tolist()
    more = f" Further such cells: {len(cells) - 1:,}." if len(cells) > 1 else ""
    message = (
        f"{_shown(table.values[row, column], table.kinds[column])} in "
        f"{table.describe_column(column)} of {{row}} is implausible beside the training values, "
        f"{consequence}.{more} Correct it, or if it stands for a missing value, make such cells "
        "empty (NaN)."
    )
    fold = _fold.get()
    warn(RowWarning(message, int(fold.rows[row]) if fold else row))


def _shown(value: float, kind: Kind, digits: int = 10) -> str:
    """Return a cell's value as text. A date is held as seconds since 1970."""
    if kind is Kind.DATE and abs(value) < 2**63:
        return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00")
    return f"{value:.{digits}g}"


def _message(
    extremes: Extremes, values: Array, kind: Kind, is_dropped: Array | None, is_target: bool
) -> tuple[str, int]:
    """Return the warning for one column's far values, and the row of the cell that it names."""
    low, high = _shown(extremes.low, kind, 6), _shown(extremes.high, kind, 6)
    others = f"the other values ({low} to {high})"
    remedy = "drop such rows" if is_target else "make such cells empty (NaN)"
    if is_dropped is not None and is_dropped.any():
        rows = np.flatnonzero(is_dropped)
        outcome = "its row is left out" if is_target else "it is read as missing"
        problem = f"beside {others} that it looks like a code for a missing value, and {outcome}"
        advice = "If it is a true value, correct its units or take logarithms."
    elif extremes.sentinel:
        rows = np.flatnonzero(values == extremes.sentinel)
        often = f"{len(rows):,} times, first" if len(rows) > 1 else "once"
        return (
            f"{_shown(extremes.sentinel, kind)} occurs {often} in {{row}}, and lies far from "
            f"{others}. It looks like a code for a missing value, but is used as a {kind}. If it "
            f"is a code, {remedy}."
        ), int(rows[0])
    else:
        rows = np.flatnonzero(extremes.matches(values))
        problem = f"that {others} look alike beside it"
        advice = f"Correct it, or if it stands for a missing value, {remedy}."
    more = f" Further such cells there: {len(rows) - 1:,}." if len(rows) > 1 else ""
    value = _shown(values[rows[0]], kind)
    return f"{value} in {{row}} is so extreme {problem}.{more} {advice}", int(rows[0])
