"""All compile policy: the decorators that turn Python functions into kernels.

Kernels release the GIL, so that `nearkin._jit.threads` can run them side by side, and use strict
IEEE arithmetic, so that every CPU gives the same bits. They do not allocate: the caller hands in
outputs and scratch arrays. That lets Numba drop reference counting, which otherwise costs atomic
operations in inner loops and much of the compile time.
"""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import typeof_impl

from nearkin._jit.cache import KernelCache
from nearkin._jit.callees import define_callee
from nearkin._typing import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# A callee would take an option that is not set from whichever caller came first.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "_nrt": False, "no_cfunc_wrapper": True}


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """LLVM calls back into Python, where a KeyboardInterrupt is lost and spoils the compile."""
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return
    caught = []
    signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if caught:
            usual(*caught[0])


def kernel(function: Function) -> Function:
    """Compile an entry point on its first call from Python, and cache the result on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = KernelCache(function)
        dispatcher.compile = _ctrl_c_deferred()(dispatcher.compile)
    return cast(Function, dispatcher)


def users_kernel(function: Function) -> Function:
    """An entry point that takes a user's compiled function, which may allocate. Never cached."""
    return cast(Function, numba.njit(nogil=True)(function))


def inlined(function: Function) -> Function:
    """Let kernels call a function, which is inlined at each call."""
    define_callee(function, lambda *_: function, forceinline=True, **_OPTIONS)
    return function


def routine(function: Function) -> Function:
    """Let kernels call a function that is too long or too rare to inline."""
    define_callee(function, lambda *_: function, forceinline=False, **_OPTIONS)
    return function


def dispatch_on_first_arg(function: Function) -> Function:
    """In kernels, make ``function(value, ...)`` run the method of that name on `value`.

    `value` is a NamedTuple. The method is chosen by its class at compile time and inlined, and the
    kernel is still cached, which it would not be if it took a function as an argument.
    """

    def method(value: Any, *_: Any) -> Any:
        return getattr(value.instance_class, function.__name__)

    define_callee(function, method, forceinline=True, **_OPTIONS)
    return function


class _Pretyped(tuple[Any, ...]):
    """A NamedTuple's values, with its Numba type."""

    _numba_type_: Any


typeof_impl.register(_Pretyped)(lambda value, _: value._numba_type_)


def pretyped(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """A NamedTuple for many calls of a kernel, which would otherwise work out its type each time.

    That takes some ten microseconds for thirty arrays.
    """
    typed = _Pretyped(values)
    typed._numba_type_ = numba.typeof(values)
    return typed


def read_only(array: Array) -> Array:
    """A view that cannot be written.

    Numba compiles anew for read-only arrays, so data that may come from a user or a memory map
    always goes to a kernel this way.
    """
    view = array.view()
    view.flags.writeable = False
    return view


def padded(count: int, lanes: int) -> int:
    """Return `count` rounded up to whole vectors."""
    return -(-count // lanes) * lanes


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size].view(dtype).reshape(shape)
