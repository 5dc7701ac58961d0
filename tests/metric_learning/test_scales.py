"""The kernel with learned scales: its values, its gradient, and what it learns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nearkin import AutoRegressor
from nearkin.metric_learning.leave_one_out import scaled_targets
from nearkin.metric_learning.scales import learn
from nearkin.metric_learning.scales.kernel import as_panels
from tests import naive_ridge as naive

both_powers = pytest.mark.parametrize("power", [1, 2])


@both_powers
def test_values_are_those_of_a_plain_loop(power):
    _, rows, parameters, vector = naive.problem(70, power)
    kernel, queries = parameters.kernel(vector), rows[:30].copy()
    queries[:10] *= 3  # beyond the first and the last piece
    queries[10:20, slice(*kernel.scales.runs[0])] = 0  # an unseen category
    queries[20, kernel.scales.numbers[0]] = 3e38
    found = kernel.values(kernel.points(queries), as_panels(kernel.points(rows)))
    assert_allclose(found[:, :70], naive.values(kernel, queries, rows), atol=1e-5)


@both_powers
@pytest.mark.parametrize("has_groups", [False, True])
def test_the_gradient_is_that_of_refitting_without_each_row(power, has_groups):
    groups, everyone = np.arange(40) // 3 if has_groups else None, np.arange(40)
    training, rows, parameters, vector = naive.problem(40, power, 1, groups, 1 + everyone % 3)
    targets, weights = scaled_targets(training, everyone)

    def error(vector):
        apart = groups if has_groups else everyone
        predictions = naive.left_out(parameters.kernel(vector), rows, targets, weights, apart)
        return np.mean((weights * np.square(predictions - targets).sum(axis=1))[:25])

    blocks = learn._Blocks(rows, training, everyone, np.random.default_rng(0))
    moments, gradient = blocks.error_and_gradient(
        parameters, parameters.kernel(vector), everyone, 25
    )
    assert moments[1] == pytest.approx(error(vector), rel=1e-3)
    for seed in range(4):  # parameters that only repeat another are held at 0
        step = np.random.default_rng(seed).normal(0, 1e-3, len(vector)) * (gradient != 0)
        expected = (error(vector + step) - error(vector - step)) / 2
        assert gradient @ step == pytest.approx(expected, rel=0.02, abs=1e-6)


def test_a_column_is_stretched_where_the_target_changes():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(0, 1, (700, 2)), columns=["active", "idle"])
    y = np.sin(60 * X["active"].clip(0.7)) + random.normal(0, 0.1, 700)
    model = AutoRegressor(cv=2).fit(X, y)
    probes = pd.DataFrame({"active": [0.1, 0.3, 0.75, 0.95], "idle": 0.5})
    for member in model._blend.members.values():
        points = member.network.system.kernel.points(model._encode(model._read_queries(probes)))
        flat, _, steep = np.diff(points[:, 0])
        assert steep > 2 * flat > 0  # before learning, the flat part is the longer
    assert model.weights_["idle"] < 0.1
