"""Cuts any kind of queries into batches, and gives the answers back in the same kind."""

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
from nearkin.distributed.data.block_reader import Reader
from nearkin.distributed.data.blocks import Blocks, Origin, check_table, length_of
from nearkin.distributed.data.checksums import stamped
from nearkin.distributed.data.row_order import joint_graph
from nearkin.distributed.search.index import SearchPlan
from nearkin.distributed.search.shards import QueryBatch, Shard
from nearkin.distributed.task_graph import TaskGraph, finished
from nearkin.distributed.worker_warnings import forward_warnings
from nearkin.metrics.points import Points
from nearkin.models.neighbors.voting.knn import unanswered_warning
from nearkin.preprocessing.extremes import already_checked, in_fold

_PARTS_OF_AN_UNKNOWN_BLOCK = 4
_UNMATCHED = "the answers may not line up with its rows"


class Reply(NamedTuple):
    arrays: list[Array]  # each has a line for each query
    first_unanswered: int | None = None


Plan = Callable[[TaskGraph, TaskRef], TaskRef]  # adds the tasks that lead from a batch to its reply


def ask(search: SearchPlan, X: Any, plan: Plan, likes: list[Array]) -> list[Any]:
    """Arrays of the types of `likes`, which are lazy for Dask queries and for the training rows."""
    lengths: list[Any]
    if X is None:
        search.index.order.warn_if_unrepeatable("The training table", _UNMATCHED)
        graph, lengths = TaskGraph(), [len(rows) for rows in search.index.ranges]
        blocks: list[list[TaskRef]] = [[] for _ in lengths]
        for shard, span in search.own_batches():
            blocks[shard].append(search.on_shard(graph, shard, Shard.own_batch, span))
    elif dask.is_dask_collection(X):
        graph, blocks, lengths = _lazy_batches(search, X)
    else:
        return _at_once(search, X, plan, likes)
    replies = [graph.add(_joined, *(plan(graph, batch) for batch in block)) for block in blocks]
    return graph.arrays(search.index.client, replies, lengths, likes)


def stream(search: SearchPlan, queries: Points | Blocks | None, plan: Plan) -> Iterator[Future]:
    """What `plan` makes of each batch, in order. None stands for the training rows."""
    jobs = ((graph, plan(graph, batch)) for graph, batch in _batches(search, queries))
    return finished(search.index.client, jobs)


def warn_of_unanswered(firsts: Iterable[int | None]) -> None:
    if rows := [row for row in firsts if row is not None]:
        warn(unanswered_warning(min(rows)))


def _batches(
    search: SearchPlan, queries: Points | Blocks | None
) -> Iterator[tuple[TaskGraph, TaskRef]]:
    if queries is None:
        for shard, span in search.own_batches():
            yield (graph := TaskGraph()), search.on_shard(graph, shard, Shard.own_batch, span)
    elif isinstance(queries, Blocks):
        reader = search.index.reader
        for block, rows, origin in zip(
            queries.futures, queries.ranges, queries.origins, strict=True
        ):
            whole = submit(queries.client, _read_held_out, reader, block, rows.start, origin)
            for part in range(count := len(search.batches(len(rows)))):
                yield (graph := TaskGraph()), graph.add(_part_of, whole, part, count)
    else:
        for span in search.batches(len(queries)):
            yield (graph := TaskGraph()), graph.hold(QueryBatch(queries[span], span.start))


def _read_batch(reader: Reader, block: Any, first: int) -> QueryBatch:
    origin = range(first, first + length_of(block))
    with in_fold(np.arange(origin.start, origin.stop), set()):
        return QueryBatch(reader.block(block, origin, "queries"), first)


def _read_held_out(reader: Reader, block: Any, first: int, origin: Origin) -> QueryBatch:
    with already_checked():
        return QueryBatch(reader.block(block, origin, "queries"), first)


def _part_of(batch: QueryBatch, part: int, n_parts: int) -> QueryBatch:
    start, stop = (len(batch.points) * at // n_parts for at in (part, part + 1))
    return QueryBatch(batch.points[start:stop], batch.first + start)


def _at_once(search: SearchPlan, X: Any, plan: Plan, likes: list[Array]) -> list[Array]:
    queries = X if isinstance(X, Blocks) else search.index.reader.points(X, "queries")
    count = queries.n_rows if isinstance(queries, Blocks) else len(queries)
    wholes = [np.empty((count, *like.shape[1:]), like.dtype) for like in likes]
    start, unanswered = 0, []
    for future in stream(search, queries, plan):
        reply = future.result()
        for whole, array in zip(wholes, reply.arrays, strict=True):
            whole[start : start + len(array)] = array
        start += len(array)
        unanswered.append(reply.first_unanswered)
    warn_of_unanswered(unanswered)
    return wholes


def _lazy_batches(search: SearchPlan, X: Any) -> tuple[TaskGraph, list[list[TaskRef]], list[float]]:
    check_table(X)
    reader, is_array = search.index.reader, isinstance(X, da.Array)
    if is_array and X.shape[1] != (width := reader.columns.n_features_in_) and X.shape[1] >= 0:
        raise ValueError(f"X has {X.shape[1]} columns, but the training rows have {width}.")
    layers, (source,) = joint_graph([X])
    source.order.warn_if_unrepeatable("X", _UNMATCHED)
    lengths: list[Any] = list(X.chunks[0]) if is_array else [np.nan] * len(source.keys)
    graph, blocks = TaskGraph(layers), []
    first: Any = 0
    for key, length in zip(source.keys, lengths, strict=True):
        whole = graph.add(_read_batch, reader, graph.add(stamped, TaskRef(key)), first)
        is_known = not np.isnan(length)
        count = max(1, len(search.batches(length))) if is_known else _PARTS_OF_AN_UNKNOWN_BLOCK
        blocks.append([graph.add(_part_of, whole, part, count) for part in range(count)])
        is_placed = is_known and not isinstance(first, TaskRef)
        first = first + length if is_placed else graph.without_stamp(graph.add(_end_of, whole))
    return graph, blocks, lengths


def _end_of(batch: QueryBatch) -> int:
    return batch.first + len(batch.points)


def _joined(*replies: Reply) -> list[Array]:
    forward_warnings()
    warn_of_unanswered(each.first_unanswered for each in replies)
    return [np.concatenate(parts) for parts in zip(*(each.arrays for each in replies), strict=True)]
