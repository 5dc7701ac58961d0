"""The stored labels of a model's training rows, which `explain` gives back."""

from typing import Any

import numpy as np

from nearkin._state.errors import UnsavableModelError
from nearkin._state.fields import LABEL_KINDS, Fields, require
from nearkin._state.json_values import encode
from nearkin.models.explain import Explains, Origin


def store_origin(model: Any) -> dict[str, Any]:
    if not isinstance(model, Explains) or model._origin.library is None:
        return {}
    labels, library = model._origin
    try:
        encode(labels, {}, "the row labels")
    except UnsavableModelError:  # such as periods or intervals; no prediction depends on them
        labels = np.array(list(map(str, np.asarray(labels))), dtype=object)
    return {"row_labels": labels, "frame_library": library}


def restore_origin(model: Any, state: Fields) -> None:
    if not isinstance(model, Explains):
        return
    labels = None
    if state.has("row_labels"):
        labels, cases = state.array("row_labels", LABEL_KINDS, None, finite=False), model._cases()
        if cases.positions is None:
            require(len(labels) == len(cases.targets), "the rows and their labels differ in number")
        else:
            require(len(labels) > cases.positions.max(), "a row has no label")
    model._origin = Origin(labels, state.get("frame_library", str | None))
