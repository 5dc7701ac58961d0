"""All compile policy: the decorators that turn Python functions into kernels.

Kernels release the GIL, so that `nearkin._jit.threads` can run them side by side, and use strict
IEEE arithmetic, so that every CPU gives the same bits. They do not allocate: the caller hands in
outputs and scratch arrays. That lets Numba drop reference counting, which otherwise costs atomic
operations in inner loops and much of the compile time.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

from nearkin._base import Array
from nearkin._jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED = {**_OPTIONS, "forceinline": True}


def kernel(function: Function) -> Function:
    """Compile an entry point on its first call from Python, and cache the result on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Let kernels use a function, compiled into each place that calls it."""
    return cast(Function, register_jitable(**_INLINED)(function))


def routine(function: Function) -> Function:
    """Let kernels call a function that is too long or too rare to inline."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def specialises(generic: Callable[..., Any]) -> Callable[[Function], Function]:
    """Register a chooser that takes Numba types and returns the code of `generic` for them."""
    return cast(
        Callable[[Function], Function], overload(generic, jit_options=_INLINED, strict=False)
    )


def read_only(array: Array) -> Array:
    """A view that cannot be written.

    Numba compiles anew for read-only arrays, so data that may come from a user or a memory map
    always goes to a kernel this way.
    """
    view = array.view()
    view.flags.writeable = False
    return view
