"""Which cluster does the work: the user's, or else one of our own on this machine."""

import logging
import threading
from collections.abc import Iterable
from typing import Any

import dask
from distributed import Client, Future, LocalCluster, system
from distributed.system_monitor import SystemMonitor

from nearkin._jit.threads import thread_count
from nearkin.distributed.worker_warnings import keep_warnings_here

LOOPBACK_ONLY: dict[str, Any] = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    # Dask serves its health checks over HTTP even without a dashboard.
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,  # a task's error is raised, and need not be printed too
}

# Dask measures a worker by its whole process, which here is the user's. A worker that paused for
# the user's own memory would never resume, so ours counts only the data that it holds.
_IGNORE_PROCESS_MEMORY = {
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.spill": False,
}
_MIN_MEMORY_SHARE = 0.1

_own: list[Client] = []
_starting = threading.Lock()


def current_client() -> Client:
    try:
        return Client.current()
    except ValueError:
        with _starting:
            if not _own or _own[0].status != "running":
                _own[:] = [Client(local_cluster(None), set_as_default=False)]
            return _own[0]


def is_our_own(client: Client) -> bool:
    return client in _own


def local_cluster(n_jobs: int | None) -> LocalCluster:
    """One worker inside this process, since kernels need no GIL and a script then no main guard."""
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
    """When the cluster last lost a worker that had not handed over its data."""
    # The events themselves cannot be sent: they hold the scheduler's own objects.
    return client.run_on_scheduler(_last_loss)


def _last_loss(dask_scheduler: Any) -> float | None:
    times = [
        time
        for time, event in dask_scheduler.get_events("all")
        if event.get("action") == "remove-worker" and not event.get("expected")
    ]
    return max(times, default=None)


def submit(client: Client, work: Any, *arguments: Any) -> Future:
    """Arguments are not hashed, which would read all that they hold."""
    keep_warnings_here()
    return client.submit(work, *arguments, pure=False)


def in_order(client: Client, futures: Iterable[Future]) -> list[Any]:
    """The results. Of several errors the earliest task's is raised, so it names the first row."""
    futures = list(futures)
    for future in futures:
        if future.exception() is not None:
            future.result()
    return client.gather(futures)
