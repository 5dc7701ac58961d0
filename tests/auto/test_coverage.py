"""Intervals keep their promise where their width depends on a row's mean kNN distance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.model_selection import KFold, TimeSeriesSplit

from nearkin import AutoRegressor
from nearkin.auto.knn_distance import held_out_knn_distance, manhattan_searcher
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
