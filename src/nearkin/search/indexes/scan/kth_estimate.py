"""An estimate of the k-th distance, which gives a scan for many neighbours a tight bound at once.

A scan that starts with no bound takes in about k ln(n / k) candidates before its bound is tight. A
sample of a share f of the rows holds about f k of the k nearest, and seldom three standard
deviations more. So the sample's distance at that rank nearly always has k rows within it, and not
many more.

An estimate proves nothing. A query that did not find k rows within it is searched again without it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import read_only
from nearkin._jit.int8_tiles import TILE_ROWS
from nearkin._typing import Floats, Positions
from nearkin.search.collector import Collector, copy_of, nearest_collector, write_back

_MIN_K = 64
_MIN_STRIDE = 16
_VALUES_PER_NEIGHBOR = 1 << 13  # scanning so many costs about as much as listing one row

# Offers the rows of these panels that lie within each query's limit. Returns the pairs measured.
ScanPanels = Callable[[Floats, Collector, Positions, Floats], int]


class KthSample(NamedTuple):
    """The panels to sample, and which of their nearest rows gives the estimate."""

    stride: int  # between its panels
    rank: int  # of the distance that is the estimate


def kth_sample(k: int, n_rows: int, n_columns: int) -> KthSample | None:
    """Choose the sample, or return None if an estimate would cost more than it saves."""
    if k < _MIN_K or n_rows < _MIN_STRIDE * max(k, 4 * TILE_ROWS):
        return None
    stride = max(_MIN_STRIDE, n_rows * n_columns // (k * _VALUES_PER_NEIGHBOR))
    expected = k / stride
    return (
        KthSample(stride, math.ceil(expected + 3 * math.sqrt(expected) + 2))
        if stride <= k
        else None
    )


def scan_with_estimate(
    scan: ScanPanels, queries: Floats, found: Collector, panels: Positions, sample: KthSample
) -> int:
    """Scan `panels` from an estimated bound. Returns the number of pairs measured."""
    near = nearest_collector(len(queries), sample.rank, found.row_filter)
    near = near._replace(first_row=found.first_row)
    measured = scan(queries, near, panels[:: sample.stride].copy(), near.bounds)
    estimates, before = near.bounds, copy_of(found, np.arange(len(queries)))
    measured += scan(queries, found, panels, np.minimum(estimates, found.bounds))

    wrong = np.flatnonzero(found.bounds > estimates)
    if len(wrong):
        again = copy_of(before, wrong)
        measured += scan(read_only(queries[wrong]), again, panels, again.bounds)
        write_back(found, wrong, again)
    return measured
