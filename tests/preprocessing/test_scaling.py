from fractions import Fraction
from statistics import stdev

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import zscore
from sklearn.preprocessing import minmax_scale, robust_scale

from nearkin.preprocessing import fit_scaler

ORACLES = {
    "standard": lambda values: zscore(values, ddof=1, nan_policy="omit"),
    "minmax": minmax_scale,
    "robust": robust_scale,
    None: lambda values: values,
    "none": lambda values: values,
}
SCALED = ["standard", "minmax", "robust"]


def scale(values, scaling):
    values = np.asarray(values, dtype=float).reshape(len(values), -1)
    return fit_scaler(values, scaling).apply(values)


@pytest.mark.parametrize("scaling", ORACLES)
@pytest.mark.parametrize("shape", [(7, 3), (50, 1), (9001, 19)])
@pytest.mark.parametrize("holed", [False, True])
def test_agrees_with_scipy_and_scikit_learn(scaling, shape, holed):
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=shape) * rng.uniform(-100, 100, shape[1])
    if holed:
        values[::3, ::2] = np.nan
    assert_allclose(scale(values, scaling), ORACLES[scaling](values), rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("scaling", ORACLES)
def test_layout_changes_no_bit_and_the_input_is_left_alone(scaling):
    values = np.random.default_rng(1).normal(size=(500, 4))
    by_columns = np.asfortranarray(values)
    scaled = scale(by_columns, scaling)
    assert_array_equal(scaled, scale(values, scaling))
    assert scaled.flags.c_contiguous
    assert_array_equal(by_columns, values)


@pytest.mark.parametrize("scaling", SCALED)
@pytest.mark.parametrize("unit", [5e-324, 1e-300, 1e-200, 1e-80, 1e80, 1e200, 1.7e307])
def test_extreme_magnitudes_scale_like_ordinary_ones(scaling, unit):
    values = np.array([-10.0, -3, 0, 1, 4, 9, 10])
    assert_allclose(scale(values * unit, scaling), scale(values, scaling), atol=1e-14)


def test_no_scaling_keeps_extreme_values_and_finds_their_mean():
    values = np.array([[1.7e308], [1.5e308], [np.nan]])
    assert_array_equal(scale(values, None), values)
    assert_allclose(fit_scaler(values, None).imputed, [1.6e308])


@pytest.mark.parametrize("scaling", SCALED)
@pytest.mark.parametrize("offset", [1.7e9, -1e12, 1e15])
def test_an_offset_moves_no_difference(scaling, offset):
    values = np.random.default_rng(2).integers(0, 10, 1002).astype(float)
    moved, plain = scale(values + offset, scaling), scale(values, scaling)
    assert_allclose(moved - moved[0], plain - plain[0], atol=1e-13)


def test_the_standard_deviation_agrees_with_exact_arithmetic():
    values = 1e9 + np.random.default_rng(3).normal(size=200) * 1e-3
    exact = float(stdev(map(Fraction, values)))
    assert fit_scaler(values[:, None], "standard").spread[0] == pytest.approx(exact, rel=1e-14)


@pytest.mark.parametrize("scaling", SCALED)
@pytest.mark.parametrize(
    "values", [[0.0, 0.0], [5.0], [0.1] * 7, [0.3, 0.1 + 0.2, 0.3], [-1e300] * 3, [np.nan, 2.0]]
)
def test_a_constant_column_is_zero_whatever_the_query(scaling, values):
    scaler = fit_scaler(np.array(values)[:, None], scaling)
    assert_array_equal(scaler.apply(np.array([[0.3], [1e308], [-7.0]])), 0)


@pytest.mark.parametrize("bulk", [[0.0] * 9, [0.3, 0.1 + 0.2, 0.3] * 3])
def test_robust_scaling_of_a_mostly_constant_column_uses_the_standard_deviation(bulk):
    values = np.array([*bulk, 1000.0])
    expected = (values - np.median(values)) / values.std(ddof=1)
    assert_allclose(scale(values, "robust")[:, 0], expected, atol=1e-15)


@pytest.mark.parametrize("scaling", ["zscore", 1, ["standard"]])
def test_an_unknown_scaling_is_refused(scaling):
    with pytest.raises(ValueError, match="scaling must be 'standard'"):
        fit_scaler(np.ones((2, 2)), scaling)
