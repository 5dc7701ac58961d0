"""A centre at each row: (K + alpha / weights) w + P c = y, with P'w = 0.

Rows that the distance cannot tell apart become one centre, with their summed weight and mean
target. That changes no fit, and keeps the system regular at alpha = 0.

With Q an orthonormal basis of the trend and N = I - QQ', the matrix M = NKN + tQQ' is positive
semi-definite for every valid kernel and t > 0. Then w = Gy, where

    G = (M + alpha I)^-1 - QQ' / (t + alpha),

and a centre's leave-one-out residual is w_i / G_ii (Rippa, 1999). One Cholesky factor and its
inverse give that for one alpha. An eigendecomposition gives it for all, at eight times the cost.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, eigh, lapack

from nearkin._jit.blas import large_blas_call
from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Floats, Positions
from nearkin.models.rbf.network import VALUES_PER_TILE, Centers
from nearkin.models.rbf.solvers.base import (
    EPSILON,
    TOLERANCE,
    UNDETERMINED,
    RBFProblem,
    RBFSolution,
    RBFTrial,
    alphas_between,
    orthonormal,
    product,
    without,
)

SAFETY = 100  # a chosen alpha stays this far above the rounding of the matrix


class FullSolver:
    """The system of one sample, to be solved at any width and alpha."""

    def __init__(self, sample: RBFProblem) -> None:
        self.sample = sample
        centers = Centers.at(sample.rows, sample.positions, sample.metric)
        distances = centers.distances(centers.points, sample.n_jobs)
        self.distinct, self._center_of = _distinct_rows(distances)
        if len(self.distinct) < len(sample):
            centers = centers.among(self.distinct)
            distances = distances[np.ix_(self.distinct, self.distinct)]
        self.centers, self.distances = centers, distances
        self._farthest = float(distances.max())
        if self._farthest == np.inf and sample.kernel.is_definite:
            self._farthest = 0.0  # such a kernel is largest there

        self._totals = np.bincount(self._center_of, sample.weights)
        self._roots = np.sqrt(self._totals)[:, None]
        self._shares = sample.weights / self._totals[self._center_of]
        self._means = np.zeros((len(centers), sample.targets.shape[1]))
        np.add.at(self._means, self._center_of, sample.targets * self._shares[:, None])
        self._basis, self._to_terms = orthonormal(sample.terms(self.distinct) * self._roots)
        self._leverages = np.square(self._basis).sum(axis=1)
        self._residuals = without(self._basis, self._means * self._roots)
        self._copies = np.flatnonzero(self._shares < 1 - 1e-12)
        self._work = np.zeros(distances.shape)

    @property
    def clash(self) -> float:
        """How far the targets of repeated rows are from their means."""
        return float(np.abs(self.sample.targets - self._means[self._center_of]).max())

    def alpha_range(self, width: float) -> tuple[float, float]:
        """From the rounding of the matrix to where little but the trend is left."""
        size = self.sample.kernel.size(self._farthest, width)
        return 4 * EPSILON * size * self._totals.sum(), 10 * size * self._totals.sum()

    def scan(self, width: float, alpha: float | None) -> RBFTrial:
        """The best alpha of all, if none is given."""
        if alpha is not None:
            return self.solve(width, alpha).trial
        matrix, _, lift = self._matrix(width)
        values, vectors = eigh(matrix, overwrite_a=True, check_finite=False, driver="evd")
        rounding, most = self.alpha_range(width)
        alphas = alphas_between(max(SAFETY * rounding, -2 * values[0]), most)
        inverses = 1 / (values[:, None] + alphas)
        diagonals = product(vectors * vectors, inverses) - self._leverages[:, None] / (
            lift + alphas
        )
        turned = product(vectors.T, self._residuals)
        trials = []
        for alpha, inverse, diagonal in zip(alphas, inverses.T, diagonals.T, strict=True):
            left_out = self._left_out(product(vectors, turned * inverse[:, None]), diagonal, alpha)
            trials.append(RBFTrial(width, float(alpha), self.sample.error(left_out)))
        return min(trials, key=lambda trial: trial.cost)

    def solve(self, width: float, alpha: float) -> RBFSolution:
        """At this alpha, or at the least above it that float64 allows."""
        rounding = self.alpha_range(width)[0]
        for used in _raised(alpha, rounding):
            if (solved := self._solve(width, used)) is None:
                continue
            scaled, diagonal, in_trend = solved
            weights = scaled * self._roots
            noise = rounding / (4 * self._totals.sum()) * np.sqrt(np.square(weights).sum(0).max())
            if noise <= TOLERANCE or used >= rounding:
                break
        miss = noise + (used - alpha) * np.abs(scaled / self._roots).max()
        left_out = self._left_out(scaled, diagonal, used)
        trend = product(self._basis.T, self._means * self._roots) - product(in_trend.T, scaled)
        trial = RBFTrial(width, used, self.sample.error(left_out), float(miss))
        return RBFSolution(trial, weights, product(self._to_terms, trend), left_out)

    def row_weights(self, width: float, alpha: float, values: Floats, terms: Floats) -> Floats:
        """(queries, rows): what each target counts, from the queries' kernel values and terms."""
        for used in _raised(alpha, self.alpha_range(width)[0]):
            turned = product(terms, self._to_terms).T
            if (scaled := self._spread(width, used, values.T * self._roots, turned)) is not None:
                break
        assert scaled is not None
        return (scaled * self._roots).T[:, self._center_of] * self._shares

    def _solve(self, width: float, alpha: float) -> tuple[Floats, Floats, Floats] | None:
        """Gy, the diagonal of G, and K'Q. None if the system is singular."""
        factor, in_trend, lift = self._factor(width, alpha)
        if factor is None:
            return None
        scaled = without(self._basis, lapack.dpotrs(factor, self._residuals, lower=True)[0])
        with large_blas_call(len(factor) ** 3 / 3):
            inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        diagonal = np.einsum("ij,ij->j", inverse, inverse) - self._leverages / (lift + alpha)
        return scaled, diagonal, in_trend

    def _spread(self, width: float, alpha: float, values: Floats, terms: Floats) -> Floats | None:
        """The solution of the transposed system, for the queries as its right-hand sides."""
        factor, in_trend, _ = self._factor(width, alpha)
        if factor is None:
            return None
        rest = without(self._basis, values - product(in_trend, terms))
        solved = without(self._basis, lapack.dpotrs(factor, rest, lower=True)[0])
        return solved + product(self._basis, terms)

    def _factor(self, width: float, alpha: float) -> tuple[Floats | None, Floats, float]:
        matrix, in_trend, lift = self._matrix(width)
        matrix[np.diag_indices(len(matrix))] += alpha
        with large_blas_call(len(matrix) ** 3 / 3):
            factor, failure = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        return None if failure else factor, in_trend, lift

    def _matrix(self, width: float) -> tuple[Floats, Floats, float]:
        """The lower triangle of M, in the one work array; KQ; and t."""
        count, kernel, roots = len(self._work), self.sample.kernel, self._roots
        is_weighted = (roots != 1).any()

        def fill(span: slice) -> None:
            block = span, slice(span.start, None)
            values = kernel.values(self.distances[block], width)
            if is_weighted:
                values *= roots[span]
                values *= roots[block[1]].T
            self._work[block] = values

        threads = thread_count(self.sample.n_jobs) if count**2 > 8 * VALUES_PER_TILE else 1
        run(fill, chunk_slices(count, min(128, VALUES_PER_TILE // count)), threads)
        matrix, basis, lift = self._work.T, self._basis, kernel.size(self._farthest, width)
        in_trend = blas.dsymm(1.0, matrix, basis, lower=True)
        inner = product(basis.T, in_trend) + lift * np.eye(basis.shape[1])
        update = in_trend - product(basis, inner) / 2
        matrix = blas.dsyr2k(-1.0, basis, update, 1.0, matrix, lower=True, overwrite_c=True)
        return matrix, in_trend, lift

    def _left_out(self, scaled: Floats, diagonal: Floats, alpha: float) -> Floats:
        """Each row from the others, which include its copies."""
        sample, center_of = self.sample, self._center_of
        is_known = (self._leverages < 1 - UNDETERMINED) & (diagonal != 0)
        diagonal = np.where(is_known, diagonal, 1.0)
        predictions = (self._means - scaled / (diagonal[:, None] * self._roots))[center_of]
        if not is_known.all():
            alone = np.flatnonzero(~is_known[center_of])
            predictions[alone] = sample.mean_of_others(alone)
        if len(copies := self._copies):
            # The other copies pull the prediction from the other centres towards their mean.
            centers, shares = center_of[copies], self._shares[copies]
            others = self._means[centers] - sample.targets[copies] * shares[:, None]
            others /= 1 - shares[:, None]
            slack = np.where(is_known, alpha * diagonal, 0.0)[centers]
            pull = (1 - slack) * (1 - shares) / (1 - shares + slack * shares)
            predictions[copies] += pull[:, None] * (others - predictions[copies])
        return predictions


def _raised(alpha: float, rounding: float) -> Iterator[float]:
    yield alpha
    while alpha < np.inf:
        yield (alpha := max(10 * alpha, rounding))
    raise ValueError("The kernel matrix is not finite. Rescale the columns, or set width='auto'.")


def _distinct_rows(distances: Floats) -> tuple[Positions, Positions]:
    """The first of each set of rows that are equally far from all, and each row's set."""
    rows = np.arange(len(distances))
    first = distances.argmin(axis=1)
    for row in np.flatnonzero(first != rows):
        if not np.array_equal(distances[row], distances[first[row]]):
            first[row] = row
    return np.unique(first, return_inverse=True)
