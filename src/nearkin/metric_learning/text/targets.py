"""What a column of text or vectors is asked to predict."""

import numpy as np

from nearkin._typing import Array, Floats
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.preprocessing.columns import NUMERIC_KINDS, Kind

_MAX_TARGETS = 24
_MAX_COVARIATES, _ROWS_PER_COVARIATE = 200, 10
_N_PIECES, _MAX_LEVELS = 4, 16


def text_targets(training: TrainingSet, random: np.random.RandomState) -> Floats:
    """Return a few targets for each row, of shape (rows, targets)."""
    targets = training.targets
    if not training.is_classification or targets.shape[1] == 2:
        targets = targets[:, :1]
        if len(training.texts) + len(training.table.vectors) == training.table.shape[1]:
            return targets
        # Strong columns drown the words' small part of the target, but not of their own residuals.
        # The target itself stays, for text that tells the same as those columns, only better.
        return np.c_[targets, _residuals(training, targets)]
    if targets.shape[1] <= _MAX_TARGETS:
        return targets
    # Each class gets a random code. Such codes are nearly at right angles, so none is lost.
    return targets @ np.linalg.qr(random.standard_normal((targets.shape[1], _MAX_TARGETS)))[0]


def _residuals(training: TrainingSet, targets: Floats) -> Floats:
    """Return the standardised residuals of an additive fit to the columns that are not text."""
    weights = training.weights
    targets = targets - np.average(targets, axis=0, weights=weights)
    basis = _additive_basis(training, targets[:, 0])
    weighted = basis * weights[:, None].astype(np.float32)
    gram = (weighted.T @ basis).astype(np.float64)
    gram[np.diag_indices_from(gram)] += 0.1 + 1e-5 * gram.diagonal()
    residuals = targets - basis @ np.linalg.solve(
        gram, weighted.T @ targets.astype(np.float32)
    ).astype(np.float32)
    return residuals * (targets.std() / max(residuals.std(), 0.01 * targets.std(), 1e-300))


def _additive_basis(training: TrainingSet, target: Floats) -> Array:
    """Return centred functions of single columns. Of too many, those of the best columns stay."""
    table = training.table
    budget = min(_MAX_COVARIATES, len(table) // _ROWS_PER_COVARIATE)
    blocks: list[tuple[float, Array]] = []
    for column, kind in enumerate(table.kinds):
        values = table.values[:, column]
        is_present = ~np.isnan(values)
        if column in training.texts or not is_present.any():
            continue
        if kind in NUMERIC_KINDS:
            knots = np.unique(np.quantile(values[is_present], np.linspace(0, 1, _N_PIECES + 1)))
            # Piecewise linear functions, which are 1 at one knot and 0 at the others.
            functions = [np.interp(values, knots, each) for each in np.eye(len(knots))]
            functions = [np.where(is_present, each, 0) for each in functions]
        elif kind in (Kind.CATEGORY, Kind.BOOLEAN):
            levels, sizes = np.unique(values[is_present], return_counts=True)
            functions = [values == level for level in levels[np.argsort(-sizes)[:_MAX_LEVELS]]]
        else:
            continue
        block = np.array(functions, np.float32).T
        block -= block.mean(axis=0)
        fits = (target @ block) ** 2 / np.maximum(np.square(block).sum(axis=0), 1e-6)
        blocks.append((float(fits.sum()), block))
        blocks.sort(key=lambda each: -each[0])
        while blocks and sum(block.shape[1] for _, block in blocks[:-1]) >= budget:
            blocks.pop()
    return np.hstack([np.ones((len(table), 1), np.float32), *(block for _, block in blocks)])
