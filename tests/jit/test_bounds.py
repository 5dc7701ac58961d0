"""Numba's checked mode sees only indexing, so the vector operations must check for themselves."""

import numba
import numpy as np
import pytest

from nearkin._jit import int8_tiles
from nearkin._jit.compile import inlined, routine, users_kernel
from nearkin._jit.gather import gather_columns
from nearkin._jit.int8_tiles import TILE_QUERIES, TILE_ROWS
from nearkin._jit.simd import lane, load, store, zeros


@pytest.fixture(autouse=True)
def checked_mode(monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    numba.config.reload_config()
    yield
    monkeypatch.undo()
    numba.config.reload_config()


def last_of_a_load(values, offset):
    return lane(load(values, offset, 8), 7)


def store_zeros(values, offset):
    store(values, offset, zeros(np.float64, 8))


def gather(values, offset):
    return lane(gather_columns(values, np.zeros(8, np.int64), offset + 4)[3], 0)


@inlined
def _eighth(values, offset):
    return values[0, np.uint64(offset + 7)]


@routine
def _through_a_routine(values, offset):
    return _eighth(values, offset)


def index_in_a_callee(values, offset):
    return _through_a_routine(values, offset)


@pytest.mark.parametrize("function", [last_of_a_load, store_zeros, gather, index_in_a_callee])
def test_a_kernel_may_touch_the_end_of_an_array_but_not_cross_it(function):
    checked, values = users_kernel(function), np.ones((3, 20))[1:2]
    checked(values, 12)
    for offset in (13, -8):
        with pytest.raises(IndexError):
            checked(values, offset)


def test_a_tile_checks_each_of_its_arrays():
    @users_kernel
    def fill(path, rows, queries, members, totals):
        int8_tiles.abs_diff_sum_tile(path, rows, 0, queries, members, 0, 2, totals, False)

    arrays = [
        np.zeros(2 * TILE_ROWS, np.int64),
        np.zeros((TILE_QUERIES, 2), np.int64),
        np.arange(TILE_QUERIES, dtype=np.int64),
        np.zeros(TILE_QUERIES * TILE_ROWS, np.int32),
    ]
    fill(int8_tiles.Portable(), *arrays)
    for short in arrays:
        with pytest.raises(IndexError):
            fill(int8_tiles.Portable(), *(each[:-1] if each is short else each for each in arrays))
