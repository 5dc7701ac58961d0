"""Helpers for `partial_fit`: checks, and joining new labels and weights to a model's own."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin._typing import Array, Floats
from nearkin.metrics import InputKind, make_metric
from nearkin.models.common.validation_x import are_same_distance
from nearkin.models.common.validation_y import EncodedLabels, check_sample_weight, encode_labels
from nearkin.models.neighbors.base import NeighborsBase
from nearkin.models.neighbors.voting.targets import TrainingTargets


def check_can_add_rows(model: NeighborsBase) -> None:
    """Validate the parameters, and check that they let `partial_fit` extend the model."""
    model._validate_params()
    metric = make_metric(model.metric, model.p, model.metric_params)
    if metric.input_kind in (InputKind.DISTANCES, InputKind.TABLE):
        raise ValueError(
            f"partial_fit does not take metric={metric.name!r}, since new rows would change the "
            "columns or the encoding of the earlier ones. Call fit on all rows."
        )
    if model.__sklearn_is_fitted__() and not are_same_distance(metric, model._unfitted_metric):
        raise ValueError(
            "metric, p or metric_params changed after this model was fitted. Call fit on all rows."
        )


def check_same_outputs(targets: Array, n_outputs: int) -> Array:
    """Return `targets` in the shape (rows, outputs), provided that there are `n_outputs`."""
    table = targets.reshape(len(targets), -1)
    if table.shape[1] != n_outputs:
        raise ValueError(f"y has {table.shape[1]} output(s), but the earlier rows had {n_outputs}.")
    return table


def join_weights(
    earlier: TrainingTargets, sample_weight: ArrayLike | None, count: int
) -> Floats | None:
    """Return the sample weights of the earlier rows and `count` new ones. The default is 1."""
    new = check_sample_weight(sample_weight, count, may_all_be_zero=True)
    old = earlier.sample_weight
    if old is None and new is None:
        return None
    parts = np.ones(earlier.n_rows) if old is None else old, np.ones(count) if new is None else new
    return check_sample_weight(np.concatenate(parts), earlier.n_rows + count)


def join_labels(earlier: EncodedLabels, new: EncodedLabels) -> EncodedLabels:
    """Return the classes and the encoded labels of the earlier rows followed by the new ones."""
    both = [earlier[0], new[0]]
    if len({_label_kind(classes) for classes in both}) > 1:
        raise ValueError(
            f"y holds labels such as {both[1].tolist()[0]!r}, but the earlier rows have labels "
            f"such as {both[0].tolist()[0]!r}. Give all rows labels of one type."
        )
    # NumPy would join signed and unsigned 64-bit integers as floats.
    is_mixed = {classes.dtype.kind for classes in both} == {"i", "u"}
    classes, codes = encode_labels(np.concatenate(both, dtype=object if is_mixed else None))
    is_same = len(classes) == len(earlier[0])
    return classes, np.concatenate(
        [earlier[1] if is_same else codes[earlier[1]], codes[len(earlier[0]) + new[1]]]
    )


def add_declared_classes(outputs: list[EncodedLabels], declared: Any) -> list[EncodedLabels]:
    """Return the labels encoded among the classes that the user has declared for each output."""
    lists = [declared] if len(outputs) == 1 else list(declared)
    if len(lists) != len(outputs) or any(np.ndim(each) != 1 or not len(each) for each in lists):
        raise ValueError("classes must list the labels; with several outputs, a list for each.")
    widened = []
    for output, listed in zip(outputs, lists, strict=True):
        classes, codes = encode_labels(np.asarray(listed))
        widened.append(join_labels(output, (classes, codes[:0])))
        if len(widened[-1][0]) > len(classes):
            unlisted = [label for label in output[0].tolist() if label not in classes.tolist()]
            raise ValueError(f"classes lacks {unlisted[:20]}, which this model or y has.")
    return widened


def _label_kind(classes: Array) -> str:
    """Return the kind of these labels. NumPy would silently join numbers and text as text."""
    if isinstance(classes[0], str):
        return "text"
    is_number = classes.dtype.kind in "biuf" or type(classes[0]) is int
    return "number" if is_number else type(classes[0]).__name__
