"""Solves a smoother's fits at scattered points from the sums of `row_blocks`, where that is safe.

Those sums are centred on the point itself. So the fit is the polynomial's constant, and the first
row of the inverse of the normal equations gives the hat matrix's row. Equations that are nearly
singular are left *unsolved*, for the general smoother, which centres on the neighbours and can
lower the degree. So are all points under another kernel, distance or penalty, or in more columns.
"""

from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Floats
from nearkin.metrics.points import dense
from nearkin.models.local.interpolation.row_blocks import RowBlocks
from nearkin.models.local.smoother import Smoother

_MAX_INFLATION = 1e7  # of a coefficient's variance; times 1e-16, it is about the rounding error
_MIN_SQUARES = 1e-12  # of a term, over the sum of the weights
_MIN_WIDTH = 1e-100  # in the largest coordinate; squares of less may have underflowed


class Solution(NamedTuple):
    """The fits at some points, in the units of the design matrix. Unsolved ones mean nothing."""

    is_solved: Array
    values: Floats  # (points, targets)
    slopes: Floats  # (points, targets, columns)
    hat_coefficients: Floats  # (points, terms)


def can_solve(smoother: Smoother) -> bool:
    is_usual = smoother.window.kernel == "tricube" and smoother.alphas == (0,)
    return is_usual and smoother.searcher.metric.name == "euclidean" and smoother.rows.shape[1] <= 2


class ExactFits:
    """A smoother's rows in blocks, with its targets and weights in the same order."""

    def __init__(self, smoother: Smoother) -> None:
        rows, design = dense(smoother.rows).astype(np.float64, copy=False), smoother.design
        self.unit = np.ldexp(1.0, np.frexp(max(rows.max(), -rows.min()))[1] - 1)
        self.blocks, self.column_scales = RowBlocks.of(rows / self.unit), design.column_scales
        self.window = smoother.window.in_units_of(self.unit)
        weights = smoother.row_weights
        self.row_weights = np.ones(len(rows)) if weights is None else weights
        self.weights = self.blocks.arranged(self.row_weights)
        # An offset that all targets share would take digits from the sums.
        self.offsets = np.median(design.targets[:: 1 + len(rows) // 100], axis=0)
        self.targets = list(map(self.blocks.arranged, (design.targets - self.offsets).T))
        powers = [(0, 0), (1, 0), (2, 0)]
        if rows.shape[1] == 2:
            powers = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
        self.powers = np.array(powers[: design.n_coefficients]).T

    def solve(self, points: Floats, threads: int) -> Solution:
        found = [self._sums(points, self.weights, each, False, threads) for each in self.targets]
        sums, widths = found[0]
        inverse, is_solved = _inverted(self._matrices(sums))
        sides = np.stack([each[:, 1, self.powers[0], self.powers[1]] for each, _ in found], axis=1)
        with np.errstate(all="ignore"):
            coefficients = (sides[:, :, None] * inverse[:, None]).sum(axis=3)
            slopes = coefficients[:, :, 1 : 1 + len(self.column_scales)] / widths[:, None, None]
            slopes *= self.column_scales / self.unit
        values = coefficients[:, :, 0] + self.offsets
        return Solution(is_solved & (widths > _MIN_WIDTH), values, slopes, inverse[:, 0])

    def hat_squares(
        self, points: Floats, solution: Solution, divisors: Floats | float, threads: int
    ) -> Floats:
        """Return the sum of each point's squared hat entries, each over its row's divisor."""
        weights = self.blocks.arranged(np.square(self.row_weights) / divisors)
        matrices = self._matrices(self._sums(points, weights, weights, True, threads)[0])
        row = solution.hat_coefficients
        with np.errstate(all="ignore"):
            return ((matrices * row[:, None]).sum(axis=2) * row).sum(axis=1)

    def _sums(
        self, points: Floats, weights: Floats, targets: Floats, is_squared: bool, threads: int
    ) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            scaled = np.divide(points, self.unit, dtype=np.float64)
        return self.blocks.sums(scaled, self.window, weights, targets, is_squared, threads)

    def _matrices(self, sums: Floats) -> Floats:
        of_u, of_v = self.powers[:, None] + self.powers[:, :, None]
        return sums[:, 0, of_u, of_v]


def _inverted(matrices: Floats) -> tuple[Floats, Array]:
    """Invert by Gauss-Jordan elimination, and tell which of the inverses are accurate.

    NumPy's own routine would raise for all matrices if one is singular.
    """
    work = np.array(matrices.transpose(1, 2, 0), order="C")
    squares = np.diagonal(work).copy()
    with np.errstate(all="ignore"):
        for term in range(len(work)):
            pivot, factors = work[term, term].copy(), work[:, term].copy()
            work[:, term], work[term, term], factors[term] = 0, 1, 0
            work[term] /= pivot
            work -= factors[:, None] * work[term]
        inflation = np.diagonal(work) * squares
        is_sound = (inflation > 0.5) & (inflation < _MAX_INFLATION)
        is_sound &= squares > _MIN_SQUARES * squares[:, :1]
    return np.ascontiguousarray(work.transpose(2, 0, 1)), np.all(is_sound, axis=1)
