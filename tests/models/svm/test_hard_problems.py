"""Problems on which SMO alone would take millions of steps or more."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from nearkin import SVC
from tests.models.svm.problems import assert_optimal, blobs, gram


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kernel", "scale", "C"),
    [("linear", 1e3, 1), ("linear", 1, 1e6), ("poly", 10, 1), ("rbf", 0.1, 1e8)],
)
def test_unscaled_rows_and_a_huge_cost_reach_the_optimum(kernel, scale, C, seed):
    rows, labels = blobs(160, 2 + seed % 2, 2, seed, spread=0.2)
    rows, weights = rows * scale, np.random.default_rng(seed).uniform(0.1, 2, 160)
    model = SVC(kernel=kernel, gamma=1, C=C).fit(rows, labels, weights)
    assert model.n_iter_.max() < 200_000
    assert_optimal(model, gram(kernel, rows, rows, 1), labels, weights)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "poly", "gamma": 1},
        {"kernel": "poly", "gamma": 1, "probability": True},
        {"kernel": "linear", "C": np.inf},
    ],
    ids=str,
)
def test_an_optimum_that_rounding_swamps_is_given_up_early(settings, n_classes):
    rows, labels = blobs(180, n_classes, 3, spread=0)
    with pytest.warns(ConvergenceWarning, match="scale the columns"):
        model = SVC(**settings).fit(400 + 20 * rows, labels)
    assert model.n_iter_.max() < 500_000
