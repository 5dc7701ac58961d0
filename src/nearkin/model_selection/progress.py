"""Reports the progress of a long fit to a callback, and to the logger "nearkin"."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[float], None]  # takes the fraction of the work that is done

_SECONDS_BETWEEN_RECORDS = 10.0  # unless a further tenth is done before that

_logger = logging.getLogger("nearkin")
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
def logged() -> Iterator[None]:
    """Log the progress of the enclosed fit at the level INFO: each tenth, and its end."""
    outer, start = _listener.get(), time.monotonic()
    last_tenth, last_time = 0, start

    def log(done: float) -> None:
        nonlocal last_tenth, last_time
        outer(done)
        now, tenth = time.monotonic(), int(10 * done)
        if done < 1 and (tenth > last_tenth or now - last_time >= _SECONDS_BETWEEN_RECORDS):
            last_tenth, last_time = tenth, now
            _logger.info("Fitting: %d%% done after %.1f s", 100 * done, now - start)

    with callback(log):
        yield
    _logger.info("Fitted in %.1f s", time.monotonic() - start)


@contextmanager
def step(number: int, count: int) -> Iterator[None]:
    """Mark the enclosed work as step `number`, counted from 0, of `count` equal steps.

    Steps may be nested. The inner ones then divide the outer one's fraction among them.
    """
    outer = _listener.get()
    with callback(lambda done: outer((number + done) / count)):
        yield
    outer((number + 1) / count)
