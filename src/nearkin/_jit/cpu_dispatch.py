"""Chooses the SIMD backend for this process.

A backend can be released without having run on its CPU, so its tiles are checked against NumPy once
before use.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import config
from numba.core.codegen import get_host_cpu_features

from nearkin._exceptions import warn
from nearkin._jit.compile import kernel
from nearkin._jit.int8_tiles import (
    INSTRUCTIONS,
    TILE_QUERIES,
    TILE_ROWS,
    SimdBackend,
    abs_diff_max_tile,
    abs_diff_sum_tile,
    dot_tile,
    nibble_tile,
    nibble_tile_of_one,
)
from nearkin._typing import Array

_MEMBERS = np.array([3, 0, 5, 1, 4, 2])


def available_backends() -> list[SimdBackend]:
    """The backends that the CPU supports, as Numba sees it, fastest first."""
    listed = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    features = {feature[1:] for feature in listed.split(",") if feature.startswith("+")}
    return [backend() for backend, uses in INSTRUCTIONS.items() if uses.features <= features]


@cache
def best_backend(tile_is_right: Callable[[SimdBackend], bool]) -> SimdBackend:
    """The fastest backend that passes the check."""
    for backend in available_backends():
        if tile_is_right(backend):
            return backend
        warn(
            f"The {type(backend).__name__} vector path gave a wrong result on this CPU, so a "
            "slower one is used. Answers stay exact. Please report this, with the name of the CPU."
        )
    raise RuntimeError("No vector path gives right results on this CPU; use algorithm='brute'.")


def dot_tile_is_right(backend: SimdBackend) -> bool:
    random = np.random.default_rng(0)
    queries = random.integers(0, 256, (TILE_QUERIES, 12), dtype=np.uint8)
    rows = random.integers(-20, 21, (TILE_ROWS, 12), dtype=np.int8)
    starts = random.integers(0, 1000, (1, TILE_ROWS), dtype=np.int32)
    totals = np.empty((TILE_QUERIES, TILE_ROWS), np.int32)
    row_words = np.ascontiguousarray(np.vstack([starts, _words(rows, np.int32)]))
    dot_twice(backend, row_words, queries.view(np.int32), _MEMBERS, totals)
    return np.array_equal(totals, 2 * (queries[_MEMBERS].astype(int) @ rows.T + starts))


def dot_and_nibble_tiles_are_right(backend: SimdBackend) -> bool:
    random = np.random.default_rng(0)
    queries = random.integers(-127, 128, (TILE_QUERIES, 24), dtype=np.int8)
    rows = random.integers(0, 16, (TILE_ROWS, 3, 2, 4), dtype=np.uint8)
    words = _words((rows[:, :, 0] + 16 * rows[:, :, 1]).reshape(TILE_ROWS, -1), np.int32)
    totals = np.empty((TILE_QUERIES, TILE_ROWS), np.int32)
    dot_nibbles(backend, words, queries.view(np.int32), _MEMBERS, totals)
    expected = queries[_MEMBERS].astype(int) @ rows.reshape(TILE_ROWS, -1).T
    expected[0] *= 2
    return np.array_equal(totals, expected) and dot_tile_is_right(backend)


def abs_diff_tiles_are_right(backend: SimdBackend) -> bool:
    random = np.random.default_rng(0)
    queries = random.integers(0, 256, (TILE_QUERIES, 24), dtype=np.uint8)
    rows = random.integers(0, 256, (TILE_ROWS, 24), dtype=np.uint8)
    sums, largest = np.empty((2, TILE_QUERIES, TILE_ROWS), np.int32)
    sum_and_max_diffs(
        backend, _words(rows, np.int64), queries.view(np.int64), _MEMBERS, sums, largest
    )
    diffs = np.abs(queries[_MEMBERS, None].astype(int) - rows)
    return np.array_equal(sums, diffs.sum(axis=2)) and np.array_equal(largest, diffs.max(axis=2))


def _words(codes: Array, dtype: type) -> Array:
    return np.ascontiguousarray(codes.view(dtype).T)


@kernel
def dot_twice(
    backend: SimdBackend, rows: Array, queries: Array, members: Array, totals: Array
) -> None:
    for repeat in range(2):
        dot_tile(backend, rows, 0, queries, members, 0, queries.shape[1], totals, repeat > 0)


@kernel
def dot_nibbles(
    backend: SimdBackend, rows: Array, queries: Array, members: Array, totals: Array
) -> None:
    nibble_tile(backend, rows, 0, queries, members, 0, len(rows), totals, False)
    nibble_tile_of_one(backend, rows, 0, queries, members, 0, len(rows), totals, True)


@kernel
def sum_and_max_diffs(
    backend: SimdBackend, rows: Array, queries: Array, members: Array, sums: Array, largest: Array
) -> None:
    abs_diff_sum_tile(backend, rows, 0, queries, members, 0, queries.shape[1], sums, False)
    abs_diff_max_tile(backend, rows, 0, queries, members, 0, queries.shape[1], largest, False)
