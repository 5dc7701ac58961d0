"""Picks the width and alpha by leave-one-out error, with few large decompositions.

A decomposition costs the cube of its rows, so the search goes from few rows to many:

1. On a few hundred rows, it surveys all widths, each at all alphas.
2. On about a thousand, it walks from the survey's best setting while that gains.
3. On all rows, it walks on only in the directions that gained much in step 2, since those show
   how the best setting moves as rows are added. Often that leaves one decomposition.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from nearkin._typing import Floats
from nearkin.models.rbf.centers import relative_spacing
from nearkin.models.rbf.network import Centers
from nearkin.models.rbf.solvers.base import RBFProblem, RBFSolution, RBFTrial
from nearkin.models.rbf.solvers.full import SAFETY, FullSolver
from nearkin.models.rbf.solvers.reduced import ReducedSolver
from nearkin.models.rbf.solvers.variable_width import VariableWidthSolver

_SURVEYED_ROWS, _WALKED_ROWS = 300, 1200
_WALKED_CENTERS, _ROWS_PER_CENTER, _JUDGES = 600, 5, 10_000

_WIDTH_STEP, _ALPHA_STEP = 1.5, 3.0
_MAX_STEPS, _MAX_WIDTHS, _WIDEST = 12, 16, 64
_SMALL_GAIN, _LARGE_GAIN = 0.998, 0.98  # ratios of errors
_NO_SIGNAL = 0.9  # of a constant's error

Move = tuple[int, int]  # steps in width and in alpha
_NARROWER, _WIDER, _CLOSER, _SMOOTHER = (-1, 0), (1, 0), (0, -1), (0, 1)


class Hyperparameters(NamedTuple):
    """None is to be chosen. A centre's width is `width`, times its stretch if it has one."""

    width: float | None
    alpha: float | None
    stretch: Floats | None = None
    is_local: bool = False  # the stretch follows the spacing of the centres


def dense_system(sample: RBFProblem, wishes: Hyperparameters) -> FullSolver:
    is_even = wishes.stretch is None and not wishes.is_local
    return FullSolver(sample) if is_even else VariableWidthSolver(sample, wishes.stretch)


def solve_dense(
    sample: RBFProblem, wishes: Hyperparameters, random: np.random.RandomState
) -> tuple[FullSolver, RBFSolution]:
    if wishes.width is not None and wishes.alpha is not None:
        system = dense_system(sample, wishes)
        return system, system.solve(wishes.width, wishes.alpha)

    def system_of(count: int) -> FullSolver:
        picks = sample.picks(count, random)
        stretch = None if wishes.stretch is None else wishes.stretch[picks]
        return dense_system(sample.among(picks), wishes._replace(stretch=stretch))

    system = system_of(_SURVEYED_ROWS)
    best, others = _survey(system, wishes)
    moves = _moves(sample, wishes.width is None, wishes.alpha is None)
    has_last_step = len(sample) > 1.25 * _WALKED_ROWS
    if len(system.sample) < len(sample):
        system = system_of(min(_WALKED_ROWS, len(sample) // 2) if has_last_step else len(sample))
    solution, gainful = _walk_dense(system, [best, *others], moves, wishes.alpha)
    if has_last_step:
        system = system_of(len(sample))
        if wishes.alpha is not None:  # the alpha that was asked for may need a narrower kernel now
            gainful = gainful or moves[:1]
        solution, _ = _walk_dense(system, [solution.trial], gainful, wishes.alpha)
    if wishes.alpha is None:  # whichever alpha was used is the choice
        solution = solution._replace(trial=solution.trial._replace(miss=0.0))
    return system, solution


def solve_subset(
    sample: RBFProblem, centers: Centers, wishes: Hyperparameters, random: np.random.RandomState
) -> tuple[ReducedSolver, RBFSolution, Floats | None]:
    """The system, its solution, and the centres' stretch."""
    width, alpha, stretch = wishes.width, wishes.alpha, wishes.stretch
    if wishes.is_local:
        stretch = relative_spacing(centers.distances(centers.points, sample.n_jobs))
    if width is None:
        width = _subset_width(sample, centers, stretch, alpha, random)
    system = ReducedSolver(sample, centers, width, stretch)
    if alpha is None:
        alpha = system.scan(None, sample.picks(_JUDGES, random)).alpha
    return system, system.solve(alpha), stretch


def _subset_width(
    sample: RBFProblem,
    centers: Centers,
    stretch: Floats | None,
    alpha: float | None,
    random: np.random.RandomState,
) -> float:
    surveyed = FullSolver(sample.part(_SURVEYED_ROWS, random))
    if sample.kernel.is_spline:
        return _scales(surveyed.distances)[0]

    def walk(
        few: Centers, stretch: Floats | None, starts: list[float], moves: list[Move]
    ) -> tuple[float, list[Move]]:
        part = sample.part(_ROWS_PER_CENTER * max(len(few), _WALKED_CENTERS), random)

        @cache
        def attempt(width: float) -> RBFTrial:
            return ReducedSolver(part, few, width, stretch).scan(alpha, np.arange(len(part)))

        start = min(starts, key=lambda width: attempt(width).cost)
        place, gainful = _walk(lambda place: attempt(start * _WIDTH_STEP ** place[0]), moves)
        return start * _WIDTH_STEP ** place[0], gainful

    best, others = _survey(surveyed, Hyperparameters(None, None))
    picks = np.sort(random.permutation(len(centers))[:_WALKED_CENTERS])
    few, starts = centers.among(picks), [trial.width for trial in (best, *others)]
    # The survey had a centre at each row. Fewer centres must at least reach each other.
    spacing = _scales(few.distances(few.points, sample.n_jobs))[1]
    if len(few) > 1 and spacing > best.width:
        starts.append(spacing)
    if stretch is not None:  # the survey's width may suit the widest centre, not the typical one
        starts.append(best.width / float(stretch.max()))
    width, gainful = walk(
        few, None if stretch is None else stretch[picks], starts, [_NARROWER, _WIDER]
    )
    if len(few) < len(centers) and _NARROWER in gainful:
        width, _ = walk(centers, stretch, [width], [_NARROWER])
    return width


def _moves(sample: RBFProblem, for_width: bool, for_alpha: bool) -> list[Move]:
    widths = [_NARROWER, _WIDER] if for_width and not sample.kernel.is_spline else []
    return ([_CLOSER, _SMOOTHER] if for_alpha else []) + widths


def _scales(distances: Floats) -> tuple[float, float]:
    """The typical distance between two points, and between a point and its nearest."""
    is_apart = (distances > 0) & (distances < np.inf)
    if not is_apart.any():
        return 1.0, 1.0
    nearest = distances.min(axis=1, where=is_apart, initial=np.inf)
    return float(np.median(distances[is_apart])), float(np.median(nearest[nearest < np.inf]))


def _survey(system: FullSolver, wishes: Hyperparameters) -> tuple[RBFTrial, list[RBFTrial]]:
    """The best setting; and others to start from, if so few rows show hardly any signal."""
    sample = system.sample
    typical, nearest = _scales(system.distances)
    if wishes.width is not None or sample.kernel.is_spline:
        trials = [system.scan(wishes.width or typical, wishes.alpha)]
    else:
        trials = list(_scans(system, typical, nearest, wishes.alpha))
    best = min(trials, key=lambda trial: trial.cost)
    if best.error < _NO_SIGNAL * sample.error(sample.mean_of_others()):
        return best, []
    return best, [trial._replace(alpha=1.0) for trial in trials if trial.width <= typical]


def _scans(
    system: FullSolver, typical: float, nearest: float, alpha: float | None
) -> Iterator[RBFTrial]:
    """All narrower widths, since detail can hide behind a plateau; wider ones while they gain."""
    octaves = np.log2(typical) - np.log2(nearest) + 1
    count = min(_MAX_WIDTHS, int(np.ceil(octaves)) + 1)
    trials = [
        system.scan(float(width), alpha) for width in np.geomspace(typical, nearest / 2, count)
    ]
    yield from trials
    last, least = trials[0], min(trial.cost for trial in trials)
    while last.cost * _LARGE_GAIN <= least and last.width < _WIDEST * typical:
        yield (wider := system.scan(2 * last.width, alpha))
        if wider.cost > _SMALL_GAIN * last.cost:
            break
        last = wider


def _walk_dense(
    system: FullSolver, starts: list[RBFTrial], moves: list[Move], asked_alpha: float | None
) -> tuple[RBFSolution, list[Move]]:
    best: RBFSolution | None = None

    @cache
    def attempt(width: float, alpha: float) -> RBFTrial:
        nonlocal best
        solution = system.solve(width, alpha)
        if best is None or solution.trial.cost < best.trial.cost:
            best = solution
        return solution.trial

    def from_start(start: RBFTrial, place: Move) -> RBFTrial:
        width = start.width * _WIDTH_STEP ** place[0]
        if asked_alpha is not None:
            return attempt(width, asked_alpha)
        # A wider kernel varies less, so an equally smooth fit has a smaller alpha.
        alpha = start.alpha * _ALPHA_STEP ** place[1] * (start.width / width) ** power
        rounding, most = system.alpha_range(width)
        return attempt(width, min(max(alpha, SAFETY * rounding), most))

    power = system.sample.kernel.power
    start = min(starts, key=lambda start: from_start(start, (0, 0)).cost)
    _, gainful = _walk(lambda place: from_start(start, place), moves)
    assert best is not None
    return best, gainful


def _walk(attempt: Callable[[Move], RBFTrial], moves: list[Move]) -> tuple[Move, list[Move]]:
    """The best place that these moves lead to from (0, 0), and the moves that gained much."""
    place, gainful = (0, 0), []
    for _ in range(_MAX_STEPS):
        gained = []
        for move in moves:
            before = attempt(place).cost
            place = _stride(attempt, place, move)
            if attempt(place).cost < _LARGE_GAIN * before:
                gained.append(move)
        gainful += [move for move in gained if move not in gainful]
        if not gained:
            break
    return place, gainful


def _stride(attempt: Callable[[Move], RBFTrial], place: Move, move: Move) -> Move:
    """Repeat one move while it gains, or while a narrower kernel may yet reach the fit."""
    ahead = place
    for _ in range(_MAX_STEPS):
        ahead = ahead[0] + move[0], ahead[1] + move[1]
        here, there = attempt(place), attempt(ahead)
        if there.cost < here.cost:
            place = ahead
        is_seeking = move == _NARROWER and not (here.is_reached or there.is_reached)
        if there.cost >= _SMALL_GAIN * here.cost and not is_seeking:
            break
    return place
