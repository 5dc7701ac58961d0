"""What the solvers share: the problem to solve, the form of a solution, and some linear algebra.

The solvers multiply each row by the root of its sample weight, ``sqrt_w``, which turns a weighted
fit into an unweighted one.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, svd

from nearkin._jit.blas import large_blas_call
from nearkin._typing import Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points
from nearkin.models.rbf.kernels import RadialKernel
from nearkin.models.rbf.network import PolynomialTail

EPSILON = float(np.finfo(np.float64).eps)
TOLERANCE = 1e-6  # a fit is accurate if it is this close to the one asked for, in scaled targets
UNDETERMINED = 1e-10  # a row whose leverage is this near 1 cannot be predicted from the others
ROUNDING_MARGIN = 100  # a chosen alpha stays this many times above the matrix's rounding error

_INACCURATE_COST = 1e30  # a factor that ranks inaccurate fits behind all accurate ones
_COST_PER_DECADE = 5e-4  # among similar errors, prefer a larger, better conditioned alpha


@dataclass(frozen=True)
class RBFProblem:
    """Some training rows of positive weight, and the kind of network to fit to them.

    The `indices` that its methods take count among these rows, not among all training rows.
    """

    rows: Points  # all training rows, of which `positions` are in this problem
    positions: Positions
    targets: Floats  # (positions, outputs), centred and scaled to a size of about 1
    weights: Floats  # the sample weights, scaled to a mean of about 1
    metric: Metric
    kernel: RadialKernel
    tail: PolynomialTail
    n_jobs: int | None

    def __len__(self) -> int:
        return len(self.positions)

    def points(self, indices: slice | Positions = slice(None)) -> Points:
        return self.rows[self.positions[indices]]

    def terms(self, indices: slice | Positions = slice(None)) -> Floats:
        """Return the polynomial tail's terms at these rows."""
        if self.tail.directions is None:  # spares a copy of the rows
            return np.ones((len(self.positions[indices]), 1))
        return self.tail.terms(self.points(indices))

    def random_indices(self, count: int, random: np.random.RandomState) -> Positions:
        """Return the indices of up to `count` random rows, in ascending order."""
        if count >= len(self):
            return np.arange(len(self))
        return np.sort(random.permutation(len(self))[:count])

    def subset(self, indices: Positions) -> "RBFProblem":
        taken = {name: getattr(self, name)[indices] for name in ("positions", "targets", "weights")}
        return replace(self, **taken)

    def subsample(self, count: int, random: np.random.RandomState) -> "RBFProblem":
        """Return the problem on up to `count` random rows."""
        return self if count >= len(self) else self.subset(self.random_indices(count, random))

    def mean_of_others(self, indices: slice | Positions = slice(None)) -> Floats:
        """Return the leave-one-out predictions of a constant model."""
        weighted = self.targets * self.weights[:, None]
        others = (self.weights.sum() - self.weights[indices])[:, None]
        return (weighted.sum(axis=0) - weighted[indices]) / np.where(others > 0, others, np.inf)

    def error(self, predictions: Floats, indices: slice | Positions = slice(None)) -> float:
        """Return the weighted mean squared error of predictions for these rows."""
        errors, weights = predictions - self.targets[indices], self.weights[indices]
        return float(np.einsum("ij,ij,i->", errors, errors, weights) / weights.sum())


class RBFTrial(NamedTuple):
    """A width and an alpha that were tried, and their leave-one-out error."""

    width: float
    alpha: float  # as used, which may be more than was asked for
    error: float  # leave-one-out
    deviation: float = 0.0  # how far the fitted values may be from those that were asked for

    @property
    def is_accurate(self) -> bool:
        return self.deviation <= TOLERANCE

    @property
    def cost(self) -> float:
        """What the search minimises: the error, with penalties for a small alpha or inaccuracy."""
        decades = -np.log10(np.clip(self.alpha, 1e-20, 1e20))
        cost = (self.error + 1e-28) * (1 + _COST_PER_DECADE * decades)
        return (cost if self.is_accurate else cost * _INACCURATE_COST) if cost < np.inf else np.inf


class RBFSolution(NamedTuple):
    """The weights of a network at one width and alpha, for the scaled targets."""

    trial: RBFTrial
    weights: Floats  # (centres, outputs)
    tail_weights: Floats  # (terms, outputs)
    left_out: Floats | None  # the leave-one-out predictions, if they came at no cost


def best_trial(trials: Iterable[RBFTrial]) -> RBFTrial:
    return min(trials, key=lambda trial: trial.cost)


def alphas_between(low: float, high: float, per_decade: int = 2) -> Floats:
    """Return logarithmically spaced values that cover the range from `low` to `high`."""
    first, last = np.ceil(np.log10([low, max(low, high)]) * per_decade)
    return 10 ** (np.arange(first, last + 1) / per_decade)


def orthonormal_basis(terms: Floats) -> tuple[Floats, Floats]:
    """Return an orthonormal basis of the columns, and the matrix that maps the columns to it."""
    basis, singular_values, right_vectors = svd(terms, full_matrices=False, check_finite=False)
    rank = np.count_nonzero(singular_values > 1e-9 * singular_values[0])
    return np.ascontiguousarray(basis[:, :rank]), right_vectors[:rank].T / singular_values[:rank]


def matmul(left: Floats, right: Floats) -> Floats:
    """Return ``left @ right`` from SciPy's BLAS.

    NumPy has a BLAS of its own, whose idle threads would slow SciPy's LAPACK.
    """
    first, second = (each if each.flags.f_contiguous else each.T for each in (right, left))
    with large_blas_call(2 * left.size * right.shape[1]):
        return blas.dgemm(1.0, first, second, trans_a=first is right, trans_b=second is left).T


def project_out(basis: Floats, values: Floats) -> Floats:
    """Return the columns of `values` less their projection on an orthonormal basis."""
    return values - matmul(basis, matmul(basis.T, values))
