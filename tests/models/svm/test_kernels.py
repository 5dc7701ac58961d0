import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin.metrics.points import SparseRows
from nearkin.models.svm.kernels.functions import SparseTable, make_kernel
from nearkin.models.svm.kernels.loops import EXP, TANH, OuterFunction, apply_outer
from nearkin.models.svm.kernels.matrix import kernel_block
from tests.models.svm.problems import KERNELS, gram, mostly_zeros


def test_the_exponential_is_exact_to_rounding():
    sums = np.r_[0, np.geomspace(1e-20, 700, 4095), np.linspace(0, 700, 4096)]
    expected = np.exp(-sums)
    apply_outer(OuterFunction(EXP), sums)
    assert_allclose(sums, expected, rtol=5e-16)
    assert sums[0] == 1


def test_outer_functions_reach_their_limits():
    sums = np.array([701, 746, 1e5, 1e300, np.inf, np.nan, 0, 0])
    rising, falling = sums.copy(), -sums
    apply_outer(OuterFunction(EXP), sums)
    apply_outer(OuterFunction(TANH), rising)
    apply_outer(OuterFunction(TANH), falling)
    assert_array_equal(sums, [0, 0, 0, 0, 0, np.nan, 1, 1])
    assert_array_equal(rising, [1, 1, 1, 1, 1, np.nan, 0, 0])
    assert_array_equal(falling, -rising)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("name", KERNELS)
def test_blocks_of_any_shape_hold_the_formula(name, is_sparse):
    rows, random = mostly_zeros()[0], np.random.default_rng(0)
    points = SparseRows.of(rows) if is_sparse else rows
    moved = rows - rows.mean(axis=0) if name == "linear" and not is_sparse else rows
    for degree, (n_picks, n_members) in enumerate(
        [(1, 1), (5, 7), (6, 8), (7, 9), (25, 41), (2, 3)]
    ):
        kernel = make_kernel(name, 0.07, 0.4, degree)
        table = kernel.make_transform(points)(points)
        assert isinstance(table, SparseTable) == is_sparse
        expected = gram(name, moved, moved, 0.07, 0.4, degree)
        query_ids, members = (random.choice(len(rows), size) for size in (n_picks, n_members))
        values = kernel_block(kernel.block_filler(table, members), n_members, table, query_ids)
        assert_allclose(values, expected[np.ix_(query_ids, members)], rtol=1e-12, atol=1e-14)
        assert_allclose(kernel.diagonal(table), expected.diagonal(), rtol=1e-12)
