"""From an estimator's `metric`, `p` and `metric_params` to a `Metric`."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import cache
from inspect import signature
from typing import Any, TypeVar

from nearkin.metrics.base import Metric
from nearkin.metrics.callable import from_function

Maker = TypeVar("Maker", bound=Callable[..., Metric])

REGISTRY: dict[str, Callable[..., Metric]] = {}


def register_metric(*names: str) -> Callable[[Maker], Maker]:
    """Register a function that makes a distance. Its arguments are the distance's parameters."""

    def register(maker: Maker) -> Maker:
        REGISTRY.update(dict.fromkeys(names, maker))
        return maker

    return register


@register_metric("pyfunc")
def _pyfunc(func: Any = None, **params: Any) -> Metric:
    if not callable(func):
        raise ValueError("metric='pyfunc' needs a function in metric_params={'func': ...}.")
    return from_function(func, params)


def make_metric(name: Any, p: Any = 2, params: dict[str, Any] | None = None) -> Metric:
    """The distance that is asked for. `p` goes to those that take it, unless `params` has one."""
    return make_metrics([name], p, params)[0]


def make_metrics(names: Iterable[Any], p: Any, params: dict[str, Any] | None) -> list[Metric]:
    """Several distances, each with the parameters that it takes. One must take each parameter."""
    names, params = list(names), params or {}
    shares = [params_taken_by(name, params) for name in names]
    if unused := [key for key in params if not any(key in share for share in shares)]:
        listed = " or ".join(f"metric={name!r}" for name in names)
        raise ValueError(f"{listed} does not take {', '.join(map(repr, unused))}.")
    return [_make(name, p, share) for name, share in zip(names, shares, strict=True)]


def default_metric(name: Any) -> Metric:
    """A distance at its default settings, to ask what it takes before anything is checked.

    It never fails. A function, and a name that a fit will refuse, take what Euclidean does.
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
    maker = _maker(name)
    return maker(**{"p": p, **params}) if "p" in signature(maker).parameters else maker(**params)


def _takes(name: Any, key: str, params: dict[str, Any]) -> bool:
    if not isinstance(name, str):
        return True
    known = signature(_maker(name)).parameters
    if "step" in known and key not in known:  # it hands the rest to the distance of its steps
        return _takes(params.get("step", known["step"].default), key, {})
    return key in known or any(each.kind is each.VAR_KEYWORD for each in known.values())


def _maker(name: str) -> Callable[..., Metric]:
    if name not in REGISTRY:
        similar = get_close_matches(name.lower(), REGISTRY, n=1)
        advice = f"Did you mean {similar[0]!r}? " if similar else ""
        known = ", ".join(sorted(REGISTRY))
        raise ValueError(f"metric={name!r} is not known. {advice}Choose one of: {known}.")
    return REGISTRY[name]
