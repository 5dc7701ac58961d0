import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import KNeighborsRegressor
from nearkin.models.neighbors.voting.weights import WEIGHTINGS, rank_weights


def weigh(weighting, distances, k):
    distances = np.array([distances], dtype=float)
    return rank_weights(weighting, distances, np.ones(distances.shape, bool), k, share=False)[0]


@pytest.mark.parametrize(
    ("weighting", "expected"),
    [
        ("uniform", [1, 1]),
        (None, [1, 1]),
        ("distance", [1, 1 / 2]),
        ("distance_squared", [1, 1 / 4]),
        ("gaussian", [np.exp(-1 / 32), np.exp(-1 / 8)]),
        ("epanechnikov", [15 / 16, 3 / 4]),
        ("tricube", [(63 / 64) ** 3, (7 / 8) ** 3]),
        ("triangular", [3 / 4, 1 / 2]),
    ],
)
def test_values_by_hand(weighting, expected):
    assert_allclose(weigh(weighting, [1, 2, 4, 100], k=2), expected)


@pytest.mark.parametrize("distances", [[0, 0, 0], [3, 3, 3], [3 - 1e-15, 3, 3 + 1e-15]])
def test_a_kernel_that_leaves_nothing_is_uniform(distances):
    assert_array_equal(weigh("tricube", distances, k=2), [1, 1])


def test_without_a_next_row_the_farthest_sets_the_bandwidth():
    assert_allclose(weigh("triangular", [1, 4], k=2), [3 / 4, 0])


def test_tiny_and_huge_distances_do_not_overflow():
    assert_allclose(weigh("distance_squared", [5e-324, 1e-323, 1e300], k=3), [1, 1 / 4, 0])


@pytest.mark.parametrize("weighting", [*WEIGHTINGS, lambda distances: 1 / (1 + distances)])
def test_an_infinitely_far_row_has_no_weight(weighting):
    weights = weigh(weighting, [1, 2, np.inf, np.inf], k=3)
    assert weights[0] > 0
    assert weights[2] == 0
    assert_array_equal(weigh(weighting, [np.inf, np.inf], k=1), [0])


def fitted(function, k=2):
    return KNeighborsRegressor(k, weights=function).fit([[5], [1], [0]], [0, 9, 7])


def test_a_function_may_give_exact_matches_infinity():
    def inverse(distances):
        with np.errstate(divide="ignore"):
            return 1 / distances

    assert_allclose(fitted(inverse).predict([[0], [0.25]]), [7, 7.5])


def test_a_function_sees_ascending_distances_and_may_overwrite_them():
    seen = []

    def overwriting(distances):
        seen.append(distances.tolist())
        distances[:] = 1e308
        return distances

    assert_allclose(fitted(overwriting, "all").predict([[0]]), [16 / 3])
    assert seen == [[[0, 1, 5]]]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda d: d[:, 0], "one weight for each distance"),
        (lambda d: -d, "returned -0.5 for the distance 0.5"),
        (lambda d: d * np.nan, "returned nan"),
        (lambda d: d * 0, "All neighbors of some sample is getting zero weights"),
    ],
)
def test_a_bad_function_is_named(function, message):
    with pytest.raises(ValueError, match=message):
        fitted(function).predict([[0.5]])
