"""An interior-point method for small dual problems on which SMO is too slow.

SMO needs steps in proportion to C times the kernel's values, so unscaled columns or a huge C can
cost it billions. Mehrotra's predictor-corrector method (1992) needs a few dozen Cholesky factors
whatever the scale. It needs a smooth objective, so each side of 0 that a coefficient b can take is
a variable a of its own, with a sign y. With Q = yy' * K, it solves

    minimise  a'Qa / 2 - gains'a    where  y'a = total  and  0 <= a <= C.

Each variable has two slacks, a and C - a, and a multiplier for each. Newton steps drive the
products of slacks and multipliers to 0 together. A ridge as large as the rounding of K keeps Q
definite.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from nearkin._jit.threads import checkpoint
from nearkin._typing import Floats
from nearkin.models.svm.dual import DualProblem

_MAX_ITERATIONS = 100
_STEP_SHARE = 0.99  # of the way to the nearest bound
# What the ridge may add to a decision value: at most, in the problem's unit, and for an optimum
# that counts as precise.
_MAX_RIDGE_EFFECT, _MAX_PRECISE_RIDGE_EFFECT = 1e-2, 1e-4
_FINAL_ERROR = 1e-6  # in decision values, from moving a coefficient to its bound
_SIDES = np.array([[1.0], [-1.0]])  # how each of a variable's slacks changes with it


class Optimum(NamedTuple):
    """The signed coefficients, and whether float64 holds their decision values precisely enough."""

    coefficients: Floats
    is_precise: bool


class _Hessian:
    """Q, where each row has one variable."""

    def __init__(self, matrix: Floats) -> None:
        self._matrix = matrix

    def times(self, vector: Floats) -> Floats:
        return self._matrix @ vector

    def inverse(self, diagonal: Floats) -> Callable[[Floats], Floats] | None:
        """Return a function that solves with Q plus a diagonal, or None if that is not definite."""
        system = self._matrix.copy()
        system[np.diag_indices(len(system))] += diagonal
        factor, info = lapack.dpotrf(system.T, lower=True, overwrite_a=True)
        return None if info else lambda side: lapack.dpotrs(factor, side, lower=True)[0]


class _TwoSidedHessian(_Hessian):
    """Q = [[K, -K], [-K, K]], where each row has a variable for either side of 0.

    A system is solved for the difference of each row's two variables, so it is no larger than K.
    """

    def times(self, vector: Floats) -> Floats:
        product = super().times(np.subtract(*np.split(vector, 2)))
        return np.concatenate([product, -product])

    def inverse(self, diagonal: Floats) -> Callable[[Floats], Floats] | None:
        above, below = np.split(diagonal, 2)
        both = above + below
        if (for_differences := super().inverse(above * below / both)) is None:
            return None

        def solve(side: Floats) -> Floats:
            first, second = np.split(side, 2)
            differences = for_differences((below * first - above * second) / both)
            shared = first + second
            parts = shared + below * differences, shared - above * differences
            return np.concatenate([part / both for part in parts])

        return solve


class _Program(NamedTuple):
    """The quadratic program above. `sizes` holds the size of each variable's kernel values."""

    hessian: _Hessian
    signs: Floats
    gains: Floats
    total: float
    limits: Floats
    sizes: Floats


def solve_interior(kernel: Floats, problem: DualProblem) -> Optimum | None:
    """Return the optimum for a whole kernel matrix, or None if it is not positive semi-definite."""
    diagonal = kernel.diagonal()
    if diagonal.min() < 0 or not diagonal.any():
        return None
    sizes = np.maximum(diagonal, np.median(diagonal[diagonal > 0]))
    # Rounding errors partly cancel, unless all coefficients have one sign.
    growth = len(kernel) if problem.total else np.sqrt(len(kernel))
    ridge = 4 * np.finfo(np.float64).eps * growth * sizes
    program = _program(kernel, problem, sizes, ridge)
    with np.errstate(all="ignore"):
        found = _follow_central_path(program, _FINAL_ERROR * min(problem.unit, 1.0))
    if found is None:
        return None

    (slacks, multipliers), signs, limits = found, program.signs, program.limits
    is_at_zero, is_at_limit = slacks * program.sizes < multipliers
    alphas = np.select([is_at_zero, is_at_limit], [0, limits], slacks[0].clip(0, limits))
    # Moving to the bounds has left a small sum, which the variable with the most room takes up.
    excess = signs * (signs @ alphas - program.total)
    roomiest = np.minimum(alphas, limits - alphas).argmax()
    alphas[roomiest] = np.clip(alphas[roomiest] - excess[roomiest], 0, limits[roomiest])
    coefficients = (signs * alphas).reshape(-1, len(kernel)).sum(axis=0)
    is_precise = (ridge * np.abs(coefficients)).max() < _MAX_PRECISE_RIDGE_EFFECT
    return Optimum(coefficients, bool(is_precise))


def _program(kernel: Floats, problem: DualProblem, sizes: Floats, ridge: Floats) -> _Program:
    """Return a dual problem as a program in variables that are at least 0."""
    signs, limits = np.where(problem.upper > 0, 1.0, -1.0), problem.C_per_sample
    if not problem.total:
        # Rounding would swamp larger coefficients, so such a problem is solved for a smaller C.
        limits = np.minimum(limits, _MAX_RIDGE_EFFECT * problem.unit / ridge)
    matrix = kernel * signs * signs[:, None]
    matrix[np.diag_indices(len(matrix))] += ridge
    hessian, rows = _Hessian(matrix), np.arange(len(matrix))
    if (problem.lower[signs > 0] < 0).any():
        hessian, rows, signs = _TwoSidedHessian(matrix), np.tile(rows, 2), np.append(signs, -signs)
    gains = signs * problem.linear[rows] - problem.epsilon
    return _Program(hessian, signs, gains, problem.total, limits[rows], sizes[rows])


def _inner_point(signs: Floats, total: float, limits: Floats) -> Floats:
    """Return variables strictly within their bounds, for which y'a = total."""
    if total:  # then all signs are positive
        return limits * (total / limits.sum())
    sums = np.where(signs > 0, limits[signs > 0].sum(), limits[signs < 0].sum())
    return limits * sums.min() / (2 * sums)


def _follow_central_path(program: _Program, final_error: float) -> tuple[Floats, Floats] | None:
    """Return the optimal slacks and multipliers, each (2, variables), or None if it fails."""
    hessian, signs, gains, total, limits, sizes = program
    start = _inner_point(signs, total, limits)
    slacks, intercept = np.array([start, limits - start]), 0.0
    gradient, size_at_gradient = hessian.times(start) - gains, start @ sizes
    multipliers = np.maximum(_SIDES * gradient, 0) + np.abs(gradient).mean() + 1
    for _ in range(_MAX_ITERATIONS):
        checkpoint()
        if (slacks * multipliers * sizes).max() < final_error**2:
            return slacks, multipliers
        step = _newton_step(program, slacks, multipliers, -gradient - intercept * signs)
        if step is None:
            return None
        length = _STEP_SHARE * _longest_length(slacks, multipliers, step)
        slacks, multipliers = slacks + length * step.slacks, multipliers + length * step.multipliers
        intercept += length * step.intercept
        # New rounding in each gradient would keep the steps from settling, so it is computed
        # afresh only when the coefficients, and the rounding with them, have become much smaller.
        gradient += length * hessian.times(step.slacks[0])
        if (size := slacks[0] @ sizes) < size_at_gradient / 4:
            gradient, size_at_gradient = hessian.times(slacks[0]) - gains, size
    return None


class _Step(NamedTuple):
    """A change to each of the unknowns."""

    slacks: Floats
    multipliers: Floats
    intercept: float


def _newton_step(
    program: _Program, slacks: Floats, multipliers: Floats, descent: Floats
) -> _Step | None:
    """Return the predictor-corrector step, or None if its system is not positive definite."""
    if (solve := program.hessian.inverse((multipliers / slacks).sum(axis=0))) is None:
        return None
    signs, along_signs = program.signs, solve(program.signs)

    def toward(products: Floats) -> _Step:
        change = solve(descent + (_SIDES * products / slacks).sum(axis=0))
        shift = (signs @ (change + slacks[0]) - program.total) / (signs @ along_signs)
        changes = _SIDES * (change - shift * along_signs)
        return _Step(changes, (products - multipliers * changes) / slacks - multipliers, shift)

    # The further a step straight toward products of 0 gets, the lower the real one aims.
    predictor, mean = toward(np.zeros(slacks.shape)), (slacks * multipliers).mean()
    length = _longest_length(slacks, multipliers, predictor)
    reached = (slacks + length * predictor.slacks) * (multipliers + length * predictor.multipliers)
    return toward(mean * (reached.mean() / mean) ** 3 - predictor.slacks * predictor.multipliers)


def _longest_length(slacks: Floats, multipliers: Floats, step: _Step) -> float:
    """Return the largest share of the step, up to 1, that leaves no slack or multiplier below 0."""
    return 1 / max(1.0, -(step.slacks / slacks).min(), -(step.multipliers / multipliers).min())
