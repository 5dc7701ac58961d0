"""Solves one two-class problem (see `steps`), seeing the data only as a `KernelMatrix`.

Shrinking: most rows soon rest at a bound, pressed against it. The others then make a smaller
problem of the same form, with shorter columns, and it may shrink in turn. Once that is solved, one
product brings the resting rows' residuals up to date, and the steps go on over all rows. So the
answer meets the tolerance on every row.

A small problem on which the steps crawl is handed to `interior` once they have cost about as much
as that does. The steps then go on from its answer, and so still decide when the tolerance is met.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import aligned_zeros
from nearkin._jit.threads import checkpoint
from nearkin._typing import Array, Floats
from nearkin.models.svm.interior_point import solve_interior
from nearkin.models.svm.kernels.loops import QUERIES_PER_TILE, padded
from nearkin.models.svm.kernels.matrix import KernelMatrix
from nearkin.models.svm.smo import ColumnCache, DualState, start_state, take_steps

MIN_SLOTS = 2
OVERFLOW = (
    "The kernel's values, or their sums, are too large for float64. Scale the columns, as with "
    "TableEncoder or StandardScaler, or lower C, gamma or degree."
)

_STEPS_PER_ROUND = 1000
_WORK_PER_ROUND = 1 << 27  # in rows visited: a fraction of a second, so that Ctrl-C is seen
_WORK_PER_STEP = 64  # beyond its rows
_STEPS_PER_ROW = 200  # sound problems take from one to some tens
_STEPS_PER_UNSCALED_ROW = 20
_UNSCALED = 1e5  # in C times a row's kernel value with itself, with which the steps needed grow
_MAX_WANTED = 2 * QUERIES_PER_TILE
_DEAR_COLUMN = 16  # from this cost on, a larger block saves more than its wrong guesses waste
_MAX_INTERIOR_ROWS = 2000  # it holds three whole matrices
_INTERIOR_OVERHEAD = 2e6  # in rows visited; its factors cost about the cube of the rows more


class SMOSettings(NamedTuple):
    """Without `max_steps`, a solver gives up after both `patience` work and many steps a row."""

    tolerance: float
    shrinking: bool
    max_steps: int | None
    patience: float


class SMOSolution(NamedTuple):
    coefficients: Floats
    intercept: float
    steps: int
    has_converged: bool


def solve(
    matrix: KernelMatrix, signs: Floats, bounds: Floats, settings: SMOSettings, room: Floats
) -> SMOSolution:
    """`bounds` are each row's C, above 0. The cache lives in `room`, a flat array."""
    lower, upper = np.minimum(signs * bounds, 0), np.maximum(signs * bounds, 0)
    state = _new_state(np.zeros(len(signs)), signs, lower, upper, matrix.diagonal)
    is_unscaled = float(bounds.max()) * float(matrix.diagonal.mean()) > _UNSCALED
    steps_a_row = _STEPS_PER_UNSCALED_ROW if is_unscaled else _STEPS_PER_ROW
    solver = _Solver(settings, room, steps_a_row * len(signs))
    if len(signs) <= _MAX_INTERIOR_ROWS:
        solver.pause_at = len(signs) ** 3 + _INTERIOR_OVERHEAD
    highest, lowest = solver.optimize(matrix, state, settings.tolerance)
    if highest - lowest >= settings.tolerance and solver.has_spent(solver.pause_at):
        solver.pause_at, kernel = np.inf, matrix.whole()
        if optimum := solve_interior(kernel, signs, bounds):
            residuals = signs - np.einsum("ij,j->i", kernel, optimum.coefficients)
            state = _new_state(optimum.coefficients, residuals, lower, upper, matrix.diagonal)
            if not optimum.is_precise:  # rounding is in the way, which more steps cannot help
                solver.settings = settings._replace(patience=2 * solver.work)
        highest, lowest = solver.optimize(matrix, state, settings.tolerance)
    is_free = _are_free(state)
    intercept = state.residuals[is_free].mean() if is_free.any() else (highest + lowest) / 2
    has_converged = highest - lowest < settings.tolerance
    return SMOSolution(
        state.coefficients[: len(signs)], float(intercept), solver.steps, has_converged
    )


@dataclass
class _Solver:
    settings: SMOSettings
    room: Floats
    ample_steps: int
    steps: int = 0
    work: int = 0
    pause_at: float = np.inf  # in work

    def has_spent(self, work: float) -> bool:
        """Whether the steps have cost more than this, and more than a sound problem takes."""
        return self.work > work and self.steps > self.ample_steps

    def optimize(
        self, matrix: KernelMatrix, state: DualState, tolerance: float
    ) -> tuple[float, float]:
        """Improve `state` in place, and return the extreme residuals."""
        count = len(matrix.members)
        cache, steps_before = _new_cache(self.room, count), self.steps
        while True:
            highest, lowest = self._run_round(matrix, state, cache, tolerance)
            if highest - lowest < tolerance or self._steps_left() == 0:
                return highest, lowest
            # Shrinking loses the cached columns, so it waits until steps have cost as much.
            refill = matrix.cost * np.count_nonzero(_are_free(state))
            if self.settings.shrinking and self.steps - steps_before >= refill:
                is_active = _are_active(state, highest, lowest)[:count]
                if 3 * np.count_nonzero(is_active) <= 2 * count:
                    # Stop early at first, in case the wrong rows were set aside.
                    self._shrink(matrix, state, is_active, max(tolerance, (highest - lowest) / 16))
                    cache, steps_before = _new_cache(self.room, count), self.steps

    def _steps_left(self) -> int:
        if self.has_spent(self.pause_at):
            return 0
        if self.settings.max_steps is not None:
            return self.settings.max_steps - self.steps
        return 0 if self.has_spent(self.settings.patience) else _STEPS_PER_ROUND

    def _run_round(
        self, matrix: KernelMatrix, state: DualState, cache: ColumnCache, tolerance: float
    ) -> tuple[float, float]:
        count = len(matrix.members)
        left = min(self._steps_left(), _STEPS_PER_ROUND, 1 + _WORK_PER_ROUND // count)
        batch = _MAX_WANTED if matrix.cost > _DEAR_COLUMN else QUERIES_PER_TILE
        source, batch = matrix.source, min(batch, len(cache.owners) // 2)
        while True:
            checkpoint()
            steps, wanted, highest, lowest = take_steps(
                state, cache, source, tolerance, left, batch
            )
            left -= steps
            self.steps += steps
            self.work += steps * (count + _WORK_PER_STEP)
            if not wanted:
                break
            matrix.fill_columns(cache.wanted[:wanted], cache.columns, cache.wanted_slots[:wanted])
        if not np.isfinite(state.residuals[:count]).all():
            raise ValueError(OVERFLOW)
        return highest, lowest

    def _shrink(
        self, matrix: KernelMatrix, state: DualState, is_active: Array, tolerance: float
    ) -> None:
        active, resting = np.flatnonzero(is_active), np.flatnonzero(~is_active)
        smaller = _new_state(*(array[active] for array in state[:5]))
        self.optimize(matrix.among(active), smaller, tolerance)
        before = state.coefficients.copy()
        for whole, part in zip(state, smaller, strict=True):
            whole[active] = part[: len(active)]
        state.residuals[resting] -= matrix.times(state.coefficients - before, resting)


def _new_state(
    coefficients: Floats, residuals: Floats, lower: Floats, upper: Floats, diagonal: Floats
) -> DualState:
    arrays = aligned_zeros((len(DualState._fields), padded(len(residuals))), np.float64)
    state = DualState(*arrays)
    start_state(state, (coefficients, residuals, lower, upper, diagonal))
    return state


def _new_cache(room: Floats, count: int) -> ColumnCache:
    length = padded(count)
    slots = min(count, len(room) // length)
    columns = room[: slots * length].reshape(slots, length)
    return ColumnCache(
        columns,
        slot_of=np.full(count, -1),
        owners=np.full(slots, -1),
        was_used=np.zeros(slots, bool),
        hand=np.zeros(1, np.int64),
        wanted=np.empty(_MAX_WANTED, np.int64),
        wanted_slots=np.empty(_MAX_WANTED, np.int64),
        urgencies=np.empty(_MAX_WANTED),
    )


def _are_free(state: DualState) -> Array:
    return (state.up_mask == 0) & (state.low_mask == 0)


def _are_active(state: DualState, highest: float, lowest: float) -> Array:
    """The rows that could be one of a violating pair."""
    can_rise = (state.up_mask == 0) & (state.residuals >= lowest)
    return can_rise | (state.low_mask == 0) & (state.residuals <= highest)
