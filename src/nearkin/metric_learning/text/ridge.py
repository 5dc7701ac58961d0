"""Cross-fitted ridge regression on TF-IDF or vectors X, for all folds and targets at once.

Each fold minimises ``sum(w (y - X b)^2) + alpha |b|^2``, where the weights w of its held-out rows
are 0, by conjugate gradients. Every step is of the form ``X.T a``, so the loop keeps one number for
each text, and not one for each term. Stopping early shrinks the fit as a larger alpha would. Each
step also gives the held-out predictions, so a target stops when those no longer improve: at once
for text that says little, and late for text that says much.
"""

from typing import Protocol

import numpy as np
from scipy import sparse

from nearkin._jit.threads import checkpoint
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.target_encoding import prediction_unit

_ALPHA = 1.0
_MAX_SCALE = 2.0  # predictions that need more are too faint to be trusted
_MAX_STEPS, _PATIENCE = 40, 3
_MIN_GAIN = 1.003  # in the variance that is explained; a smaller one is no improvement


class Matrix(Protocol):
    """The matrix X, whose rows have a length of about 1."""

    def times(self, by_term: Array, /) -> Array: ...

    def transposed_times(self, by_text: Array, /) -> Array: ...


def fit_predictions(
    matrix: Matrix, texts: Positions, targets: Floats, weights: Floats, fold_of: Positions
) -> tuple[Array, Floats]:
    """As `cross_fit_ridge`, but for any targets and weights, and scaled to serve as coordinates."""
    targets = targets - np.average(targets, axis=0, weights=weights)
    slopes, predictions = cross_fit_ridge(matrix, texts, targets, weights / weights.mean(), fold_of)
    unit = prediction_unit(predictions, targets)
    return slopes / unit, predictions / unit


def cross_fit_ridge(
    matrix: Matrix, texts: Positions, targets: Floats, weights: Floats, fold_of: Positions
) -> tuple[Array, Floats]:
    """Return the mean of the folds' coefficients, and each row's out-of-fold predictions.

    `texts` gives each row's text in the matrix, and uses them all. The targets, of shape (rows,
    outputs), are centred.
    """
    n_texts, n_folds, n_outputs = int(texts.max()) + 1, int(fold_of.max()) + 1, targets.shape[1]
    # Rows that share a text and a fold are summed.
    cells, shape = texts * n_folds + fold_of, (n_texts, n_folds, -1)
    summing = sparse.csr_array(
        (weights, (cells, np.arange(len(cells)))), (n_texts * n_folds, len(cells))
    )
    held_out = (summing @ np.c_[np.ones(len(cells)), targets]).reshape(shape).astype(np.float32)
    trained = held_out.sum(axis=1, keepdims=True) - held_out
    sizes, residuals = trained[..., :1], trained[..., 1:].copy()

    duals, predictions, direction, image = (np.zeros_like(residuals) for _ in range(4))
    best_duals, best = np.zeros((n_texts, n_outputs), np.float32), np.zeros(targets.shape)
    best_gains, last_squares = np.zeros(n_outputs), np.zeros((n_folds, n_outputs), np.float32)
    last_gain = last_improved = 0.0
    for step in range(_MAX_STEPS):
        checkpoint()
        gradient = matrix.transposed_times(residuals.reshape(n_texts, -1))
        products = matrix.times(gradient).reshape(shape)
        squares = _dot(residuals, products)
        momentum, last_squares = _ratio(squares, last_squares), squares
        direction, image = residuals + momentum * direction, products + momentum * image
        change = sizes * image + _ALPHA * direction
        length = _ratio(squares, _dot(image, change))
        duals += length * direction
        predictions += length * image
        residuals -= length * change

        out_of_fold = predictions[texts, fold_of].astype(np.float64)
        scales, gains = _calibrate(out_of_fold, targets, weights)
        if (is_better := gains > best_gains).any():
            best_duals[:, is_better] = (duals.mean(axis=1) * scales)[:, is_better]
            best[:, is_better] = (out_of_fold * scales)[:, is_better]
            best_gains = np.maximum(best_gains, gains)
        if best_gains.sum() > _MIN_GAIN * last_gain:
            last_gain, last_improved = best_gains.sum(), step
        elif step - last_improved >= _PATIENCE:
            break
    return matrix.transposed_times(best_duals), best


def _calibrate(predictions: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the best factor for each output's predictions, and the squares that it explains."""
    centered = predictions - weights @ predictions / weights.sum()
    products = np.maximum(weights @ (centered * targets), 0)
    scales = np.minimum(_ratio(products, weights @ centered**2), _MAX_SCALE)
    return scales, scales * (2 * products - scales * (weights @ centered**2))


def _dot(one: Array, other: Array) -> Array:
    return np.einsum("tfo,tfo->fo", one, other)


def _ratio(above: Array, below: Array) -> Array:
    """Divide, with 0 where the divisor is about 0, as it is once a fit has converged."""
    return np.divide(above, below, out=np.zeros_like(above), where=below > 1e-10)
