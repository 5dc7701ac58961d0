"""The report's figures on classes: the confusion matrix, the ranking and its calibration."""

from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Floats
from nearkin.evaluation import confidence
from nearkin.evaluation.measures import LEVEL
from nearkin.evaluation.ranking import Ranking
from nearkin.evaluation.wording import ranked_class
from nearkin.plot.target import pool_rare_classes

_MAX_CLASSES = 20
_MIN_BINS, _MAX_BINS = 3, 8
_VARIANCE_PER_BIN = 5  # of its count of the class, as in the rule of thumb for a chi-squared test
_LEAST_VARIANCE = 0.01  # of a row, so that those which are called certain get bins too


class Confusion(NamedTuple):
    """A confusion matrix, ready to be shown."""

    names: list[str]
    counts: list[list[int]]  # a line for each true class
    right: list[int]  # correct predictions; less than the diagonal where classes share a line


class Measure(NamedTuple):
    """A measure of the probabilities beside that of a guess, as text."""

    name: str
    meaning: str
    model: str
    guess: str


class Calibration(NamedTuple):
    """For bins of rows, the mean probability of a class and the share that is of it."""

    predicted: Floats
    observed: Floats
    low: Floats  # the confidence interval of that share
    high: Floats


def confusion(truth: Array, predictions: Array) -> Confusion:
    """Return the confusion matrix. The rarest of many classes share its last line and column."""
    classes, labels = np.unique(np.stack([truth, predictions]), return_inverse=True)
    kept, lines = pool_rare_classes(np.bincount(labels[0], minlength=len(classes)), _MAX_CLASSES)
    names = list(map(str, classes[kept]))
    if len(kept) < len(classes):
        names.append(f"{len(classes) - len(kept):,} other classes")
    counts = np.zeros((len(names), len(names)), np.int64)
    np.add.at(counts, tuple(lines[labels]), 1)
    right = np.bincount(lines[labels[0]][truth == predictions], minlength=len(names))
    return Confusion(names, counts.tolist(), right.tolist())


def ranking_measures(ranking: Ranking) -> list[Measure]:
    """Return AUC, average precision and log loss. Test rows of one class give only the last."""
    label = ranked_class(ranking)
    lines = [
        (
            "AUC",
            f"How often a row of {label} is put above a row that is not. 1 is perfect.",
            ranking.auc,
            ranking.baseline_auc,
        ),
        (
            "Average precision",
            f"Going down the list, the average share of the rows so far that are of {label}. 1 is "
            "perfect.",
            ranking.average_precision,
            ranking.base_rate,
        ),
        (
            "Log loss",
            "How far the chances are from what happened. Lower is better, and 0 is perfect.",
            ranking.log_loss,
            ranking.baseline_log_loss,
        ),
    ]
    return [
        Measure(name, meaning, f"{value:.3f}", f"{guess:.3f}")
        for name, meaning, value, guess in lines
        if value is not None and guess is not None
    ]


def calibration(is_class: Array, probabilities: Floats, weights: Floats) -> Calibration:
    """Bin rows by their probability of a class, and compare it with what they turned out to be.

    Bins of equal width would leave most empty for a rare class, and bins of equal size would spend
    most on the rows near 0. So each gets an equal part of the variance, p (1 - p).
    """
    ordered = np.sort(probabilities)
    variance = np.cumsum(np.maximum(ordered * (1 - ordered), _LEAST_VARIANCE))
    n_bins = int(np.clip(variance[-1] // _VARIANCE_PER_BIN, _MIN_BINS, _MAX_BINS))
    edges = ordered[np.searchsorted(variance, variance[-1] * np.arange(1, n_bins) / n_bins)]
    if len(distinct := np.unique(ordered)) <= _MAX_BINS:  # as from a vote among few neighbours
        edges = distinct
    bins, points = np.searchsorted(edges, probabilities), []
    for rows in (bins == each for each in np.unique(bins)):
        predicted, observed = (
            float(np.average(each[rows], weights=weights[rows]))
            for each in (probabilities, is_class)
        )
        size = confidence.effective_size(weights[rows])
        interval = confidence.wilson_interval(observed, size, len(weights), LEVEL)
        points.append((predicted, observed, *interval))
    return Calibration(*np.array(points).T)
