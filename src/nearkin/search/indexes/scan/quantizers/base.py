"""The interface between the scan and a quantizer.

A `Quantizer` encodes rows and queries, in Python. Its `Codes` are what the scan's kernel gets: a
NamedTuple with the five methods at the end of this module. All distances here are in the
quantizer's own unit, which keeps them within the range of float32.

The bounds must hold for the distance as float64 computes it, which is off by a relative 5e-10 at
most, or by 5e-324 where it is subnormal. `FLOAT32_SLACK` covers the first. A unit is at least
1e-300, so the second is at most 5e-24 units, and each quantizer adds more than that to every error.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import aligned_zeros, dispatch_on_first_arg, inlined, read_only
from nearkin._jit.int8_tiles import TILE_ROWS
from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Array, Floats
from nearkin.search.mapped import Rows

# Some thirty times the rounding of one float32 operation; a threshold has fewer than ten.
FLOAT32_SLACK = 2e-6

THRESHOLD_SIZE = 4
VALUES_PER_TASK = 1 << 18  # of encoding

Codes = Any


class Packed(NamedTuple):
    """Encoded points, in groups: a panel of rows, or one query."""

    words: Array  # (groups, words, points a group)
    bound_terms: Array  # (groups, terms, points a group) float32: scales, norms and errors


class Quantizer(ABC):
    """Holds the codes of the rows, and encodes queries to match."""

    codes: Codes

    @abstractmethod
    def encode_queries(self, queries: Floats, errors: Floats, scalings: Floats) -> Packed:
        """Encode queries, whose bounds must allow for further Euclidean `errors`.

        It writes each query's factor and shift, from a distance to its own unit, into `scalings`.
        """

    def codes_for_task(self) -> Codes:
        """The codes, with any scratch arrays that one thread needs."""
        return self.codes


def encode_rows(rows: Rows, encode: Callable[[Array, int], None], threads: int) -> None:
    """Call ``encode(points, start)`` for blocks of whole panels."""
    blocks = chunk_slices(len(rows), VALUES_PER_TASK // rows.shape[1], threads, TILE_ROWS)
    run(lambda block: encode(read_only(rows[block]), block.start), blocks, threads)


def empty_row_codes(n_rows: int, n_words: int, word: type, n_terms: int) -> Packed:
    n_panels = -(-n_rows // TILE_ROWS)
    words = aligned_zeros((n_panels, n_words, TILE_ROWS), word)
    return Packed(words, aligned_zeros((n_panels, n_terms, TILE_ROWS), np.float32))


def empty_query_codes(count: int, n_words: int, word: type, n_terms: int) -> Packed:
    return Packed(np.zeros((count, n_words, 1), word), np.zeros((count, n_terms, 1), np.float32))


@inlined
def rounded_up(value: float) -> np.float32:
    """A float32 that is no less than the value."""
    return np.float32(max(value * (1 + FLOAT32_SLACK), value * (1 - FLOAT32_SLACK)) + 1e-30)


@inlined
def rounded_down(value: float) -> np.float32:
    return -rounded_up(-value)


@dispatch_on_first_arg
def load_panel(codes: Codes, panel: int) -> int:
    """Make a panel ready for the other methods, and return its number within ``codes.rows``."""
    return codes.load_panel(panel)


@dispatch_on_first_arg
def fill_tile(codes: Codes, queries: Packed, members: Array, panel: int, totals: Array) -> None:
    """Compare the codes of six queries with those of a panel of rows."""
    codes.fill_tile(queries, members, panel, totals)


@dispatch_on_first_arg
def set_threshold(codes: Codes, query: Array, bound: float, threshold: Array) -> None:
    """Write what `passing_rows` needs to know of a query and its current bound."""
    codes.set_threshold(query, bound, threshold)


@dispatch_on_first_arg
def passing_rows(codes: Codes, threshold: Array, panel: int, totals: Array) -> int:
    """A bit for each row of the panel that is not proven to lie beyond the bound."""
    return codes.passing_rows(threshold, panel, totals)


@dispatch_on_first_arg
def distance_range(codes: Codes, query: Array, row: Array, total: Any) -> tuple[float, float]:
    """Bound a pair's distance from both sides, by their bound terms and their codes' total."""
    return codes.distance_range(query, row, total)
