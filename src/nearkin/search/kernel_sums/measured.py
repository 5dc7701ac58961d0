"""Kernel sums over the distances that a `Searcher` measures, which serves any distance.

An index that can rule rows out is asked only for those that are near enough to count. With the
nearest row's term as a lower bound of the sum, the rest add up to less than its rounding.
"""

import math

import numpy as np

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Floats, Positions
from nearkin.search.kernel_sums.kernels import (
    EPANECHNIKOV,
    EXPONENTIAL,
    GAUSSIAN,
    LINEAR,
    ROUNDING,
    TOPHAT,
    is_compact,
    reach,
)
from nearkin.search.searcher import Searcher

_PAIRS_AT_ONCE = 1 << 20


@np.errstate(divide="ignore", over="ignore")
def measured_log_sums(
    searcher: Searcher, weights: Floats, kind: int, bandwidth: float, queries: Floats
) -> Floats:
    """Return the logarithm of each query's sum. `weights` has one for each row."""
    out = np.empty(len(queries))
    if searcher.algorithm == "brute":
        log_weights = np.log(weights)
        for batch in chunk_slices(len(queries), _PAIRS_AT_ONCE // searcher.n_rows):
            logs = _log_kernel(kind, searcher.distances(queries[batch]), bandwidth) + log_weights
            out[batch] = _log_sums(logs.ravel(), np.arange(0, logs.size + 1, searcher.n_rows))
        return out

    radii: Floats | float = bandwidth
    if not is_compact(kind):
        distances, rows = searcher.nearest(queries, 1)
        least = _log_kernel(kind, distances, bandwidth) + np.log(weights[rows])
        farthest = reach(kind, math.log(weights.sum() / ROUNDING) - least) * bandwidth
        radii = np.maximum(farthest, distances)[:, 0]
    log_weights = np.log(group_weights(searcher, weights))
    for batch, hits in searcher.groups_within(queries, radii, None):
        logs = _log_kernel(kind, hits.distances, bandwidth) + log_weights[hits.rows]
        out[batch] = _log_sums(logs, hits.offsets)
    return out


def group_weights(searcher: Searcher, weights: Floats) -> Floats:
    """The weight of each row that the index holds, which may stand for its duplicates."""
    if searcher.group_of is None:
        return weights
    return np.bincount(searcher.group_of, weights).astype(np.float64, copy=False)


def _log_kernel(kind: int, distances: Floats, bandwidth: float) -> Floats:
    scaled = distances / bandwidth
    if kind == GAUSSIAN:
        return -0.5 * scaled * scaled
    if kind == EXPONENTIAL:
        return -scaled
    if kind == TOPHAT:
        return np.where(distances < bandwidth, 0.0, -np.inf)
    rest = np.maximum(1 - scaled, 0)
    if kind == LINEAR:
        return np.log(rest)
    return np.log(rest * (2 - rest) if kind == EPANECHNIKOV else np.sin(math.pi / 2 * rest))


def _log_sums(logs: Floats, offsets: Positions) -> Floats:
    """Log-sum-exp of each run of `logs`, shifted by its largest. An empty run gives -inf."""
    counts = np.diff(offsets)
    out, is_filled = np.full(len(counts), -np.inf), counts > 0
    starts = offsets[:-1][is_filled]
    shifts = np.nan_to_num(np.maximum.reduceat(logs, starts))
    terms = np.exp(logs - np.repeat(shifts, counts[is_filled]))
    out[is_filled] = np.log(np.add.reduceat(terms, starts)) + shifts
    return out
