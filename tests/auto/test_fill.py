import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from nearkin.auto.fill import columns, model
from nearkin.auto.fill.columns import fill_columns
from nearkin.auto.fill.coordinates import _completed
from nearkin.auto.fill.relevance import correlation_ratios, groups_of
from nearkin.auto.fill.rules import best_bands, best_rule
from nearkin.auto.fill.trend import _PENALTIES, fit_trend

GAPS = np.arange(60)


def fill(values, column=0, categories=(), n_jobs=1):
    """Hide the first rows of a column, and return their fill."""
    values, is_category = values.copy(), np.isin(np.arange(values.shape[1]), categories)
    values[GAPS, column] = np.nan
    return fill_columns(values, is_category, [(column, GAPS)], n_jobs)[0]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_a_curve_is_found_among_columns_of_noise(random):
    values = random.normal(size=(500, 12))
    values[:, 0] = np.sin(3 * values[:, 5])
    assert np.abs(fill(values).values - values[GAPS, 0]).mean() < 0.08


def test_neighbours_are_adjusted_along_a_trend_in_many_columns(random):
    values = random.normal(size=(300, 10))
    values[:, 0] = values[:, 1:].sum(axis=1)
    assert np.abs(fill(values).values - values[GAPS, 0]).mean() < 0.15


def test_a_category_with_many_values_sets_another(random):
    shops = random.integers(60, size=600)
    values = np.column_stack([random.integers(25, size=60)[shops], shops, random.normal(size=600)])
    assert (fill(values, categories=[0, 1]).values == values[GAPS, 0]).mean() > 0.95


def test_a_column_of_mostly_zeros_gets_zeros(random):
    values = random.normal(size=(400, 3))
    values[:, 0] = (random.random(400) < 0.1) * random.uniform(100, 200, 400)
    assert (fill(values).values == 0).mean() > 0.9


@pytest.mark.parametrize("learning_rows", [20_000, 100])
@pytest.mark.parametrize("is_class", [False, True])
def test_a_hidden_cell_has_no_say_in_any_guess(random, monkeypatch, learning_rows, is_class):
    monkeypatch.setattr(model, "_LEARNING_ROWS", learning_rows)
    values = random.normal(size=(300, 1)) + random.normal(size=(300, 4))
    values[:, 0] = values[:, 0] > 0 if is_class else values[:, 0]
    values[:, 1:][random.random((300, 3)) < 0.2] = np.nan
    first = fill(values, categories=[0] * is_class)
    values[first.hidden, 0] = 1 - values[first.hidden, 0]
    second = fill(values, categories=[0] * is_class)
    assert_array_equal(first.guesses, second.guesses)
    assert first.baseline == second.baseline


def test_hidden_rows_become_donors_for_the_real_gaps(random, monkeypatch):
    monkeypatch.setattr(columns, "_MAX_KNOWN_TO_LEARN_AGAIN", 0)
    values = random.normal(size=(300, 2))
    values[:, 0] = values[:, 1] + random.normal(size=300) / 5
    first = fill(values)
    values[first.hidden, 0] += 1
    assert fill(values).values.mean() > first.values.mean() + 0.03


def test_hidden_rows_lack_what_the_real_ones_lack(random):
    values = random.normal(size=(500, 3))
    values[:, 1] = values[:, 0]
    values[:40, 1] = np.nan
    filled = fill(values)
    real = np.abs(filled.values - values[GAPS, 0]).mean()
    assert np.abs(filled.guesses - values[filled.hidden, 0]).mean() == pytest.approx(real, rel=0.35)


@pytest.mark.parametrize(("factor", "offset"), [(2.0**-700, 0), (2.0**700, 0), (1, 1e9)])
def test_units_and_offsets_do_not_matter(random, factor, offset):
    values = random.normal(size=(150, 1)) + random.normal(size=(150, 3))
    moved = fill(values * factor + offset).values
    assert_allclose((moved - offset) / factor, fill(values).values, atol=1e-4)


def test_a_column_gets_the_same_alone_and_among_others_on_threads(random):
    values = random.normal(size=(200, 1)) + random.normal(size=(200, 4))
    values[random.random(values.shape) < 0.1] = np.nan
    wanted = [(at, np.flatnonzero(np.isnan(values[:, at]))) for at in range(4)]
    together = fill_columns(values, np.zeros(4, bool), wanted, 2)
    (alone,) = fill_columns(values, np.zeros(4, bool), wanted[2:3], 1)
    assert_array_equal(alone.values, together[2].values)


@pytest.mark.parametrize("seed", range(40))
def test_tiny_and_degenerate_tables_are_filled_within_range(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(2, 14), random.integers(1, 4)
    values = random.integers(random.integers(1, 5), size=shape).astype(float)
    values[random.random(shape) < 0.4] = np.nan
    is_missing = np.isnan(values)
    wanted = [
        (at, np.flatnonzero(gaps)) for at, gaps in enumerate(is_missing.T) if np.ptp(gaps * 1)
    ]
    results = fill_columns(values, random.random(shape[1]) < 0.5, wanted, 1)
    for (at, _), filled in zip(wanted, results, strict=True):
        low, high = np.nanmin(values[:, at]), np.nanmax(values[:, at])
        assert ((low <= filled.values) & (filled.values <= high)).all()


def test_a_gap_takes_its_conditional_mean(random):
    covariance = np.cov(random.normal(size=(5, 9)))
    points = np.where(random.random((30, 5)) < 0.4, np.nan, random.normal(size=(30, 5)))
    for point, done in zip(points, _completed(points, np.linalg.inv(covariance)), strict=True):
        known = ~np.isnan(point)
        pulls = np.linalg.solve(covariance[known][:, known], point[known])
        assert_allclose(done, covariance[:, known] @ pulls, atol=1e-9)


def test_the_trend_of_a_row_is_fitted_without_it(random):
    points = random.normal(size=(20, 2))
    y = points @ [[3.0], [-2.0]] + random.normal(size=(20, 1)) / 100
    left_out = fit_trend(points, y, np.zeros(2, bool)).left_out
    others = (Ridge(20 * each).fit(points[1:], y[1:]).predict(points[:1]) for each in _PENALTIES)
    assert any(np.allclose(left_out[0], each, rtol=1e-10, atol=0) for each in others)


def test_the_error_of_a_rule_is_that_of_its_values(random):
    distances, theirs = np.sort(random.random((50, 9))), random.normal(size=(2, 50, 9, 2))
    targets, trends = theirs[0, :, :3].mean(axis=1), random.normal(size=(50, 2))
    error, rule = best_rule(distances, *theirs, targets, trends)
    mean, mean_trend = (rule.weights(distances)[..., None] * theirs[:, :, : rule.k]).sum(axis=2)
    values = rule.trust * mean + rule.shift(trends, mean_trend)
    assert error == pytest.approx(np.square(values - targets).sum() / 50, rel=1e-4)


def test_near_neighbours_are_trusted_and_far_ones_are_not(random):
    distances = np.sort(random.random((300, 9))) + np.arange(300)[:, None]
    targets, theirs = random.normal(size=(300, 1)), random.normal(size=(300, 9, 1))
    theirs[:100] = targets[:100, None]
    known = theirs, np.zeros_like(theirs), targets, np.zeros_like(targets)
    (near, rows), _, (far, _) = best_bands(None, distances, *known).split(distances)
    assert_array_equal(rows, np.arange(100))
    assert (near.trust, far.trust) == (1, 0.25)


def test_many_categories_earn_no_relevance_by_their_number(random):
    x = random.normal(size=600)
    groups = np.array([groups_of(x, False), groups_of(random.integers(250, size=600) * 1.0, True)])
    for y, is_class in ((x**2 - np.mean(x**2), False), ((np.abs(x) > 1) * 1, True)):
        curve, noise = correlation_ratios(groups, y, is_class)
        assert noise < 0.1 < 0.6 < curve
