"""Computes a table together with its targets, weights and groups, so that their rows line up."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import TaskRef
from distributed import Client, Future

from nearkin._exceptions import warn
from nearkin.distributed.cluster import gather_in_order, gather_map, last_worker_loss, submit
from nearkin.distributed.data.blocks import Blocks, length_and_checksum
from nearkin.distributed.data.checksums import with_checksum
from nearkin.distributed.data.row_order import RowOrder, joint_graph
from nearkin.distributed.task_graph import TaskGraph

_MAX_ATTEMPTS = 2


def compute_together(client: Client, **inputs: Any) -> list[Any]:
    """Return the inputs, with each Dask collection computed as `Blocks`.

    It warns of any input whose rows may not line up with those of the first.
    """
    lazy = {name: each for name, each in inputs.items() if dask.is_dask_collection(each)}
    if not lazy:
        return list(inputs.values())
    inputs |= zip(lazy, _blocks_of(client, lazy), strict=True)
    (first, rows), *others = inputs.items()
    others = [(name, each) for name, each in others if _depends_on_order(each)]
    labels = _index_checksums(rows) if others else None
    for name, values in others:
        _order_of(rows).warn_if_unlike(_order_of(values), first, name)
        if labels and (theirs := _index_checksums(values)):
            _warn_of_permuted_labels(labels, theirs, first, name)
    return list(inputs.values())


def _blocks_of(client: Client, collections: dict[str, Any]) -> list[Blocks]:
    """Compute the collections in one graph, and once more if a worker was lost meanwhile.

    After such a loss, X and y may come from different runs of a step that they share.
    """
    layers, sources = joint_graph(list(collections.values()))
    for attempts_left in reversed(range(_MAX_ATTEMPTS)):
        graph, loss = TaskGraph(layers), last_worker_loss(client)
        tasks = [[graph.add(with_checksum, TaskRef(key)) for key in each.keys] for each in sources]
        futures = graph.start(client, tasks)
        tables = [Blocks.from_checksummed(client, each) for each in futures]
        if len(tables) == 1 or last_worker_loss(client) == loss:
            break
        if attempts_left:
            client.cancel([future for each in futures for future in each])
        else:
            warn(
                f"Workers were lost while {' and '.join(collections)} were computed. If the table "
                "has a random step without a seed, they may not line up. Give each step a seed."
            )
    if len(sources) > 1 and any(source.order.is_planned_alone for source in sources):
        _warn_if_random(client, layers, list(collections), sources[1].keys, futures[1])
    return [replace(each, order=source.order) for each, source in zip(tables, sources, strict=True)]


def _warn_if_random(
    client: Client, layers: HighLevelGraph, names: list[str], keys: list[Any], blocks: list[Future]
) -> None:
    """Compute the longest block of the second collection again, and warn if it differs.

    Collections with separate plans each run a shared random step for themselves, so they line up
    only if that step has a seed.
    """
    summaries = gather_map(client, length_and_checksum, blocks)
    longest = int(np.argmax([length for length, _ in summaries]))
    graph = TaskGraph(layers.cull({keys[longest]}))
    again = graph.start(client, graph.add(with_checksum, TaskRef(keys[longest])))
    if submit(client, length_and_checksum, again).result() != summaries[longest]:
        warn(
            f"{names[1]} gives other rows each time that it is computed, and an array from a data "
            f"frame is computed on its own, so {names[0]} and {names[1]} may not line up. Pass the "
            "data frame's columns themselves, or give every random step a seed."
        )


def _depends_on_order(values: Any) -> bool:
    """Return whether the order of `values` matters. It does not for None or a constant."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return bool((values != values.ravel()[:1]).any())
    return values is not None and not np.isscalar(values)


def _order_of(values: Any) -> RowOrder:
    return values.order if isinstance(values, Blocks) else RowOrder()


def _index_checksums(values: Any) -> tuple[int, int] | None:
    """Return two checksums of a pandas index: one that ignores its order and one that does not."""
    if not isinstance(values, Blocks):
        return _block_index_checksums(values, 0)
    starts = [each.start for each in values.ranges]
    sums = gather_in_order(values.client, values.map(_block_index_checksums, starts))
    return _add_checksums(sums) if sums and all(sums) else None


def _block_index_checksums(block: Any, start: int) -> tuple[int, int] | None:
    if not isinstance(block, pd.DataFrame | pd.Series):
        return None
    hashes = pd.util.hash_pandas_object(block.index).to_numpy()
    positions = np.arange(start, start + len(hashes), dtype=np.uint64)
    return int(hashes.sum()), int((hashes * positions).sum())


def _add_checksums(sums: Iterable[tuple[int, int]]) -> tuple[int, int]:
    unordered, ordered = (sum(each) % 2**64 for each in zip(*sums, strict=True))
    return unordered, ordered


def _warn_of_permuted_labels(
    ours: Sequence[int], theirs: Sequence[int], name: str, other_name: str
) -> None:
    if ours[0] == theirs[0] and ours[1] != theirs[1]:
        warn(
            f"{name} and {other_name} have the same index labels in a different order, but their "
            "rows are matched by position. Take both from one Dask table, after any sort, shuffle "
            "or persist(). Note that from_pandas sorts by the index unless it is given sort=False."
        )
