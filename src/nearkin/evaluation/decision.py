"""Decisions from probabilities: a threshold for one class, and what following it achieves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import FixedThresholdClassifier

from nearkin._typing import Array, Floats
from nearkin.evaluation import confidence
from nearkin.evaluation.measures import LEVEL, Record, Truth
from nearkin.evaluation.ranking import class_position


@dataclass(frozen=True)
class DecisionRule:
    """Predict `positive` where its probability is at least `threshold`.

    Other rows get the most probable of the other classes.
    """

    positive: Any  # a class, or its text
    threshold: float
    costs: tuple[float, float] | None = None  # of a miss and of a false alarm

    def __post_init__(self) -> None:
        if not isinstance(self.threshold, Real) or not 0 < self.threshold < 1:
            raise ValueError(f"A threshold must lie between 0 and 1, not {self.threshold!r}.")
        if self.costs is not None:
            _check_costs(*self.costs)

    @classmethod
    def from_costs(cls, positive: Any, miss: float, false_alarm: float) -> Self:
        """Return the rule with the lowest expected cost, if the probabilities are true."""
        _check_costs(miss, false_alarm)
        return cls(positive, false_alarm / (miss + false_alarm), (miss, false_alarm))

    def to_dict(self) -> dict[str, Any]:
        """Return the note `decision` of a model file, whose keys keep their names for good."""
        miss, false_alarm = self.costs or (None, None)
        return {
            "positive": str(self.positive),
            "threshold": self.threshold,
            "miss_cost": miss,
            "false_alarm_cost": false_alarm,
        }

    @classmethod
    def from_dict(cls, note: Mapping[str, Any]) -> Self:
        """Read what `to_dict` returned."""
        try:
            has_costs = note.get("miss_cost") is not None
            costs = (note["miss_cost"], note["false_alarm_cost"]) if has_costs else None
            return cls(note["positive"], note["threshold"], costs)
        except (AttributeError, KeyError, ValueError):
            raise ValueError("The model file's note 'decision' is damaged. Fit again.") from None

    def apply(self, model: Any, X: Any) -> Array:
        """Return the class that the rule gives each row of X, from a fitted classifier."""
        return self.decide(model.predict_proba(X), model.classes_)

    def decide(self, probabilities: Floats, classes: Array) -> Array:
        """Return the class of each row, from probabilities that are at hand already."""
        at = class_position(classes, self.positive)
        classifier = FixedThresholdClassifier(_OneAgainstRest(), threshold=self.threshold)
        is_positive = classifier.predict(probabilities[:, at])
        others = np.where(np.arange(len(classes)) == at, -1, probabilities).argmax(axis=1)
        return classes[np.where(is_positive, at, others)]


def _check_costs(miss: float, false_alarm: float) -> None:
    if not all(isinstance(cost, Real) and 0 < cost < math.inf for cost in (miss, false_alarm)):
        raise ValueError(
            "The costs of a miss and of a false alarm must both be numbers above 0, not "
            f"{miss!r} and {false_alarm!r}."
        )


class _OneAgainstRest(ClassifierMixin, BaseEstimator):
    """A binary classifier whose input is the probability of the positive class."""

    def __init__(self) -> None:
        self.classes_ = np.array([False, True])

    def fit(self, X: Floats, y: Array) -> Self:
        return self

    def predict_proba(self, X: Floats) -> Floats:
        return np.column_stack([1 - X, X])


@dataclass(frozen=True)
class DecisionOutcome(Record):
    """What a rule achieved on held-out rows.

    The fields are the keys of `decision_outcome` in the commands' JSON and in a model file's notes.
    The counts are of rows, and the rest follow the rows' weights.
    """

    positive: str
    threshold: float
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    recall: float | None  # None if no row is of the class
    precision: float | None  # None if no row was flagged
    # The rest are known only if the rule has costs.
    mean_cost: float | None = None
    constant_cost: float | None = None  # the mean cost of `constant_decision`
    constant_decision: str | None = None  # the cheaper of flagging "all" rows and "none"
    # The confidence interval of `constant_cost - mean_cost`, from the rows' own differences.
    saving_low: float | None = None
    saving_high: float | None = None


def measure_decisions(rule: DecisionRule, truth: Truth, decisions: Array) -> DecisionOutcome:
    """Compare a rule's decisions with the truth. Its class must be spelled as they spell it."""
    positive, weights = str(rule.positive), truth.row_weights
    is_positive, is_flagged = (labels.astype(str) == positive for labels in (truth.y, decisions))

    def share(rows: Array, among: Array) -> float | None:
        return float(np.average(rows, weights=weights * among)) if among.any() else None

    found: dict[str, Any] = {
        "true_positives": int(np.sum(is_positive & is_flagged)),
        "false_positives": int(np.sum(~is_positive & is_flagged)),
        "false_negatives": int(np.sum(is_positive & ~is_flagged)),
        "true_negatives": int(np.sum(~is_positive & ~is_flagged)),
        "recall": share(is_flagged, among=is_positive),
        "precision": share(is_positive, among=is_flagged),
    }
    if rule.costs:
        miss, false_alarm = rule.costs
        constant = {"none": miss * is_positive, "all": false_alarm * ~is_positive}
        costs = np.where(is_flagged, constant["all"], constant["none"])
        best = min(constant, key=lambda name: weights @ constant[name])
        found["mean_cost"] = float(np.average(costs, weights=weights))
        found["constant_cost"] = float(np.average(constant[best], weights=weights))
        found["constant_decision"] = best
        found["saving_low"], found["saving_high"] = confidence.mean_interval(
            constant[best] - costs, truth.ids, LEVEL, weights
        )
    return DecisionOutcome(positive, rule.threshold, **found)
