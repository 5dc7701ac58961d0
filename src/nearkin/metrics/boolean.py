"""Distances between sets, on rows packed 64 columns to a word. Any value but 0 is in the set.

Each follows from how many columns are set in both rows, in the query and in the row. A *rule* turns
those counts into the distance, and also serves sparse rows as their overlap.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import dispatch_on_first_arg, inlined, kernel, read_only
from nearkin._jit.simd import bit_count
from nearkin._typing import Array, Floats
from nearkin.metrics.base import InputKind, Metric
from nearkin.metrics.points import Points
from nearkin.metrics.registry import register_metric
from nearkin.metrics.sparse_overlap import Entries


class MismatchRatio(NamedTuple):
    """The weighted share of columns that differ. The fields weigh each kind of column."""

    differ: float
    both: float
    neither: float
    neither_differs: float = 0.0

    def from_counts(self, both: Any, query_only: Any, row_only: Any, neither: Any) -> Any:
        differ = (query_only + row_only) * self.differ
        everything = differ + both * self.both + neither * self.neither
        return (differ + neither * self.neither_differs) / max(everything, 1.0)


class _Yule(NamedTuple):
    """The rule of Yule's distance."""

    def from_counts(self, both: Any, query_only: Any, row_only: Any, neither: Any) -> Any:
        return query_only * row_only * 2.0 / max(both * neither + query_only * row_only, 1.0)


@dispatch_on_first_arg
def from_counts(rule: Any, both: Any, query_only: Any, row_only: Any, neither: Any) -> Any:
    return rule.from_counts(both, query_only, row_only, neither)


@inlined
def _distance(rule: Any, width: int, query_size: float, row_size: Any, both: Any) -> Any:
    query_only, row_only = query_size - both, row_size - both
    return from_counts(rule, both, query_only, row_only, width - row_size - query_only)


class _SetOverlap(NamedTuple):
    """Sparse rows are compared by counting their common columns, which gives the exact distance."""

    rule: Any
    width: int

    def prepare(self, values: Floats) -> float:
        size = 0.0
        for entry in range(len(values)):
            values[entry] = values[entry] != 0
            size += values[entry]
        return size

    def shared(self, query_value: float, row_value: float) -> float:
        return query_value * row_value

    def lower_bounds(self, query_size: float, row_sizes: Any, sums: Any) -> Any:
        return _distance(self.rule, self.width, query_size, row_sizes, sums)

    def limit(self, distance: float) -> float:
        return distance

    def measure(self, query: Entries, row: Entries, total: float, lower_bound: float) -> float:
        return lower_bound


@dataclass(frozen=True)
class SetMetric(Metric):
    """A distance between sets, such as Jaccard's. `kind` names its rule."""

    kind: str
    width: int = 0  # the number of columns, once fitted

    input_kind = InputKind.UNSCALED

    @property
    def name(self) -> str:
        return self.kind

    @property
    def has_triangle_inequality(self) -> bool:
        return self.kind not in ("dice", "yule")

    @property
    def roundness(self) -> float:
        return 0.0 if self.kind == "yule" else 1.0

    @property
    def overlap(self) -> Any:
        return _SetOverlap(_RULES[self.kind], self.width)

    def on_columns(self, columns: Array) -> Metric:
        return self

    def fitted(self, rows: Points) -> Metric:
        return replace(self, width=rows.shape[1])

    def pack(self, rows: Array) -> Array:
        words = np.zeros((len(rows), -(-rows.shape[1] // 64)), np.int64)
        packed = np.packbits(rows != 0, axis=1)
        words.view(np.uint8)[:, : packed.shape[1]] = packed
        return words

    def unpack(self, packed: Array) -> Array:
        return np.unpackbits(packed.view(np.uint8), axis=1, count=self.width).view(np.bool_)

    def pairwise_into(self, queries: Floats, rows: Array, out: Floats) -> None:
        words = self.pack(queries)
        query_sizes, row_sizes = (
            np.bitwise_count(each.view(np.uint64)).sum(axis=1, dtype=float)
            for each in (words, rows)
        )
        by_word = read_only(np.ascontiguousarray(rows.T))
        counts = np.empty(len(rows), np.int32)
        _fill(_RULES[self.kind], self.width, words, by_word, query_sizes, row_sizes, counts, out)


_RULES: dict[str, Any] = {
    "jaccard": MismatchRatio(1.0, 1.0, 0.0),
    "dice": MismatchRatio(1.0, 2.0, 0.0),
    "sokalsneath": MismatchRatio(2.0, 1.0, 0.0),
    "matching": MismatchRatio(1.0, 1.0, 1.0),
    "rogerstanimoto": MismatchRatio(2.0, 1.0, 1.0),
    "sokalmichener": MismatchRatio(2.0, 1.0, 1.0),
    "russellrao": MismatchRatio(1.0, 1.0, 1.0, neither_differs=1.0),
    "yule": _Yule(),
}
for _kind in _RULES:
    register_metric(_kind)(partial(lambda kind, /: SetMetric(kind), _kind))


@kernel
def _fill(
    rule: Any,
    width: int,
    queries: Array,
    by_word: Array,
    query_sizes: Floats,
    row_sizes: Floats,
    counts: Array,
    out: Floats,
) -> None:
    for query in range(len(queries)):
        counts[:] = 0
        for word in range(len(by_word)):
            bits, row_words = queries[query, word], by_word[word]
            for row in range(len(counts)):
                counts[row] += bit_count(bits & row_words[row])
        size, distances = query_sizes[query], out[query]
        for row in range(len(counts)):
            distances[row] = _distance(rule, width, size, row_sizes[row], np.float64(counts[row]))
