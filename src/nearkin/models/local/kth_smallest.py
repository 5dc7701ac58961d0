"""Finds each query's k-th smallest distance by counting.

One pass counts the values up to a guess, and notes the nearest value on either side of it. Those
tighten a bracket around the answer. A pass is fully vectorised and moves no data. The queries of a
tile lie close together, so the previous query's answer is a good first guess, and a few passes are
several times faster than a partition.
"""

import math

import numpy as np

from nearkin._jit.compile import inlined, kernel, read_only, routine
from nearkin._jit.simd import lane, load, where, zeros
from nearkin._typing import Floats

_LANES = 16
_MIN_LENGTH_TO_COUNT = 256  # for fewer values, np.partition is as fast
_MAX_PASSES = 16


def kth_smallest(distances: Floats, k: int) -> Floats:
    """Return the k-th smallest value in each row of `distances`, where k counts from 1."""
    found = np.full(len(distances), np.nan)
    if distances.shape[1] >= _MIN_LENGTH_TO_COUNT:
        _count_to_kth(read_only(np.ascontiguousarray(distances)), k, found)
    if (is_unsolved := np.isnan(found)).any():
        found[is_unsolved] = np.partition(distances[is_unsolved], k - 1)[:, k - 1]
    return found


@kernel
def _count_to_kth(distances: Floats, k: int, found: Floats) -> None:
    """Write each query's answer to `found`, or NaN if it would take too many passes."""
    guess = distances[0, k - 1]
    for query in range(len(distances)):
        found[query] = count_to_kth(distances[query], k, guess, _MAX_PASSES)
        if not math.isnan(found[query]):
            guess = found[query]


@routine
def count_to_kth(values: Floats, k: int, guess: float, max_passes: int) -> float:
    """Return the k-th smallest of values that are not negative, or NaN after `max_passes`."""
    low, n_below, high, n_up_to = 0.0, 0.0, math.inf, float(len(values))
    last_guess = last_count = 0.0
    for _ in range(max_passes):
        count, below, above = _count_up_to(values, guess)
        if count >= k:
            high, n_up_to = below, count
        else:
            low, n_below = above, count
        if low == high or k - 1 <= count <= k:
            return high if count >= k else low
        # The secant through the last two passes, or else through the ends of the bracket.
        step = (k - 0.5 - count) * (guess - last_guess) / (count - last_count)
        last_guess, last_count, guess = guess, count, guess + step
        if not low <= guess < high:
            guess = low + (high - low) * (k - 0.5 - n_below) / (n_up_to - n_below)
        if not low <= guess < high:
            guess = low
    return math.nan


@inlined
def _count_up_to(row_values: Floats, guess: float) -> tuple[float, float, float]:
    """Return how many values are at most `guess`, the largest of those, and the next larger one."""
    counts = belows = zeros(np.float64, _LANES)
    aboves, in_vectors = counts + math.inf, len(row_values) - len(row_values) % _LANES
    for first in range(0, in_vectors, _LANES):
        values = load(row_values, first, _LANES)
        is_above = values > guess
        counts += where(is_above, 0.0, 1.0)
        belows = max(belows, where(is_above, 0.0, values))
        aboves = min(aboves, where(is_above, values, math.inf))
    count, below, above = 0.0, 0.0, math.inf
    for at in range(_LANES):
        count += lane(counts, at)
        below, above = max(below, lane(belows, at)), min(above, lane(aboves, at))
    for value in row_values[in_vectors:]:
        if value > guess:
            above = min(above, value)
        else:
            count, below = count + 1, max(below, value)
    return count, below, above
