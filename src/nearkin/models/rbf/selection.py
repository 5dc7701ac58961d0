"""Chooses the width and the ridge penalty alpha by leave-one-out error.

The cost of a decomposition is cubic in its rows, so the search goes from few rows to many:

1. On a few hundred rows, a grid search tries all widths, each at all alphas.
2. On about a thousand, coordinate descent improves on the grid's best setting.
3. On all rows, the descent goes on only in the directions that gained much in step 2, since those
   show how the best setting moves as rows are added. Often that takes just one decomposition.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from nearkin._typing import Floats
from nearkin.models.rbf.centers import relative_spacing
from nearkin.models.rbf.network import Centers
from nearkin.models.rbf.solvers.base import (
    ROUNDING_MARGIN,
    RBFProblem,
    RBFSolution,
    RBFTrial,
    best_trial,
)
from nearkin.models.rbf.solvers.full import FullSolver
from nearkin.models.rbf.solvers.reduced import ReducedSolver
from nearkin.models.rbf.solvers.variable_width import VariableWidthSolver

_GRID_ROWS, _DESCENT_ROWS = 300, 1200
_DESCENT_CENTERS, _ROWS_PER_CENTER, _MAX_SCORED_ROWS = 600, 5, 10_000

_WIDTH_STEP, _ALPHA_STEP = 1.5, 3.0
_MAX_STEPS, _MAX_WIDTHS, _MAX_WIDTH_RATIO = 12, 16, 64
_SMALL_GAIN, _LARGE_GAIN = 0.998, 0.98  # ratios of errors
_NO_SIGNAL = 0.9  # an error above this share of a constant model's shows hardly any signal

Move = tuple[int, int]  # steps in width and in alpha
_NARROWER, _WIDER, _LESS_RIDGE, _MORE_RIDGE = (-1, 0), (1, 0), (0, -1), (0, 1)


class Hyperparameters(NamedTuple):
    """The width and alpha that were asked for. One that is None is to be chosen.

    A centre's width is `width`, times its entry in `width_factors` if there are any.
    """

    width: float | None
    alpha: float | None
    width_factors: Floats | None = None
    is_local: bool = False  # whether the factors are to follow the spacing of the centres


def make_full_solver(problem: RBFProblem, requested: Hyperparameters) -> FullSolver:
    """Return the solver for a centre at each row, with one width or a width for each."""
    if requested.width_factors is None and not requested.is_local:
        return FullSolver(problem)
    return VariableWidthSolver(problem, requested.width_factors)


def solve_full(
    problem: RBFProblem, requested: Hyperparameters, random: np.random.RandomState
) -> tuple[FullSolver, RBFSolution]:
    """Choose what is not given and solve, for a centre at each row."""
    if requested.width is not None and requested.alpha is not None:
        solver = make_full_solver(problem, requested)
        return solver, solver.solve(requested.width, requested.alpha)

    def solver_on(count: int) -> FullSolver:
        indices = problem.random_indices(count, random)
        factors = None if requested.width_factors is None else requested.width_factors[indices]
        return make_full_solver(problem.subset(indices), requested._replace(width_factors=factors))

    solver = solver_on(_GRID_ROWS)
    best, others = _grid_search(solver, requested)
    moves = [_LESS_RIDGE, _MORE_RIDGE] if requested.alpha is None else []
    if requested.width is None and not problem.kernel.is_spline:
        moves += [_NARROWER, _WIDER]
    has_last_step = len(problem) > 1.25 * _DESCENT_ROWS
    if len(solver.problem) < len(problem):
        n_rows = min(_DESCENT_ROWS, len(problem) // 2) if has_last_step else len(problem)
        solver = solver_on(n_rows)
    solution, useful = _descend_full(solver, [best, *others], moves, requested.alpha)
    if has_last_step:
        solver = solver_on(len(problem))
        if requested.alpha is not None:  # on more rows, that alpha may need a narrower kernel
            useful = useful or moves[:1]
        solution, _ = _descend_full(solver, [solution.trial], useful, requested.alpha)
    if requested.alpha is None:  # no alpha was asked for, so the fit cannot deviate from it
        solution = solution._replace(trial=solution.trial._replace(deviation=0.0))
    return solver, solution


def solve_reduced(
    problem: RBFProblem, centers: Centers, requested: Hyperparameters, random: np.random.RandomState
) -> tuple[ReducedSolver, RBFSolution]:
    """Choose what is not given and solve, for the given centres."""
    if requested.is_local:
        spacing = relative_spacing(centers.distances(centers.points, problem.n_jobs))
        requested = requested._replace(width_factors=spacing)
    width = requested.width or _reduced_width(problem, centers, requested, random)
    solver = ReducedSolver(problem, centers, width, requested.width_factors)
    if (alpha := requested.alpha) is None:
        alpha = solver.evaluate(None, problem.random_indices(_MAX_SCORED_ROWS, random)).alpha
    return solver, solver.solve(alpha)


def _reduced_width(
    problem: RBFProblem, centers: Centers, requested: Hyperparameters, random: np.random.RandomState
) -> float:
    """Return the best width for these centres, found on subsamples of them and of the rows."""
    grid_solver = FullSolver(problem.subsample(_GRID_ROWS, random))
    if problem.kernel.is_spline:
        return _typical_distances(grid_solver.distances)[0]

    def best_width(
        some: Centers, factors: Floats | None, starts: list[float], moves: list[Move]
    ) -> tuple[float, list[Move]]:
        subsample = problem.subsample(_ROWS_PER_CENTER * max(len(some), _DESCENT_CENTERS), random)

        @cache
        def attempt(width: float) -> RBFTrial:
            solver = ReducedSolver(subsample, some, width, factors)
            return solver.evaluate(requested.alpha, np.arange(len(subsample)))

        start = min(starts, key=lambda width: attempt(width).cost)
        offset, useful = _descend(lambda at: attempt(start * _WIDTH_STEP ** at[0]), moves)
        return start * _WIDTH_STEP ** offset[0], useful

    best, others = _grid_search(grid_solver, Hyperparameters(None, None))
    indices = np.sort(random.permutation(len(centers))[:_DESCENT_CENTERS])
    some, starts = centers.subset(indices), [trial.width for trial in (best, *others)]
    # The grid search had a centre at each row. Fewer centres must at least reach each other.
    spacing = _typical_distances(some.distances(some.points, problem.n_jobs))[1]
    if len(some) > 1 and spacing > best.width:
        starts.append(spacing)
    factors = requested.width_factors
    if factors is not None:  # that width may suit the widest centre, not the typical one
        starts.append(best.width / float(factors.max()))
    some_factors = None if factors is None else factors[indices]
    width, useful = best_width(some, some_factors, starts, [_NARROWER, _WIDER])
    if len(some) < len(centers) and _NARROWER in useful:
        width, _ = best_width(centers, factors, [width], [_NARROWER])
    return width


def _typical_distances(distances: Floats) -> tuple[float, float]:
    """Return the median distance between two points, and from a point to its nearest."""
    is_apart = (distances > 0) & (distances < np.inf)
    if not is_apart.any():
        return 1.0, 1.0
    nearest = distances.min(axis=1, where=is_apart, initial=np.inf)
    return float(np.median(distances[is_apart])), float(np.median(nearest[nearest < np.inf]))


def _grid_search(solver: FullSolver, requested: Hyperparameters) -> tuple[RBFTrial, list[RBFTrial]]:
    """Return the best trial, and other starting points if so few rows show hardly any signal."""
    problem = solver.problem
    typical, nearest = _typical_distances(solver.distances)
    if requested.width is not None or problem.kernel.is_spline:
        trials = [solver.evaluate(requested.width or typical, requested.alpha)]
    else:
        trials = list(_grid_trials(solver, typical, nearest, requested.alpha))
    best = best_trial(trials)
    if best.error < _NO_SIGNAL * problem.error(problem.mean_of_others()):
        return best, []
    return best, [trial._replace(alpha=1.0) for trial in trials if trial.width <= typical]


def _grid_trials(
    solver: FullSolver, typical: float, nearest: float, alpha: float | None
) -> Iterator[RBFTrial]:
    """Yield a trial for each width on the grid.

    All widths below the typical distance are tried, since fine detail can hide behind a plateau of
    the error. Those above it are tried only while the error falls.
    """
    octaves = np.log2(typical) - np.log2(nearest) + 1
    count = min(_MAX_WIDTHS, int(np.ceil(octaves)) + 1)
    widths = np.geomspace(typical, nearest / 2, count).tolist()
    trials = [solver.evaluate(width, alpha) for width in widths]
    yield from trials
    last, lowest_cost = trials[0], min(trial.cost for trial in trials)
    while last.cost * _LARGE_GAIN <= lowest_cost and last.width < _MAX_WIDTH_RATIO * typical:
        yield (wider := solver.evaluate(2 * last.width, alpha))
        if wider.cost > _SMALL_GAIN * last.cost:
            break
        last = wider


def _descend_full(
    solver: FullSolver, starts: list[RBFTrial], moves: list[Move], asked_alpha: float | None
) -> tuple[RBFSolution, list[Move]]:
    """Descend from the best of `starts`. Return the best solution, and the useful moves."""
    best: RBFSolution | None = None

    @cache
    def attempt(width: float, alpha: float) -> RBFTrial:
        nonlocal best
        solution = solver.solve(width, alpha)
        if best is None or solution.trial.cost < best.trial.cost:
            best = solution
        return solution.trial

    def from_start(start: RBFTrial, offset: Move) -> RBFTrial:
        width = start.width * _WIDTH_STEP ** offset[0]
        if asked_alpha is not None:
            return attempt(width, asked_alpha)
        # A wider kernel varies less, so an equally smooth fit has a smaller alpha.
        alpha = start.alpha * _ALPHA_STEP ** offset[1] * (start.width / width) ** power
        rounding, max_alpha = solver.alpha_range(width)
        return attempt(width, min(max(alpha, ROUNDING_MARGIN * rounding), max_alpha))

    power = solver.problem.kernel.power
    start = min(starts, key=lambda start: from_start(start, (0, 0)).cost)
    _, useful = _descend(lambda offset: from_start(start, offset), moves)
    assert best is not None
    return best, useful


def _descend(attempt: Callable[[Move], RBFTrial], moves: list[Move]) -> tuple[Move, list[Move]]:
    """Return the best offset from (0, 0) that these moves lead to, and those that gained much."""
    offset, useful = (0, 0), []
    for _ in range(_MAX_STEPS):
        gained = []
        for move in moves:
            before = attempt(offset).cost
            offset = _line_search(attempt, offset, move)
            if attempt(offset).cost < _LARGE_GAIN * before:
                gained.append(move)
        useful += [move for move in gained if move not in useful]
        if not gained:
            break
    return offset, useful


def _line_search(attempt: Callable[[Move], RBFTrial], offset: Move, move: Move) -> Move:
    """Repeat one move while it lowers the cost, or while a narrower kernel may become accurate."""
    ahead = offset
    for _ in range(_MAX_STEPS):
        ahead = ahead[0] + move[0], ahead[1] + move[1]
        here, there = attempt(offset), attempt(ahead)
        if there.cost < here.cost:
            offset = ahead
        is_seeking = move == _NARROWER and not (here.is_accurate or there.is_accurate)
        if there.cost >= _SMALL_GAIN * here.cost and not is_seeking:
            break
    return offset
