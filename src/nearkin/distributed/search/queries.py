"""Splits queries into batches, runs tasks on each, and joins the results.

Queries in memory give NumPy arrays. A Dask collection, or the training rows, give lazy Dask arrays.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.task_spec import TaskRef
from distributed import Future

from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.distributed.cluster import submit
from nearkin.distributed.data.block_reader import BlockReader
from nearkin.distributed.data.blocks import Blocks, RowIds, check_table, count_rows
from nearkin.distributed.data.checksums import with_checksum
from nearkin.distributed.data.row_order import joint_graph
from nearkin.distributed.search.index import SearchPlan
from nearkin.distributed.search.shards import QueryBatch, Shard
from nearkin.distributed.task_graph import TaskGraph, run_in_order
from nearkin.distributed.worker_warnings import forward_warnings
from nearkin.metrics.points import Points
from nearkin.models.neighbors.voting.knn import no_neighbors_warning
from nearkin.preprocessing.extreme_warnings import already_checked, in_fold

_BATCHES_PER_UNSIZED_BLOCK = 4
_UNMATCHED = "the answers may not line up with its rows"


class BatchResult(NamedTuple):
    """The output for one batch of queries."""

    arrays: list[Array]  # each has a row for each query
    first_without_votes: int | None = None  # the first query whose neighbours have no vote


# Adds the tasks that compute a result from a `QueryBatch`, and returns the last of them.
AddTasks = Callable[[TaskGraph, TaskRef], TaskRef]


def run_queries(search: SearchPlan, X: Any, add_tasks: AddTasks, metas: list[Array]) -> list[Any]:
    """Return the arrays that `add_tasks` computes for the queries `X`, or for the training rows.

    `metas` holds an empty array for each, with its dtype and the shape of its rows.
    """
    lengths: list[Any]
    if X is None:
        search.index.order.warn_if_unrepeatable("The training table", _UNMATCHED)
        graph, lengths = TaskGraph(), [len(rows) for rows in search.index.ranges]
        blocks: list[list[TaskRef]] = [[] for _ in lengths]
        for shard, span in search.training_batches():
            blocks[shard].append(search.on_shard(graph, shard, Shard.training_batch, span))
    elif dask.is_dask_collection(X):
        graph, blocks, lengths = _lazy_batches(search, X)
    else:
        return _run_now(search, X, add_tasks, metas)
    results = [
        graph.add(_concat_results, *(add_tasks(graph, batch) for batch in block))
        for block in blocks
    ]
    return graph.arrays(search.index.client, results, lengths, metas)


def stream_batches(
    search: SearchPlan, queries: Points | Blocks | None, add_tasks: AddTasks
) -> Iterator[Future]:
    """Yield a finished future of each batch's result, in order. None means the training rows."""
    jobs = ((graph, add_tasks(graph, batch)) for graph, batch in _batches(search, queries))
    return run_in_order(search.index.client, jobs)


def warn_of_no_votes(firsts: Iterable[int | None]) -> None:
    """Warn once if the neighbours of any query had no vote. `firsts` has an item for each batch."""
    if rows := [row for row in firsts if row is not None]:
        warn(no_neighbors_warning(min(rows)))


def _batches(
    search: SearchPlan, queries: Points | Blocks | None
) -> Iterator[tuple[TaskGraph, TaskRef]]:
    """Yield each batch of queries as a task in a graph of its own."""
    if queries is None:
        for shard, span in search.training_batches():
            yield (graph := TaskGraph()), search.on_shard(graph, shard, Shard.training_batch, span)
    elif isinstance(queries, Blocks):
        reader = search.index.reader
        for block, rows, row_ids in zip(
            queries.futures, queries.ranges, queries.row_ids, strict=True
        ):
            whole = submit(queries.client, _read_held_out, reader, block, rows.start, row_ids)
            for part in range(count := len(search.batches(len(rows)))):
                yield (graph := TaskGraph()), graph.add(_part_of, whole, part, count)
    else:
        for span in search.batches(len(queries)):
            yield (graph := TaskGraph()), graph.add_data(QueryBatch(queries[span], span.start))


def _read_batch(reader: BlockReader, block: Any, first: int) -> QueryBatch:
    row_ids = range(first, first + count_rows(block))
    with in_fold(np.arange(row_ids.start, row_ids.stop), set()):
        return QueryBatch(reader.block(block, row_ids, "queries"), first)


def _read_held_out(reader: BlockReader, block: Any, first: int, row_ids: RowIds) -> QueryBatch:
    with already_checked():
        return QueryBatch(reader.block(block, row_ids, "queries"), first)


def _part_of(batch: QueryBatch, part: int, n_parts: int) -> QueryBatch:
    start, stop = (len(batch.points) * at // n_parts for at in (part, part + 1))
    return QueryBatch(batch.points[start:stop], batch.first + start)


def _run_now(search: SearchPlan, X: Any, add_tasks: AddTasks, metas: list[Array]) -> list[Array]:
    queries = X if isinstance(X, Blocks) else search.index.reader.points(X, "queries")
    count = queries.n_rows if isinstance(queries, Blocks) else len(queries)
    outputs = [np.empty((count, *meta.shape[1:]), meta.dtype) for meta in metas]
    start, without_votes = 0, []
    for future in stream_batches(search, queries, add_tasks):
        result = future.result()
        for output, array in zip(outputs, result.arrays, strict=True):
            output[start : start + len(array)] = array
        start += len(array)
        without_votes.append(result.first_without_votes)
    warn_of_no_votes(without_votes)
    return outputs


def _lazy_batches(search: SearchPlan, X: Any) -> tuple[TaskGraph, list[list[TaskRef]], list[float]]:
    """Return a graph that reads `X`, each block's batches in it, and the blocks' lengths."""
    check_table(X)
    reader, is_array = search.index.reader, isinstance(X, da.Array)
    if is_array and X.shape[1] != (width := reader.columns.n_features_in_) and X.shape[1] >= 0:
        raise ValueError(f"X has {X.shape[1]} columns, but the training rows have {width}.")
    layers, sources = joint_graph({"X": X})
    source = sources["X"]
    source.order.warn_if_unrepeatable("X", _UNMATCHED)
    lengths: list[Any] = list(X.chunks[0]) if is_array else [np.nan] * len(source.keys)
    graph, blocks = TaskGraph(layers), []
    first: Any = 0
    for key, length in zip(source.keys, lengths, strict=True):
        whole = graph.add(_read_batch, reader, graph.add(with_checksum, TaskRef(key)), first)
        is_known = not np.isnan(length)
        count = max(1, len(search.batches(length))) if is_known else _BATCHES_PER_UNSIZED_BLOCK
        blocks.append([graph.add(_part_of, whole, part, count) for part in range(count)])
        if is_known and not isinstance(first, TaskRef):
            first += length
        else:  # only a task can tell where the next block starts
            first = graph.drop_checksum(graph.add(_end_of, whole))
    return graph, blocks, lengths


def _end_of(batch: QueryBatch) -> int:
    return batch.first + len(batch.points)


def _concat_results(*results: BatchResult) -> list[Array]:
    forward_warnings()
    warn_of_no_votes(each.first_without_votes for each in results)
    return [np.concatenate(parts) for parts in zip(*(each.arrays for each in results), strict=True)]
