"""Fill values and rows of weight 0 leave an automatic model as it would be without them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import nearkin
from nearkin import AutoClassifier, AutoRegressor, FeatureWeighter, NearkinWarning


def sample(n_rows=80, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["a", "b"])
    X["kind"] = random.choice(["u", "v"], n_rows)
    return X, (2 * X.a + X.b + random.normal(0, 0.1, n_rows)).to_numpy(copy=True)


def with_cells(X, values):
    X = X.copy()
    X.loc[3 : 2 + len(values), "a"] = values
    return X


def reloaded(model, folder):
    nearkin.save(model, folder / "model")
    return nearkin.load(folder / "model")


@pytest.mark.parametrize("fills", [[9.96921e36], [1e6], [1e20, -1e30, 1.7e308], [-999] * 30])
def test_a_fill_value_in_a_column_is_read_as_missing(fills, tmp_path):
    (X, y), queries = sample(), sample(40, seed=1)[0]
    missing = [np.nan] * len(fills)
    expected = AutoRegressor(cv=2).fit(with_cells(X, missing), y)
    with pytest.warns(NearkinWarning, match="column 'a', row 3 .*read as missing") as caught:
        model = reloaded(AutoRegressor(cv=2).fit(with_cells(X, fills), y), tmp_path)
    assert len(caught) == 1
    for method in ("predict", "predict_interval"):
        with pytest.warns(NearkinWarning, match="column 'a' of row 3 "):
            answers = getattr(model, method)(with_cells(queries, fills))
        assert_allclose(answers, getattr(expected, method)(with_cells(queries, missing)))


def test_a_fill_value_in_a_query_alone_gives_a_sane_answer_and_a_wide_interval():
    X, y = sample()
    model, queries = AutoRegressor(cv=2).fit(X, y), with_cells(X, [1e20])
    for method in (model.predict, model.explain):
        with pytest.warns(NearkinWarning, match="row 3 ") as caught:
            method(queries)
        assert len(caught) == 1
    with pytest.warns(NearkinWarning, match="row 3 "):
        assert y.min() < model.predict(queries)[3] < y.max()
    with pytest.warns(NearkinWarning, match="row 3 "):
        assert np.diff(model.predict_interval(queries))[3] > np.ptp(y)


def test_the_weighter_survives_a_fill_value():
    X, y = sample()
    with pytest.warns(NearkinWarning, match="read as missing"):
        rows = FeatureWeighter().fit_transform(with_cells(X, [1e20]), y)
    assert_allclose(rows, FeatureWeighter().fit_transform(with_cells(X, [np.nan]), y))


def test_many_distinct_far_values_are_kept_and_round_no_others_away():
    X, y = sample(200)
    with pytest.warns(NearkinWarning, match="so extreme"):
        rows = FeatureWeighter().fit_transform(with_cells(X, np.arange(1, 16) * 1e17), y)
    assert len(np.unique(rows[:, 0])) == 200


@pytest.mark.parametrize("fills", [[1e20], [-1e6], [-999] * 5])
def test_a_row_whose_target_is_a_fill_value_is_left_out(fills):
    X, y = sample()
    y[: len(fills)] = fills
    with pytest.warns(NearkinWarning, match="the target, row 0 .*left out"):
        model = AutoRegressor(cv=2).fit(X, y)
    expected = AutoRegressor(cv=2).fit(X[len(fills) :], y[len(fills) :])
    assert_allclose(model.predict(X), expected.predict(X))


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("estimator", [AutoRegressor, AutoClassifier])
def test_rows_of_weight_zero_are_as_good_as_absent(estimator, has_groups, tmp_path):
    X, y = sample()
    y, is_kept = y > 0 if estimator is AutoClassifier else y, np.arange(80) % 4 > 0
    X.loc[~is_kept, ["a", "kind"]] = 50.0, "masked"
    groups = [np.arange(80) // 2, np.flatnonzero(is_kept) // 2] if has_groups else [None, None]
    model = reloaded(estimator(cv=2).fit(X.reset_index(drop=True), y, is_kept, groups[0]), tmp_path)
    expected, queries = estimator(cv=2).fit(X[is_kept], y[is_kept], None, groups[1]), X[is_kept]
    method = "predict_proba" if estimator is AutoClassifier else "predict_interval"
    assert_allclose(getattr(model, method)(queries), getattr(expected, method)(queries))
    pd.testing.assert_frame_equal(model.explain(queries[:4]), expected.explain(queries[:4]))


def test_a_splitter_sees_all_rows_and_a_scorer_only_those_with_weight():
    (X, y), scored = sample(), []

    def scorer(estimator, X, y, sample_weight):
        scored.append(X.index)
        return -np.std(estimator.predict(X) - y)

    AutoRegressor("knn", cv=KFold(4), scoring=scorer).fit(X, y, np.arange(80) >= 30)
    assert_array_equal(scored[0], np.arange(30, 80))


def test_the_weighter_transforms_rows_of_weight_zero_but_learns_nothing_from_them():
    X, y = sample()
    X.loc[:9, "a"] = 50.0
    expected = FeatureWeighter().fit(X[10:], y[10:]).transform(X)
    assert_allclose(FeatureWeighter().fit_transform(X, y, np.arange(80) >= 10), expected)


def test_a_column_of_huge_amounts_has_no_fill_values():
    X = np.random.default_rng(0).lognormal(size=(60, 1))
    X[:2], queries = -X[:2], np.array([[-0.5], [1.0]])
    for rows in (X, X[2:]):
        small, huge = (FeatureWeighter().fit(rows * unit, rows[:, 0]) for unit in (1, 1e24))
        assert_allclose(huge.transform(queries * 1e24), small.transform(queries), rtol=1e-4)
