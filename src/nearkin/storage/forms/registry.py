"""Attaches stored forms to the classes that do not define their own yet."""

from typing import Any


def register(model_class: Any, store: Any, restore: Any) -> None:
    if not hasattr(model_class, "_get_row_labels_state"):
        model_class._get_state, model_class._set_state = store, restore
        return

    def set_state(model: Any, state: Any) -> None:
        restore(model, state)
        model._set_row_labels_state(state)

    model_class._get_state = lambda model: {**store(model), **model._get_row_labels_state()}
    model_class._set_state = set_state
