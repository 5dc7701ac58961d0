"""Interpolates a costly function of a few columns, with an error that is measured and bounded.

The function is computed at the *vertices* of a grid, whose lines are closer where the rows are
denser. A tensor product of cubic splines joins them. It is made from values alone: the slope of a
local polynomial is not the slope of the fit, and blending with it, as loess does, adds error.

Each cell that holds rows is then *tested*: the function is computed at its centre, where a spline
errs most, and at the mean of its rows if they lie to one side. To refine, all intervals are halved.
The new nodes of a cell that failed become vertices, and its parts are tested in turn. All other new
nodes take the spline's value, which costs no fit. A spline is not quite local, so earlier tests are
checked again in every round.

The surface *covers* only the cells that passed. Elsewhere the function itself must be called:
outside the grid, in cells without rows, and in failed cells that have too few rows to repay more
vertices or cannot be halved again. So no test of a covered cell is off by more than the tolerance.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats
from nearkin.models.local.interpolation.spline import DEGREE, OUTSIDE, Spline, along, locate
from nearkin.search.duplicates import DuplicateGroups

Function = Callable[[Floats], Floats]  # from (points, columns) to (points, outputs)

_MAX_VALUES = 1 << 21  # nodes x outputs
_POINTS_PER_STEP = 1 << 13
_TAIL = 1000  # one row in so many, at each end of a column, may lie too far out for the grid
_GAP_POWER = 0.7  # 0 gives each interval as many rows, and 1 the same width
_QUANTILES_PER_INTERVAL = 64
_MAX_OFF_CENTER = 0.15  # in widths of a cell, for the mean of its rows
_UNTESTED = -1


class Limits(NamedTuple):
    """When a cell fails. One that is too full or too wide could hide a peak from its test."""

    rows: float
    width: float  # along any column
    tolerance: Callable[[Function], Floats | float]  # for each output, from the spline as it stands


@dataclass(frozen=True, eq=False)
class Surface:
    """A spline on a grid, and the cells in which it may stand in for the function."""

    spline: Spline
    knots: list[Floats]  # the grid's lines along each column, ascending
    values: Floats  # at the nodes, with the outputs along the last axis
    is_covered: Array  # for each cell
    error: Floats  # for each output, the largest at the tests of the covered cells

    def evaluate(self, points: Floats, function: Function) -> Floats:
        """Return the spline at the points that it covers, and the function at the others."""
        found = np.empty((len(points), self.values.shape[-1]))
        is_covered = np.empty(len(points), bool)
        for chunk in chunk_slices(len(points), _POINTS_PER_STEP):
            checkpoint()
            found[chunk], cells = self.spline.evaluate(points[chunk])
            is_covered[chunk] = (cells != OUTSIDE) & self.is_covered.take(cells)
        if len(others := np.flatnonzero(~is_covered)):
            found[others] = function(points[others])
        return found

    def to_state(self) -> State:
        return {
            "knots": np.concatenate(self.knots),
            "values": self.values,
            "covered": self.is_covered,
            "error": self.error,
        }

    @classmethod
    def from_state(cls, state: Fields, n_columns: int, n_outputs: int) -> Self:
        values = state.array("values", "f", *[None] * n_columns, n_outputs).astype(np.float64)
        counts = np.array(values.shape[:-1])
        joined = state.array("knots", "f", counts.sum()).astype(np.float64)
        knots = np.split(joined, counts.cumsum()[:-1])
        require(all(map(_can_hold_spline, knots)), "the knots are too few or out of order")
        is_covered = state.array("covered", "b", *(counts - 1))
        error = state.array("error", "f", n_outputs)
        return cls(Spline.through(knots, values), knots, values, is_covered, error)


def fit_surface(
    function: Function,
    rows: Floats,
    duplicates: DuplicateGroups | None,
    n_intervals: int,
    limits: Limits,
) -> Surface | None:
    """Return a surface over the rows, or None if it would save nothing.

    The first grid has about `n_intervals` along each column.
    """
    if 2 * (n_intervals + 1) ** rows.shape[1] > len(rows):
        return None
    knots, repeats = [_first_knots(column, n_intervals) for column in rows.T], None
    if duplicates is not None:
        rows, repeats = rows[duplicates.first_rows()], np.bincount(duplicates.group_of)
    if 2 * math.prod(map(len, knots)) > len(rows) or not all(map(_can_hold_spline, knots)):
        return None

    grid = _Grid(function, knots)
    is_vertex, is_new = np.ones_like(grid.is_vertex), np.ones(grid.test_of.shape, bool)
    while True:
        checkpoint()
        n_distinct, n_rows, means = _occupancy(grid.knots, rows, repeats)
        grid.measure(is_vertex, is_new & (n_distinct > 0), means)
        if not np.isfinite(grid.values).all():
            return None
        spline = Spline.through(grid.knots, grid.values)
        at_tests = spline.evaluate(grid.tests.reshape(-1, len(knots)))[0]
        errors = np.abs(at_tests.reshape(grid.answers.shape) - grid.answers).max(axis=1)
        tolerance = limits.tolerance(lambda points, spline=spline: spline.evaluate(points)[0])  # type: ignore[misc]
        has_passed = np.append((errors <= tolerance).all(axis=1), False)  # the last is _UNTESTED
        widths = reduce(np.maximum.outer, map(np.diff, grid.knots))
        is_covered = has_passed[grid.test_of] & (n_rows <= limits.rows) & (widths <= limits.width)
        # A split takes about this many fits, once neighbours have shared theirs.
        is_split = ~is_covered & (n_distinct >= 2 ** (len(knots) + 1))
        if not is_split.any() or not grid.can_halve():
            error = errors[grid.test_of[is_covered]].max(axis=0, initial=0)
            return Surface(spline, grid.knots, grid.values, is_covered, error)
        is_vertex, is_new = grid.halve(is_split)


class _Grid:
    """A grid that is being refined, with the tests of its cells."""

    values: Floats
    answers: Floats  # the function at `tests`

    def __init__(self, function: Function, knots: list[Floats]) -> None:
        self.function, self.knots = function, knots
        self.tests = np.empty((0, 2, len(knots)))  # the centre, and then it or the rows' mean
        self.test_of = np.full([len(lines) - 1 for lines in knots], _UNTESTED)
        self.is_vertex = np.zeros(tuple(map(len, knots)), bool)

    def measure(self, is_vertex: Array, is_tested: Array, means: Floats) -> None:
        """Compute the function at these nodes, and at the tests of these cells, in one call."""
        is_new = is_vertex & ~self.is_vertex
        vertices = _points_at(self.knots, is_new)
        centers, means = _points_at(list(map(_midpoints, self.knots)), is_tested), means[is_tested]
        widths = _points_at(list(map(np.diff, self.knots)), is_tested)
        is_lopsided = (np.abs(means - centers) > _MAX_OFF_CENTER * widths).any(axis=1)
        found = self.function(np.concatenate([vertices, centers, means[is_lopsided]]))
        at_vertices, at_centers, at_means = np.split(
            found, np.cumsum([len(vertices), len(centers)])
        )
        tests, answers = (np.stack([each, each], axis=1) for each in (centers, at_centers))
        tests[is_lopsided, 1], answers[is_lopsided, 1] = means[is_lopsided], at_means
        if len(self.tests) == 0:
            self.values, self.answers = np.empty((*is_new.shape, found.shape[1])), answers[:0]
        self.values[is_new], self.is_vertex = at_vertices, self.is_vertex | is_new
        self.test_of[is_tested] = len(self.tests) + np.arange(len(tests))
        self.tests = np.concatenate([self.tests, tests])
        self.answers = np.concatenate([self.answers, answers])

    def can_halve(self) -> bool:
        has_room = self.values.size << len(self.knots) <= _MAX_VALUES
        return has_room and all(_can_hold_spline(_halved(lines)) for lines in self.knots)

    def halve(self, is_split: Array) -> tuple[Array, Array]:
        """Halve all intervals. Return masks of the split cells' nodes, and of their parts."""
        n_columns, coarse = len(self.knots), self.values
        split_tests = self.test_of[is_split]
        self.test_of[is_split] = _UNTESTED
        for axis, lines in enumerate(self.knots):
            self.values = along(lines, self.values, axis)(_halved(lines))
            self.test_of, is_split = self.test_of.repeat(2, axis), is_split.repeat(2, axis)
        self.knots = list(map(_halved, self.knots))
        old_nodes, was_vertex = (slice(None, None, 2),) * n_columns, self.is_vertex
        self.is_vertex = np.zeros(self.values.shape[:-1], bool)
        self.values[old_nodes], self.is_vertex[old_nodes] = coarse, was_vertex
        # The centre of a split cell is a node now, and its test has paid for it already.
        spent = np.unique(split_tests[split_tests != _UNTESTED])
        centers = tuple(map(np.searchsorted, self.knots, self.tests[spent, 0].T))
        self.values[centers], self.is_vertex[centers] = self.answers[spent, 0], True
        is_split |= np.isin(self.test_of, spent)  # the rest of a larger cell that failed late
        self.test_of[is_split] = _UNTESTED
        is_corner = np.zeros_like(self.is_vertex)
        for corner in product((slice(-1), slice(1, None)), repeat=n_columns):
            is_corner[corner] |= is_split
        return is_corner, is_split


def _first_knots(column: Floats, n_intervals: int) -> Floats:
    """Return some of a column's values, spaced between its quantiles and equal steps."""
    values = np.sort(column)
    low, high = values[len(values) // _TAIL], values[-1 - len(values) // _TAIL]
    with np.errstate(over="ignore", invalid="ignore"):
        start = np.searchsorted(values, low - (high - low))
        values = values[start : np.searchsorted(values, high + (high - low), side="right")]
        stride = 1 + len(values) // (_QUANTILES_PER_INTERVAL * n_intervals)
        values = np.append(values[:-1:stride], values[-1])
        lengths = np.diff(values) ** _GAP_POWER
        for _ in range(3):  # one wide gap must not use up the intervals
            lengths = np.minimum(lengths, lengths.sum() / n_intervals)
        reached = np.append(0, lengths.cumsum())
        steps = np.linspace(0, reached[-1], n_intervals + 1)[:-1]
        knots = np.unique(np.append(values[np.searchsorted(reached[:-1], steps)], values[-1]))
        return knots if len(knots) > DEGREE else np.linspace(knots[0], knots[-1], DEGREE + 1)


def _can_hold_spline(lines: Floats) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        is_ascending = (np.diff(lines) > np.finfo(np.float64).tiny).all()
        return bool(len(lines) > DEGREE and is_ascending and np.isfinite(np.ptp(lines)))


def _midpoints(lines: Floats) -> Floats:
    return lines[:-1] + np.diff(lines) / 2


def _halved(lines: Floats) -> Floats:
    return np.insert(lines, np.arange(1, len(lines)), _midpoints(lines))


def _points_at(coordinates: list[Floats], is_taken: Array) -> Floats:
    return np.column_stack(list(map(np.take, coordinates, np.nonzero(is_taken))))


def _occupancy(
    knots: list[Floats], rows: Floats, repeats: Array | None
) -> tuple[Array, Array, Floats]:
    """Return each cell's number of distinct rows, its number with their repeats, and their mean."""
    shape = [len(lines) - 1 for lines in knots]
    chunks = chunk_slices(len(rows), _POINTS_PER_STEP)
    bins = np.concatenate([locate(knots, rows[chunk]) for chunk in chunks]) - OUTSIDE

    def count(weights: Array | None) -> Array:
        return np.bincount(bins, weights, 1 + math.prod(shape))[1:].reshape(shape)

    n_distinct = count(None)
    with np.errstate(over="ignore", invalid="ignore"):
        means = [
            np.clip(lines[0] + count(column - lines[0]) / n_distinct, lines[0], lines[-1])
            for lines, column in zip(knots, rows.T, strict=True)
        ]
    return n_distinct, n_distinct if repeats is None else count(repeats), np.stack(means, axis=-1)
