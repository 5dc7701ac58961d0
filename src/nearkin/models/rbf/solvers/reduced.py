"""Fewer centres than rows: minimise |y - Fw - Pc|² + alpha w'Kw.

F holds the kernel's values from the rows to the centres, and K those among the centres. F is never
held: each block of its rows is added to F'F and dropped.

A pivoted Cholesky factor of K gives w = Tz with w'Kw = z'z, and leaves out centres that add nothing
in float64. What remains is ridge regression on FT, which one eigendecomposition solves for every
alpha. T is applied to F'F at the end, unless K is so ill-conditioned that T would magnify its
rounding; then it is applied to each block, at three times the cost.

A row's leave-one-out residual is its residual over one minus its leverage. The centres stay.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, eigh, lapack

from nearkin._jit.blas import large_blas_call
from nearkin._jit.threads import chunk_slices
from nearkin._typing import Floats, Positions
from nearkin.models.rbf.network import Centers
from nearkin.models.rbf.solvers.base import (
    EPSILON,
    UNDETERMINED,
    RBFProblem,
    RBFSolution,
    RBFTrial,
    alphas_between,
    orthonormal,
    product,
    without,
)
from nearkin.models.rbf.solvers.full import SAFETY

_VALUES_PER_BLOCK = 1 << 23
_MAX_MAGNIFIED_ROUNDING = 1e-7


class ReducedSolver:
    """The system of one sample at one width, to be solved at any alpha."""

    def __init__(
        self, sample: RBFProblem, centers: Centers, width: float, stretch: Floats | None = None
    ) -> None:
        self.sample, self._centers, self._width = sample, centers, width
        self._widths = width if stretch is None else width * stretch
        self._roots = np.sqrt(sample.weights)[:, None]
        self._basis, self._to_terms = orthonormal(sample.terms() * self._roots)
        self._residuals = without(self._basis, sample.targets * self._roots)

        whitening, self._shift, magnified = self._whiten()
        is_early = magnified > _MAX_MAGNIFIED_ROUNDING
        sides = np.hstack([self._basis, self._residuals])
        gram = np.zeros((whitening.shape[1 if is_early else 0],) * 2, order="F")
        crossed = np.zeros((len(centers), sides.shape[1]))
        for picks, values in self._blocks(np.arange(len(sample))):
            crossed += product(values.T, sides[picks])
            features = product(values, whitening) if is_early else values
            with large_blas_call(features.size * len(gram)):
                gram = blas.dsyrk(1.0, features.T, 1.0, gram, lower=True, overwrite_c=True)
        if not is_early:
            gram = product(whitening.T, blas.dsymm(1.0, gram, whitening, lower=True)).T
        if not np.isfinite(size := float(np.trace(gram))):
            raise ValueError(
                f"Some rows are too far from the centres for kernel={sample.kernel.name!r}. "
                "Correct them, or use kernel='gaussian', which falls to 0."
            )

        self._in_trend, targets = np.hsplit(crossed, [self._basis.shape[1]])
        explained = product(whitening.T, self._in_trend)
        gram = blas.dsyrk(-1.0, explained, 1.0, gram, lower=True, overwrite_c=True)
        values, vectors = eigh(gram, overwrite_a=True, check_finite=False, driver="evd")
        self._values, self._directions = np.maximum(values, 0), product(whitening, vectors)
        self._turned = product(self._directions.T, targets)
        self._size = size or 1.0
        self._rounding = 4 * EPSILON * self._size

    def scan(self, alpha: float | None, judges: Positions) -> RBFTrial:
        """The leave-one-out error on some of the rows: at the best alpha, if none is given."""
        if alpha is None:
            alphas = alphas_between(SAFETY * self._rounding, 10 * self._size, a_decade=3)
        else:
            alphas = np.array([self._usable(alpha)])
        errors = np.zeros(len(alphas))
        for picks, which, predictions in self._left_out(alphas, judges):
            errors[which] += (
                self.sample.error(predictions, picks) * self.sample.weights[picks].sum()
            )
        errors /= self.sample.weights[judges].sum()
        miss = 0.0 if alpha is None else self._miss(alpha)
        trials = (
            RBFTrial(self._width, float(each), float(error), miss)
            for each, error in zip(alphas, errors, strict=True)
        )
        return min(trials, key=lambda trial: trial.cost)

    def solve(self, alpha: float) -> RBFSolution:
        used = self._usable(alpha)
        weights = product(self._directions, self._turned / (self._values + used)[:, None])
        trend = product(self._basis.T, self.sample.targets * self._roots)
        trend = product(self._to_terms, trend - product(self._in_trend.T, weights))
        trend[0] -= product(self._shift[None], weights)[0]
        return RBFSolution(
            RBFTrial(self._width, used, np.nan, self._miss(alpha)), weights, trend, None
        )

    def left_out(self, alpha: float, picks: Positions) -> Floats:
        """These rows, each from all the others."""
        parts = self._left_out(np.array([self._usable(alpha)]), picks)
        return np.concatenate([predictions for _, _, predictions in parts])

    def row_weights(self, alpha: float, values: Floats, terms: Floats) -> Floats:
        """(queries, rows): what each target counts, from the queries' kernel values and terms."""
        terms = product(terms, self._to_terms)
        turned = product(values - self._shift - product(terms, self._in_trend.T), self._directions)
        weights = product(self._directions, (turned / (self._values + self._usable(alpha))).T)
        blocks = self._blocks(np.arange(len(self.sample)))
        spread = without(self._basis, np.vstack([product(block, weights) for _, block in blocks]))
        return ((spread + product(self._basis, terms.T)) * self._roots).T

    def _usable(self, alpha: float) -> float:
        return alpha if self._values[0] + alpha >= self._rounding else self._rounding

    def _miss(self, alpha: float) -> float:
        """The root mean square by which raising alpha moves the fitted values, as far as known."""
        values, used = np.maximum(self._values, self._rounding / 4), self._usable(alpha)
        moves = np.sqrt(values) * (1 / (values + alpha) - 1 / (values + used))
        squares = np.square(self._turned * moves[:, None]).sum(axis=0).max()
        return float(np.sqrt(squares / self.sample.weights.sum()))

    def _whiten(self) -> tuple[Floats, Floats, float]:
        """T; each centre's typical value; and the relative error that T would give F'F."""
        sample, centers, kernel = self.sample, self._centers, self.sample.kernel
        distances = centers.distances(centers.points, sample.n_jobs)
        narrowest = float(np.min(self._widths))
        size = kernel.size(0.0 if kernel.is_definite else float(distances.max()), narrowest)
        values = kernel.values(distances, self._widths)
        shift = values.mean(axis=0)
        values -= shift
        spread = float(np.einsum("ij,ij->", values, values))

        penalty = kernel.values(distances, narrowest, out=distances)
        if not kernel.is_definite:
            hidden = orthonormal(sample.trend.terms(centers.points))[0]
            penalty = without(hidden, without(hidden, penalty).T)
        negligible = len(centers) * EPSILON * size
        if penalty.diagonal().max() <= negligible:
            return np.zeros((len(centers), 1)), shift, 0.0
        factor, pivots, rank, _ = lapack.dpstrf(penalty.T, negligible, lower=True, overwrite_a=True)
        whitening = np.zeros((len(centers), rank))
        whitening[pivots[:rank] - 1] = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=True)[0]).T
        if not kernel.is_definite:
            whitening = without(hidden, whitening)
        # The last direction is about the longest. F'F is as ill-conditioned as K squared.
        gain = np.square(product(whitening.T, whitening[:, -1:])).sum() ** 0.5
        return whitening, shift, EPSILON * spread * gain**2

    def _blocks(self, rows: Positions) -> Iterator[tuple[Positions, Floats]]:
        """Blocks of F, less the typical values, which the constant term takes up. In one buffer."""
        blocks = chunk_slices(len(rows), _VALUES_PER_BLOCK // max(len(self._centers), 256))
        buffer = np.empty((blocks[0].stop, len(self._centers)))
        is_weighted = (self._roots != 1).any()

        def fill(span: slice, distances: Floats) -> None:
            values = self.sample.kernel.values(distances, self._widths, out=distances)
            if is_weighted:
                values -= self._shift
                np.multiply(values, self._roots[picks[span]], out=buffer[span])
            else:
                np.subtract(values, self._shift, out=buffer[span])

        for block in blocks:
            picks = rows[block]
            self._centers.visit(self.sample.points(picks), fill, self.sample.n_jobs)
            yield picks, buffer[: len(picks)]

    def _left_out(self, alphas: Floats, rows: Positions) -> Iterator[tuple[Positions, int, Floats]]:
        """(a block of the rows, which alpha, their predictions from the others)"""
        inverses = 1 / (self._values[:, None] + alphas)
        explained = product(self._in_trend.T, self._directions)
        outputs = self._turned.shape[1]
        for picks, values in self._blocks(rows):
            basis, turned = self._basis[picks], product(values, self._directions)
            turned = blas.dgemm(-1.0, explained.T, basis.T, 1.0, turned.T, overwrite_c=True).T
            slacks = 1 - product(np.square(turned), inverses) - np.square(basis).sum(1)[:, None]
            for group in chunk_slices(len(alphas), 256 // outputs):
                shrunk = inverses[:, group, None] * self._turned[:, None]
                fits = product(turned, shrunk.reshape(len(shrunk), -1))
                for at, fitted in enumerate(np.hsplit(fits, shrunk.shape[1]), group.start):
                    slack = slacks[:, at, None]
                    divisors = np.maximum(slack, UNDETERMINED) * self._roots[picks]
                    misses = (self._residuals[picks] - fitted) / divisors
                    predictions = self.sample.targets[picks] - misses
                    if len(alone := np.flatnonzero(slack < UNDETERMINED)):
                        predictions[alone] = self.sample.mean_of_others(picks[alone])
                    yield picks, at, predictions
