"""The leave-one-out error of kernel ridge regression, as a smooth function of column weights.

The rows are split into blocks of a few hundred, so the cost is linear in the number of rows.
"""

from typing import NamedTuple

import numpy as np

from nearkin._jit.threads import checkpoint
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.feature_transform import FeatureTransform
from nearkin.metric_learning.leave_one_out import (
    ERROR_FLOOR,
    residuals_and_gradient,
    ridge_factors,
    same_group_mask,
    scaled_targets,
)
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.metric_learning.weighted_differences import PairwiseDiffs

_ROWS_PER_BLOCK = 400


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
        targets, weights = scaled_targets(training, sample)

        self._blocks = []
        for part in np.array_split(np.arange(len(sample)), -(-len(sample) // _ROWS_PER_BLOCK)):
            is_same_group = same_group_mask(training.groups, sample[part])
            diffs = PairwiseDiffs(rows[part], caps, power)
            self._blocks.append(_Block(diffs, targets[part], weights[part], is_same_group))

    def __call__(self, column_weights: Floats, alpha: float) -> tuple[float, Floats, float]:
        """Return the log of the error, and its gradients in the logs of the two arguments."""
        weights = column_weights[self.sources]
        terms = [self._block_terms(block, weights, alpha) for block in self._blocks]
        error, d_weights, d_alpha = (np.sum(term, axis=0) for term in zip(*terms, strict=True))
        error += ERROR_FLOOR * self.n_rows
        d_columns = np.bincount(self.sources, d_weights * weights, self.n_columns)
        return float(np.log(error / self.n_rows)), d_columns / error, d_alpha * alpha / error

    def _block_terms(
        self, block: _Block, weights: Floats, alpha: float
    ) -> tuple[float, Floats, float]:
        """Return one block's error and its gradients."""
        checkpoint()
        distances = block.diffs.distances(weights).astype(np.float64)
        if self.power == 1:
            kernel = np.exp(-np.minimum(distances, 50))
            kernel_derivative = -kernel
        else:
            kernel = 1 / np.sqrt(1 + distances)
            kernel_derivative = -0.5 * kernel * kernel * kernel
        kernel += 1
        ridges = ridge_factors(block.weights)
        kernel.flat[:: len(kernel) + 1] += alpha * ridges
        residuals, d_kernel = residuals_and_gradient(kernel, *block[1:])
        return (
            float(np.einsum("i,ij,ij->", block.weights, residuals, residuals)),
            block.diffs.gradient(d_kernel * kernel_derivative),
            float(d_kernel.diagonal() @ ridges),
        )
