"""A guess at the k-th distance, which spares a scan for many neighbours most of its list keeping.

A scan that starts with no bound takes in about k ln(n / k) rows before its bound is tight. A sample
of a share f of the rows holds about f k of the k nearest, and seldom three standard deviations
more. So the sample's distance at that rank nearly always has k rows within it, and not many more.

A guess proves nothing. A query that did not find k rows within its guess is searched again without.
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
_VALUES_PER_NEIGHBOR = 1 << 13  # screening so many costs about as much as listing one row

# Offers the rows of these panels that lie within each query's limit. Returns the pairs measured.
ScanPanels = Callable[[Floats, Collector, Positions, Floats], int]


class KthSample(NamedTuple):
    stride: int  # between its panels
    rank: int  # of the distance that is the guess


def sample_for(k: int, n_rows: int, n_columns: int) -> KthSample | None:
    """None where a guess would cost more than it saves."""
    if k < _MIN_K or n_rows < _MIN_STRIDE * max(k, 4 * TILE_ROWS):
        return None
    stride = max(_MIN_STRIDE, n_rows * n_columns // (k * _VALUES_PER_NEIGHBOR))
    expected = k / stride
    return (
        KthSample(stride, math.ceil(expected + 3 * math.sqrt(expected) + 2))
        if stride <= k
        else None
    )


def scan_from_guess(
    scan: ScanPanels, queries: Floats, found: Collector, panels: Positions, sample: KthSample
) -> int:
    """Find what a scan of `panels` finds. Returns the pairs measured."""
    near = nearest_collector(len(queries), sample.rank)
    measured = scan(queries, near, panels[:: sample.stride].copy(), near.bounds)
    guesses, before = near.bounds, copy_of(found, np.arange(len(queries)))
    measured += scan(queries, found, panels, np.minimum(guesses, found.bounds))

    wrong = np.flatnonzero(found.bounds > guesses)
    if len(wrong):
        again = copy_of(before, wrong)
        measured += scan(read_only(queries[wrong]), again, panels, again.bounds)
        write_back(found, wrong, again)
    return measured
