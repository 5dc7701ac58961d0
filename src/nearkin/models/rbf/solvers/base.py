"""What the solvers share: the rows to fit, the form of a solution, and some linear algebra.

Rows are multiplied by the root of their weight, which turns a weighted fit into a plain one.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, svd

from nearkin._jit.blas import large_blas_call
from nearkin._typing import Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points
from nearkin.models.rbf.kernels import RadialKernel
from nearkin.models.rbf.network import Trend

EPSILON = float(np.finfo(np.float64).eps)
TOLERANCE = 1e-6  # a fit this close to the one asked for, in units of the targets, has reached it
UNDETERMINED = 1e-10  # a row whose leverage is this near 1 cannot be told from the others

_MISSED = 1e30  # puts a fit that was not reached behind all that were
_COST_PER_DECADE = 5e-4  # among like errors, a larger alpha is better conditioned


@dataclass(frozen=True)
class RBFProblem:
    """Some training rows of positive weight, and the kind of network to fit to them."""

    rows: Points  # all of them
    positions: Positions
    targets: Floats  # (positions, outputs), about 0 and at most 1 in size
    weights: Floats  # about 1
    metric: Metric
    kernel: RadialKernel
    trend: Trend
    n_jobs: int | None

    def __len__(self) -> int:
        return len(self.positions)

    def points(self, picks: slice | Positions = slice(None)) -> Points:
        return self.rows[self.positions[picks]]

    def terms(self, picks: slice | Positions = slice(None)) -> Floats:
        if self.trend.directions is None:  # spares a copy of the rows
            return np.ones((len(self.positions[picks]), 1))
        return self.trend.terms(self.points(picks))

    def picks(self, count: int, random: np.random.RandomState) -> Positions:
        """Up to `count` rows at random, in their order."""
        if count >= len(self):
            return np.arange(len(self))
        return np.sort(random.permutation(len(self))[:count])

    def among(self, picks: Positions) -> "RBFProblem":
        taken = {name: getattr(self, name)[picks] for name in ("positions", "targets", "weights")}
        return replace(self, **taken)

    def part(self, count: int, random: np.random.RandomState) -> "RBFProblem":
        return self if count >= len(self) else self.among(self.picks(count, random))

    def mean_of_others(self, picks: slice | Positions = slice(None)) -> Floats:
        """The leave-one-out predictions of a constant."""
        weighted = self.targets * self.weights[:, None]
        others = (self.weights.sum() - self.weights[picks])[:, None]
        return (weighted.sum(axis=0) - weighted[picks]) / np.where(others > 0, others, np.inf)

    def error(self, predictions: Floats, picks: slice | Positions = slice(None)) -> float:
        misses, weights = predictions - self.targets[picks], self.weights[picks]
        return float(np.einsum("ij,ij,i->", misses, misses, weights) / weights.sum())


class RBFTrial(NamedTuple):
    """A setting and how it did."""

    width: float
    alpha: float  # as used, which may be more than was asked for
    error: float  # leave-one-out
    miss: float = 0.0  # how far the fitted values may be from those that were asked for

    @property
    def is_reached(self) -> bool:
        return self.miss <= TOLERANCE

    @property
    def cost(self) -> float:
        decades = -np.log10(np.clip(self.alpha, 1e-20, 1e20))
        cost = (self.error + 1e-28) * (1 + _COST_PER_DECADE * decades)
        return (cost if self.is_reached else cost * _MISSED) if cost < np.inf else np.inf


class RBFSolution(NamedTuple):
    trial: RBFTrial
    weights: Floats  # (centres, outputs)
    trend_weights: Floats  # (terms, outputs)
    left_out: Floats | None  # each row from the others, where that came at no cost


def alphas_between(least: float, most: float, a_decade: int = 2) -> Floats:
    first, last = np.ceil(np.log10([least, max(least, most)]) * a_decade)
    return 10 ** (np.arange(first, last + 1) / a_decade)


def orthonormal(terms: Floats) -> tuple[Floats, Floats]:
    """A basis of the columns, and the matrix that turns the columns into it."""
    basis, sizes, turn = svd(terms, full_matrices=False, check_finite=False)
    rank = np.count_nonzero(sizes > 1e-9 * sizes[0])
    return np.ascontiguousarray(basis[:, :rank]), turn[:rank].T / sizes[:rank]


def product(left: Floats, right: Floats) -> Floats:
    """``left @ right`` on SciPy's BLAS. NumPy has its own, whose idle threads would slow LAPACK."""
    first, second = (each if each.flags.f_contiguous else each.T for each in (right, left))
    with large_blas_call(2 * left.size * right.shape[1]):
        return blas.dgemm(1.0, first, second, trans_a=first is right, trans_b=second is left).T


def without(basis: Floats, values: Floats) -> Floats:
    """What is left of the columns of `values` outside the span of an orthonormal basis."""
    return values - product(basis, product(basis.T, values))
