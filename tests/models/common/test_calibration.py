import numpy as np
from scipy.special import softmax

from nearkin.models.common.calibration import fit_calibration


def test_the_true_probabilities_are_recovered():
    random = np.random.default_rng(0)
    scores = 1e-3 * random.normal(size=(20_000, 3))
    truth = softmax(2000 * scores + [1, 0, -1], axis=1)
    labels = (random.random((20_000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    np.testing.assert_allclose(
        fit_calibration(scores, labels).probabilities(scores), truth, atol=0.03
    )


def test_a_few_separable_rows_claim_no_certainty():
    labels = np.arange(8) % 2
    scores = np.eye(2)[labels]
    assert 0.85 < fit_calibration(scores, labels).probabilities(scores).max() < 0.95
