"""Chooses which columns to draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import mutual_info_score

from nearkin._amounts import pluralize
from nearkin._typing import Array, Floats, Positions
from nearkin.plot.data import PlotData, subsample
from nearkin.plot.target import Target

_MAX_SAMPLE_ROWS = 5000
_BINS = 6
_SHORTLIST = 12
# Rows fall on a few lines along a column with fewer values, which shows little.
_MIN_SPREAD_VALUES = 16
_PENALTY_FACTOR = 0.4
_MAX_LEVELS = 30


def pick_columns(data: PlotData, target: Target, columns: Any, count: int) -> list[int]:
    """Return `count` positions: of `columns`, or else the most informative, numeric first."""
    if columns is None:
        picked = informative_columns(data, target, count, numeric_first=True)
        if len(picked) < count:
            raise ValueError(
                f"This picture needs {pluralize(count, 'column')} whose values vary, but X "
                f"has {len(picked)}."
            )
        return picked
    picked = find_columns(data, columns)
    if len(picked) != count:
        raise ValueError(f"columns must name {count} columns, not {len(picked)}.")
    return picked


def find_columns(data: PlotData, columns: Any) -> list[int]:
    """Return the positions of columns that are given by name or position."""
    listed = [columns] if isinstance(columns, str | int) else list(columns)
    picked = [data.find(wanted, "columns") for wanted in listed]
    if len(set(picked)) < len(picked):
        raise ValueError(f"columns names a column twice: {listed}.")
    return picked


def informative_columns(
    data: PlotData, target: Target, count: int, numeric_first: bool = False
) -> list[int]:
    """Return up to `count` columns with high mutual information with the target, best first.

    Those after the first are ranked by what they add to the first, so that none is a mere copy of
    it. The gain is discounted for categories, and for columns with few distinct or many missing
    values.
    """
    rows = subsample(np.arange(len(data)), _MAX_SAMPLE_ROWS)
    labels = target.codes[rows] if target.is_classification else _binned(target.values[rows])
    bins, penalties = {}, {}
    for at in range(data.table.shape[1]):
        _, _, values, levels = data.column(at)
        is_present = ~np.isnan(values[rows])
        if (n_values := len(np.unique(values[rows][is_present]))) < 2 or at in data.table.vectors:
            continue
        if levels is None:
            bins[at] = _binned(values[rows])
            penalties[at] = int(n_values < min(_MIN_SPREAD_VALUES, len(rows) // 2))
        else:
            bins[at] = np.unique(values[rows], return_inverse=True)[1]
            penalties[at] = 1 if n_values <= _MAX_LEVELS else 2
        penalties[at] += int(is_present.mean() < 0.5)

    def ranked(candidates: Sequence[int], given: Array) -> list[int]:
        known = _mutual_information(given, labels)

        def rank(at: int) -> tuple[bool, float]:
            gain = _mutual_information(bins[at] + given * (len(rows) + _BINS), labels) - known
            is_last = numeric_first and data.column(at).levels is not None
            return is_last, -gain * _PENALTY_FACTOR ** (penalties[at] * np.sign(gain))

        return sorted(candidates, key=rank)

    best = ranked(list(bins), np.zeros(len(rows), np.int64))[: max(count, _SHORTLIST)]
    return best and [best[0], *ranked(best[1:], bins[best[0]])][:count]


def _binned(values: Floats) -> Positions:
    """Return the quantile bin of each value. Missing values get a bin of their own."""
    edges = np.nanquantile(values, np.linspace(0, 1, _BINS + 1)[1:])
    return np.searchsorted(edges, values)


def _mutual_information(bins: Array, labels: Array) -> float:
    """Return the mutual information, less what as many unrelated bins show by chance."""
    by_chance = (len(np.unique(bins)) - 1) * (len(np.unique(labels)) - 1) / (2 * len(bins))
    return float(mutual_info_score(bins, labels)) - by_chance


def complete_rows(data: PlotData, columns: Sequence[int]) -> Positions:
    """Return the rows that have a value in all these columns, and so can be drawn."""
    rows = np.flatnonzero(~np.isnan(data.table.values[:, columns]).any(axis=1))
    if not len(rows):
        names = " and ".join(data.table.describe_column(at) for at in columns)
        raise ValueError(f"No row has a value in both {names}. Choose other columns.")
    return rows
