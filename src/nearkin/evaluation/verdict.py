"""What the held-out measures say about a model. `wording` puts it into words."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from nearkin._typing import Array
from nearkin.evaluation.decision import DecisionOutcome
from nearkin.evaluation.measures import HeldOutError, Record
from nearkin.evaluation.ranking import Ranking

_FEW_ROWS = 50
_MIN_ROWS_PER_CLASS = 5

Certainty = Literal["clearly", "perhaps", "no"]
Standing = Literal["better", "similar", "worse"]


class Verdict(NamedTuple):
    """How a model compares with the baselines, given the confidence intervals of its measures."""

    beats_constant: Certainty
    linear_model_is: Standing | None  # None if there is none
    has_few_rows: bool  # too few were tested for the error to be precise
    # What the first two rest on. It is the ranking where the error rate would mislead: under a
    # decision rule, and where the most probable class is hardly better than a constant guess.
    judged_by: Literal["error", "ranking"] = "error"
    needs_threshold: bool = False  # it ranks the rows, but only a rule would make use of that
    has_poor_probabilities: bool = False  # it beats a guess, but not in log loss
    saves_cost: Certainty | None = None  # against the best constant decision, if there are costs

    @classmethod
    def of(
        cls,
        error: HeldOutError,
        ranking: Ranking | None = None,
        outcome: DecisionOutcome | None = None,
    ) -> "Verdict":
        at_least = error.constant_guess - error.high if error.gain_low is None else error.gain_low
        by_error = _certainty(error.constant_guess - error.value, at_least)
        verdict = cls(
            by_error,
            _standing(error.linear_model, error.low, error.high),
            error.test_rows < _FEW_ROWS,
        )
        if ranking is None:
            return verdict
        if outcome or by_error != "clearly":
            beats = _beats_base_rate(ranking)
            is_silent = beats == "no" or ranking.auc is None
            verdict = verdict._replace(
                beats_constant=by_error if is_silent and not outcome else beats,
                needs_threshold=beats == "clearly" and not outcome,
            )
            if outcome or beats == "clearly":
                linear = _standing(ranking.linear_model_auc, ranking.auc_high, ranking.auc_low, -1)
                verdict = verdict._replace(judged_by="ranking", linear_model_is=linear)
        if outcome and outcome.mean_cost is not None and outcome.constant_cost is not None:
            saving = outcome.constant_cost - outcome.mean_cost
            verdict = verdict._replace(saves_cost=_certainty(saving, outcome.saving_low))
        is_poor = ranking.log_loss > ranking.baseline_log_loss
        return verdict._replace(
            has_poor_probabilities=is_poor and verdict.beats_constant == "clearly"
        )


def _certainty(gain: float, at_least: float | None) -> Certainty:
    """Judge a gain over a baseline, given the low end of its confidence interval."""
    return "no" if gain <= 0 else "clearly" if (at_least or 0) > 0 else "perhaps"


def _beats_base_rate(ranking: Ranking) -> Certainty:
    """Judge the probabilities. Class weights or zeros can spoil log loss, and leave a good AUC."""
    if ranking.auc is None or ranking.auc_low is None:
        return "perhaps"  # these test rows cannot tell
    by_order = _certainty(
        ranking.auc - ranking.baseline_auc, ranking.auc_low - ranking.baseline_auc
    )
    by_loss = _certainty(ranking.baseline_log_loss - ranking.log_loss, ranking.log_loss_gain_low)
    return by_loss if by_order == "perhaps" and by_loss == "clearly" else by_order


def _standing(
    linear: float | None, best: float | None, worst: float | None, sign: int = 1
) -> Standing | None:
    """Place the linear model against an interval. With a `sign` of -1, higher is better."""
    if linear is None or best is None or worst is None:
        return None
    if sign * linear < sign * best:
        return "better"
    return "worse" if sign * linear > sign * worst else "similar"


@dataclass(frozen=True)
class MissedClass(Record):
    """A class of which a model finds less than half. The fields are keys in JSON and the notes."""

    label: str
    found: int
    rows: int


def most_missed_class(y: Array, predictions: Array) -> MissedClass | None:
    """Return the class with the lowest recall, if that is below one half.

    Classes with very few rows are passed over.
    """
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    n_right = np.bincount(codes, predictions == y)
    recalls = np.where(counts >= _MIN_ROWS_PER_CLASS, n_right / counts, 1)
    worst = recalls.argmin()
    if recalls[worst] >= 0.5:
        return None
    return MissedClass(str(classes[worst]), int(n_right[worst]), int(counts[worst]))
