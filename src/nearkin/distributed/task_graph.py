"""Builds graphs of tasks, and either runs them at once or wraps them as lazy Dask arrays."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any
from uuid import uuid4

import dask.array as da
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, Future

from nearkin._typing import Array
from nearkin.distributed.cluster import is_internal, wait_for
from nearkin.distributed.data.checksums import call_checksummed, without_checksum


class TaskGraph:
    """A graph under construction. Its tasks may depend on futures and on a source graph.

    A task that is given a `Checksummed` value passes the checksum on to its result, and fails if
    its arguments have different checksums.
    """

    def __init__(self, source: HighLevelGraph | None = None) -> None:
        self._token = uuid4().hex
        self._source = HighLevelGraph({}, {}) if source is None else source
        self._tasks: dict[Any, Any] = {}
        self._workers: dict[Any, Sequence[str]] = {}

    def add(self, work: Any, *arguments: Any, workers: Sequence[str] = ()) -> TaskRef:
        """Add the task ``work(*arguments)``, to run on one of `workers` as long as they live."""
        key = self._new_key(work.__name__.strip("_"))
        self._tasks[key] = Task(key, call_checksummed, work, *arguments)
        if workers:
            self._workers[key] = list(workers)
        return TaskRef(key)

    def drop_checksum(self, value: TaskRef) -> TaskRef:
        """Add a task that gives `value` without its checksum."""
        key = self._new_key("without_checksum")
        self._tasks[key] = Task(key, without_checksum, value)
        return TaskRef(key)

    def add_data(self, value: Any) -> TaskRef:
        """Add a value from the client, such as a batch of queries."""
        key = self._new_key("queries")
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def start(self, client: Client, results: Any) -> Any:
        """Run the graph. Return a future for a task, or nested lists of them for nested lists."""
        return client.get(self._layers(), _keys_of(results), sync=False)

    def arrays(
        self, client: Client, blocks: list[TaskRef], lengths: Sequence[float], metas: list[Array]
    ) -> list[da.Array]:
        """Return a lazy Dask array for each of `metas`, empty arrays with its dtype and row shape.

        Each task in `blocks` returns a list with one block of each array. `lengths` gives their
        numbers of rows, which are NaN where unknown.
        """
        blocks = [self.drop_checksum(block) for block in blocks]
        layers = self._layers()
        if is_internal(client):
            relayed = TaskGraph()
            relay = _Relay(client, layers)
            blocks = [relayed.add(relay.fetch, block.key) for block in blocks]
            layers = relayed._layers()
        arrays = []
        for at, meta in enumerate(metas):
            name = f"answers-{uuid4().hex}"
            keys = [(name, number, *[0] * (meta.ndim - 1)) for number in range(len(blocks))]
            tasks = {
                key: Task(key, getitem, each, at) for key, each in zip(keys, blocks, strict=True)
            }
            graph = HighLevelGraph(
                {**layers.layers, name: tasks}, {**layers.dependencies, name: set(layers.layers)}
            )
            chunks = (tuple(lengths), *((size,) for size in meta.shape[1:]))
            arrays.append(_UnfusedArray(graph, name, chunks, meta=meta))
        return arrays

    def _new_key(self, name: str) -> tuple[str, int]:
        return f"{name}-{self._token}", len(self._tasks)

    def _layers(self) -> HighLevelGraph:
        # Without hints, Dask copies a shard to another worker rather than let tasks queue for it.
        hints = (
            {"workers": self._workers.get, "allow_other_workers": True} if self._workers else None
        )
        layer = MaterializedLayer(self._tasks, annotations=hints)
        source = self._source
        return HighLevelGraph(
            {**source.layers, self._token: layer},
            {**source.dependencies, self._token: set(source.layers)},
        )


def _keys_of(tasks: Any) -> Any:
    return [_keys_of(each) for each in tasks] if isinstance(tasks, list) else tasks.key


class _UnfusedArray(da.Array):
    """A Dask array whose tasks are never fused, since that would drop their worker hints."""

    @staticmethod
    def __dask_optimize__(graph: HighLevelGraph, keys: Any, **_: Any) -> HighLevelGraph:
        return graph.cull(set(flatten(keys)))


@dataclass(frozen=True)
class _Relay:
    """Fetches blocks from the internal cluster, for whichever scheduler is Dask's default."""

    client: Client
    layers: HighLevelGraph

    def fetch(self, key: Any) -> Any:
        return self.client.get(self.layers.cull({key}), key)


def run_in_order(client: Client, jobs: Iterable[tuple[TaskGraph, TaskRef]]) -> Iterator[Future]:
    """Run the jobs, and yield the future of each in order, once it has finished.

    Only as many are submitted at a time as keep the workers busy.
    """
    max_running = 4 + 2 * sum(client.nthreads().values())
    running: deque[Future] = deque()
    for graph, result in jobs:
        running.append(graph.start(client, result))
        if len(running) > max_running:
            yield wait_for(running.popleft())
    while running:
        yield wait_for(running.popleft())
