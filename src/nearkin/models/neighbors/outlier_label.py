"""The `outlier_label` of a radius classifier: its answer to a query without neighbours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin._exceptions import RowError, RowWarning, warn
from nearkin._typing import Array
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.search.ties import tie_floor


def outlier_labels(
    outlier_label: Any, all_classes: Sequence[Array], all_targets: Sequence[TrainingTargets]
) -> list[Any] | None:
    """Validate the `outlier_label` argument, and return it as one label for each output."""
    if outlier_label is None:
        return None
    if isinstance(outlier_label, str) and outlier_label == "most_frequent":
        return [_most_frequent(*each) for each in zip(all_classes, all_targets, strict=True)]
    labels = (
        list(outlier_label) if _is_sequence(outlier_label) else [outlier_label] * len(all_classes)
    )
    if len(labels) != len(all_classes):
        raise ValueError(
            f"The length of outlier_label: {outlier_label} is inconsistent with the output length: "
            f"{len(all_classes)}. Give one label, or one for each output."
        )
    for classes, label in zip(all_classes, labels, strict=True):
        if _is_sequence(label):
            raise TypeError(
                f"The outlier_label of classes {classes} is supposed to be a scalar, got {label}."
            )
        if not _is_compatible(classes, label):
            raise TypeError(
                f"The dtype of outlier_label {label} is inconsistent with classes {classes} in y. "
                "Give a label of the same kind as theirs."
            )
    return labels


def with_outlier(classes: Array, label: Any) -> Array:
    """Return the classes and then `label`, in a wider dtype only if the label needs one."""
    labels = np.append(classes, label)
    return labels.astype(classes.dtype) if labels[-1] in classes else labels


def report_outliers(
    positions: list[int], labels: list[Any] | None, all_classes: Sequence[Array]
) -> None:
    """Raise an error for outliers if there is no label, and warn of a label that is no class."""
    if labels is None:
        raise RowError(
            "No neighbors found for {row}: no row of weight above 0 is within the radius. Use a "
            "larger radius, or set outlier_label, for example to 'most_frequent'.",
            f"test samples {positions[:10]}{' and more' if len(positions) > 10 else ''}",
            positions[0],
        )
    for classes, label in zip(all_classes, labels, strict=True):
        if label not in classes:
            message = (
                f"Outlier label {label} is not in training classes. All class probabilities of "
                "outliers are 0 (the first is {row})."
            )
            warn(RowWarning(message, positions[0]))


def _most_frequent(classes: Array, targets: TrainingTargets) -> Any:
    assert targets.labels is not None
    totals = np.bincount(targets.labels, targets.sample_weight)
    return classes[np.argmax(totals >= tie_floor(totals.max()))]


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0


def _is_compatible(classes: Array, label: Any) -> bool:
    """Return whether one array can hold the classes and the label without changing any."""
    kind = np.asarray(label).dtype.kind
    if classes.dtype.kind in "biu":
        return kind in "biu" and np.append(classes, label).dtype.kind in "biu"
    kinds = {"f": "biuf", "T": "UT", "O": kind}.get(classes.dtype.kind, classes.dtype.kind)
    return kind in kinds
