"""The label of a query that has no voter within the radius."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin._exceptions import RowError, RowWarning, warn
from nearkin._typing import Array
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.search import TIE_TOLERANCE


def outlier_labels(
    wish: Any, all_classes: Sequence[Array], all_voters: Sequence[TrainingTargets]
) -> list[Any] | None:
    """The argument `outlier_label` as one label for each output."""
    if wish is None:
        return None
    if isinstance(wish, str) and wish == "most_frequent":
        return [_most_frequent(*each) for each in zip(all_classes, all_voters, strict=True)]
    labels = list(wish) if _is_many(wish) else [wish] * len(all_classes)
    if len(labels) != len(all_classes):
        raise ValueError(
            f"The length of outlier_label: {wish} is inconsistent with the output length: "
            f"{len(all_classes)}. Give one label, or one for each output."
        )
    for classes, label in zip(all_classes, labels, strict=True):
        if _is_many(label):
            raise TypeError(
                f"The outlier_label of classes {classes} is supposed to be a scalar, got {label}."
            )
        if not _suits(classes, label):
            raise TypeError(
                f"The dtype of outlier_label {label} is inconsistent with classes {classes} in y. "
                "Give a label of the same kind as theirs."
            )
    return labels


def with_outlier(classes: Array, label: Any) -> Array:
    """The classes and then the label, in a type that is widened only if the label needs it."""
    answers = np.append(classes, label)
    return answers.astype(classes.dtype) if answers[-1] in classes else answers


def report_outliers(
    positions: list[int], labels: list[Any] | None, all_classes: Sequence[Array]
) -> None:
    """Refuse outliers that have no label, and warn of a label that is no class."""
    if labels is None:
        raise RowError(
            "No neighbors found for {row}: no row with a vote is within the radius. Use a larger "
            "radius, or set outlier_label, for example to 'most_frequent'.",
            f"test samples {positions[:10]}{' and more' if len(positions) > 10 else ''}",
            positions[0],
        )
    for classes, label in zip(all_classes, labels, strict=True):
        if label not in classes:
            complaint = (
                f"Outlier label {label} is not in training classes. All class probabilities of "
                "outliers are 0 (the first is {row})."
            )
            warn(RowWarning(complaint, positions[0]))


def _most_frequent(classes: Array, voters: TrainingTargets) -> Any:
    assert voters.labels is not None
    totals = np.bincount(voters.labels, voters.sample_weight)
    return classes[np.argmax(totals >= totals.max() * (1 - TIE_TOLERANCE))]


def _is_many(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0


def _suits(classes: Array, label: Any) -> bool:
    """Whether one array holds the classes and the label with each still what it was."""
    kind = np.asarray(label).dtype.kind
    if classes.dtype.kind in "biu":
        return kind in "biu" and np.append(classes, label).dtype.kind in "biu"
    kinds = {"f": "biuf", "T": "UT", "O": kind}.get(classes.dtype.kind, classes.dtype.kind)
    return kind in kinds
