"""The stored labels of a model's training rows, which `explain` gives back."""

from typing import Any

import numpy as np

from nearkin._state.errors import UnsavableModelError
from nearkin._state.fields import LABEL_KINDS, Fields, require
from nearkin._state.json_values import encode
from nearkin.models.explain import ExplainMixin, RowLabels


def store_origin(model: Any) -> dict[str, Any]:
    if not isinstance(model, ExplainMixin) or model._row_labels.library is None:
        return {}
    labels, library = model._row_labels
    try:
        encode(labels, {}, "the row labels")
    except UnsavableModelError:  # such as periods or intervals; no prediction depends on them
        labels = np.array(list(map(str, np.asarray(labels))), dtype=object)
    return {"row_labels": labels, "frame_library": library}


def restore_origin(model: Any, state: Fields) -> None:
    if not isinstance(model, ExplainMixin):
        return
    labels = None
    if state.has("row_labels"):
        labels, cases = (
            state.array("row_labels", LABEL_KINDS, None, finite=False),
            model._reference_set(),
        )
        if cases.positions is None:
            require(len(labels) == len(cases.targets), "the rows and their labels differ in number")
        else:
            require(len(labels) > cases.positions.max(), "a row has no label")
    model._row_labels = RowLabels(labels, state.get("frame_library", str | None))
