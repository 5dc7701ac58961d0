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
from nearkin.distributed.cluster import in_order, last_worker_loss, submit
from nearkin.distributed.data.blocks import Blocks, outline
from nearkin.distributed.data.checksums import stamped
from nearkin.distributed.data.row_order import RowOrder, joint_graph
from nearkin.distributed.task_graph import TaskGraph

_MAX_ATTEMPTS = 2


def computed_together(client: Client, **inputs: Any) -> list[Any]:
    """The inputs, with `Blocks` for each Dask collection. All are matched with the first."""
    lazy = {name: each for name, each in inputs.items() if dask.is_dask_collection(each)}
    if not lazy:
        return list(inputs.values())
    inputs |= zip(lazy, _blocks_of(client, lazy), strict=True)
    (first, rows), *others = inputs.items()
    others = [(name, each) for name, each in others if _depends_on_order(each)]
    labels = _label_sums(rows) if others else None
    for name, values in others:
        _order_of(rows).warn_if_unlike(_order_of(values), first, name)
        if labels and (theirs := _label_sums(values)):
            _warn_of_permuted_labels(labels, theirs, first, name)
    return list(inputs.values())


def _blocks_of(client: Client, collections: dict[str, Any]) -> list[Blocks]:
    """If a worker is lost halfway, X and y may stem from different runs of a step they share."""
    layers, sources = joint_graph(list(collections.values()))
    for attempts_left in reversed(range(_MAX_ATTEMPTS)):
        graph, loss = TaskGraph(layers), last_worker_loss(client)
        tasks = [[graph.add(stamped, TaskRef(key)) for key in each.keys] for each in sources]
        futures = graph.start(client, tasks)
        tables = [Blocks.of_stamped(client, each) for each in futures]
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
    """Plans that were made apart each repeat a random step, so compute one block again to see."""
    outlines = in_order(client, client.map(outline, blocks, pure=False))
    longest = int(np.argmax([length for length, _ in outlines]))
    graph = TaskGraph(layers.cull({keys[longest]}))
    again = graph.start(client, graph.add(stamped, TaskRef(keys[longest])))
    if submit(client, outline, again).result() != outlines[longest]:
        warn(
            f"{names[1]} gives other rows each time that it is computed, and an array from a data "
            f"frame is computed on its own, so {names[0]} and {names[1]} may not line up. Pass the "
            "data frame's columns themselves, or give every random step a seed."
        )


def _depends_on_order(values: Any) -> bool:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return bool((values != values.ravel()[:1]).any())
    return values is not None and not np.isscalar(values)


def _order_of(values: Any) -> RowOrder:
    return values.order if isinstance(values, Blocks) else RowOrder()


def _label_sums(values: Any) -> tuple[int, int] | None:
    """Two checksums of a pandas index: the first ignores the order, and the second does not."""
    if not isinstance(values, Blocks):
        return _sums_of_block(values, 0)
    starts = [each.start for each in values.ranges]
    sums = in_order(values.client, values.map(_sums_of_block, starts))
    return _total(sums) if sums and all(sums) else None


def _sums_of_block(block: Any, start: int) -> tuple[int, int] | None:
    if not isinstance(block, pd.DataFrame | pd.Series):
        return None
    hashes = pd.util.hash_pandas_object(block.index).to_numpy()
    positions = np.arange(start, start + len(hashes), dtype=np.uint64)
    return int(hashes.sum()), int((hashes * positions).sum())


def _total(sums: Iterable[tuple[int, int]]) -> tuple[int, int]:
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
