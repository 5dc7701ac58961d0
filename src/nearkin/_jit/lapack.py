"""Cholesky factors and inverses that release the GIL, so that threads can share the work.

SciPy's Python wrappers of LAPACK hold the GIL. Its Cython functions do not, and ctypes calls those.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from nearkin._typing import Array


@cache
def _function(name: str, n_arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _in_place(name: str, matrix: Array, *flags: bytes) -> Array:
    """Run a routine on the lower triangle, which to LAPACK is the upper one of the transpose."""
    assert matrix.flags.c_contiguous
    prefix = {np.float32: "s", np.float64: "d"}[matrix.dtype.type]
    size, stride, info = ctypes.c_int(len(matrix)), ctypes.c_int(matrix.shape[1]), ctypes.c_int()
    size_at, stride_at, info_at = map(ctypes.byref, (size, stride, info))
    arguments = b"U", *flags, size_at, matrix.ctypes.data, stride_at, info_at
    _function(prefix + name, len(arguments))(*arguments)
    if info.value:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return matrix[:, : len(matrix)]


def cholesky(matrix: Array) -> Array:
    """Overwrite the lower triangle with its Cholesky factor. Spare columns may follow it."""
    return _in_place("potrf", matrix)


def inverse_factor(matrix: Array) -> Array:
    """Return the triangular R for which R'R is the inverse of `matrix`, which is overwritten."""
    cholesky(matrix)
    return invert_triangle(matrix)


def invert_triangle(factor: Array) -> Array:
    """Return the inverse of the lower triangle of `factor`, which is overwritten."""
    inverse = _in_place("trtri", factor, b"N")
    inverse *= np.tri(len(inverse), dtype=bool)
    return inverse
