"""Fills columns of a table, and measures how well on known cells that their models never saw."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nearkin._jit.blas import limit_blas
from nearkin._jit.threads import run, thread_count
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.fill.model import ColumnModel, Columns
from nearkin.auto.fill.relevance import groups_of

_HIDDEN_SHARE, _MAX_HIDDEN = 0.2, 1000
_MIN_DONORS, _MIN_KNOWN_TO_HIDE = 2, 10
_MAX_KNOWN_TO_LEARN_AGAIN = 1500  # with more, a model gains little from the hidden rows


class FilledColumn(NamedTuple):
    """The values for a column's missing cells, and those for the known cells that were hidden."""

    values: Floats
    n_typical: int  # how many are the typical value, for want of anything to compare their rows by
    hidden: Positions
    guesses: Floats  # for the hidden cells
    baseline: float  # the typical value of the cells that were not hidden


def fill_columns(
    values: Floats,
    is_category: Array,
    wanted: Sequence[tuple[int, Positions]],
    n_jobs: int | None = None,
    report_progress: Callable[[float], None] = lambda _: None,
) -> list[FilledColumn]:
    """Fill these rows of these columns. Each of them must have a value in some other row.

    `values` holds numbers, and for categories codes from 0, with NaN for a missing value. What one
    column gets does not depend on which others are wanted.
    """
    groups = np.array([groups_of(*each) for each in zip(values.T, is_category, strict=True)])
    table, threads, done = Columns(values, is_category, groups), thread_count(n_jobs), []

    def fill(task: tuple[int, Positions]) -> FilledColumn:
        filled = _fill_column(table, *task, threads)
        done.append(task)
        report_progress(len(done) / len(wanted))
        return filled

    with limit_blas():
        return run(fill, wanted, threads)


def _fill_column(table: Columns, column: int, rows: Positions, threads: int) -> FilledColumn:
    y, receivers, random = table.values[:, column], table.values[rows], np.random.default_rng(0)
    known = random.permutation(np.flatnonzero(~np.isnan(y)))
    availability = 1 - np.isnan(receivers).mean(axis=0)  # so 0 for the column itself

    def model_of(donors: Positions) -> ColumnModel:
        usable = availability * (len(donors) >= _MIN_DONORS)
        return ColumnModel(table, column, donors, usable, threads)

    n_hidden = min(int(_HIDDEN_SHARE * len(known)), _MAX_HIDDEN)
    hidden, shown = np.split(known, [n_hidden if len(known) >= _MIN_KNOWN_TO_HIDE else 0])
    model, baseline = model_of(shown), _typical(y[shown], table.is_category[column])
    guesses = model.predict(_with_gaps_like(receivers, table.values[hidden], random))
    if len(known) > _MAX_KNOWN_TO_LEARN_AGAIN:
        model.add_donors(hidden)
    elif len(hidden):
        model = model_of(known)
    filled, typical = model.predict(receivers), _typical(y[known], table.is_category[column])
    return FilledColumn(
        np.nan_to_num(filled, nan=typical),
        int(np.isnan(filled).sum()),
        hidden,
        np.nan_to_num(guesses, nan=baseline),
        baseline,
    )


def _with_gaps_like(receivers: Floats, hidden: Floats, random: np.random.Generator) -> Floats:
    """Take cells out of the hidden rows until they lack each column as often as the receivers do.

    Cells often go missing together, and a test on fuller rows would flatter the fill. Each hidden
    row copies the gaps of one receiver, so that columns go missing together here too.
    """
    if not len(hidden):
        return hidden
    theirs, own = np.isnan(receivers).mean(axis=0), np.isnan(hidden).mean(axis=0)
    chances = np.divide(theirs - own, theirs * (1 - own), np.zeros(len(own)), where=theirs > own)
    gaps = np.isnan(receivers[random.integers(len(receivers), size=len(hidden))])
    return np.where(gaps & (random.random((len(hidden), 1)) < chances), np.nan, hidden)


def _typical(known: Floats, is_category: bool) -> float:
    """Return the commonest category, or the median."""
    return float(np.bincount(known.astype(np.intp)).argmax() if is_category else np.median(known))
