"""The Hamming distance: the share of columns that differ. Binary rows are packed as bits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats
from nearkin.metrics.base import InputKind, Metric
from nearkin.metrics.boolean import SetMetric
from nearkin.metrics.lp_unrooted import Powers
from nearkin.metrics.panels import PanelMetric
from nearkin.metrics.points import Points, SparseRows
from nearkin.metrics.registry import register_metric


@dataclass(frozen=True)
class HammingMetric(PanelMetric):
    """The share of columns that differ."""

    width: int = 0  # the number of columns, once fitted
    is_packed: bool = False

    name = "hamming"
    input_kind = InputKind.UNSCALED
    has_triangle_inequality = True
    roundness = 1.0

    @property
    def formula(self) -> Any:
        return Powers(0.0, float(self.width))

    @property
    def _bits(self) -> SetMetric:
        return SetMetric("matching", self.width)

    def on_columns(self, columns: Array) -> Metric:
        return self

    def fitted(self, rows: Points) -> Metric:
        is_packed = not isinstance(rows, SparseRows) and _is_binary(rows)
        return replace(self, width=rows.shape[1], is_packed=is_packed)

    def pack(self, rows: Array) -> Array:
        return self._bits.pack(rows) if self.is_packed else rows

    def unpack(self, packed: Array) -> Array:
        return self._bits.unpack(packed) if self.is_packed else packed

    def pairwise_into(self, queries: Floats, rows: Array, out: Floats) -> None:
        if self.is_packed and _is_binary(queries):
            self._bits.pairwise_into(queries, rows, out)
        else:
            super().pairwise_into(queries, self.unpack(rows), out)


register_metric("hamming")(lambda: HammingMetric())


def _is_binary(points: Array) -> bool:
    blocks = (points[block] for block in chunk_slices(len(points), (1 << 16) // points.shape[1]))
    return all(np.all((block == 0) | (block == 1)) for block in blocks)
