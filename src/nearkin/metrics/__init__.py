"""What "near" means: one small typed value for each distance, with what it allows."""

import math
from typing import Any

from nearkin.metrics.base import Metric
from nearkin.metrics.minkowski import MinkowskiMetric

__all__ = ["Metric", "make_metric"]

_ORDERS = {
    "euclidean": 2,
    "l2": 2,
    "manhattan": 1,
    "cityblock": 1,
    "l1": 1,
    "chebyshev": math.inf,
    "infinity": math.inf,
}


def make_metric(name: Any, p: Any = 2, params: dict[str, Any] | None = None) -> Metric:
    """The distance that an estimator's `metric`, `p` and `metric_params` ask for."""
    params = dict(params or {})
    if name in ("minkowski", "p"):
        order = params.pop("p", p)
    elif isinstance(name, str) and name in _ORDERS:
        order = _ORDERS[name]
    else:
        known = ", ".join(sorted([*_ORDERS, "minkowski"]))
        raise ValueError(f"metric={name!r} is not known. Choose one of: {known}.")
    if params:
        raise ValueError(f"metric={name!r} does not take {', '.join(map(repr, params))}.")
    return MinkowskiMetric(order)
