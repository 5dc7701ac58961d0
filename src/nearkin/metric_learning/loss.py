"""The leave-one-out error of kernel ridge regression, as a smooth function of column weights.

The rows are split into blocks of a few hundred, so the cost is linear in the number of rows. In a
block with targets y and row weights w, let K be the kernel matrix plus a constant,
A = (K + alpha / w)^-1, and z = A y the dual coefficients. Let H hold the entries of A between rows
that are left out together: the diagonal, or whole groups. The leave-one-out residuals are then
r = H^-1 z. With u = H^-1 w r, the gradient of the error r'wr with respect to K is

    2 A (u r' on the entries of H) A - 2 (A u) z'

from which the chain rule leads through the distances to the column weights.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from nearkin._jit.threads import checkpoint
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.feature_transform import FeatureTransform
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.metric_learning.weighted_differences import PairwiseDiffs

_ROWS_PER_BLOCK = 400
_MAX_OUTPUTS = 64
_ERROR_FLOOR = 0.003  # as a share of the targets' variance: nothing is gained by fitting closer


class _Block(NamedTuple):
    """Rows that are predicted from each other."""

    diffs: PairwiseDiffs
    targets: Floats
    weights: Floats
    is_same_group: Array | None  # (n, n); None leaves out one row at a time


class LeaveOneOutLoss:
    """The loss on the training rows at the positions `sample`, which are in random order.

    At `power` 1 the kernel is the Laplace kernel of the Manhattan distance, and at 2 the inverse
    multiquadric kernel of the Euclidean distance.
    """

    def __init__(
        self,
        transform: FeatureTransform,
        coordinates: Array,
        training: TrainingSet,
        sample: Positions,
        power: int,
    ) -> None:
        self.power, self.n_rows, self.n_columns = power, len(sample), len(training.table.kinds)
        rows, is_code, self.sources = transform.collapse_one_hot(coordinates[sample])
        caps = np.where(is_code, 2 ** (1 / power - 0.5), np.inf)  # two one-hot rows lie this far
        weights = training.weights[sample] / training.weights[sample].mean()
        targets = training.targets[sample]
        if targets.shape[1] > _MAX_OUTPUTS:
            targets = targets[:, np.argsort(-targets.sum(axis=0), kind="stable")[:_MAX_OUTPUTS]]
        targets = targets - np.average(targets, axis=0, weights=weights)
        targets /= np.sqrt(weights @ np.square(targets).sum(axis=1) / len(sample)) or 1.0

        self._blocks = []
        for part in np.array_split(np.arange(len(sample)), -(-len(sample) // _ROWS_PER_BLOCK)):
            is_same_group = None
            if training.groups is not None and np.ptp(groups := training.groups[sample[part]]):
                is_same_group = groups == groups[:, None]
            diffs = PairwiseDiffs(rows[part], caps, power)
            self._blocks.append(_Block(diffs, targets[part], weights[part], is_same_group))

    def __call__(self, column_weights: Floats, alpha: float) -> tuple[float, Floats, float]:
        """Return the log of the error, and its gradients in the logs of the two arguments."""
        weights = column_weights[self.sources]
        terms = [self._block_terms(block, weights, alpha) for block in self._blocks]
        error, d_weights, d_alpha = (np.sum(term, axis=0) for term in zip(*terms, strict=True))
        error += _ERROR_FLOOR * self.n_rows
        d_columns = np.bincount(self.sources, d_weights * weights, self.n_columns)
        return float(np.log(error / self.n_rows)), d_columns / error, d_alpha * alpha / error

    def _block_terms(
        self, block: _Block, weights: Floats, alpha: float
    ) -> tuple[float, Floats, float]:
        """Return one block's error and its gradients. The letters are defined at the top."""
        checkpoint()
        distances = block.diffs.distances(weights).astype(np.float64)
        if self.power == 1:
            kernel = np.exp(-np.minimum(distances, 50))
            kernel_derivative = -kernel
        else:
            kernel = 1 / np.sqrt(1 + distances)
            kernel_derivative = -0.5 * kernel * kernel * kernel
        kernel += 1
        # The clip keeps a heavy row's ridge above the rounding error of float32 distances.
        ridges = 1 / np.clip(block.weights, 1e-9, 10)
        kernel.flat[:: len(kernel) + 1] += alpha * ridges
        A = _inverse(kernel)
        z = _matmul(A, block.targets)

        if block.is_same_group is None:
            H = A.diagonal()[:, None]
            r = z / H
            u = r * block.weights[:, None] / H
            A_ur = A * np.einsum("ij,ij->i", u, r)
        else:
            H_inverse = _inverse(A * block.is_same_group)
            r = _matmul(H_inverse, z)
            u = _matmul(H_inverse, r * block.weights[:, None])
            A_ur = _matmul(A, _matmul(u, r.T) * block.is_same_group)
        d_kernel = _matmul(A_ur, A) - _matmul(_matmul(A, u), z.T)
        return (
            float(np.einsum("i,ij,ij->", block.weights, r, r)),
            2 * block.diffs.gradient(d_kernel * kernel_derivative),
            2 * float((d_kernel.diagonal() * ridges).sum()),
        )


def _inverse(matrix: Floats) -> Floats:
    """Return the inverse of a positive definite matrix, which is overwritten."""
    half = lapack.dpotri(lapack.dpotrf(matrix.T, overwrite_a=True)[0], overwrite_c=True)[0]
    return half + np.triu(half, 1).T


def _matmul(left: Floats, right: Floats) -> Floats:
    # SciPy's BLAS, as for the inverse: NumPy has its own, and their idle threads fight for cores.
    return blas.dgemm(1.0, right.T, left.T).T
