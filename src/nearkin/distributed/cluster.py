"""Which cluster does the work: the user's, or else one of our own on this machine."""

import logging
import threading
from collections.abc import Iterable
from typing import Any

from distributed import Client, Future, LocalCluster

from nearkin._jit.threads import thread_count

LOOPBACK_ONLY: dict[str, Any] = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    # Dask serves its health checks over HTTP even without a dashboard.
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,  # a task's error is raised, and need not be printed too
}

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
    return LocalCluster(
        n_workers=1, threads_per_worker=thread_count(n_jobs), processes=False, **LOOPBACK_ONLY
    )


def submit(client: Client, work: Any, *arguments: Any) -> Future:
    """Arguments are not hashed, which would read all that they hold."""
    return client.submit(work, *arguments, pure=False)


def in_order(client: Client, futures: Iterable[Future]) -> list[Any]:
    """The results. Of several errors the earliest task's is raised, so it names the first row."""
    futures = list(futures)
    for future in futures:
        if future.exception() is not None:
            future.result()
    return client.gather(futures)
