from math import comb

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import ConvexHull

from nearkin import KNeighborsClassifier, bayes_error_bounds


@pytest.mark.parametrize("n_classes", [2, 3, 26])
@pytest.mark.parametrize("bayes", [0, 1e-12, 0.1, 0.45])
def test_the_lower_bound_inverts_cover_and_harts_formula(n_classes, bayes):
    worst = bayes * (2 - bayes * n_classes / (n_classes - 1))
    assert bayes_error_bounds(worst, n_classes) == pytest.approx((bayes, worst), rel=1e-9, abs=0)


@pytest.mark.parametrize("k", [3, 5, 15, 101])
def test_larger_k_follows_the_concave_hull_of_the_limiting_error(k):
    r = np.linspace(0, 0.5, 4001)
    outvoted = sum(float(comb(k, j)) * r**j * (1 - r) ** (k - j) for j in range(k // 2 + 1, k + 1))
    errors = r * (1 - outvoted) + (1 - r) * outvoted
    corners = np.sort(ConvexHull(np.vstack([np.c_[r, errors], [0.5, 0]])).vertices)[:-1]
    for error in (0, 0.01, 0.2, 0.4, 0.49, 0.5):
        expected = np.interp(error, errors[corners], r[corners])
        assert bayes_error_bounds(error, 2, k) == pytest.approx((expected, error), abs=1e-5)


@pytest.mark.parametrize(("n_classes", "k"), [(2, 1), (2, 3), (2, 9), (4, 1)])
def test_they_hold_the_bayes_error_of_gaussians(n_classes, k):
    random = np.random.default_rng(0)
    y = random.integers(n_classes, size=40_000)
    X = random.normal(size=(len(y), 1)) + 2 * y[:, None]
    bayes = 2 * stats.norm.cdf(-1) * (n_classes - 1) / n_classes
    error = np.mean(KNeighborsClassifier(k).fit(X, y).predict(None) != y)
    low, high = bayes_error_bounds(error, n_classes, k)
    assert error / 2 < low < bayes < high


def test_an_error_worse_than_guessing_counts_as_guessing():
    assert bayes_error_bounds(0.56, 2) == (0.5, 0.5)
    assert bayes_error_bounds(0.56, 2, 5) == (0.5, 0.5)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((18, 2), "knn_error"),
        ((np.nan, 2), "knn_error"),
        ((0.1, 1), "n_classes"),
        ((0.1, 2, 4), "odd"),
        ((0.1, 3, 3), "1-NN"),
    ],
)
def test_bad_arguments_are_named(arguments, named):
    with pytest.raises(ValueError, match=named):
        bayes_error_bounds(*arguments)
