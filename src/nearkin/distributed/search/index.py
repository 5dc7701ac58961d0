"""The client's handle on the shards: builds them, and lays out the tasks of a search."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from dask.task_spec import TaskRef

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.distributed.cluster import gather_in_order, gather_map, submit
from nearkin.distributed.data.block_reader import BlockReader
from nearkin.distributed.data.blocks import Blocks, RowIds
from nearkin.distributed.data.targets import ShardedTargets
from nearkin.distributed.search.shards import Shard, merge, without_own_rows
from nearkin.distributed.task_graph import TaskGraph
from nearkin.models.neighbors.voting.neighborhoods import BATCH_SIZE
from nearkin.preprocessing.extreme_warnings import already_checked
from nearkin.search.duplicates import duplicates_are_common

_LISTS_PER_MERGE = 8
# Dask spends a millisecond or two on each task. These sizes make a task last a few hundred
# milliseconds, and seldom seconds.
_QUERIES_PER_SCAN, _QUERIES_PER_TREE_SEARCH = 1 << 10, 1 << 15
_VALUES_PER_BATCH = 1 << 19


class ShardedIndex:
    """Builds a shard for each block of `rows`, with the `targets` of its rows if there are any."""

    def __init__(
        self, rows: Blocks, reader: BlockReader, algorithm: str, targets: ShardedTargets | None
    ) -> None:
        self.client, self.ranges, self.n_rows = rows.client, rows.ranges, rows.n_rows
        self.order = rows.order
        if targets:
            self.target_summary = targets.summary
        self.shards = rows.map(
            _make_shard,
            rows.row_ids,
            [each.start for each in self.ranges],
            targets.encoded.futures if targets else [None] * len(self.ranges),
            reader=reader,
            algorithm=algorithm,
        )
        built = gather_map(self.client, Shard.describe, self.shards)
        metric, self.algorithm, self.is_sparse = built[int(np.argmax(rows.lengths))]
        self.reader = BlockReader(reader.columns, metric)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A fitted nearkin.distributed model cannot be pickled or copied, since its rows are on "
            "a cluster's workers. Keep its get_params(), and fit again."
        )

    def check_open(self) -> None:
        """Raise an error if the client is closed, since the shards are then gone."""
        if self.client.status in ("closing", "closed"):
            raise RuntimeError(
                "The Dask client with which this model was fitted is closed, and its rows have "
                "gone with it. Fit again on a running one."
            )

    @cached_property
    def collapses_duplicates(self) -> bool:
        """Whether one machine would collapse duplicate rows and add their votes first.

        That changes how a shared tie is rounded, so the shards must do the same.
        """
        digests: Any = _RowDigests(self)
        return not self.is_sparse and duplicates_are_common(digests)


class SearchPlan:
    """Lays out the tasks of a search for k neighbours, on the workers that hold the shards.

    Batches are kept small enough for memory. `output_size` is what the predictions for one query
    add to it, in units of one listed neighbour. `where` is a mask of the rows that may be found.
    """

    def __init__(
        self,
        index: ShardedIndex,
        k: int,
        leave_one_out: bool,
        output_size: int = 0,
        where: Array | None = None,
    ) -> None:
        self.index, self.k, self.leave_one_out = index, k, leave_one_out
        self._masks = [
            None if where is None else where[each.start : each.stop] for each in index.ranges
        ]
        per_task = _QUERIES_PER_TREE_SEARCH if index.algorithm == "kd_tree" else _QUERIES_PER_SCAN
        max_batch = min(per_task, BATCH_SIZE // (k + output_size))
        if not index.is_sparse:
            max_batch = min(max_batch, _VALUES_PER_BATCH // index.reader.width)
        threads = sum(index.client.nthreads().values())
        self._max_batch = max(1, max_batch)
        self._min_batches = max(1, -(-threads // len(index.shards)))
        holders = index.client.who_has(index.shards)
        self._workers = [holders.get(shard.key, ()) for shard in index.shards]

    def batches(self, n_queries: int) -> list[slice]:
        """Split queries into batches, which are enough to keep every thread of the cluster busy."""
        return chunk_slices(n_queries, self._max_batch, self._min_batches)

    def training_batches(self) -> Iterator[tuple[int, slice]]:
        """Yield the training rows in batches, each as a shard's number and a slice of its rows."""
        for shard, rows in enumerate(self.index.ranges):
            yield from ((shard, span) for span in self.batches(len(rows)))

    def on_shard(self, graph: TaskGraph, shard: int, method: Any, *arguments: Any) -> TaskRef:
        """Add a task that calls a method of one shard, on the worker that holds it."""
        return graph.add(method, self.index.shards[shard], *arguments, workers=self._workers[shard])

    def on_all(self, graph: TaskGraph, method: Any, *arguments: Any) -> list[TaskRef]:
        """Add a task for each shard that calls one of its methods."""
        return [self.on_shard(graph, at, method, *arguments) for at in range(len(self._workers))]

    def nearest(self, graph: TaskGraph, batch: TaskRef) -> TaskRef:
        """Add the tasks that search every shard and merge the lists, and return the last one."""
        k = self.k + self.leave_one_out
        lists = [
            self.on_shard(graph, shard, Shard.nearest, batch, k, mask)
            for shard, mask in enumerate(self._masks)
        ]
        while len(lists) > 1:
            groups = chunk_slices(len(lists), _LISTS_PER_MERGE)
            lists = [graph.add(merge, k, *lists[group]) for group in groups]
        return graph.add(without_own_rows, lists[0], batch) if self.leave_one_out else lists[0]


class _RowDigests:
    """Stands in for the rows in a test for duplicates, so that only hashes leave the workers."""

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
        return np.concatenate(gather_in_order(index.client, futures))


def _make_shard(
    block: Any,
    row_ids: RowIds,
    first: int,
    targets: Floats | None,
    reader: BlockReader,
    algorithm: str,
) -> Shard:
    with already_checked():  # extreme values were reported when the encoder was fitted
        rows = reader.block(block, row_ids, "training rows")
    return Shard(rows, reader.metric, algorithm, first, targets)
