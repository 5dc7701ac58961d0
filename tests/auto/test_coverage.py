"""Intervals and sets keep their promise: overall, in a noisy group, and for a rare class."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.model_selection import KFold, TimeSeriesSplit

from nearkin import AutoClassifier, AutoRegressor
from nearkin.auto.knn_distance import held_out_knn_distance, manhattan_searcher
from nearkin.auto.local_noise import LocalNoise, NoiseInputs
from nearkin.model_selection.folds import Fold


def noisy_group(random, n_rows):
    x, is_noisy = random.uniform(0, 10, n_rows), random.random(n_rows) < 0.2
    X = pd.DataFrame({"x": x, "site": np.where(is_noisy, "b", "a")})
    return X, 3 * x + random.normal(0, np.where(is_noisy, 5, 0.5))


def growing_noise(random, n_rows):
    x = random.exponential(2, n_rows)
    return x[:, None], x + random.normal(0, 0.1 + x)


@pytest.mark.parametrize(("draw", "cv"), [(noisy_group, 2), (growing_noise, KFold(2))])
def test_intervals_cover_where_sparse_rows_are_noisy(draw, cv):
    """Two folds halve the rows, which shows at once if distances are measured within a fold."""
    levels, shares = [0.5, 0.8, 0.9], []
    for seed in range(12):
        X, y = draw(np.random.default_rng(seed), 1200)
        model = AutoRegressor("knn", cv=cv).fit(X[:200], y[:200])
        ends = np.array([model.predict_interval(X[200:], level) for level in levels])
        shares.append(np.mean((ends[..., 0] <= y[200:]) & (y[200:] <= ends[..., 1]), axis=1))
    excess = np.mean(shares, axis=0) - levels
    assert excess.min() > -0.015
    assert excess.max() < 0.06  # a model of all rows misses less than one of half of them


def nearest_five(rows, tested, is_allowed):
    distances = np.where(is_allowed, cdist(rows[tested], rows, "cityblock"), np.inf)
    return np.sort(distances, axis=1)[:, :5].mean(axis=1)


@pytest.mark.parametrize("groups", [None, np.arange(600) // 7, np.arange(600).clip(250) // 3])
@pytest.mark.parametrize("are_shuffled", [True, False])
def test_a_held_out_row_is_measured_against_all_rows_outside_its_group(groups, are_shuffled):
    rows = np.random.default_rng(0).integers(0, 30, (600, 2)).astype(float)
    group_of = np.arange(600) if groups is None else groups
    folds = [Fold(*map(np.flatnonzero, (group_of % 3 != at, group_of % 3 == at))) for at in (2, 0)]
    tested = np.concatenate([fold.test for fold in folds])
    searcher = manhattan_searcher(rows, 1)
    found = held_out_knn_distance(searcher, folds, groups, are_shuffled, 1)
    assert_allclose(found, nearest_five(rows, tested, group_of[tested, None] != group_of))


def test_a_row_in_time_order_is_measured_against_its_past():
    rows = np.arange(120.0)[:, None]
    folds = [Fold(*sides) for sides in TimeSeriesSplit(3).split(rows)]
    found = held_out_knn_distance(manhattan_searcher(rows, 1), folds, None, False, 1)
    assert_allclose(found, np.tile(np.arange(30) + 3, 3))


def sites(random, n_rows, n_sites, share):
    """One site is ten times as noisy as the others, and has the same mean."""
    x, is_noisy = random.uniform(0, 10, n_rows), random.random(n_rows) < share
    site = np.where(is_noisy, -1, random.integers(0, n_sites - 1, n_rows))
    X = pd.DataFrame({"x": x, "other": random.normal(size=n_rows), "site": site.astype(str)})
    return X, 3 * x + random.normal(0, np.where(is_noisy, 5, 0.5)), is_noisy


@pytest.mark.parametrize(
    ("n_rows", "n_sites", "share"), [(200, 2, 0.2), (600, 10, 0.1), (1500, 40, 0.04)]
)
def test_a_noisy_group_that_a_column_names_is_covered(n_rows, n_sites, share):
    shares = []
    for seed in range(3):
        X, y, is_noisy = sites(np.random.default_rng(seed), n_rows + 2000, n_sites, share)
        model = AutoRegressor("knn", cv=3).fit(X[:n_rows], y[:n_rows])
        (low, high), truth = model.predict_interval(X[n_rows:]).T, y[n_rows:]
        is_covered = (low <= truth) & (truth <= high)
        shares.append([is_covered.mean(), is_covered[is_noisy[n_rows:]].mean()])
    overall, in_group = np.mean(shares, axis=0)
    assert overall > 0.885
    assert in_group > 0.8


def test_the_neighbors_residuals_are_those_of_a_plain_loop():
    random = np.random.default_rng(0)
    codes = np.column_stack([random.integers(0, 3, 330), random.normal(size=330)]).astype(float)
    codes[-4:, 0] = [-1, np.nan, 7, 1]  # unseen, missing, and seen only outside the held-out rows
    inputs = NoiseInputs(codes, random.normal(size=(330, 2)).astype(np.float32))
    residuals = random.exponential(np.where(codes[:300, 0] == 1, 9, 1))
    noise = LocalNoise.fit(inputs.take(np.arange(300)), residuals, [0], typical_step=0.3)
    assert [each.column for each in noise.effects] == [0]

    sizes = np.sqrt(residuals) / np.sqrt(residuals).mean()
    effect_of = {code: sizes[codes[:300, 0] == code].mean() - 1 for code in range(3)}
    points = np.column_stack([[effect_of.get(code, 0) for code in codes[:, 0]], inputs.points / 10])
    nearest = sizes[cdist(points[300:], points[:300], "cityblock").argsort(axis=1)]
    expected = [np.log((nearest[:, :k].sum(axis=1) + 2) / (k + 2)) for k in (12, 50)]
    assert_allclose(noise.log_sizes(inputs.take(np.arange(300, 330)), 1).T, expected)


def rare_outcome(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    return X, np.where(random.random(n_rows) < 1 / (1 + np.exp(3.6 - 1.2 * X[:, 0])), "yes", "no")


def test_sets_can_cover_each_class():
    (queries, truth), shares = rare_outcome(3000, 99), []
    for seed in range(4):  # one table has only a hundred rare rows to calibrate on
        model = AutoClassifier("local", cv=2).fit(*rare_outcome(2000, seed))
        assert model.predict_set(queries)[truth == "yes", 1].mean() < 0.1
        for level in (0.5, 0.9):
            sets = model.predict_set(queries, level, per_class=True)
            assert sets.any(axis=1).all()
            shares.append([sets[truth == "no", 0].mean(), sets[truth == "yes", 1].mean()])
    common, rare = np.reshape(shares, (4, 2, 2)).mean(axis=0).T
    assert (common > [0.48, 0.88]).all()
    assert_allclose(rare, [0.5, 0.9], atol=0.06)
    assert sets.sum(axis=1).mean() < 1.8
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_set(queries, per_class=True), sets
    )


def test_a_class_with_too_few_rows_stands_in_every_set():
    X, y = np.arange(60.0)[:, None], np.repeat(["low", "high", "odd"], [28, 28, 4])
    model = AutoClassifier("knn").fit(X, y)
    with pytest.warns(UserWarning, match="'odd' has 4 held-out rows.*at most 0.8"):
        sets = model.predict_set(X, per_class=True)
    assert sets[:, 2].all()
    assert not sets[:10, 0].any()
