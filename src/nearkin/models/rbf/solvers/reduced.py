"""Solves for fewer centres than rows: minimises |y - Fw - Pc|² + alpha w'Kw.

F holds the kernel's values between the rows and the centres, K those among the centres, and P the
terms of the polynomial tail. F is never held whole: each block of its rows is added to F'F and then
dropped.

A pivoted Cholesky factor of K gives the *whitening* T, such that w = Tz has w'Kw = z'z. It leaves
out centres that add nothing in float64. What remains is ridge regression on FT, which one
eigendecomposition solves for every alpha. T is applied to F'F at the end, unless K is so
ill-conditioned that T would magnify its rounding errors. Then it is applied to each block, at three
times the cost.

A row's leave-one-out residual is its residual over one minus its leverage. The centres stay where
they are, even if the row is one of them.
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
    ROUNDING_MARGIN,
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

_VALUES_PER_BLOCK = 1 << 23
_MAX_MAGNIFIED_ROUNDING = 1e-7


class ReducedSolver:
    """The least squares system of one problem at one width, which can be solved at any alpha."""

    def __init__(
        self, problem: RBFProblem, centers: Centers, width: float, factors: Floats | None = None
    ) -> None:
        self.problem, self.centers, self.width_factors = problem, centers, factors
        self._width, self._widths = width, width if factors is None else width * factors
        self._sqrt_w = np.sqrt(problem.weights)[:, None]
        self._basis, self._to_terms = orthonormal_basis(problem.terms() * self._sqrt_w)
        self._residuals = project_out(self._basis, problem.targets * self._sqrt_w)

        whitening, self._shift, magnified = self._whiten()
        whitens_blocks = magnified > _MAX_MAGNIFIED_ROUNDING
        right_sides = np.hstack([self._basis, self._residuals])
        gram = np.zeros((whitening.shape[1 if whitens_blocks else 0],) * 2, order="F")
        cross_products = np.zeros((len(centers), right_sides.shape[1]))
        for indices, values in self._blocks(np.arange(len(problem))):
            cross_products += matmul(values.T, right_sides[indices])
            features = matmul(values, whitening) if whitens_blocks else values
            with large_blas_call(features.size * len(gram)):
                gram = blas.dsyrk(1.0, features.T, 1.0, gram, lower=True, overwrite_c=True)
        if not whitens_blocks:
            gram = matmul(whitening.T, blas.dsymm(1.0, gram, whitening, lower=True)).T
        if not np.isfinite(size := float(np.trace(gram))):
            raise ValueError(
                f"Some rows are too far from the centres for kernel={problem.kernel.name!r}. "
                "Correct them, or use kernel='gaussian', which falls to 0."
            )

        self._kernel_tail, targets = np.hsplit(cross_products, [self._basis.shape[1]])
        explained = matmul(whitening.T, self._kernel_tail)
        gram = blas.dsyrk(-1.0, explained, 1.0, gram, lower=True, overwrite_c=True)
        values, vectors = eigh(gram, overwrite_a=True, check_finite=False, driver="evd")
        self._eigenvalues, self._directions = np.maximum(values, 0), matmul(whitening, vectors)
        self._rotated = matmul(self._directions.T, targets)
        self._size = size or 1.0
        self._rounding = 4 * EPSILON * self._size

    def evaluate(self, alpha: float | None, scored: Positions) -> RBFTrial:
        """Return the trial of alpha on the `scored` rows. If it is None, the best is found."""
        if alpha is None:
            alphas = alphas_between(ROUNDING_MARGIN * self._rounding, 10 * self._size, per_decade=3)
        else:
            alphas = np.array([self._usable_alpha(alpha)])
        errors = np.zeros(len(alphas))
        for indices, alpha_index, predictions in self._left_out(alphas, scored):
            weight = self.problem.weights[indices].sum()
            errors[alpha_index] += self.problem.error(predictions, indices) * weight
        errors /= self.problem.weights[scored].sum()
        deviation = 0.0 if alpha is None else self._deviation(alpha)
        return best_trial(
            RBFTrial(self._width, float(each), float(error), deviation)
            for each, error in zip(alphas, errors, strict=True)
        )

    def solve(self, alpha: float) -> RBFSolution:
        """Solve at this alpha, or at the smallest one above it that float64 allows."""
        used = self._usable_alpha(alpha)
        weights = matmul(self._directions, self._rotated / (self._eigenvalues + used)[:, None])
        tail = matmul(self._basis.T, self.problem.targets * self._sqrt_w)
        tail = matmul(self._to_terms, tail - matmul(self._kernel_tail.T, weights))
        tail[0] -= matmul(self._shift[None], weights)[0]
        trial = RBFTrial(self._width, used, np.nan, self._deviation(alpha))
        return RBFSolution(trial, weights, tail, None)

    def left_out(self, alpha: float, indices: Positions) -> Floats:
        """Return the leave-one-out predictions for these rows."""
        parts = self._left_out(np.array([self._usable_alpha(alpha)]), indices)
        return np.concatenate([predictions for _, _, predictions in parts])

    def hat_matrix(self, alpha: float, values: Floats, terms: Floats) -> Floats:
        """Return the weight of each row's target in each query's prediction, as (queries, rows).

        `values` and `terms` are the kernel's values and the tail's terms at the queries.
        """
        terms = matmul(terms, self._to_terms)
        outside_tail = values - self._shift - matmul(terms, self._kernel_tail.T)
        rotated = matmul(outside_tail, self._directions)
        shrunk = rotated / (self._eigenvalues + self._usable_alpha(alpha))
        weights = matmul(self._directions, shrunk.T)
        blocks = self._blocks(np.arange(len(self.problem)))
        fits = project_out(self._basis, np.vstack([matmul(block, weights) for _, block in blocks]))
        return ((fits + matmul(self._basis, terms.T)) * self._sqrt_w).T

    def _usable_alpha(self, alpha: float) -> float:
        return alpha if self._eigenvalues[0] + alpha >= self._rounding else self._rounding

    def _deviation(self, alpha: float) -> float:
        """Estimate how far `_usable_alpha` moves the fitted values, as a root mean square."""
        values, used = np.maximum(self._eigenvalues, self._rounding / 4), self._usable_alpha(alpha)
        changes = np.sqrt(values) * (1 / (values + alpha) - 1 / (values + used))
        squares = np.square(self._rotated * changes[:, None]).sum(axis=0).max()
        return float(np.sqrt(squares / self.problem.weights.sum()))

    def _whiten(self) -> tuple[Floats, Floats, float]:
        """Return T, the mean of each column of K, and the relative error that T would give F'F."""
        problem, centers, kernel = self.problem, self.centers, self.problem.kernel
        distances = centers.distances(centers.points, problem.n_jobs)
        narrowest = float(np.min(self._widths))
        size = kernel.magnitude(0.0 if kernel.is_definite else float(distances.max()), narrowest)
        values = kernel.values(distances, self._widths)
        shift = values.mean(axis=0)
        values -= shift
        spread = float(np.einsum("ij,ij->", values, values))

        penalty = kernel.values(distances, narrowest, out=distances)
        if not kernel.is_definite:
            tail_basis = orthonormal_basis(problem.tail.terms(centers.points))[0]
            penalty = project_out(tail_basis, project_out(tail_basis, penalty).T)
        negligible = len(centers) * EPSILON * size
        if penalty.diagonal().max() <= negligible:
            return np.zeros((len(centers), 1)), shift, 0.0
        factor, pivots, rank, _ = lapack.dpstrf(penalty.T, negligible, lower=True, overwrite_a=True)
        whitening = np.zeros((len(centers), rank))
        whitening[pivots[:rank] - 1] = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=True)[0]).T
        if not kernel.is_definite:
            whitening = project_out(tail_basis, whitening)
        # The last direction is about the longest. F'F is as ill-conditioned as K squared.
        gain = np.square(matmul(whitening.T, whitening[:, -1:])).sum() ** 0.5
        return whitening, shift, EPSILON * spread * gain**2

    def _blocks(self, rows: Positions) -> Iterator[tuple[Positions, Floats]]:
        """Yield the indices and the values of blocks of F, which all share one buffer.

        The column means of K are subtracted, and the tail's constant makes up for them.
        """
        blocks = chunk_slices(len(rows), _VALUES_PER_BLOCK // max(len(self.centers), 256))
        buffer = np.empty((blocks[0].stop, len(self.centers)))
        is_weighted = (self._sqrt_w != 1).any()

        def fill(chunk: slice, distances: Floats) -> None:
            values = self.problem.kernel.values(distances, self._widths, out=distances)
            if is_weighted:
                values -= self._shift
                np.multiply(values, self._sqrt_w[indices[chunk]], out=buffer[chunk])
            else:
                np.subtract(values, self._shift, out=buffer[chunk])

        for block in blocks:
            indices = rows[block]
            self.centers.visit(self.problem.points(indices), fill, self.problem.n_jobs)
            yield indices, buffer[: len(indices)]

    def _left_out(self, alphas: Floats, rows: Positions) -> Iterator[tuple[Positions, int, Floats]]:
        """Yield a block's indices, an alpha's index, and their leave-one-out predictions."""
        inverses = 1 / (self._eigenvalues[:, None] + alphas)
        explained = matmul(self._kernel_tail.T, self._directions)
        outputs = self._rotated.shape[1]
        for indices, values in self._blocks(rows):
            basis, rotated = self._basis[indices], matmul(values, self._directions)
            rotated = blas.dgemm(-1.0, explained.T, basis.T, 1.0, rotated.T, overwrite_c=True).T
            slacks = 1 - matmul(np.square(rotated), inverses) - np.square(basis).sum(1)[:, None]
            for group in chunk_slices(len(alphas), 256 // outputs):
                shrunk = inverses[:, group, None] * self._rotated[:, None]
                fits = matmul(rotated, shrunk.reshape(len(shrunk), -1))
                for at, fitted in enumerate(np.hsplit(fits, shrunk.shape[1]), group.start):
                    slack = slacks[:, at, None]
                    divisors = np.maximum(slack, UNDETERMINED) * self._sqrt_w[indices]
                    errors = (self._residuals[indices] - fitted) / divisors
                    predictions = self.problem.targets[indices] - errors
                    if len(unknown := np.flatnonzero(slack < UNDETERMINED)):
                        predictions[unknown] = self.problem.mean_of_others(indices[unknown])
                    yield indices, at, predictions
