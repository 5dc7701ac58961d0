"""An estimator or index as plain values: its class's name, its arguments and its state.

A file can name only the classes in the package's export list, so loading one runs no other code.
"""

from importlib import import_module
from inspect import signature
from typing import Any

import nearkin
from nearkin._snapshot import snapshot
from nearkin._state.errors import NewerFileError, UnsavableModelError
from nearkin._state.fields import Fields, State, require
from nearkin._state.json_values import describe, encode

# The command line saves this class, which is not public.
_MODULES = {**nearkin._HOMES, "FolderModel": "storage.folder_model"}

# Arguments that only steer fitting. One that is not plain data is stored as a description.
_FIT_ONLY_ARGUMENTS = ("cv", "scoring", "random_state")


def savable_class(name: str) -> Any:
    """Return the estimator class that model files know by `name`, or None if there is none."""
    if name not in _MODULES:
        return None
    member = getattr(import_module(f"nearkin.{_MODULES[name]}"), name)
    return member if hasattr(member, "_set_state") else None


def store_model(model: Any) -> State:
    """Return a fitted estimator as plain values. One that holds others calls this for each."""
    model_class = type(model)
    name = model_class.__name__
    if savable_class(name) is not model_class:
        raise UnsavableModelError(
            f"Cannot save a {model_class.__module__}.{name}: save(model, path) takes nearkin's "
            "own estimators and Index, not their subclasses or pipelines; pickle those"
        )
    model = snapshot(model)
    if hasattr(model, "fit"):
        _require_fitted(model)
    keys = sorted(signature(model_class).parameters)
    arguments = {key: _as_data(key, getattr(model, key)) for key in keys}
    return {"class": name, "arguments": arguments, "state": model._get_state()}


def restore_model(stored: Fields, expected: type | None = None) -> Any:
    """Rebuild the estimator that `store_model` returned. It must be of the `expected` class."""
    name, arguments = stored.get("class", str), stored.get("arguments", dict)
    if (model_class := savable_class(name)) is None:
        raise NewerFileError(f"a model of the class {name!r}")
    require(expected in (None, model_class), f"a {name} is out of place")
    if unknown := arguments.keys() - signature(model_class).parameters:
        raise NewerFileError(f"a {name} with the argument {min(unknown)!r}")
    if hasattr(model_class, "_check_stored_arguments"):  # if its constructor would refuse them
        model_class._check_stored_arguments(arguments)
    further = arguments.pop("kwargs", {})  # a tree takes its distance's parameters as **kwargs
    model = model_class(**arguments, **further)
    model._set_state(stored.part("state"))
    return model


def require_unchanged(arguments: str, is_unchanged: bool) -> None:
    """Refuse to save a model whose arguments were changed after `fit`, since loading uses them."""
    if not is_unchanged:
        raise UnsavableModelError(
            f"Cannot save this model: its {arguments} changed after it was fitted; call fit again"
        )


def _require_fitted(estimator: Any) -> None:
    # Saving an `Index` must not wait for scikit-learn.
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        name = type(estimator).__name__
        raise UnsavableModelError(f"Cannot save this {name}: it is not fitted; call fit") from None


def _as_data(argument: str, value: Any) -> Any:
    """Return an argument's value if it can be stored, or a description if only `fit` needs it."""
    try:
        encode(value, {}, f"the argument {argument!r}")
    except UnsavableModelError:
        if argument not in _FIT_ONLY_ARGUMENTS:
            raise
        return describe(argument, value)
    return value
