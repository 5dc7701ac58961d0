"""The Euclidean distance over the columns that both rows have, scaled up to all columns."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.simd import where
from nearkin._typing import Floats
from nearkin.metrics.base import InputKind
from nearkin.metrics.norms import Euclidean
from nearkin.metrics.panels import PanelMetric, lanes, norm_of_diffs, zero_lanes
from nearkin.metrics.registry import register_metric


class _NanEuclidean(NamedTuple):
    """The formula, in which a missing difference counts as 0."""

    norm: Euclidean

    def diff(self, queries: Floats, rows: Floats, column: int) -> Any:
        diffs = lanes(rows, column) - lanes(queries, column)
        return where(diffs == diffs, diffs, 0.0)

    def measure(self, queries: Floats, rows: Floats) -> Any:
        present = zero_lanes()
        for column in range(len(rows)):
            diffs = lanes(rows, column) - lanes(queries, column)
            present += where(diffs == diffs, 1.0, 0.0)
        lengths = norm_of_diffs(self.norm, self, len(rows), queries, rows)
        return where(present > 0.0, lengths * math.sqrt(len(rows) / present), np.inf)


@register_metric("nan_euclidean")
class NanEuclideanMetric(PanelMetric):
    """The distance of scikit-learn's name. With no column in common, it is infinite."""

    name = "nan_euclidean"
    input_kind = InputKind.SCALED_WITH_NAN
    formula = _NanEuclidean(Euclidean())
