"""A fitted kernel ridge regression: the mean target, plus a sum over the rows of a query's cell.

A table of up to 16,384 rows is one cell. A larger one is split, so that the time to fit grows only
in proportion to its rows, and the time to predict does not grow.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np

from nearkin._jit.compile import read_only
from nearkin._jit.threads import chunk_slices, run
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.ridge.cells import Cells
from nearkin.auto.ridge.solvers import DirectSolver, System, solver_for
from nearkin.metric_learning.leave_one_out import ridge_factors, same_group_mask
from nearkin.metric_learning.scales.kernel import ScaledKernel, as_panels
from nearkin.metric_learning.scales.loops import LANES, add_weighted_sums
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.model_selection import progress

Result = TypeVar("Result")

_MAX_UNSPLIT_ROWS, _MAX_ROWS_PER_CELL = 16_384, 8192
# Most of a query's kernel values is a smooth part, beside which the rows' own weights are small.
_FIT_TOLERANCE, _EXPLAIN_TOLERANCE = 1e-2, 5e-4
_QUERIES_PER_TASK, _PANELS_PER_TILE = 64, 32
_MIN_SHARED_VALUES = 1 << 22  # queries x rows x values of a point; below it, a thread costs more


def rows_per_cell(n_rows: int) -> int:
    """Return the most rows that a cell of a table of this size holds."""
    return n_rows if n_rows <= _MAX_UNSPLIT_ROWS else _MAX_ROWS_PER_CELL


@dataclass(frozen=True, eq=False)
class RidgeNetwork:
    """The training rows as points, with their dual coefficients."""

    system: System
    cells: Cells
    mean: Floats  # (outputs,)
    targets: Floats  # (rows, outputs), less their mean
    coefficients: Floats
    # What `predict` and `contributions` made for the cell that each of them used last.
    _kept: dict[str, tuple[int, Any]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.system, self.cells, self.mean, self.targets, self.coefficients)

    @classmethod
    def fit(
        cls, kernel: ScaledKernel, coordinates: Array, training: TrainingSet, threads: int
    ) -> Self:
        system, mean, targets = _problem(kernel, coordinates, training)
        cells = Cells.of(kernel, system.points, rows_per_cell(len(targets)))
        coefficients, rows_by_cell = np.empty(targets.shape), cells.rows()

        def solve(cell: int) -> None:
            rows = rows_by_cell[cell]
            with progress.step(cell, len(rows_by_cell)):
                coefficients[rows], system.ridges[rows] = _with_enough_ridge(
                    lambda own: solver_for(own, _FIT_TOLERANCE, threads).solve(targets[rows]),
                    system.take(rows),
                )

        # Few cells each share their own work among the threads, which takes less memory.
        run(solve, range(len(rows_by_cell)), threads if len(rows_by_cell) >= 4 * threads else 1)
        return cls(system, cells, mean, targets, coefficients)

    def _for_cell(self, purpose: str, cell: int, make: Callable[[Positions], Result]) -> Result:
        kept_cell, made = self._kept.get(purpose, (None, None))
        if kept_cell != cell:
            self._kept[purpose] = cell, (made := make(self.cells.rows()[cell]))
        return made  # type: ignore[return-value]

    def _centers(self, rows: Positions) -> tuple[Array, list[Floats], Floats]:
        """Return a cell's panels, its coefficients for each tile of them, and its constant."""
        coefficients = np.pad(self.coefficients[rows].T, ((0, 0), (0, -len(rows) % LANES)))
        cuts = range(0, coefficients.shape[1], _PANELS_PER_TILE * LANES)
        tiles = [np.ascontiguousarray(each) for each in np.split(coefficients, cuts[1:], axis=1)]
        return as_panels(self.system.points[rows]), tiles, self.mean + coefficients.sum(axis=1)

    def predict(self, coordinates: Array, threads: int) -> Floats:
        """Return the outputs, of shape (queries, outputs)."""
        points = self.system.kernel.points(coordinates)
        out = np.empty((len(points), len(self.mean)))
        for cell, queries in self.cells.route(points):
            out[queries] = self._predict_in(cell, points[queries], threads)
        return out

    def _predict_in(self, cell: int, points: Array, threads: int) -> Floats:
        panels, tiles, constant = self._for_cell("predict", cell, self._centers)
        out = np.tile(constant, (len(points), 1))

        def add_up(span: slice) -> None:
            for at, coefficients in enumerate(tiles):
                own = panels[at * _PANELS_PER_TILE : (at + 1) * _PANELS_PER_TILE]
                values = self.system.kernel.values(points[span], own)
                add_weighted_sums(values, read_only(coefficients), out[span])

        is_large = len(points) * panels.size >= _MIN_SHARED_VALUES
        run(add_up, chunk_slices(len(points), _QUERIES_PER_TASK), threads if is_large else 1)
        return out

    def contributions(
        self, coordinates: Array, outputs: Positions, threads: int
    ) -> tuple[Floats, Floats]:
        """Split query i's output ``outputs[i]`` into each training row's part and a constant.

        A row's part is its weight in the fit, times its target less the mean.
        """
        kernel = self.system.kernel
        points = kernel.points(coordinates)
        parts, base = np.zeros((len(points), len(self.targets))), self.mean[outputs]
        for cell, queries in self.cells.route(points):
            rows = self.cells.rows()[cell]
            solver = self._for_cell(
                "explain",
                cell,
                lambda own: solver_for(self.system.take(own), _EXPLAIN_TOLERANCE, threads),
            )
            values = kernel.values(points[queries], as_panels(self.system.points[rows]))
            weights = solver.solve(values[:, : len(rows)].T + 1.0)
            parts[np.ix_(queries, rows)] = (
                weights * self.targets[np.ix_(rows, outputs[queries])]
            ).T
        # Both solutions are slightly off. What the parts then lack is shared by their sizes.
        scores = self.predict(coordinates, threads)[np.arange(len(points)), outputs]
        sizes, missing = np.abs(parts), scores - base - parts.sum(axis=1)
        return parts + sizes * (missing / (sizes.sum(axis=1) + 1e-300))[:, None], base

    def store(self) -> State:
        kernel, points, ridges = self.system
        return {
            "kernel": kernel.store(),
            "points": points,
            "ridges": ridges,
            "cells": self.cells.store(),
            "mean": self.mean,
            "targets": self.targets,
            "coefficients": self.coefficients,
        }

    @classmethod
    def restore(cls, state: Fields, n_coordinates: int, n_rows: int) -> Self:
        kernel = ScaledKernel.restore(state.part("kernel"), n_coordinates)
        points = np.ascontiguousarray(state.array("points", "f", n_rows, kernel.width), np.float32)
        ridges, mean = state.array("ridges", "f", n_rows), state.array("mean", "f", None)
        require((ridges > 0).all(), "a ridge penalty is not positive")
        targets, coefficients = (
            np.asarray(state.array(name, "f", n_rows, len(mean)), np.float64)
            for name in ("targets", "coefficients")
        )
        cells = Cells.restore(state.part("cells"), n_rows, kernel.width)
        system = System(kernel, points, ridges)
        return cls(system, cells, mean.astype(np.float64), targets, coefficients)


def left_out_predictions(
    kernel: ScaledKernel, coordinates: Array, training: TrainingSet, count: int
) -> Floats:
    """Predict each of the last `count` rows from all rows but itself and its group."""
    system, _, targets = _problem(kernel, coordinates, training)
    is_same_group = same_group_mask(training.groups, np.arange(len(targets))[-count:])
    if training.groups is not None and is_same_group is None:
        is_same_group = np.ones((count, count), bool)
    residuals = _with_enough_ridge(
        lambda own: DirectSolver(own).left_out_residuals(targets, count, is_same_group), system
    )[0]
    return training.targets[-count:] - residuals


def _problem(
    kernel: ScaledKernel, coordinates: Array, training: TrainingSet
) -> tuple[System, Floats, Floats]:
    """Return the system, the mean target, and the targets less that mean."""
    mean = np.average(training.targets, axis=0, weights=training.weights)
    ridges = kernel.alpha * ridge_factors(training.weights / training.weights.mean())
    return System(kernel, kernel.points(coordinates), ridges), mean, training.targets - mean


def _with_enough_ridge(solve: Callable[[System], Floats], system: System) -> tuple[Floats, Floats]:
    """Return the solution and its ridges, which are raised if rounding requires it."""
    for floor in (0, 1e-3, 1e-2, 0.1):
        try:
            ridges = np.maximum(system.ridges, floor)
            return solve(system._replace(ridges=ridges)), ridges
        except np.linalg.LinAlgError:
            continue
    return solve(system._replace(ridges=system.ridges + 1)), system.ridges + 1
