"""The tasks of a query, and the two ways to get at their results: at once, or as Dask arrays."""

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
from nearkin.distributed.cluster import is_our_own
from nearkin.distributed.data.checksums import call_stamped, unstamped


class TaskGraph:
    """Collects tasks. They may depend on futures, and on the tasks of a source graph.

    A task that takes a stamped value gives one, and fails if its arguments' stamps differ.
    """

    def __init__(self, source: HighLevelGraph | None = None) -> None:
        self._token, self._source = (
            uuid4().hex,
            HighLevelGraph({}, {}) if source is None else source,
        )
        self._tasks: dict[Any, Any] = {}
        self._homes: dict[Any, Sequence[str]] = {}

    def add(self, work: Any, *arguments: Any, home: Sequence[str] = ()) -> TaskRef:
        """`home` names the workers on which the task should run for as long as they live."""
        key = self._new_key(work.__name__.strip("_"))
        self._tasks[key] = Task(key, call_stamped, work, *arguments)
        if home:
            self._homes[key] = list(home)
        return TaskRef(key)

    def without_stamp(self, value: TaskRef) -> TaskRef:
        key = self._new_key("unstamped")
        self._tasks[key] = Task(key, unstamped, value)
        return TaskRef(key)

    def hold(self, value: Any) -> TaskRef:
        key = self._new_key("queries")
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def start(self, client: Client, results: Any) -> Any:
        """A future for a task, or nested lists of futures for nested lists of tasks."""
        return client.get(self._layers(), _keys_of(results), sync=False)

    def arrays(
        self, client: Client, blocks: list[TaskRef], lengths: Sequence[float], likes: list[Array]
    ) -> list[da.Array]:
        """Each block is a list of arrays, whose types and shapes are those of `likes`."""
        blocks = [self.without_stamp(block) for block in blocks]
        layers = self._layers()
        if is_our_own(client):
            relayed = TaskGraph()
            relay = _Relay(client, layers)
            blocks = [relayed.add(relay.fetch, block.key) for block in blocks]
            layers = relayed._layers()
        arrays = []
        for at, like in enumerate(likes):
            name = f"answers-{uuid4().hex}"
            keys = [(name, number, *[0] * (like.ndim - 1)) for number in range(len(blocks))]
            tasks = {
                key: Task(key, getitem, each, at) for key, each in zip(keys, blocks, strict=True)
            }
            graph = HighLevelGraph(
                {**layers.layers, name: tasks}, {**layers.dependencies, name: set(layers.layers)}
            )
            chunks = (tuple(lengths), *((size,) for size in like.shape[1:]))
            arrays.append(_Answers(graph, name, chunks, meta=like))
        return arrays

    def _new_key(self, name: str) -> tuple[str, int]:
        return f"{name}-{self._token}", len(self._tasks)

    def _layers(self) -> HighLevelGraph:
        # Unasked, Dask would rather copy a shard to another worker than let tasks queue for it.
        hints = {"workers": self._homes.get, "allow_other_workers": True} if self._homes else None
        layer = MaterializedLayer(self._tasks, annotations=hints)
        source = self._source
        return HighLevelGraph(
            {**source.layers, self._token: layer},
            {**source.dependencies, self._token: set(source.layers)},
        )


def _keys_of(tasks: Any) -> Any:
    return [_keys_of(each) for each in tasks] if isinstance(tasks, list) else tasks.key


class _Answers(da.Array):
    @staticmethod
    def __dask_optimize__(graph: HighLevelGraph, keys: Any, **_: Any) -> HighLevelGraph:
        """Without the fusing of tasks, which would lose their homes."""
        return graph.cull(set(flatten(keys)))


@dataclass(frozen=True)
class _Relay:
    """Our own cluster is not Dask's default, so the scheduler that is asks it for each block."""

    client: Client
    layers: HighLevelGraph

    def fetch(self, key: Any) -> Any:
        return self.client.get(self.layers.cull({key}), key)


def finished(client: Client, jobs: Iterable[tuple[TaskGraph, TaskRef]]) -> Iterator[Future]:
    """Run jobs in order, with enough under way to keep the workers busy and no more."""
    most = 4 + 2 * sum(client.nthreads().values())
    running: deque[Future] = deque()
    for graph, result in jobs:
        running.append(graph.start(client, result))
        if len(running) > most:
            yield _awaited(running.popleft())
    while running:
        yield _awaited(running.popleft())


def _awaited(future: Future) -> Future:
    if future.exception() is not None:
        future.result()
    return future
