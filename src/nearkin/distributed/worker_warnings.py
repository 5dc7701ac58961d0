"""Sends the warnings of nearkin's tasks to the client, since nobody reads a worker's log."""

import os
import pickle
import threading
import warnings
from contextlib import suppress
from typing import Any

from distributed import get_worker

from nearkin._exceptions import NearkinWarning

_settled_processes: set[int] = set()
_settling = threading.Lock()


def keep_warnings_here() -> None:
    """Mark this process as a client's. A worker inside it warns the user directly."""
    _settled_processes.add(os.getpid())


def forward_warnings() -> None:
    """From now on, let this worker's process pass each `NearkinWarning` to the clients too.

    `warnings.catch_warnings` around a task would be unsafe, since a worker has several threads.
    """
    with _settling:
        if os.getpid() in _settled_processes:
            return
        _settled_processes.add(os.getpid())
        show = warnings.showwarning

        def forward(message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
            if issubclass(category, NearkinWarning):
                event = {"message": pickle.dumps(message), "category": pickle.dumps(category)}
                with suppress(ValueError):  # outside a task there is no worker
                    get_worker().log_event("warn", event)  # as `distributed.warn` does
            show(message, category, *place, **more)

        warnings.showwarning = forward
        warnings.simplefilter("always", NearkinWarning)  # the client drops repeats
