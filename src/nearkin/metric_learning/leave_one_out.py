"""The leave-one-out error of kernel ridge regression on a block of rows, and its gradient.

Let y be the targets, w the rows' weights and K the kernel matrix plus a constant. Then z = A y are
the dual coefficients, where A = (K + alpha / w)^-1. Let H hold the entries of A between rows
that are left out together: the diagonal, or whole groups. The leave-one-out residuals are then
r = H^-1 z. With u = H^-1 w r, the gradient of the error r'wr with respect to K is

    2 A (u r' on the entries of H) A - 2 (A u) z'

from which the chain rule leads through the distances to whatever is being learned.
"""

import numpy as np

from nearkin._jit.lapack import inverse_factor
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.training_set import TrainingSet

ERROR_FLOOR = 0.003  # as a share of the targets' variance: nothing is gained by fitting closer
_MAX_OUTPUTS = 64


def scaled_targets(training: TrainingSet, rows: Positions) -> tuple[Floats, Floats]:
    """Return these rows' targets with a total variance of 1, and their weights with a mean of 1."""
    targets, weights = training.targets[rows], training.weights[rows]
    weights = weights / weights.mean()
    if targets.shape[1] > _MAX_OUTPUTS:
        targets = targets[:, np.argsort(-targets.sum(axis=0), kind="stable")[:_MAX_OUTPUTS]]
    targets = targets - np.average(targets, axis=0, weights=weights)
    return targets / (np.sqrt(weights @ np.square(targets).sum(axis=1) / len(rows)) or 1.0), weights


def ridge_factors(weights: Array) -> Array:
    """Return what alpha is multiplied by for each row, which is about 1 / weight."""
    # The clip keeps a heavy row's ridge above the rounding error of float32 distances.
    return 1 / np.clip(weights, 1e-9, 10)


def same_group_mask(groups: Positions | None, rows: Positions) -> Array | None:
    """Return which pairs of these rows are left out together, or None if each goes by itself."""
    if groups is None or not np.ptp(own := groups[rows]):
        return None
    return own == own[:, None]


def residuals_and_gradient(
    matrix: Array, targets: Array, weights: Array, is_same_group: Array | None
) -> tuple[Array, Array]:
    """Return the residuals, and the symmetric gradient of their weighted sum of squares.

    `matrix` is K with the ridge on its diagonal, and is overwritten. The letters are defined at the
    top. All arrays have its type. Rows of weight 0 at the end cost less.
    """
    A = _inverse(matrix)
    z = A @ targets
    if is_same_group is None:
        H = A.diagonal()[:, None]
        r = z / H
        u = r * weights[:, None] / H
        n_scored = len(np.trim_zeros(weights, "b"))
        root = A[:n_scored] * np.sqrt(2 * np.einsum("ij,ij->i", u, r))[:n_scored, None]
        gradient = root.T @ root
    else:
        H_inverse = _inverse(A * is_same_group)
        r = H_inverse @ z
        u = H_inverse @ (r * weights[:, None])
        gradient = A @ ((np.hstack([u, r]) @ np.hstack([r, u]).T) * is_same_group) @ A
    A_u = A @ u
    gradient -= np.hstack([A_u, z]) @ np.hstack([z, A_u]).T
    return r, gradient


def _inverse(matrix: Array) -> Array:
    factor = inverse_factor(matrix)
    return factor.T @ factor
