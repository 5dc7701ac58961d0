"""Computes a table together with its targets, weights and groups, so that their rows line up."""

from dataclasses import replace
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import TaskRef
from distributed import Client, Future

from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.distributed.cluster import gather_in_order, gather_map, last_worker_loss, submit
from nearkin.distributed.data.blocks import Blocks, length_and_checksum
from nearkin.distributed.data.checksums import with_checksum
from nearkin.distributed.data.row_order import RowOrder, Source, joint_graph
from nearkin.distributed.task_graph import TaskGraph

_MAX_ATTEMPTS = 2


def compute_together(client: Client, **inputs: Any) -> list[Any]:
    """Return the inputs, with each Dask collection computed as `Blocks`.

    It warns of any input whose rows may not line up with those of the first, and raises an
    error if a sort is known to have parted them.
    """
    lazy = {name: each for name, each in inputs.items() if dask.is_dask_collection(each)}
    if not lazy:
        return list(inputs.values())
    layers, sources = joint_graph(lazy)
    inputs |= zip(lazy, _blocks_of(client, layers, sources), strict=True)
    (first, rows), *others = inputs.items()
    others = [(name, each) for name, each in others if _depends_on_order(each)]
    labels = _index_checksums(rows) if others else None
    for name, values in others:
        ours, theirs = (sources[at].order if at in lazy else RowOrder() for at in (first, name))
        if ours.shuffle_plan != theirs.shuffle_plan and ours.sort_inputs and theirs.sort_inputs:
            _check_ties(client, layers, {first: ours, name: theirs})
        ours.warn_if_unlike(theirs, first, name)
        if labels is not None and _is_permutation(labels, _index_checksums(values)):
            warn(
                f"{first} and {name} have the same index labels in a different order, but their "
                "rows are matched by position. Take both from one Dask table, after any sort, "
                "shuffle or persist(). Note that from_pandas sorts by the index unless it is given "
                "sort=False."
            )
    return list(inputs.values())


def _blocks_of(client: Client, layers: HighLevelGraph, named: dict[str, Source]) -> list[Blocks]:
    """Compute the collections in one graph, and once more if a worker was lost meanwhile.

    After such a loss, X and y may come from different runs of a step that they share.
    """
    sources = list(named.values())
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
                f"Workers were lost while {' and '.join(named)} were computed. If the table "
                "has a random step without a seed, they may not line up. Give each step a seed."
            )
    if len(sources) > 1 and any(source.order.is_planned_alone for source in sources):
        _warn_if_random(client, layers, list(named), sources[1].keys, futures[1])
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


def _check_ties(client: Client, layers: HighLevelGraph, orders: dict[str, RowOrder]) -> None:
    """Raise an error if two plans of one sort put rows with equal keys in different orders.

    The arrays no longer hold the keys, so the shuffled blocks are sorted here as Dask sorts them.
    The keys are taken to be the columns that both plans kept. If those include others, ties are
    missed and the caller only warns.
    """
    keys = [list(order.sort_inputs) for order in orders.values()]
    sides = client.get(layers.cull({*keys[0], *keys[1]}), keys, sync=False)
    ours, theirs = gather_map(client, list, [blocks[0] for blocks in sides])
    if by := [column for column in ours if column in theirs and column != "_partitions"]:
        sums = [np.sum(gather_map(client, _tie_checksums, each, by=by), axis=0) for each in sides]
        if all(each[2] for each in sums) and _is_permutation(*sums):
            raise ValueError(
                f"{' and '.join(orders)} do not line up: Dask sorts the table separately for each "
                f"array from values or to_dask_array, and rows that tie in {by} come out in "
                "different orders. Pass the data frame and its column, as in table[features] and "
                "table[target], or call persist() on the sorted table before taking arrays from it."
            )


def _tie_checksums(block: pd.DataFrame, by: list[Any]) -> Array:
    """Return checksums of the order within ties, and how many tied rows differ in some column."""
    # Some shuffles drop the index, so a row is labelled by its keys and its turn among its ties.
    turns = block.groupby(by, dropna=False, observed=True).cumcount()
    labeled = block.set_axis(pd.util.hash_pandas_object(block[by].set_axis(turns)).to_numpy())
    ranks = labeled.sort_values(by).groupby(by, dropna=False, observed=True).cumcount()
    n_unlike = block.duplicated(by).sum() - block.duplicated().sum()
    return np.append(_label_checksums(ranks, 0, ranks), np.uint64(n_unlike))


def _index_checksums(values: Any) -> Array | None:
    """Return the `_label_checksums` of a whole table, or None if it has no pandas index."""
    if isinstance(values, Blocks):
        starts = [each.start for each in values.ranges]
        sums = gather_in_order(values.client, values.map(_label_checksums, starts))
        return np.sum(sums, axis=0) if sums and sums[0] is not None else None
    return _label_checksums(values, 0)


def _label_checksums(block: Any, start: int, ranks: Any = None) -> Any:
    """Return two checksums of a pandas index: one that ignores its order and one that does not.

    The order is that of the rows, counted from `start`, unless their `ranks` are given.
    """
    if not isinstance(block, pd.DataFrame | pd.Series):
        return None
    hashes = pd.util.hash_pandas_object(block.index).to_numpy()
    positions = start + np.arange(len(block)) if ranks is None else ranks
    return np.array([hashes.sum(), hashes @ np.asarray(positions, np.uint64)])


def _is_permutation(ours: Array, theirs: Array | None) -> bool:
    return theirs is not None and ours[0] == theirs[0] and ours[1] != theirs[1]
