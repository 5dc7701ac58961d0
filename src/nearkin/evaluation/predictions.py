"""A model's labels and probabilities for some rows, from one call to it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin._exceptions import RowError
from nearkin._typing import Array, Floats, Positions
from nearkin.evaluation.decision import DecisionRule
from nearkin.evaluation.out_of_fold import widen_probabilities


class Predictions(NamedTuple):
    """A label or a number for each row, and the probabilities if the model has them."""

    labels: Array
    probabilities: Floats | None = None

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        labels, probabilities = zip(*parts, strict=True)
        are_known = all(part is not None for part in probabilities)
        return cls(np.concatenate(labels), np.concatenate(probabilities) if are_known else None)

    def take(self, rows: Positions) -> "Predictions":
        known = self.probabilities
        return Predictions(self.labels[rows], None if known is None else known[rows])

    def decided(self, rule: DecisionRule | None, classes: Array | None) -> Array:
        """Return the rule's decisions, or without a rule the labels."""
        if rule is None:
            return self.labels
        assert self.probabilities is not None
        assert classes is not None
        return rule.decide(self.probabilities, classes)


def predict_once(model: Any, X: Any, classes: Array | None) -> Predictions:
    """Return a fitted model's predictions, with a column of probabilities for each of `classes`.

    A class that the model was not trained on has the probability 0.
    """
    if classes is None or not hasattr(model, "predict_proba"):
        labels = np.ravel(model.predict(X))
        if labels.dtype.kind == "f" and len(invalid := np.flatnonzero(~np.isfinite(labels))):
            row = int(invalid[0])
            template = (
                f"The model predicts {labels[row]} for {{row}}, so there is no error to measure. "
                "Use settings that predict every row."
            )
            raise RowError(template, f"row {row}", row)
        return Predictions(labels)
    known = np.asarray(model.predict_proba(X))
    probabilities = widen_probabilities(known, model.classes_, classes)
    if not known.any(axis=1).all():  # a radius model gives its outliers a label of their own
        return Predictions(np.ravel(model.predict(X)), probabilities)
    return Predictions(classes[probabilities.argmax(axis=1)], probabilities)
