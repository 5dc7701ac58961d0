"""Which columns to draw, and which model draws on them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mutual_info_score
from sklearn.utils.validation import check_is_fitted

from nearkin._typing import Array, Floats, Positions
from nearkin.plot.data import Data, at_most
from nearkin.plot.target import Target

_ROWS_JUDGED = 5000
_BINS = 6
_SHORTLIST = 12
# Rows fall on a few lines along a column with fewer values, which shows little.
_MIN_SPREAD_VALUES = 16
_HANDICAP = 0.4
_MAX_LEVELS = 30


def pick_columns(data: Data, target: Target, columns: Any, count: int) -> list[int]:
    """Exactly `count` positions: those asked for, or else the most telling, amounts first."""
    if columns is None:
        picked = telling_columns(data, target, count, amounts_first=True)
        if len(picked) < count:
            raise ValueError(
                f"This picture needs {count} column{'s' * (count > 1)} whose values vary, but X "
                f"has {len(picked)}."
            )
        return picked
    picked = find_columns(data, columns)
    if len(picked) != count:
        raise ValueError(f"columns must name {count} columns, not {len(picked)}.")
    return picked


def find_columns(data: Data, columns: Any) -> list[int]:
    listed = [columns] if isinstance(columns, str | int) else list(columns)
    picked = [data.find(wanted, "columns") for wanted in listed]
    if len(set(picked)) < len(picked):
        raise ValueError(f"columns names a column twice: {listed}.")
    return picked


def telling_columns(
    data: Data, target: Target, count: int, amounts_first: bool = False
) -> list[int]:
    """Up to `count` columns that say most about the target, in the order of their choice.

    Each after the first is the one that says most together with the first, so that it is no mere
    copy. Categories, and columns with few values or many gaps, have to say more to be taken.
    """
    rows = at_most(np.arange(len(data)), _ROWS_JUDGED)
    answers = target.codes[rows] if target.is_classification else _binned(target.values[rows])
    bins, grades = {}, {}
    for at in range(data.table.shape[1]):
        _, _, values, levels = data.column(at)
        is_present = ~np.isnan(values[rows])
        if (n_values := len(np.unique(values[rows][is_present]))) < 2:
            continue
        if levels is None:
            bins[at] = _binned(values[rows])
            grades[at] = int(n_values < min(_MIN_SPREAD_VALUES, len(rows) // 2))
        else:
            bins[at] = np.unique(values[rows], return_inverse=True)[1]
            grades[at] = 1 if n_values <= _MAX_LEVELS else 2
        grades[at] += int(is_present.mean() < 0.5)

    def ranked(candidates: Sequence[int], beside: Array) -> list[int]:
        known = _information(beside, answers)

        def rank(at: int) -> tuple[bool, float]:
            gain = _information(bins[at] + beside * (len(rows) + _BINS), answers) - known
            is_last = amounts_first and data.column(at).levels is not None
            return is_last, -gain * _HANDICAP ** (grades[at] * np.sign(gain))

        return sorted(candidates, key=rank)

    best = ranked(list(bins), np.zeros(len(rows), np.int64))[: max(count, _SHORTLIST)]
    return best and [best[0], *ranked(best[1:], bins[best[0]])][:count]


def _binned(values: Floats) -> Positions:
    """Gaps get a bin of their own."""
    edges = np.nanquantile(values, np.linspace(0, 1, _BINS + 1)[1:])
    return np.searchsorted(edges, values)


def _information(bins: Array, answers: Array) -> float:
    """Mutual information, less what as many unrelated bins would seem to have."""
    by_chance = (len(np.unique(bins)) - 1) * (len(np.unique(answers)) - 1) / (2 * len(bins))
    return float(mutual_info_score(bins, answers)) - by_chance


def complete_rows(data: Data, columns: Sequence[int]) -> Positions:
    """The rows that can be drawn."""
    rows = np.flatnonzero(~np.isnan(data.table.values[:, columns]).any(axis=1))
    if not len(rows):
        names = " and ".join(data.table.title(at) for at in columns)
        raise ValueError(f"No row has a value in both {names}. Choose other columns.")
    return rows


def is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


class Slice(NamedTuple):
    """A fitted model, seen along one or two of its columns."""

    model: Any
    data: Data
    inputs: list[int]  # the columns that the model takes
    shown: list[int]

    @classmethod
    def of(cls, model: Any, data: Data, target: Target, shown: list[int]) -> "Slice":
        """A model that is not fitted is copied, and fitted on the shown columns alone."""
        if not is_fitted(model):
            rows = complete_rows(data, shown)
            fitted = clone(model).fit(data.only(shown, rows), target.values[rows])
            return cls(fitted, data, shown, shown)
        return cls(model, data, _model_inputs(model, data), shown)

    def rows(self, *values: Floats) -> Any:
        return self.data.made_up(self.inputs, dict(zip(self.shown, values, strict=True)))

    @property
    def caveat(self) -> str:
        count = len(self.inputs) - len(self.shown)
        if count == 1:
            return "With the other column at its typical value"
        return f"With the other {count:,} columns at their typical values" if count else ""


def _model_inputs(model: Any, data: Data) -> list[int]:
    """Where a fitted model's columns are in the table."""
    names, width = getattr(model, "feature_names_in_", None), data.table.shape[1]
    if names is None or data.table.names is None:
        return list(range(width))
    position_of = {data.column(at).name: at for at in range(width)}
    if absent := [name for name in names if name not in position_of]:
        raise ValueError(f"X lacks column {absent[0]!r}, on which the model was fitted.")
    return [position_of[name] for name in names]


def data_for(model: Any, X: Any) -> Data:
    """X without the columns that a fitted model ignores, such as the target itself."""
    data = Data(X)
    inputs = _model_inputs(model, data)
    return (
        data
        if len(inputs) == data.table.shape[1]
        else Data(data.only(inputs, np.arange(len(data))))
    )
