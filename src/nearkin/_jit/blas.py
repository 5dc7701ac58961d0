"""Keeps BLAS and LAPACK to one thread, except in calls that are large enough to gain from more.

BLAS threads wait for each other by spinning. When other processes fill the cores, a small call then
takes many times as long as it does on one thread.

The number of BLAS threads is usually one setting for the whole process. So only one of our threads
changes it at a time, and that thread puts it back.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, NamedTuple, TypeVar, cast

from nearkin._jit.threads import thread_count

Method = TypeVar("Method", bound=Callable[..., Any])

MIN_THREADED_FLOPS = 4e9  # about a tenth of a second on one core

_setting_lock = threading.RLock()
_this_thread = threading.local()


class _Budget(NamedTuple):
    """The limits on the threads of a large BLAS call."""

    n_jobs: int | None
    users_limit: int  # the setting before any change of ours


def _libraries() -> Any:
    # SciPy has a BLAS of its own, which can be found only once it is loaded.
    return _loaded_libraries("scipy.linalg" in sys.modules)


@cache
def _loaded_libraries(has_scipy: bool) -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas(n_jobs: int | None = 1) -> Iterator[None]:
    """Run BLAS on one thread. A `large_blas_call` inside may use as many as `n_jobs` allows."""
    if not _setting_lock.acquire(blocking=False):  # another thread has set the limit
        yield
        return
    outer = getattr(_this_thread, "budget", None)
    try:
        counts = (library["num_threads"] for library in _libraries().info())
        _this_thread.budget = outer or _Budget(n_jobs, min(counts, default=1))
        with _libraries().limit(limits=1):
            yield
    finally:
        _this_thread.budget = outer
        _setting_lock.release()


def with_limited_blas(method: Method) -> Method:
    """Decorate a method of an estimator, so that it runs in `limit_blas` with its `n_jobs`."""

    @wraps(method)
    def limited(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        with limit_blas(getattr(model, "n_jobs", 1)):
            return method(model, *args, **kwargs)

    return cast(Method, limited)


@contextmanager
def large_blas_call(flops: float) -> Iterator[None]:
    """Inside `limit_blas`, allow more threads if calls of this many operations gain from them."""
    budget = getattr(_this_thread, "budget", None)
    if budget is None or flops < MIN_THREADED_FLOPS:
        yield
        return
    with _libraries().limit(limits=min(thread_count(budget.n_jobs), budget.users_limit)):
        yield
