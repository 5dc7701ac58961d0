"""What the machine can do at most, to hold the other figures against: python -m benchmarks.limits

The 8-bit rates are those of the scan's own tiles on codes that never leave the fastest cache.
"""

import time

import numba
import numpy as np

from benchmarks.harness import THREADS, describe_machine
from nearkin._jit.compile import aligned_zeros
from nearkin._jit.cpu_dispatch import available_backends
from nearkin._jit.int8_tiles import TILE_QUERIES, TILE_ROWS, abs_diff_sum_tile, dot_tile
from nearkin._jit.threads import run

COLUMNS, REPEATS = 256, 200_000


@numba.njit(nogil=True)
def products(backend, rows, queries, members, totals):
    for _ in range(REPEATS):
        dot_tile(backend, rows, 0, queries, members, 0, queries.shape[1], totals, True)
        members[0] ^= 1  # or the compiler would do the work only once


@numba.njit(nogil=True)
def diffs(backend, rows, queries, members, totals):
    for repeat in range(REPEATS):
        abs_diff_sum_tile(backend, rows, 0, queries, members, 0, queries.shape[1], totals, False)
        queries[0, 0] = totals[repeat % TILE_QUERIES, repeat % TILE_ROWS]


def best_time(work, tasks):
    times = []
    for _ in range(8):
        start = time.perf_counter()
        run(work, tasks, THREADS)
        times.append(time.perf_counter() - start)
    return min(times)


def tile_rate(loop, word):
    words = COLUMNS // np.dtype(word).itemsize

    def work(_):
        rows, queries = (
            aligned_zeros((words + 1, TILE_ROWS), word),
            np.ones((TILE_QUERIES, words), word),
        )
        totals = aligned_zeros((TILE_QUERIES, TILE_ROWS), np.int32)
        loop(available_backends()[0], rows, queries, np.arange(TILE_QUERIES), totals)

    return THREADS * REPEATS * TILE_QUERIES * TILE_ROWS * COLUMNS / best_time(work, range(THREADS))


if __name__ == "__main__":
    describe_machine(["numba"])
    print(f"8-bit products: {tile_rate(products, np.int32) / 1e9:.0f} billion a second")
    print(f"8-bit gaps: {tile_rate(diffs, np.int64) / 1e9:.0f} billion a second")
    parts = np.ones((THREADS, 1 << 26), np.int64)
    print(f"reading memory: {parts.nbytes / best_time(np.max, parts) / 1e9:.0f} GB a second")
