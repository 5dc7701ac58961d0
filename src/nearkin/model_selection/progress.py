"""Lets whoever started a long fit hear how far it is. Without a listener it does nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[float], None]  # takes the share of the work that is done

_listener: ContextVar[Listener] = ContextVar("listener", default=lambda done: None)


@contextmanager
def callback(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def step(number: int, count: int) -> Iterator[None]:
    """One of `count` equal steps, numbered from 0. Steps within it divide its share."""
    outer = _listener.get()
    with callback(lambda done: outer((number + done) / count)):
        yield
    outer((number + 1) / count)
