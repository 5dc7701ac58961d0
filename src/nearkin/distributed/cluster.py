"""Finds the user's Dask cluster, or starts an internal one on this machine, and submits tasks."""

import logging
import threading
from collections.abc import Iterable
from typing import Any

import dask
from distributed import Client, Future, LocalCluster, system
from distributed.system_monitor import SystemMonitor

from nearkin._jit.threads import thread_count
from nearkin.distributed.worker_warnings import mark_as_client

LOOPBACK_ONLY: dict[str, Any] = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    # Dask serves its health checks over HTTP even without a dashboard.
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,  # a task's error is raised, and need not be printed too
}

# Dask measures a worker by its whole process, which here is the user's. A worker that paused for
# the user's own memory would never resume, so this one counts only the data that it holds.
_IGNORE_PROCESS_MEMORY = {
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.spill": False,
}
_MIN_MEMORY_SHARE = 0.1

_internal: list[Client] = []  # holds the client of the internal cluster, once that has started
_starting = threading.Lock()


def current_client() -> Client:
    """Return the user's current client, or else start or reuse the internal cluster's."""
    try:
        return Client.current()
    except ValueError:
        with _starting:
            if not _internal or _internal[0].status != "running":
                _internal[:] = [Client(local_cluster(None), set_as_default=False)]
            return _internal[0]


def is_internal(client: Client) -> bool:
    """Return whether `client` belongs to the cluster that nearkin started by itself."""
    return client in _internal


def local_cluster(n_jobs: int | None) -> LocalCluster:
    """Start a cluster with one threaded worker inside this process.

    Threads are enough because the kernels release the GIL. Without subprocesses, the user's script
    needs no ``if __name__ == "__main__"`` guard.
    """
    free = system.MEMORY_LIMIT - SystemMonitor().get_process_memory()
    with dask.config.set(_IGNORE_PROCESS_MEMORY):
        return LocalCluster(
            n_workers=1,
            threads_per_worker=thread_count(n_jobs),
            processes=False,
            memory_limit=max(free, int(_MIN_MEMORY_SHARE * system.MEMORY_LIMIT)),
            **LOOPBACK_ONLY,
        )


def last_worker_loss(client: Client) -> float | None:
    """Return the time at which the cluster last lost a worker with its data, or None."""
    # The events themselves cannot be sent: they hold the scheduler's own objects.
    return client.run_on_scheduler(_last_loss)


def _last_loss(dask_scheduler: Any) -> float | None:
    times = [
        time
        for time, event in dask_scheduler.get_events("all")
        if event.get("action") == "remove-worker" and not event.get("expected")
    ]
    return max(times, default=None)


def submit(client: Client, work: Any, *arguments: Any, **keywords: Any) -> Future:
    """Submit one task. Its arguments are not hashed, since that would read all their data."""
    mark_as_client()
    return client.submit(work, *arguments, pure=False, **keywords)


def wait_for(future: Future) -> Future:
    """Return `future` once it has finished, or raise its error. Its result stays on the worker."""
    if future.exception() is not None:
        future.result()
    return future


def gather_in_order(client: Client, futures: Iterable[Future]) -> list[Any]:
    """Return the results of `futures`.

    If several failed, the error of the first in the list is raised, so that it names the first bad
    row.
    """
    return client.gather([wait_for(future) for future in futures])


def gather_map(client: Client, work: Any, futures: list[Future], **shared: Any) -> list[Any]:
    """Call `work` on the result of each future, on the workers, and return what it returns."""
    return gather_in_order(client, client.map(work, futures, pure=False, **shared))
