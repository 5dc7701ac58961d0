"""Measures of held-out probabilities: how well they rank the rows, and how true they are.

An error rate says little of a rare class, since always guessing the common one is nearly right.
AUC and average precision need only the order of the probabilities, and log loss their values too.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from nearkin._typing import Array, Floats
from nearkin.evaluation import confidence
from nearkin.evaluation.measures import LEVEL, Record, Truth, class_indicators

TOP_SHARE = 0.1
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # as in scikit-learn's log_loss


@dataclass(frozen=True)
class Ranking(Record):
    """The measures of held-out probabilities, beside those of guessing the base rates.

    The fields are the keys of `ranking` in the commands' JSON and in a model file's notes. Those
    of the order are None if the test rows lack the positive class, or hold only one class.
    """

    auc: float | None
    average_precision: float | None
    log_loss: float
    baseline_log_loss: float
    positive: str | None = None  # None where AUC and average precision are means over the classes
    base_rate: float | None = None  # the average precision of a guess
    auc_low: float | None = None
    auc_high: float | None = None
    baseline_auc: float = 0.5  # more only if the base rate drifts from one fold to the next
    linear_model_auc: float | None = None
    # The confidence interval of `baseline_log_loss - log_loss`, from the rows' own differences.
    log_loss_gain_low: float | None = None
    log_loss_gain_high: float | None = None
    top_tenth_recall: float | None = None  # the share of the positive class in the top 10% of rows
    zero_probability_rows: int = 0  # those whose true class was given no chance


def positive_class(y: Array, classes: Array, named: Any = None) -> str | None:
    """Return the class that is looked for, as text: the named one, or else the rarer of two."""
    texts = classes.astype(str)
    if named is not None:
        return str(texts[class_position(classes, named)])
    if len(classes) != 2:
        return None
    first, second = class_indicators(y, classes).sum(axis=0)
    return str(texts[int(second <= first)])


def class_position(classes: Array, label: Any) -> int:
    """Return the position of a class that is given by its value or by its text."""
    texts = classes.astype(str).tolist()
    if str(label) in texts:
        return int(texts.index(str(label)))
    if label in classes.tolist():  # such as 1 for 1.0
        return int(classes.tolist().index(label))
    listed = ", ".join(map(repr, texts[:10])) + ", ..." * (len(texts) > 10)
    raise ValueError(f"There is no class {str(label)!r}. The model's classes are {listed}.")


def measure_ranking(
    truth: Truth,
    classes: Array,
    probabilities: Floats,
    positive: str | None,
    baseline: Floats | None = None,
    linear: Floats | None = None,
) -> Ranking:
    """Measure probabilities that have a column for each of `classes`.

    `baseline` and `linear` are those of the simple models. By default the baseline is the share of
    each class in the test rows themselves.
    """
    weights, is_class = truth.row_weights, class_indicators(truth.y, classes)
    losses = log_losses(truth.y, classes, probabilities)
    if baseline is None:
        codes = np.unique(truth.y, return_inverse=True)[1]
        baseline_losses = -np.log(np.bincount(codes, weights)[codes] / weights.sum())
    else:
        baseline_losses = log_losses(truth.y, classes, baseline)
    low, high = confidence.mean_interval(baseline_losses - losses, truth.ids, LEVEL, weights)
    found: dict[str, Any] = {
        "auc": None,
        "average_precision": None,
        "log_loss": float(np.average(losses, weights=weights)),
        "baseline_log_loss": float(np.average(baseline_losses, weights=weights)),
        "positive": positive,
        "log_loss_gain_low": low,
        "log_loss_gain_high": high,
        "zero_probability_rows": int(((probabilities * is_class).sum(axis=1) == 0).sum()),
    }
    wanted = range(len(classes)) if positive is None else [class_position(classes, positive)]
    columns = [at for at in wanted if 0 < is_class[:, at].sum() < len(is_class)]
    if not columns:
        return Ranking(**found)

    def mean_of(metric: Any, scores: Floats) -> float:
        values = [metric(is_class[:, at], scores[:, at], sample_weight=weights) for at in columns]
        return float(np.mean(values))

    found["auc"] = auc = mean_of(roc_auc_score, probabilities)
    found["average_precision"] = mean_of(average_precision_score, probabilities)
    found["base_rate"] = float(np.average(is_class[:, columns], axis=0, weights=weights).mean())
    found["auc_low"], found["auc_high"] = _auc_interval(
        auc, is_class[:, columns], probabilities[:, columns], truth
    )
    if baseline is not None:
        found["baseline_auc"] = max(0.5, mean_of(roc_auc_score, baseline))
    if linear is not None:
        found["linear_model_auc"] = mean_of(roc_auc_score, linear)
    if positive is not None:
        curve = gains_curve(is_class[:, columns[0]], probabilities[:, columns[0]], weights)
        found["top_tenth_recall"] = float(np.interp(TOP_SHARE, *curve))
    return Ranking(**found)


def log_losses(
    y: Array, classes: Array, probabilities: Floats, least: float = _LEAST_PROBABILITY
) -> Floats:
    """Return each row's log loss. A class that is not among `classes` has the probability 0."""
    of_truth = (probabilities * class_indicators(y, classes)).sum(axis=1)
    return -np.log(np.clip(of_truth, least, 1))


class GainsCurve(NamedTuple):
    """How much of a class is found by taking rows in the order of their probability."""

    rows: Floats  # the share of all rows that were taken, from 0 to 1
    found: Floats  # the share of the class that is among them


def gains_curve(is_positive: Array, scores: Floats, weights: Floats | None = None) -> GainsCurve:
    """Return the corners of the gains curve. Rows with equal scores lie on one straight piece."""
    false_alarms, found, _ = roc_curve(is_positive, scores, sample_weight=weights)
    rate = np.average(is_positive, weights=weights)
    return GainsCurve(rate * found + (1 - rate) * false_alarms, found)


def _auc_interval(auc: float, is_class: Array, scores: Floats, truth: Truth) -> tuple[float, float]:
    """Return Wilson's interval for the mean AUC of these columns, with DeLong's variance.

    That variance is too small where a class has few rows: two that come first by luck give 0. So
    the effective sample size is at most that of scores which are pure noise.
    """
    weights, n_classes = truth.row_weights, is_class.shape[1]
    pairs = zip(is_class.T, scores.T, strict=True)
    influence = np.mean([_auc_influence(*pair, weights) for pair in pairs], axis=0)
    variance = confidence.variance_of_mean(influence, truth.ids, weights)

    def size(rows: Array) -> float:
        if variance > 1e-20:
            return confidence.effective_size(weights[rows])
        return len(np.unique(truth.ids[rows]))  # the rows of a cluster may all be alike

    of_noise = np.mean([(1 / size(rows) + 1 / size(~rows)) / 12 for rows in is_class.T])
    n_effective = 0.25 / of_noise * max(1, n_classes - 1)
    if variance > 1e-20 and 0 < auc < 1:
        n_effective = min(n_effective, auc * (1 - auc) / variance)
    return confidence.wilson_interval(auc, float(n_effective), int(truth.ids.max()) + 1, LEVEL)


def _auc_influence(is_positive: Array, scores: Floats, weights: Floats) -> Floats:
    """Return a value for each row, whose weighted mean varies between samples as the AUC does."""
    ranks = np.unique(scores, return_inverse=True)[1]

    def share_below(rows: Array) -> Floats:
        at_rank = np.bincount(ranks, weights * rows)
        return ((at_rank.cumsum() - at_rank / 2) / at_rank.sum())[ranks]

    # The share of the other side against which a row is in the right order.
    placements = np.where(is_positive, share_below(~is_positive), 1 - share_below(is_positive))
    auc = np.average(placements, weights=weights * is_positive)
    rate = np.average(is_positive, weights=weights)
    return (placements - auc) / np.where(is_positive, rate, 1 - rate)
