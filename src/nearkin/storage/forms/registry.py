"""The only classes that a file can hold, and a model as a dict of plain values."""

from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from nearkin._snapshot import snapshot
from nearkin._state.errors import NewerFileError, UnsavableModelError
from nearkin._state.fields import Fields, require
from nearkin._state.json_values import describe, encode
from nearkin.preprocessing.extremes import already_checked
from nearkin.storage.forms.origins import restore_origin, store_origin

State = dict[str, Any]


class Form(NamedTuple):
    model_class: type
    store: Callable[[Any], State]
    restore: Callable[[Any, Fields], None]


FORMS: dict[str, Form] = {}

# Arguments that only steer fitting. One that is not plain data is stored as a description.
_DESCRIBED = ("cv", "scoring", "random_state")


def register(
    model_class: type, store: Callable[[Any], State], restore: Callable[[Any, Fields], None]
) -> None:
    """Let a public class be saved. Files know it by its public name."""
    FORMS[model_class.__name__] = Form(model_class, store, restore)


def store_model(model: Any) -> State:
    """A fitted model as plain values. A form calls this for the models inside its own."""
    model_class = type(model)
    name = model_class.__name__
    if name not in FORMS or FORMS[name].model_class is not model_class:
        raise UnsavableModelError(
            f"Cannot save a {model_class.__module__}.{name}: save(model, path) takes nearkin's "
            "own estimators, not their subclasses or pipelines; pickle those"
        )
    model = snapshot(model)
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise UnsavableModelError(f"Cannot save this {name}: it is not fitted; call fit") from None
    arguments = {key: _as_data(key, value) for key, value in model.get_params(deep=False).items()}
    state = {**FORMS[name].store(model), **store_origin(model)}
    return {"class": name, "arguments": arguments, "state": state}


def restore_model(stored: Fields, expected: type | None = None) -> Any:
    """The model that `store_model` listed."""
    name, arguments = stored.get("class", str), stored.get("arguments", dict)
    if name not in FORMS:
        raise NewerFileError(f"a model of the class {name!r}")
    form = FORMS[name]
    require(expected in (None, form.model_class), f"a {name} is out of place")
    if unknown := arguments.keys() - signature(form.model_class).parameters:
        raise NewerFileError(f"a {name} with the argument {min(unknown)!r}")
    model = form.model_class(**arguments)
    with already_checked():  # the first fit has warned of these rows
        form.restore(model, stored.part("state"))
    restore_origin(model, stored.part("state"))
    return model


def _as_data(argument: str, value: Any) -> Any:
    try:
        encode(value, {}, f"the argument {argument!r}")
    except UnsavableModelError:
        if argument not in _DESCRIBED:
            raise
        return describe(argument, value)
    return value
