"""Euclidean, Manhattan, Chebyshev and Minkowski distances."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

from nearkin._base import Array, Floats
from nearkin.metrics.base import Metric
from nearkin.metrics.norms import Norm, fill_distances, norm_of_order

_NAMES = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


@dataclass(frozen=True)
class MinkowskiMetric(Metric):
    """(sum of |gap| ** p) ** (1 / p)."""

    p: float

    def __post_init__(self) -> None:
        if not isinstance(self.p, numbers.Real) or not self.p > 0:
            raise ValueError(f"p must be a number above 0 for minkowski, not {self.p!r}.")

    @property
    def name(self) -> str:  # type: ignore[override]
        return _NAMES.get(self.p, "minkowski")

    @property
    def params(self) -> dict[str, Any]:
        return {} if self.p in _NAMES else {"p": self.p}

    @property
    def norm(self) -> Norm:
        return norm_of_order(self.p)

    @property
    def allows_screen(self) -> bool:
        return self.p >= 1

    def fill(self, queries: Floats, rows: Array, out: Floats) -> None:
        fill_distances(self.norm, queries, rows, out)
