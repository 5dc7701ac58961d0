"""A centre at each row, each with a width of its own.

The system is that of `dense`, but K is not symmetric, so it is solved whole by LU. Rippa's formula
does not need symmetry. Smoothing does: here alpha is no penalty, so `width="local"` comes here only
to interpolate.
"""

import numpy as np
from scipy.linalg import lapack

from nearkin._jit.blas import large_blas_call
from nearkin._typing import Array, Floats
from nearkin.models.rbf.centers import relative_spacing
from nearkin.models.rbf.solvers.base import RBFProblem, RBFTrial, alphas_between, product
from nearkin.models.rbf.solvers.full import SAFETY, FullSolver


class VariableWidthSolver(FullSolver):
    """A centre's width is the common `width` times its own entry in `stretch`."""

    def __init__(self, sample: RBFProblem, stretch: Floats | None) -> None:
        """`stretch` has an entry for each row. None follows the spacing of the centres."""
        super().__init__(sample)
        self.stretch = (
            relative_spacing(self.distances) if stretch is None else stretch[self.distinct]
        )
        self._work = np.empty((sum(self._basis.shape),) * 2)

    def alpha_range(self, width: float) -> tuple[float, float]:
        return super().alpha_range(width * float(self.stretch.min()))

    def scan(self, width: float, alpha: float | None) -> RBFTrial:
        if alpha is not None:
            return self.solve(width, alpha).trial
        rounding, most = self.alpha_range(width)
        alphas = alphas_between(max(SAFETY * rounding, 1e-10 * most), most, a_decade=1)
        trials = (self.solve(width, float(alpha)).trial for alpha in alphas)
        return min(trials, key=lambda trial: trial.cost)

    def _solve(self, width: float, alpha: float) -> tuple[Floats, Floats, Floats] | None:
        factors, pivots, in_trend = self._decompose(width, alpha)
        if factors is None:
            return None
        count, terms = self._basis.shape
        sides = np.pad(self._residuals, ((0, terms), (0, 0)))
        scaled = lapack.dgetrs(factors, pivots, sides, trans=1)[0][:count]
        with large_blas_call(4 * len(factors) ** 3 / 3):
            inverse = lapack.dgetri(factors, pivots, 64 * len(factors), overwrite_lu=True)[0]
        return scaled, inverse.diagonal()[:count].copy(), in_trend

    def _spread(self, width: float, alpha: float, values: Floats, terms: Floats) -> Floats | None:
        factors, pivots, _ = self._decompose(width, alpha)
        if factors is None:
            return None
        return lapack.dgetrs(factors, pivots, np.vstack([values, terms]))[0][: len(values)]

    def _decompose(self, width: float, alpha: float) -> tuple[Floats | None, Array, Floats]:
        """The LU factors of the transposed system, and K'Q."""
        count, work = len(self._basis), self._work
        values = self.sample.kernel.values(
            self.distances, width * self.stretch, work[:count, :count]
        )
        values *= self._roots
        values *= self._roots.T
        in_trend = product(values.T, self._basis)
        values[np.diag_indices(count)] += alpha
        work[:count, count:], work[count:, :count] = self._basis, self._basis.T
        work[count:, count:] = 0
        with large_blas_call(2 * len(work) ** 3 / 3):
            factors, pivots, failure = lapack.dgetrf(work.T, overwrite_a=True)
        return None if failure else factors, pivots, in_trend
