"""The leave-one-out error of kernel ridge regression, as a smooth function of column weights.

Rows are dealt into blocks of a few hundred, so the cost is linear in the rows that are used. In a
block, let K be the kernel's matrix plus a constant, A = (K + alpha / w)^-1 and z = A y. With H the
entries of A between rows that are left out together (the diagonal, or whole groups), the residuals
are r = H^-1 z. With u = H^-1 w r, the error r'wr has the slope

    2 A (u r' on the entries of H) A - 2 (A u) z'

in K, from which the chain rule leads through the distances to the weights.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from nearkin._jit.threads import checkpoint
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.feature_transform import Coordinates
from nearkin.metric_learning.training_set import Examples
from nearkin.metric_learning.weighted_differences import Gaps

_ROWS_PER_BLOCK = 400
_MAX_OUTPUTS = 64
_FLOOR = 0.003  # of the targets' variance: nothing is gained by fitting closer


class _Block(NamedTuple):
    rows: Array
    gaps: Gaps
    targets: Floats
    weights: Floats
    together: Array | None  # (n, n): whether two rows are of one group


class Loss:
    """The kernel is Laplace on Manhattan at `power` 1, inverse multiquadric on Euclidean at 2."""

    def __init__(
        self,
        coordinates: Coordinates,
        rows: Array,
        examples: Examples,
        picks: Positions,
        power: int,
    ) -> None:
        """`picks` are the rows to use, in random order."""
        self.power, self.n_rows, self.n_columns = power, len(picks), len(examples.table.kinds)
        rows, is_code, self.sources = coordinates.compact(rows[picks])
        caps = np.where(is_code, 2 ** (1 / power - 0.5), np.inf)  # between two one-hot rows
        weights = examples.weights[picks] / examples.weights[picks].mean()
        targets = examples.targets[picks]
        if targets.shape[1] > _MAX_OUTPUTS:
            targets = targets[:, np.argsort(-targets.sum(axis=0), kind="stable")[:_MAX_OUTPUTS]]
        targets = targets - np.average(targets, axis=0, weights=weights)
        targets /= np.sqrt(weights @ np.square(targets).sum(axis=1) / len(picks)) or 1.0

        self._blocks = []
        for part in np.array_split(np.arange(len(picks)), -(-len(picks) // _ROWS_PER_BLOCK)):
            together = None
            if examples.groups is not None:
                groups = examples.groups[picks[part]]
                together = (groups == groups[:, None]) if np.ptp(groups) else None
            gaps = Gaps.to(rows[part], caps)
            self._blocks.append(_Block(rows[part], gaps, targets[part], weights[part], together))

    def __call__(self, column_weights: Floats, alpha: float) -> tuple[float, Floats, float]:
        """The logarithm of the error, and its slopes in the logarithms of the arguments."""
        weights = column_weights[self.sources]
        parts = zip(*(self._in_block(block, weights, alpha) for block in self._blocks), strict=True)
        error, slopes, by_alpha = (np.sum(part, axis=0) for part in parts)
        error += _FLOOR * self.n_rows
        by_column = np.bincount(self.sources, slopes * weights, self.n_columns)
        return float(np.log(error / self.n_rows)), by_column / error, by_alpha * alpha / error

    def _in_block(
        self, block: _Block, weights: Floats, alpha: float
    ) -> tuple[float, Floats, float]:
        checkpoint()
        distances = block.gaps.distances(block.rows, weights, self.power).astype(np.float64)
        if self.power == 1:
            kernel = np.exp(-np.minimum(distances, 50))
            by_distance = -kernel
        else:
            kernel = 1 / np.sqrt(1 + distances)
            by_distance = -0.5 * kernel * kernel * kernel
        kernel += 1
        # The floor keeps a heavy row's ridge above the rounding of float32 distances.
        ridges = 1 / np.clip(block.weights, 1e-9, 10)
        kernel.flat[:: len(kernel) + 1] += alpha * ridges
        inverse = _inverse(kernel)
        solved = _product(inverse, block.targets)

        if block.together is None:
            own = inverse.diagonal()[:, None]
            residuals = solved / own
            pulled = residuals * block.weights[:, None] / own
            left = inverse * np.einsum("ij,ij->i", pulled, residuals)
        else:
            own = _inverse(inverse * block.together)
            residuals = _product(own, solved)
            pulled = _product(own, residuals * block.weights[:, None])
            left = _product(inverse, _product(pulled, residuals.T) * block.together)
        by_kernel = _product(left, inverse) - _product(_product(inverse, pulled), solved.T)
        return (
            float(np.einsum("i,ij,ij->", block.weights, residuals, residuals)),
            2 * block.gaps.gradient(block.rows, by_kernel * by_distance, self.power),
            2 * float((by_kernel.diagonal() * ridges).sum()),
        )


def _inverse(matrix: Floats) -> Floats:
    """Of a positive definite matrix, which is overwritten."""
    half = lapack.dpotri(lapack.dpotrf(matrix.T, overwrite_a=True)[0], overwrite_c=True)[0]
    return half + np.triu(half, 1).T


def _product(left: Floats, right: Floats) -> Floats:
    # SciPy's BLAS, as for the inverse: NumPy has its own, and their idle threads fight for cores.
    return blas.dgemm(1.0, right.T, left.T).T
