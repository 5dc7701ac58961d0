"""The client's handle on the shards: builds them, and lays out the tasks of a search."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from dask.task_spec import TaskRef

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.distributed.cluster import in_order, submit
from nearkin.distributed.data.block_reader import Reader
from nearkin.distributed.data.blocks import Blocks, Origin
from nearkin.distributed.search.shards import Shard, merge, without_own_rows
from nearkin.distributed.task_graph import TaskGraph
from nearkin.models.neighbors.voting.neighborhoods import BATCH_SIZE
from nearkin.preprocessing.extremes import already_checked
from nearkin.search.duplicates import copies_are_common

_LISTS_PER_MERGE = 8
# A task costs Dask a millisecond or two. These make it last some hundred, and seldom seconds.
_QUERIES_PER_SCAN, _QUERIES_PER_TREE_SEARCH = 1 << 10, 1 << 15
_VALUES_PER_BATCH = 1 << 19


class ShardedIndex:
    def __init__(self, rows: Blocks, reader: Reader, algorithm: str, marks: Blocks | None) -> None:
        self.client, self.ranges, self.n_rows = rows.client, rows.ranges, rows.n_rows
        self.order, count = rows.order, len(self.ranges)
        self.shards = rows.map(
            _shard,
            rows.origins,
            [(reader, algorithm, each.start) for each in self.ranges],
            marks.futures if marks else [None] * count,
        )
        facts = in_order(self.client, self.client.map(Shard.facts, self.shards, pure=False))
        metric, self.algorithm, self._is_sparse = facts[int(np.argmax(rows.lengths))]
        self.reader = Reader(reader.columns, metric)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A fitted nearkin.distributed model cannot be pickled or copied, since its rows are on "
            "a cluster's workers. Keep its get_params(), and fit again."
        )

    def require_open(self) -> None:
        if self.client.status in ("closing", "closed"):
            raise RuntimeError(
                "The Dask client with which this model was fitted is closed, and its rows have "
                "gone with it. Fit again on a running one."
            )

    @cached_property
    def collapses(self) -> bool:
        """Whether one machine would sum identical rows first, which rounds a shared tie its way."""
        digests: Any = _Digests(self)
        return not self._is_sparse and copies_are_common(digests)

    def search(self, places: int, leave_one_out: bool, answer_size: int = 0) -> "SearchPlan":
        """`answer_size` is what a query's answer takes beside its list, in neighbours."""
        usual = _QUERIES_PER_TREE_SEARCH if self.algorithm == "kd_tree" else _QUERIES_PER_SCAN
        longest = min(usual, BATCH_SIZE // (places + answer_size))
        if not self._is_sparse:
            longest = min(longest, _VALUES_PER_BATCH // self.reader.width)
        return SearchPlan(self, places, leave_one_out, max(1, longest))


class SearchPlan:
    """One call's tasks, which go to where the shards are at its start."""

    def __init__(self, index: ShardedIndex, places: int, leave_one_out: bool, longest: int) -> None:
        self.index, self.places, self.leave_one_out, self._longest = (
            index,
            places,
            leave_one_out,
            longest,
        )
        holders = index.client.who_has(index.shards)
        self._homes = [holders.get(shard.key, ()) for shard in index.shards]
        threads = sum(index.client.nthreads().values())
        self._side_by_side = max(1, -(-threads // len(index.shards)))

    def batches(self, n_queries: int) -> list[slice]:
        return chunk_slices(n_queries, self._longest, self._side_by_side)

    def own_batches(self) -> Iterator[tuple[int, slice]]:
        """The training rows as queries: a shard, and a span of its rows."""
        for shard, rows in enumerate(self.index.ranges):
            yield from ((shard, span) for span in self.batches(len(rows)))

    def on_shard(self, graph: TaskGraph, shard: int, method: Any, *arguments: Any) -> TaskRef:
        return graph.add(method, self.index.shards[shard], *arguments, home=self._homes[shard])

    def on_all(self, graph: TaskGraph, method: Any, *arguments: Any) -> list[TaskRef]:
        return [self.on_shard(graph, at, method, *arguments) for at in range(len(self._homes))]

    def nearest(self, graph: TaskGraph, batch: TaskRef) -> TaskRef:
        places = self.places + self.leave_one_out
        lists = self.on_all(graph, Shard.nearest, batch, places)
        while len(lists) > 1:
            groups = chunk_slices(len(lists), _LISTS_PER_MERGE)
            lists = [graph.add(merge, places, *lists[group]) for group in groups]
        return graph.add(without_own_rows, lists[0], batch) if self.leave_one_out else lists[0]


class _Digests:
    """Stands for the rows where only their equality matters, so that none leaves its worker."""

    def __init__(self, index: ShardedIndex) -> None:
        self._index = index

    def __len__(self) -> int:
        return self._index.n_rows

    def __getitem__(self, ascending: Positions) -> Array:
        index = self._index
        parts = np.split(
            ascending, np.searchsorted(ascending, [each.stop for each in index.ranges])
        )
        futures = [
            submit(index.client, Shard.digests, shard, part)
            for shard, part in zip(index.shards, parts, strict=False)
            if len(part)
        ]
        return np.concatenate(in_order(index.client, futures))


def _shard(block: Any, origin: Origin, how: tuple[Reader, str, int], marks: Floats | None) -> Shard:
    reader, algorithm, first = how
    with already_checked():  # as the encoder was fitted
        rows = reader.block(block, origin, "training rows")
    return Shard(rows, reader.metric, algorithm, first, marks)
