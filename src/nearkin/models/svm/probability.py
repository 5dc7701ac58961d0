"""Probabilities: a calibrated softmax of each class's margin over its strongest rival."""

import numpy as np

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats
from nearkin.models.common.calibration import Calibration, fit_calibration
from nearkin.models.svm.model import SVMModel
from nearkin.models.svm.one_vs_one import Trainer
from nearkin.models.svm.solver import SMOSettings

_FOLDS = 5
_VALUES_PER_COPY = 1 << 23


def calibrate(
    trainer: Trainer,
    machine: SVMModel,
    bounds: Floats,
    weights: Floats,
    settings: SMOSettings,
    random: np.random.RandomState,
) -> Calibration:
    """Fit on the margins of held-out rows, which is sound even if a fold's solver gave up."""
    rows, labels = trainer.rows, trainer.labels
    folds, margins = _deal(labels, bounds > 0, random), np.zeros((len(rows), trainer.n_classes))
    settings = settings._replace(patience=settings.patience / _FOLDS)

    def score(judge: SVMModel, positions: Array) -> None:
        for part in chunk_slices(len(positions), _VALUES_PER_COPY * len(rows) // max(1, rows.size)):
            batch = positions[part]
            margins[batch] = judge.answer(rows[batch], judge.margins, trainer.threads)

    for fold in range(folds.max() + 1):
        trained = trainer.train(np.where(folds == fold, 0, bounds), settings)
        score(trained.machine, np.flatnonzero(folds == fold))
    scored = np.flatnonzero(folds >= 0)
    if len(scored) == 0:  # with one row a class, nothing can be held out
        scored = np.flatnonzero(bounds)
        score(machine, scored)

    is_present = machine.counts > 0
    positions = (np.cumsum(is_present) - 1)[labels[scored]]
    fitted = fit_calibration(margins[scored][:, is_present], positions, weights[scored])
    biases = np.zeros(trainer.n_classes)
    biases[is_present] = fitted.biases
    return Calibration(fitted.slope, biases)


def probabilities(machine: SVMModel, calibration: Calibration, values: Floats) -> Floats:
    """From decision values. A class that had no row of any weight gets 0."""
    biases = np.where(machine.counts > 0, calibration.biases, -np.inf)
    return calibration._replace(biases=biases).probabilities(machine.margins(values))


def _deal(labels: Array, takes_part: Array, random: np.random.RandomState) -> Array:
    """Each row's fold, class by class in turn. A class's only row gets -1, so no fold lacks it."""
    sizes = np.bincount(labels, takes_part)
    shuffled = random.permutation(np.flatnonzero(takes_part & (sizes[labels] > 1)))
    folds = np.full(len(labels), -1)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(shuffled)) % _FOLDS
    return folds
