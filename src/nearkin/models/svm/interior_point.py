"""An interior-point method for small two-class problems on which SMO is too slow.

SMO needs steps in proportion to C times the kernel's values, so unscaled columns or a huge C can
cost it billions. Mehrotra's predictor-corrector method (1992) needs a few dozen Cholesky factors
whatever the scale. With Q = yy' * K, it solves

    minimise  a'Qa / 2 - sum(a)    where  y'a = 0  and  0 <= a <= C.

Each row has two slacks, a and C - a, and a multiplier for each. Newton steps drive the products of
slacks and multipliers to 0 together. A ridge as large as the rounding of K keeps Q definite.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from nearkin._jit.threads import checkpoint
from nearkin._typing import Floats

_MAX_ITERATIONS = 100
_STEP_SHARE = 0.99  # of the way to the nearest bound
# What the ridge may add to a decision value: at most, and for an optimum that counts as precise.
_MAX_RIDGE_EFFECT, _MAX_PRECISE_RIDGE_EFFECT = 1e-2, 1e-4
_FINAL_ERROR = 1e-6  # in decision values, from moving a coefficient to its bound
_SIDES = np.array([[1.0], [-1.0]])  # how each of a row's slacks changes with its coefficient


class Optimum(NamedTuple):
    """The signed coefficients, and whether float64 holds their decision values precisely enough."""

    coefficients: Floats
    is_precise: bool


def solve_interior(kernel: Floats, signs: Floats, C_per_sample: Floats) -> Optimum | None:
    """Return the optimum for a whole kernel matrix, or None if it is not positive semi-definite."""
    diagonal = kernel.diagonal()
    if diagonal.min() < 0 or not diagonal.any():
        return None
    sizes = np.maximum(diagonal, np.median(diagonal[diagonal > 0]))
    ridge = 4 * np.finfo(np.float64).eps * np.sqrt(len(signs)) * sizes
    # Rounding would swamp larger coefficients, so such a problem is solved for a smaller C.
    limits = np.minimum(C_per_sample, _MAX_RIDGE_EFFECT / ridge)
    hessian = kernel * signs * signs[:, None]
    hessian[np.diag_indices(len(signs))] += ridge
    with np.errstate(all="ignore"):
        found = _follow_central_path(hessian, signs, limits, sizes)
    if found is None:
        return None

    slacks, multipliers = found
    is_at_zero, is_at_limit = slacks * sizes < multipliers
    alphas = np.select([is_at_zero, is_at_limit], [0, limits], slacks[0].clip(0, limits))
    # Moving to the bounds has left a small sum, which the row with the most room takes up.
    excess = signs * (signs @ alphas)
    row = np.minimum(alphas, limits - alphas).argmax()
    alphas[row] = np.clip(alphas[row] - excess[row], 0, limits[row])
    return Optimum(signs * alphas, bool((ridge * alphas).max() < _MAX_PRECISE_RIDGE_EFFECT))


def _follow_central_path(
    hessian: Floats, signs: Floats, limits: Floats, sizes: Floats
) -> tuple[Floats, Floats] | None:
    """Return the optimal slacks and multipliers, each (2, rows), or None if the method fails."""
    totals = np.where(signs > 0, limits[signs > 0].sum(), limits[signs < 0].sum())
    start = limits * totals.min() / (2 * totals)  # so that y'a = 0
    slacks, intercept = np.array([start, limits - start]), 0.0
    gradient, size_at_gradient = hessian @ start - 1, start @ sizes
    multipliers = np.maximum(_SIDES * gradient, 0) + np.abs(gradient).mean() + 1
    for _ in range(_MAX_ITERATIONS):
        checkpoint()
        if (slacks * multipliers * sizes).max() < _FINAL_ERROR**2:
            return slacks, multipliers
        step = _newton_step(hessian, signs, slacks, multipliers, -gradient - intercept * signs)
        if step is None:
            return None
        length = _STEP_SHARE * _longest_length(slacks, multipliers, step)
        slacks, multipliers = slacks + length * step.slacks, multipliers + length * step.multipliers
        intercept += length * step.intercept
        # New rounding in each gradient would keep the steps from settling, so it is computed
        # afresh only when the coefficients, and the rounding with them, have become much smaller.
        gradient += length * (hessian @ step.slacks[0])
        if (size := slacks[0] @ sizes) < size_at_gradient / 4:
            gradient, size_at_gradient = hessian @ slacks[0] - 1, size
    return None


class _Step(NamedTuple):
    """A change to each of the unknowns."""

    slacks: Floats
    multipliers: Floats
    intercept: float


def _newton_step(
    hessian: Floats, signs: Floats, slacks: Floats, multipliers: Floats, descent: Floats
) -> _Step | None:
    """Return the predictor-corrector step, or None if its system is not positive definite."""
    system = hessian.copy()
    system[np.diag_indices(len(signs))] += (multipliers / slacks).sum(axis=0)
    factor, info = lapack.dpotrf(system.T, lower=True, overwrite_a=True)
    if info:
        return None
    along_signs = lapack.dpotrs(factor, signs, lower=True)[0]

    def toward(products: Floats) -> _Step:
        side = descent + (_SIDES * products / slacks).sum(axis=0)
        change = lapack.dpotrs(factor, side, lower=True)[0]
        shift = signs @ (change + slacks[0]) / (signs @ along_signs)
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
