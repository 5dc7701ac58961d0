"""Makes a `Metric` from an estimator's `metric`, `p` and `metric_params`."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import cache
from inspect import signature
from typing import Any, TypeVar

from nearkin.metrics.base import Metric
from nearkin.metrics.callable import from_function

Factory = TypeVar("Factory", bound=Callable[..., Metric])

REGISTRY: dict[str, Callable[..., Metric]] = {}


def register_metric(*names: str) -> Callable[[Factory], Factory]:
    """Register a function that makes a distance. Its arguments are the distance's parameters."""

    def register(factory: Factory) -> Factory:
        REGISTRY.update(dict.fromkeys(names, factory))
        return factory

    return register


@register_metric("pyfunc")
def _pyfunc(func: Any = None, **params: Any) -> Metric:
    if not callable(func):
        raise ValueError("metric='pyfunc' needs a function in metric_params={'func': ...}.")
    return from_function(func, params)


def make_metric(name: Any, p: Any = 2, params: dict[str, Any] | None = None) -> Metric:
    """Make a distance. It is given `p` if it takes one and `params` has none."""
    return make_metrics([name], p, params)[0]


def make_metrics(names: Iterable[Any], p: Any, params: dict[str, Any] | None) -> list[Metric]:
    """Make several distances, each with those of `params` that it takes.

    A parameter that none of them takes is an error.
    """
    names, params = list(names), params or {}
    taken = [params_taken_by(name, params) for name in names]
    if unused := [key for key in params if not any(key in own for own in taken)]:
        listed = " or ".join(f"metric={name!r}" for name in names)
        raise ValueError(f"{listed} does not take {', '.join(map(repr, unused))}.")
    return [_make(name, p, own) for name, own in zip(names, taken, strict=True)]


def default_metric(name: Any) -> Metric:
    """Make a distance with its default settings, to ask which inputs it takes.

    It never fails. For a function or an unknown name, it returns the Euclidean distance.
    """
    is_known = isinstance(name, str) and REGISTRY.get(name, _pyfunc) is not _pyfunc
    return _at_defaults(name if is_known else "euclidean")


@cache
def _at_defaults(name: str) -> Metric:
    return make_metric(name)


def params_taken_by(name: Any, params: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in params.items() if _takes(name, key, params)}


def _make(name: Any, p: Any, params: dict[str, Any]) -> Metric:
    if isinstance(name, Metric):
        return name
    if not isinstance(name, str):
        return from_function(name, params)
    factory = _factory(name)
    return (
        factory(**{"p": p, **params}) if "p" in signature(factory).parameters else factory(**params)
    )


def _takes(name: Any, key: str, params: dict[str, Any]) -> bool:
    if not isinstance(name, str):
        return True
    known = signature(_factory(name)).parameters
    if "step" in known and key not in known:  # it hands the rest to the distance of its steps
        return _takes(params.get("step", known["step"].default), key, {})
    return key in known or any(each.kind is each.VAR_KEYWORD for each in known.values())


def _factory(name: str) -> Callable[..., Metric]:
    if name not in REGISTRY:
        similar = get_close_matches(name.lower(), REGISTRY, n=1)
        advice = f"Did you mean {similar[0]!r}? " if similar else ""
        known = ", ".join(sorted(REGISTRY))
        raise ValueError(f"metric={name!r} is not known. {advice}Choose one of: {known}.")
    return REGISTRY[name]
