"""Solves for a centre at each row, where each centre has a width of its own.

The system is that of ``full``, but K is not symmetric, so it is solved whole by LU decomposition.
Rippa's formula does not need symmetry, but smoothing does: here alpha is not a true ridge penalty.
So ``width="local"`` uses this solver only to interpolate.
"""

import numpy as np
from scipy.linalg import lapack

from nearkin._jit.blas import large_blas_call
from nearkin._typing import Array, Floats
from nearkin.models.rbf.centers import relative_spacing
from nearkin.models.rbf.solvers.base import (
    ROUNDING_MARGIN,
    RBFProblem,
    RBFTrial,
    alphas_between,
    best_trial,
    matmul,
)
from nearkin.models.rbf.solvers.full import FullSolver


class VariableWidthSolver(FullSolver):
    """A `FullSolver` in which a centre's width is `width` times its entry in `width_factors`."""

    width_factors: Floats

    def __init__(self, problem: RBFProblem, factors: Floats | None) -> None:
        """Take a factor for each row, or None for factors that follow the centres' spacing."""
        super().__init__(problem)
        self.width_factors = (
            relative_spacing(self.distances) if factors is None else factors[self.distinct]
        )
        self._work = np.empty((sum(self._basis.shape),) * 2)

    def alpha_range(self, width: float) -> tuple[float, float]:
        return super().alpha_range(width * float(self.width_factors.min()))

    def evaluate(self, width: float, alpha: float | None) -> RBFTrial:
        if alpha is not None:
            return self.solve(width, alpha).trial
        rounding, high = self.alpha_range(width)
        alphas = alphas_between(max(ROUNDING_MARGIN * rounding, 1e-10 * high), high, per_decade=1)
        return best_trial(self.solve(width, float(alpha)).trial for alpha in alphas)

    def _solve(self, width: float, alpha: float) -> tuple[Floats, Floats, Floats] | None:
        factors, pivots, kernel_tail = self._decompose(width, alpha)
        if factors is None:
            return None
        count, terms = self._basis.shape
        right_sides = np.pad(self._residuals, ((0, terms), (0, 0)))
        scaled = lapack.dgetrs(factors, pivots, right_sides, trans=1)[0][:count]
        with large_blas_call(4 * len(factors) ** 3 / 3):
            inverse = lapack.dgetri(factors, pivots, 64 * len(factors), overwrite_lu=True)[0]
        return scaled, inverse.diagonal()[:count].copy(), kernel_tail

    def _solve_transposed(
        self, width: float, alpha: float, values: Floats, terms: Floats
    ) -> Floats | None:
        factors, pivots, _ = self._decompose(width, alpha)
        if factors is None:
            return None
        return lapack.dgetrs(factors, pivots, np.vstack([values, terms]))[0][: len(values)]

    def _decompose(self, width: float, alpha: float) -> tuple[Floats | None, Array, Floats]:
        """Return the transposed system's LU factors, or None if it is singular, pivots and K'Q."""
        count, work = len(self._basis), self._work
        widths = width * self.width_factors
        values = self.problem.kernel.values(self.distances, widths, work[:count, :count])
        values *= self._sqrt_w
        values *= self._sqrt_w.T
        kernel_tail = matmul(values.T, self._basis)
        values[np.diag_indices(count)] += alpha
        work[:count, count:], work[count:, :count] = self._basis, self._basis.T
        work[count:, count:] = 0
        with large_blas_call(2 * len(work) ** 3 / 3):
            factors, pivots, info = lapack.dgetrf(work.T, overwrite_a=True)
        return None if info else factors, pivots, kernel_tail
