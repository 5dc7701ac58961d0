"""Runs kernels side by side on plain Python threads.

Numba's own thread pools do not survive a fork or calls from several threads. Here threads live
for one call only and the calling thread works too, so there is no state to go wrong, and Ctrl-C is
seen as soon as a task ends or reaches a `checkpoint`.
"""

import math
import numbers
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_worker = threading.local()
_BEFORE_ALL_TASKS = -1  # the position of an interruption
_CGROUP = Path("/sys/fs/cgroup")


class _Abandoned(Exception):
    """Ends a task whose result nobody waits for any more."""


@cache
def _usable_cores() -> int:
    """What `joblib.cpu_count` gives, without the time that importing joblib takes."""
    limits = [os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    if (asked := os.environ.get("LOKY_MAX_CPU_COUNT", "").strip()).isdecimal():
        limits.append(int(asked))
    # A container's quota, in cgroups 2 and 1. Where there is none, they say "max" and -1.
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            text = " ".join((_CGROUP / name).read_text() for name in names)
            quota, period = map(int, text.split())
            if quota > 0 and period > 0:
                limits.append(math.ceil(quota / period))
    return max(1, min(limits))


def thread_count(n_jobs: int | None) -> int:
    """The number of threads that `n_jobs` asks for: None is all that are free, -1 is all."""
    if n_jobs is None:
        # joblib sets this variable in its workers, to share the cores among them.
        limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        if limit.isdecimal() and int(limit) > 0:
            return min(int(limit), _usable_cores())
        return _usable_cores()
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, _usable_cores() + 1 + int(n_jobs))


def chunk_slices(count: int, longest: int, threads: int = 1, multiple: int = 1) -> list[slice]:
    """Cut range(count) into near-equal slices of about `longest` at most, some for each thread."""
    if count == 0:
        return []
    pieces = -(-count // (max(1, longest) * threads)) * threads
    length = -(-count // (pieces * multiple)) * multiple
    return [slice(start, min(count, start + length)) for start in range(0, count, length)]


def checkpoint() -> None:
    """Call between the steps of a long task, so that it ends soon after Ctrl-C or a failure."""
    failures = getattr(_worker, "failures", None)
    if failures and any(position < _worker.position for position, _ in failures):
        raise _Abandoned


def run(work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    """Return ``[work(task) for task in tasks]``, computed on up to `threads` threads.

    It raises what that loop would. So an error ends only the later tasks, and Ctrl-C ends all.
    """
    is_nested = getattr(_worker, "failures", None) is not None
    if threads == 1 or len(tasks) <= 1 or is_nested:
        return [_after_checkpoint(work, task) for task in tasks]

    results: list[Any] = [None] * len(tasks)
    failures: list[tuple[int, BaseException]] = []
    pending, lock = iter(range(len(tasks))), threading.Lock()

    def next_task() -> int | None:
        with lock:
            return next(pending, None)

    def drain() -> None:
        _worker.failures, _worker.position = failures, _BEFORE_ALL_TASKS
        try:
            while (position := next_task()) is not None:
                _worker.position = position
                results[position] = _after_checkpoint(work, tasks[position])
        except BaseException as failure:
            is_error = isinstance(failure, Exception)
            failures.append((_worker.position if is_error else _BEFORE_ALL_TASKS, failure))
        finally:
            _worker.failures = None

    helpers = [threading.Thread(target=drain) for _ in range(min(threads, len(tasks)) - 1)]
    try:
        for helper in helpers:
            helper.start()
        drain()
        for helper in helpers:
            helper.join()
    except BaseException as interruption:
        failures.append((_BEFORE_ALL_TASKS, interruption))
        raise
    if failures:
        raise min(failures, key=lambda failure: failure[0])[1]
    return results


def _after_checkpoint(work: Callable[[Task], Result], task: Task) -> Result:
    checkpoint()
    return work(task)
