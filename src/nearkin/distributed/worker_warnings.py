"""Sends the warnings of nearkin's tasks to the client, since nobody reads a worker's log."""

import os
import pickle
import threading
import warnings
from contextlib import suppress
from typing import Any

from distributed import get_worker

from nearkin._exceptions import NearkinWarning

_configured_processes: set[int] = set()
_configuring = threading.Lock()


def mark_as_client() -> None:
    """Mark this process as a client's, so that a worker inside it warns the user directly."""
    _configured_processes.add(os.getpid())


def forward_warnings() -> None:
    """Make this worker's process send each later `NearkinWarning` to the clients too.

    `warnings.catch_warnings` around a task would be unsafe, since a worker has several threads.
    """
    with _configuring:
        if os.getpid() in _configured_processes:
            return
        _configured_processes.add(os.getpid())
        show = warnings.showwarning

        def forward(message: Any, category: type[Warning], *location: Any, **more: Any) -> None:
            if issubclass(category, NearkinWarning):
                event = {"message": pickle.dumps(message), "category": pickle.dumps(category)}
                with suppress(ValueError):  # outside a task there is no worker
                    get_worker().log_event("warn", event)  # as `distributed.warn` does
            show(message, category, *location, **more)

        warnings.showwarning = forward
        warnings.simplefilter("always", NearkinWarning)  # the client drops repeats
