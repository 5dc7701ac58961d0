"""Solves one dual problem by SMO (see ``smo``), and sees the data only as a `KernelMatrix`.

Shrinking: most coefficients soon settle at a bound or at 0, with a gradient that holds them there.
The other rows, the *active set*, then make a smaller problem of the same form, with shorter
columns, and it may shrink in turn. Once that is solved, one product updates the gradient of the
inactive rows, and the steps go on over all rows. So the solution meets the tolerance on every row.

A small problem on which SMO is slow is handed to ``interior_point``, once the steps have cost about
as much as that does. The steps then go on from its solution, so they still decide when the
tolerance is met.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import aligned_zeros, padded
from nearkin._jit.threads import checkpoint
from nearkin._typing import Array, Floats
from nearkin.models.svm.dual import DualProblem
from nearkin.models.svm.interior_point import solve_interior
from nearkin.models.svm.kernels.loops import LANES, QUERIES_PER_TILE
from nearkin.models.svm.kernels.matrix import KernelMatrix
from nearkin.models.svm.smo import ColumnCache, DualState, start_state, take_steps

MIN_SLOTS = 2
OVERFLOW = (
    "The kernel's values, or their sums, are too large for float64. Scale the columns, as with "
    "TableEncoder or StandardScaler, or lower C, gamma or degree."
)

_STEPS_PER_ROUND = 1000
_WORK_PER_ROUND = 1 << 27  # in rows visited: a fraction of a second, so that Ctrl-C is seen
_WORK_PER_STEP = 64  # the fixed cost of a step, in rows visited
_STEPS_PER_ROW = 200  # well-scaled problems take from one to some tens
_STEPS_PER_UNSCALED_ROW = 20
_UNSCALED = 1e5  # of C times the mean diagonal, in the problem's unit; the steps grow with it
_MAX_REQUESTED = 2 * QUERIES_PER_TILE
_COSTLY_COLUMN = 16  # from this cost on, a larger block saves more than its wrong guesses waste
_START_GROWTH = 8  # a round of the start adds one row for each this many that it has
_MAX_INTERIOR_ROWS = 2000  # it holds three whole matrices
_INTERIOR_OVERHEAD = 2e6  # in rows visited; its factors cost about the cube of the rows more


class SMOSettings(NamedTuple):
    """The stopping rules of the solver.

    Without `max_steps`, it gives up once it has visited `max_work` rows and has also taken far more
    steps than a well-scaled problem needs.
    """

    tolerance: float
    shrinking: bool
    max_steps: int | None
    max_work: float


class SMOSolution(NamedTuple):
    """The signed dual coefficients and the intercept of a dual problem."""

    coefficients: Floats
    intercept: float
    steps: int
    has_converged: bool


def solve(
    matrix: KernelMatrix, problem: DualProblem, settings: SMOSettings, buffer: Floats
) -> SMOSolution:
    """Solve a dual problem in which each row's C is above 0.

    `buffer` is a flat array that holds the cached columns.
    """
    count, constants = len(problem.linear), (problem.lower, problem.upper, matrix.diagonal)
    state = _new_state((*_feasible_start(matrix, problem), *constants), problem.epsilon)
    reach = float(problem.C_per_sample.max()) * float(matrix.diagonal.mean()) / problem.unit
    steps_per_row = _STEPS_PER_UNSCALED_ROW if reach > _UNSCALED else _STEPS_PER_ROW
    solver = _Solver(settings, buffer, problem.epsilon, steps_per_row * count)
    if count <= _MAX_INTERIOR_ROWS:
        solver.pause_at = count**3 + _INTERIOR_OVERHEAD
    g_max, g_min = solver.optimize(matrix, state, settings.tolerance)
    if g_max - g_min >= settings.tolerance and solver.has_spent(solver.pause_at):
        solver.pause_at, kernel = np.inf, matrix.to_array()
        if optimum := solve_interior(kernel, problem):
            gradient = problem.linear - np.einsum("ij,j->i", kernel, optimum.coefficients)
            state = _new_state((optimum.coefficients, gradient, *constants), problem.epsilon)
            if not optimum.is_precise:  # rounding is in the way, which more steps cannot help
                solver.settings = settings._replace(max_work=2 * solver.work)
        g_max, g_min = solver.optimize(matrix, state, settings.tolerance)
    intercept, has_converged = _intercept(state, g_max, g_min), g_max - g_min < settings.tolerance
    return SMOSolution(state.coefficients[:count], intercept, solver.steps, has_converged)


def _feasible_start(matrix: KernelMatrix, problem: DualProblem) -> tuple[Floats, Floats]:
    """Return coefficients that add up to the problem's total, and their gradient.

    In rounds, the rows with the largest gradients go to their upper bounds. The gradient of any
    start needs as many kernel values, and this one leaves SMO few rows to exchange.
    """
    coefficients, gradient = np.zeros(len(problem.linear)), problem.linear.copy()
    remaining, waiting = problem.total, np.arange(len(gradient))
    while remaining > 0 and len(waiting):
        size = min(len(waiting), QUERIES_PER_TILE + (len(gradient) - len(waiting)) // _START_GROWTH)
        order = np.argpartition(-gradient[waiting], size - 1)
        rows, waiting = np.sort(waiting[order[:size]]), np.sort(waiting[order[size:]])
        rows = rows[np.argsort(-gradient[rows], kind="stable")]
        sums = np.cumsum(np.append(0, problem.upper[rows]))
        coefficients[rows] = np.clip(remaining - sums[:-1], 0, problem.upper[rows])
        remaining -= sums[-1]
        gradient -= matrix.column_sum(rows, coefficients[rows])
    return coefficients, gradient


def _intercept(state: DualState, g_max: float, g_min: float) -> float:
    """Return the slope that the free rows share. Without any, the others leave it a range."""
    if (is_free := _are_free(state)).any():
        return float((state.gradient[is_free] - state.up_mask[is_free]).mean())
    return g_min if g_max == -np.inf else (g_max + g_min) / 2  # with nu=1, no row can rise


@dataclass
class _Solver:
    """Runs rounds of SMO steps with shrinking, and counts their cost."""

    settings: SMOSettings
    buffer: Floats
    epsilon: float
    normal_steps: int  # the most that a well-scaled problem takes
    steps: int = 0
    work: int = 0  # in rows visited
    pause_at: float = np.inf  # the work after which the interior-point method is tried

    def has_spent(self, work: float) -> bool:
        """Return whether the steps have cost more than `work`, and are abnormally many."""
        return self.work > work and self.steps > self.normal_steps

    def optimize(
        self, matrix: KernelMatrix, state: DualState, tolerance: float
    ) -> tuple[float, float]:
        """Improve `state` in place until it converges or must stop. Returns `g_max` and `g_min`."""
        count = len(matrix.members)
        cache, steps_before = _new_cache(self.buffer, count), self.steps
        while True:
            g_max, g_min = self._run_round(matrix, state, cache, tolerance)
            if g_max - g_min < tolerance or self._steps_left() == 0:
                return g_max, g_min
            # Shrinking loses the cached columns, so it waits until steps have cost as much.
            refill = matrix.cost * np.count_nonzero(_are_free(state))
            if self.settings.shrinking and self.steps - steps_before >= refill:
                is_active = _are_active(state, g_max, g_min)[:count]
                if 3 * np.count_nonzero(is_active) <= 2 * count:
                    # Stop early at first, in case the wrong rows were set aside.
                    self._shrink(matrix, state, is_active, max(tolerance, (g_max - g_min) / 16))
                    cache, steps_before = _new_cache(self.buffer, count), self.steps

    def _steps_left(self) -> int:
        if self.has_spent(self.pause_at):
            return 0
        if self.settings.max_steps is not None:
            return self.settings.max_steps - self.steps
        return 0 if self.has_spent(self.settings.max_work) else _STEPS_PER_ROUND

    def _run_round(
        self, matrix: KernelMatrix, state: DualState, cache: ColumnCache, tolerance: float
    ) -> tuple[float, float]:
        """Take a bounded number of steps, filling the columns that they request."""
        count = len(matrix.members)
        limit = min(self._steps_left(), _STEPS_PER_ROUND, 1 + _WORK_PER_ROUND // count)
        batch = _MAX_REQUESTED if matrix.cost > _COSTLY_COLUMN else QUERIES_PER_TILE
        batch = 1 if matrix.has_cheap_columns else batch
        source, batch = matrix.source, min(batch, len(cache.column_of) // 2)
        while True:
            checkpoint()
            steps, n_asked, g_max, g_min = take_steps(
                state, cache, source, self.epsilon, tolerance, limit, batch
            )
            limit -= steps
            self.steps += steps
            self.work += steps * (count + _WORK_PER_STEP)
            if not n_asked:
                break
            columns, slots = cache.requested[:n_asked], cache.requested_slots[:n_asked]
            matrix.fill_columns(columns, cache.columns, slots)
        if not np.isfinite(state.gradient[:count]).all():
            raise ValueError(OVERFLOW)
        return g_max, g_min

    def _shrink(
        self, matrix: KernelMatrix, state: DualState, is_active: Array, tolerance: float
    ) -> None:
        """Optimise the active rows alone, and then update the gradient of the others."""
        active, inactive = np.flatnonzero(is_active), np.flatnonzero(~is_active)
        smaller = _new_state(tuple(array[active] for array in state[:5]), self.epsilon)
        self.optimize(matrix.subset(active), smaller, tolerance)
        before = state.coefficients.copy()
        for array, part in zip(state, smaller, strict=True):
            array[active] = part[: len(active)]
        state.gradient[inactive] -= matrix.matvec(state.coefficients - before, inactive)


def _new_state(given: tuple[Floats, ...], epsilon: float) -> DualState:
    """Return a state, from the unpadded values of all its fields but the masks."""
    arrays = aligned_zeros((len(DualState._fields), padded(len(given[0]), LANES)), np.float64)
    state = DualState(*arrays)
    start_state(state, given, epsilon)
    return state


def _new_cache(buffer: Floats, count: int) -> ColumnCache:
    length = padded(count, LANES)
    slots = min(count, len(buffer) // length)
    columns = buffer[: slots * length].reshape(slots, length)
    return ColumnCache(
        columns,
        slot_of=np.full(count, -1),
        column_of=np.full(slots, -1),
        hand=np.zeros(1, np.int64),
        requested=np.empty(_MAX_REQUESTED, np.int64),
        requested_slots=np.empty(_MAX_REQUESTED, np.int64),
        priorities=np.empty(_MAX_REQUESTED),
    )


def _are_free(state: DualState) -> Array:
    """Return which coefficients can move both ways, and have one slope for both."""
    return state.up_mask == -state.low_mask


def _are_active(state: DualState, g_max: float, g_min: float) -> Array:
    """Return which rows could be in a violating pair."""
    return (state.gradient - state.up_mask >= g_min) | (state.gradient + state.low_mask <= g_max)
