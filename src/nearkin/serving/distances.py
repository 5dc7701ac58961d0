"""The distances that an `Index` offers: those that stay the same while rows come and go."""

from difflib import get_close_matches
from typing import Any

import numpy as np

from nearkin.metrics import InputKind, Metric, make_metric
from nearkin.metrics.base import InvalidRow
from nearkin.metrics.cosine import CosineMetric
from nearkin.metrics.hamming_bits import HammingBitsMetric
from nearkin.metrics.inner_product import InnerProductMetric
from nearkin.metrics.points import Points, dense
from nearkin.metrics.registry import REGISTRY

_ONLY_HERE = {"inner_product": InnerProductMetric, "hamming_bits": HammingBitsMetric}
_NEVER_HERE = {"geodesic", "gower", "precomputed", "pyfunc"}
_MISSING_PARAMS = {"seuclidean": "the variances as 'V'", "mahalanobis": "the matrix 'V' or 'VI'"}


class _StrictCosineMetric(CosineMetric):
    """Refuses a vector that has no direction. Among embeddings, that is always a mistake."""

    def invalid_row(self, points: Points) -> InvalidRow | None:
        points = dense(points)
        level = points[:, :1] if self.centers_rows else np.zeros((len(points), 1), points.dtype)
        suspects = np.flatnonzero(points[:, -1] == level[:, 0])  # spares a pass over all values
        if not len(rows := suspects[(points[suspects] == level[suspects]).all(axis=1)]):
            return None
        kind = "constant" if self.centers_rows else "zero"
        advice = "Leave it out, or use another metric."
        return InvalidRow(
            rows[0], f"The {self.name} of a {kind} vector is not defined, in {{row}}. {advice}"
        )


def is_known(name: str) -> bool:
    return name in REGISTRY or name in _ONLY_HERE


def served_metric(name: Any, params: Any) -> Metric:
    """Make the distance of this name, or refuse it."""
    if params is not None and not isinstance(params, dict):
        raise ValueError(f"metric_params must be a dict or None, not {params!r}.")
    if not isinstance(name, str) or name == "pyfunc":
        raise ValueError(
            f"An Index takes the name of a distance, such as 'cosine', not metric={name!r}. "
            "For a function, use NearestNeighbors."
        )
    if not is_known(name):
        known = sorted({*REGISTRY, *_ONLY_HERE} - _NEVER_HERE)
        similar = get_close_matches(name.lower(), known, n=1)
        advice = f"Did you mean {similar[0]!r}? " if similar else ""
        raise ValueError(f"metric={name!r} is not known. {advice}Choose from: {', '.join(known)}.")
    if name in _ONLY_HERE:
        if params:
            raise ValueError(f"metric={name!r} does not take {', '.join(map(repr, params))}.")
        return _ONLY_HERE[name]()

    metric = make_metric(name, 2, params)
    if metric.input_kind is InputKind.DISTANCES:
        raise ValueError(f"An Index holds vectors. For metric={name!r}, use NearestNeighbors.")
    if metric.depends_on_rows or metric.input_kind is InputKind.TABLE:
        missing = _MISSING_PARAMS.get(name)
        advice = f"Give {missing} in metric_params, or use" if missing else "Use"
        raise ValueError(
            f"metric={name!r} learns from the rows, so each change to an Index would change its "
            f"distances. {advice} NearestNeighbors."
        )
    return _StrictCosineMetric(metric.centers_rows) if isinstance(metric, CosineMetric) else metric
