"""Lets threads share a model: a reader sees it before a change or after it, never between.

All that a model knows is in its attribute dictionary. A writer changes a copy of that dictionary,
and then puts it in place with one assignment. A reader keeps the dictionary that it began with, so
it takes no lock and never waits. This holds as long as writers assign new attributes, and never
change an attribute's value in place.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

Model = TypeVar("Model")
Method = TypeVar("Method", bound=Callable[..., Any])

# The lock of each model that is being changed. Locks are kept here since they cannot be pickled,
# and by process, so that a forked child does not wait for a thread that it does not have.
_WRITE_LOCKS: dict[tuple[int, int], threading.Lock] = {}


def snapshot(model: Model) -> Model:
    """The model as it is now. Later changes to the model do not reach it."""
    view = object.__new__(type(model))
    view.__dict__ = model.__dict__
    return view


def on_snapshot(method: Method) -> Method:
    """Decorate a method that only reads the model."""

    @wraps(method)
    def read(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        return method(snapshot(model), *args, **kwargs)

    return cast(Method, read)


def atomic_update(method: Method) -> Method:
    """Decorate a method that changes the model. If it fails, the model stays as it was."""
    return _on_draft(method, keeps_failed_draft=False)


def atomic_fit(method: Method) -> Method:
    """Decorate `fit`, which first drops the earlier fit. If it fails, the model is unfitted."""
    return _on_draft(method, keeps_failed_draft=True)


def _on_draft(method: Method, keeps_failed_draft: bool) -> Method:
    @wraps(method)
    def write(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _write_lock(model):
            draft = snapshot(model)
            draft.__dict__ = dict(model.__dict__)
            try:
                result = method(draft, *args, **kwargs)
            except BaseException:
                if keeps_failed_draft:
                    model.__dict__ = draft.__dict__
                raise
            model.__dict__ = draft.__dict__
        return model if result is draft else result

    return cast(Method, write)


@contextmanager
def _write_lock(model: Any) -> Iterator[None]:
    key, own = (os.getpid(), id(model)), threading.Lock()
    with own:
        try:
            while (holder := _WRITE_LOCKS.setdefault(key, own)) is not own:
                with holder:  # waits until that writer is done
                    pass
            yield
        finally:
            if _WRITE_LOCKS.get(key) is own:
                del _WRITE_LOCKS[key]
