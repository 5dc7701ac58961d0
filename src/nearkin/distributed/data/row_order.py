"""Joins Dask collections into one graph, in which they all have the same order of rows.

`table[["x"]]` and `table["y"]` are separate query plans to Dask. Computed separately, they can
order the rows of a merge, shuffle or sort differently, for three reasons:

- The shuffle on disk, which is the default without a client, keeps rows in the order in which its
  tasks happen to run. Here those tasks are chained, which gives the order of Dask's other shuffles.
- Dask joins small Parquet files into more or fewer partitions, depending on the columns that are
  wanted, and a shuffle's result depends on their number. Here data frames are optimized together.
- A sort samples its divisions (the bounds of its partitions) anew for each plan, and is not stable
  within a partition, so rows with equal keys change places. Optimizing together mends this too.

An array that was made from a data frame has its plan fixed already, so it can only be checked.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import dask.array as da
from dask.base import collections_to_expr
from dask.core import flatten, istask
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Alias, Task
from dask.tokenize import tokenize

from nearkin._exceptions import warn

# Dask's names for its tasks, without the token at their end.
_DISK_WRITE = "shuffle-partition"
_PARQUET_READ = "read_parquet"
_REDUCTION = "-tree"
_TO_ARRAY = "values"
_SPLIT_BY_DIVISIONS = "set_partitions_pre"
_SORTS = ("SortValuesBlockwise.operation", "sort_index")
_SHUFFLES = frozenset(
    {"diskshuffle", "taskshuffle", "simpleshuffle", "p2pshuffle", "hashjoinp2p", "broadcastjoin"}
)


@dataclass(frozen=True)
class RowOrder:
    """What a collection's graph says about the order of its rows."""

    # Its shuffles' numbers of partitions, its sorts' divisions, and its number of Parquet reads.
    shuffle_plan: tuple[int | str, ...] = ()
    is_repeatable: bool = True  # whether the user's own `compute` gives that order too
    is_planned_alone: bool = False  # true of an array that was made from a data frame
    sort_inputs: tuple[Any, ...] = ()  # the keys of its shuffled blocks, if all it has is one sort

    def warn_if_unrepeatable(self, name: str, consequence: str) -> None:
        """Warn if the user's own `compute` may give the rows in another order."""
        if not self.is_repeatable:
            _warn(f"{name} comes from a merge, shuffle or sort", consequence)

    def warn_if_unlike(self, other: "RowOrder", name: str, other_name: str) -> None:
        """Warn unless two collections of one graph can be trusted to share their order."""
        consequence = f"{name} and {other_name} may not line up"
        if not self.shuffle_plan or not other.shuffle_plan:
            self.warn_if_unrepeatable(name, consequence)
            other.warn_if_unrepeatable(other_name, consequence)
        elif self.shuffle_plan != other.shuffle_plan:
            _warn(
                f"{name} and {other_name} each have their own merge, shuffle or sort", consequence
            )


@dataclass(frozen=True)
class Source:
    """The keys of a collection's blocks of whole rows, and the order of those rows."""

    keys: list[Any]
    order: RowOrder


def joint_graph(collections: dict[str, Any]) -> tuple[HighLevelGraph, dict[str, Source]]:
    """Return one graph for all `collections`, which runs shared steps once, and their sources."""
    arrays = {name: each for name, each in collections.items() if isinstance(each, da.Array)}
    frames = {name: each for name, each in collections.items() if name not in arrays}
    graphs = []
    sources: dict[str, Source] = {}
    for add, group in ((_frame_graph, frames), (_array_graph, arrays)):
        if group:
            graph, found = add(list(group.values()))
            graphs.append(graph)
            sources.update(zip(group, found, strict=True))
    return HighLevelGraph.merge(*graphs), {name: sources[name] for name in collections}


def _frame_graph(frames: list[Any]) -> tuple[HighLevelGraph, list[Source]]:
    expression = collections_to_expr(frames)
    # The optimizer may give each frame its own copy of a shuffle. The plan as written does not.
    for planned in (expression.optimize, expression.lower_completely):
        plan = planned()
        graph = HighLevelGraph.from_collections(f"frames-{uuid4().hex}", plan.__dask_graph__())
        sources = [_source(graph, keys) for keys in plan.__dask_keys__()]
        if len({source.order.shuffle_plan for source in sources}) == 1:
            break
    return _with_ordered_writes(graph), sources


def _array_graph(arrays: list[da.Array]) -> tuple[HighLevelGraph, list[Source]]:
    arrays = list(map(_whole_rows, arrays))
    sources = [_source(array.dask, array.__dask_keys__()) for array in arrays]
    optimizers = {array.__dask_optimize__ for array in arrays}
    optimize = optimizers.pop() if len(optimizers) == 1 else da.Array.__dask_optimize__
    graph = _with_ordered_writes(HighLevelGraph.merge(*(array.dask for array in arrays)))
    graph = optimize(
        graph, [key for each in sources for key in (*each.keys, *each.order.sort_inputs)]
    )
    if not isinstance(graph, HighLevelGraph):
        graph = HighLevelGraph.from_collections(f"arrays-{uuid4().hex}", graph)
    return graph, sources


def _whole_rows(array: da.Array) -> da.Array:
    if array.ndim > 1 and array.npartitions > array.numblocks[0]:
        return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
    return array


def _source(graph: HighLevelGraph, nested_keys: list[Any]) -> Source:
    """Return a collection's keys, with what the names of its tasks reveal of its row order."""
    keys = list(flatten(nested_keys))
    # A persisted collection keeps the names of its tasks, but holds their results.
    tasks = {
        key: task
        for layer in graph.cull(set(keys)).layers.values()
        if layer.is_materialized()
        for key, task in layer.items()
        if isinstance(key, tuple) and istask(task) and not isinstance(task, Alias)
    }
    counts = Counter(key[0] for key in tasks)
    steps = [step for task in tasks.values() for step in _unfused(task)]
    divisions = {tokenize(step.args[1]) for name, step in steps if name == _SPLIT_BY_DIVISIONS}
    sizes = sorted(count for name, count in counts.items() if _stem(name) in _SHUFFLES)
    if len(keys) == 1 and any(_stem(name).endswith(_REDUCTION) for name in counts):
        sizes.append(1)  # a groupby into one partition
    if not sizes and any(name in _SORTS for name, _ in steps):
        sizes.append(len(keys))  # partitions that are in order already are sorted without a shuffle
    shuffled = tuple(key for key in tasks if _stem(key[0]) in _SHUFFLES)
    n_reads = sum(count for name, count in counts.items() if _PARQUET_READ in name)
    is_on_disk = any(_stem(name) == _DISK_WRITE for name in counts)
    order = RowOrder(
        shuffle_plan=(*sizes, *sorted(divisions), n_reads) if sizes else (),
        is_repeatable=not is_on_disk and not (sizes and n_reads),
        is_planned_alone=any(_stem(name).split("-")[-1] == _TO_ARRAY for name in counts),
        sort_inputs=shuffled if len(sizes) == len(divisions) == 1 else (),
    )
    return Source(keys, order)


def _unfused(task: Any) -> Iterator[tuple[str, Task]]:
    """Yield the steps that Dask has fused into `task`, each with its function's name."""
    if isinstance(task, Task) and task.has_subgraph():
        for inner in task.args[0].values():
            yield from _unfused(inner)
    elif isinstance(task, Task):
        yield getattr(task.func, "__qualname__", getattr(task.func, "method", "")), task


def _stem(name: str) -> str:
    return name.rpartition("-")[0]


def _with_ordered_writes(graph: HighLevelGraph) -> HighLevelGraph:
    """Make each partition of a shuffle on disk wait until the one before it is written."""
    layers = dict(graph.layers)
    for name, layer in graph.layers.items():
        if not layer.is_materialized():
            continue
        chained = {
            key: (_after, (key[0], key[1] - 1), task)
            for key, task in layer.items()
            if isinstance(key, tuple) and _stem(key[0]) == _DISK_WRITE and key[1] > 0
        }
        if chained:
            layers[name] = MaterializedLayer({**layer, **chained}, annotations=layer.annotations)
    return HighLevelGraph(layers, graph.dependencies)


def _after(earlier: Any, result: Any) -> Any:
    """Return `result`. The argument `earlier` only makes this task depend on another."""
    return result


def _warn(cause: str, consequence: str) -> None:
    warn(
        f"{cause}, after which Dask may put the rows in another order each time, so {consequence}. "
        "Call persist() on the whole table first, and take all columns and arrays from the result."
    )
