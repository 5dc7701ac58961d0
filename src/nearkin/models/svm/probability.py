"""Probabilities for an SVM: a calibrated softmax of each class's margin.

A class's margin is its lowest decision value against any other class.
"""

import numpy as np

from nearkin._jit.threads import chunk_slices
from nearkin._state.fields import Fields, require
from nearkin._typing import Array, Floats
from nearkin.models.common.calibration import Calibration, fit_calibration
from nearkin.models.svm.one_vs_one import Trainer
from nearkin.models.svm.one_vs_one_model import OneVsOneModel
from nearkin.models.svm.solver import SMOSettings

_FOLDS = 5
_VALUES_PER_COPY = 1 << 23


def calibrate(
    trainer: Trainer,
    model: OneVsOneModel,
    C_per_sample: Floats,
    weights: Floats,
    settings: SMOSettings,
    random: np.random.RandomState,
) -> Calibration:
    """Fit the calibration on cross-validated margins.

    It remains valid even if the solver did not converge in a fold.
    """
    rows, threads, labels = trainer.training.rows, trainer.training.threads, trainer.labels
    folds = _stratified_folds(labels, C_per_sample > 0, random)
    margins = np.zeros((len(rows), trainer.n_classes))
    settings = settings._replace(max_work=settings.max_work / _FOLDS)

    def score(scorer: OneVsOneModel, positions: Array) -> None:
        for part in chunk_slices(len(positions), _VALUES_PER_COPY * len(rows) // max(1, rows.size)):
            batch = positions[part]
            margins[batch] = scorer.decide(rows[batch], scorer.margins, threads)

    for fold in range(folds.max() + 1):
        fold_model = trainer.train(np.where(folds == fold, 0, C_per_sample), settings)
        score(fold_model, np.flatnonzero(folds == fold))
    scored = np.flatnonzero(folds >= 0)
    if len(scored) == 0:  # with one row a class, nothing can be held out
        scored = np.flatnonzero(C_per_sample)
        score(model, scored)

    is_present = model.counts > 0
    positions = (np.cumsum(is_present) - 1)[labels[scored]]
    fitted = fit_calibration(margins[scored][:, is_present], positions, weights[scored])
    biases = np.zeros(trainer.n_classes)
    biases[is_present] = fitted.biases
    return Calibration(fitted.slope, biases)


def probabilities(model: OneVsOneModel, calibration: Calibration, values: Floats) -> Floats:
    """Return probabilities from decision values. A class that had no row with weight gets 0."""
    biases = np.where(model.counts > 0, calibration.biases, -np.inf)
    return calibration._replace(biases=biases).probabilities(model.margins(values))


def restore_calibration(state: Fields, n_classes: int) -> Calibration | None:
    """Return the calibration in an SVC's stored state, if it has one."""
    if not state.has("calibration"):
        return None
    stored = state.part("calibration")
    slope = stored.get("slope", float)
    require(0 <= slope < np.inf, "'slope' is out of range")
    return Calibration(slope, stored.array("biases", "f", n_classes))


def _stratified_folds(labels: Array, takes_part: Array, random: np.random.RandomState) -> Array:
    """Return each row's fold, or -1 if it is never held out.

    The only row of a class gets -1, so that no training set lacks that class.
    """
    sizes = np.bincount(labels, takes_part)
    shuffled = random.permutation(np.flatnonzero(takes_part & (sizes[labels] > 1)))
    folds = np.full(len(labels), -1)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(shuffled)) % _FOLDS
    return folds
