"""Solves for a centre at each row: (K + alpha / weights) w + P c = y, with P'w = 0.

K holds the kernel's values among the rows, and P the terms of the polynomial tail. Rows that the
distance cannot tell apart become one centre, with their summed weight and mean target. That changes
no fit, and keeps the system regular at alpha = 0.

With Q an orthonormal basis of P and N = I - QQ', the matrix M = NKN + tQQ' is positive
semi-definite for every valid kernel and t > 0. Then w = Gy, where

    G = (M + alpha I)^-1 - QQ' / (t + alpha),

and a centre's leave-one-out residual is w_i / G_ii (Rippa, 1999). One Cholesky factor and its
inverse give that for one alpha. An eigendecomposition gives it for all, at eight times the cost.

In the code, Q is `_basis` and K'Q is `kernel_tail`.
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
    ROUNDING_MARGIN,
    TOLERANCE,
    UNDETERMINED,
    RBFProblem,
    RBFSolution,
    RBFTrial,
    alphas_between,
    best_trial,
    matmul,
    orthonormal_basis,
    project_out,
)


class FullSolver:
    """The square system of one problem, which can be solved at any width and alpha."""

    width_factors: Floats | None = None  # all centres have the same width

    def __init__(self, problem: RBFProblem) -> None:
        self.problem = problem
        centers = Centers.at(problem.rows, problem.positions, problem.metric)
        distances = centers.distances(centers.points, problem.n_jobs)
        self.distinct, self._center_of = _distinct_rows(distances)
        if len(self.distinct) < len(problem):
            centers = centers.subset(self.distinct)
            distances = distances[np.ix_(self.distinct, self.distinct)]
        self.centers, self.distances = centers, distances
        self._farthest = float(distances.max())
        if self._farthest == np.inf and problem.kernel.is_definite:
            self._farthest = 0.0  # a definite kernel is largest at the distance 0

        center_weights = np.bincount(self._center_of, problem.weights)
        self._total_weight, self._sqrt_w = center_weights.sum(), np.sqrt(center_weights)[:, None]
        self._shares = problem.weights / center_weights[self._center_of]  # of a row in its centre
        self._means = np.zeros((len(centers), problem.targets.shape[1]))
        np.add.at(self._means, self._center_of, problem.targets * self._shares[:, None])
        self._basis, self._to_terms = orthonormal_basis(problem.terms(self.distinct) * self._sqrt_w)
        self._leverages = np.square(self._basis).sum(axis=1)
        self._residuals = project_out(self._basis, self._means * self._sqrt_w)
        self._duplicates = np.flatnonzero(self._shares < 1 - 1e-12)
        self._work = np.zeros(distances.shape)

    @property
    def duplicate_conflict(self) -> float:
        """The largest difference between a row's target and the mean target of its duplicates."""
        return float(np.abs(self.problem.targets - self._means[self._center_of]).max())

    def alpha_range(self, width: float) -> tuple[float, float]:
        """Return the matrix's rounding error, and an alpha that leaves little but the tail."""
        size = self.problem.kernel.magnitude(self._farthest, width)
        return 4 * EPSILON * size * self._total_weight, 10 * size * self._total_weight

    def evaluate(self, width: float, alpha: float | None) -> RBFTrial:
        """Return the trial of this width and alpha. If alpha is None, the best one is found."""
        if alpha is not None:
            return self.solve(width, alpha).trial
        matrix, _, t = self._matrix(width)
        values, vectors = eigh(matrix, overwrite_a=True, check_finite=False, driver="evd")
        rounding, max_alpha = self.alpha_range(width)
        alphas = alphas_between(max(ROUNDING_MARGIN * rounding, -2 * values[0]), max_alpha)
        inverses = 1 / (values[:, None] + alphas)
        diagonals = matmul(vectors * vectors, inverses) - self._leverages[:, None] / (t + alphas)
        rotated = matmul(vectors.T, self._residuals)
        trials = []
        for alpha, inverse, diagonal in zip(alphas, inverses.T, diagonals.T, strict=True):
            left_out = self._left_out(matmul(vectors, rotated * inverse[:, None]), diagonal, alpha)
            trials.append(RBFTrial(width, float(alpha), self.problem.error(left_out)))
        return best_trial(trials)

    def solve(self, width: float, alpha: float) -> RBFSolution:
        """Solve at this alpha, or at the smallest one above it that float64 allows."""
        rounding = self.alpha_range(width)[0]
        for used in _increasing_alphas(alpha, rounding):
            if (solved := self._solve(width, used)) is None:
                continue
            scaled, diagonal, kernel_tail = solved
            weights = scaled * self._sqrt_w
            noise = rounding / (4 * self._total_weight) * np.sqrt(np.square(weights).sum(0).max())
            if noise <= TOLERANCE or used >= rounding:
                break
        deviation = noise + (used - alpha) * np.abs(scaled / self._sqrt_w).max()
        left_out = self._left_out(scaled, diagonal, used)
        tail = matmul(self._basis.T, self._means * self._sqrt_w) - matmul(kernel_tail.T, scaled)
        trial = RBFTrial(width, used, self.problem.error(left_out), float(deviation))
        return RBFSolution(trial, weights, matmul(self._to_terms, tail), left_out)

    def hat_matrix(self, width: float, alpha: float, values: Floats, terms: Floats) -> Floats:
        """Return the weight of each row's target in each query's prediction, as (queries, rows).

        `values` and `terms` are the kernel's values and the tail's terms at the queries.
        """
        rotated = matmul(terms, self._to_terms).T
        for used in _increasing_alphas(alpha, self.alpha_range(width)[0]):
            scaled = self._solve_transposed(width, used, values.T * self._sqrt_w, rotated)
            if scaled is not None:
                break
        assert scaled is not None
        return (scaled * self._sqrt_w).T[:, self._center_of] * self._shares

    def _solve(self, width: float, alpha: float) -> tuple[Floats, Floats, Floats] | None:
        """Return Gy, the diagonal of G, and K'Q, or None if the system is singular."""
        factor, kernel_tail, t = self._factor(width, alpha)
        if factor is None:
            return None
        scaled = project_out(self._basis, lapack.dpotrs(factor, self._residuals, lower=True)[0])
        with large_blas_call(len(factor) ** 3 / 3):
            inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        diagonal = np.einsum("ij,ij->j", inverse, inverse) - self._leverages / (t + alpha)
        return scaled, diagonal, kernel_tail

    def _solve_transposed(
        self, width: float, alpha: float, values: Floats, terms: Floats
    ) -> Floats | None:
        """Solve the transposed system for the queries, or return None if it is singular."""
        factor, kernel_tail, _ = self._factor(width, alpha)
        if factor is None:
            return None
        rest = project_out(self._basis, values - matmul(kernel_tail, terms))
        solved = project_out(self._basis, lapack.dpotrs(factor, rest, lower=True)[0])
        return solved + matmul(self._basis, terms)

    def _factor(self, width: float, alpha: float) -> tuple[Floats | None, Floats, float]:
        """Return the Cholesky factor of M + alpha I, or None if it has none, and KQ and t."""
        matrix, kernel_tail, t = self._matrix(width)
        matrix[np.diag_indices(len(matrix))] += alpha
        with large_blas_call(len(matrix) ** 3 / 3):
            factor, info = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        return None if info else factor, kernel_tail, t

    def _matrix(self, width: float) -> tuple[Floats, Floats, float]:
        """Return the lower triangle of M, which overwrites the work array, and KQ and t."""
        count, kernel, sqrt_w = len(self._work), self.problem.kernel, self._sqrt_w
        is_weighted = (sqrt_w != 1).any()

        def fill(chunk: slice) -> None:
            block = chunk, slice(chunk.start, None)
            values = kernel.values(self.distances[block], width)
            if is_weighted:
                values *= sqrt_w[chunk]
                values *= sqrt_w[block[1]].T
            self._work[block] = values

        threads = thread_count(self.problem.n_jobs) if count**2 > 8 * VALUES_PER_TILE else 1
        run(fill, chunk_slices(count, min(128, VALUES_PER_TILE // count)), threads)
        matrix, basis, t = self._work.T, self._basis, kernel.magnitude(self._farthest, width)
        kernel_tail = blas.dsymm(1.0, matrix, basis, lower=True)
        inner = matmul(basis.T, kernel_tail) + t * np.eye(basis.shape[1])
        update = kernel_tail - matmul(basis, inner) / 2
        matrix = blas.dsyr2k(-1.0, basis, update, 1.0, matrix, lower=True, overwrite_c=True)
        return matrix, kernel_tail, t

    def _left_out(self, scaled: Floats, diagonal: Floats, alpha: float) -> Floats:
        """Return each row's prediction from the other rows, which include its duplicates."""
        problem, center_of = self.problem, self._center_of
        is_known = (self._leverages < 1 - UNDETERMINED) & (diagonal != 0)
        diagonal = np.where(is_known, diagonal, 1.0)
        predictions = (self._means - scaled / (diagonal[:, None] * self._sqrt_w))[center_of]
        if not is_known.all():
            undetermined = np.flatnonzero(~is_known[center_of])
            predictions[undetermined] = problem.mean_of_others(undetermined)
        if len(duplicates := self._duplicates):
            # A row's duplicates pull the other centres' prediction towards their mean target.
            centers, shares = center_of[duplicates], self._shares[duplicates]
            others = self._means[centers] - problem.targets[duplicates] * shares[:, None]
            others /= 1 - shares[:, None]
            slack = np.where(is_known, alpha * diagonal, 0.0)[centers]
            pull = (1 - slack) * (1 - shares) / (1 - shares + slack * shares)
            predictions[duplicates] += pull[:, None] * (others - predictions[duplicates])
        return predictions


def _increasing_alphas(alpha: float, rounding: float) -> Iterator[float]:
    """Yield alpha, and then ever larger values to try while the system is singular."""
    yield alpha
    while alpha < np.inf:
        yield (alpha := max(10 * alpha, rounding))
    raise ValueError("The kernel matrix is not finite. Rescale the columns, or set width='auto'.")


def _distinct_rows(distances: Floats) -> tuple[Positions, Positions]:
    """Return the first row of each group of duplicates, and the group of each row.

    Rows are duplicates if they have the same distance to every row.
    """
    rows = np.arange(len(distances))
    first = distances.argmin(axis=1)
    for row in np.flatnonzero(first != rows):
        if not np.array_equal(distances[row], distances[first[row]]):
            first[row] = row
    return np.unique(first, return_inverse=True)
