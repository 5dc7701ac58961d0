"""Reports the progress of a long fit to a callback. Without a callback it does nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[float], None]  # takes the fraction of the work that is done

_listener: ContextVar[Listener] = ContextVar("listener", default=lambda done: None)


@contextmanager
def callback(listener: Listener) -> Iterator[None]:
    """Within this context, call `listener` with the fraction done each time that a step ends."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def step(number: int, count: int) -> Iterator[None]:
    """Mark the enclosed work as step `number`, counted from 0, of `count` equal steps.

    Steps may be nested. The inner ones then divide the outer one's fraction among them.
    """
    outer = _listener.get()
    with callback(lambda done: outer((number + done) / count)):
        yield
    outer((number + 1) / count)
