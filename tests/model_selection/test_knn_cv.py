import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.model_selection import LeaveOneOut, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearkin.model_selection import knn_path
from tests.naive_knn import sample

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
X = sample("smooth", 0, n_rows=12)[0]
Y = X[:, 0]


def expected_failures(estimator):
    return {
        "check_class_weight_classifiers": (
            "class_weight weighs votes and not the score, so accuracy picks k = 1, where a vote's "
            "weight changes nothing"
        )
    }


@pytest.mark.filterwarnings("ignore:No neighbour of some queries")
@parametrize_with_checks(
    [KNeighborsClassifierCV(metric="euclidean"), KNeighborsRegressorCV(metric="euclidean")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("library", [pd, pl])
def test_penguins_from_the_raw_table(library):
    table = library.read_csv(PENGUINS)
    features, species = (
        table[[name for name in table.columns if name != "species"]],
        table["species"],
    )
    model = KNeighborsClassifierCV().fit(features, species)
    assert model.best_score_ > 0.98
    assert model.score(None, species) == model.best_score_
    assert model.classes_.tolist() == ["Adelie", "Chinstrap", "Gentoo"]
    assert model.feature_names_in_.tolist() == list(features.columns)
    assert_array_equal(model.predict(table), model.best_estimator_.predict(features))
    assert_array_equal(model.predict_proba(table), model.best_estimator_.predict_proba(features))
    assert len(pd.DataFrame(model.cv_results_)) == 14 * 2 * 2


@pytest.mark.parametrize(("cv", "largest"), [(None, 11), (3, 7), (TimeSeriesSplit(3), 3)])
def test_the_default_ks_fit_the_smallest_fold(cv, largest):
    assert KNeighborsRegressorCV(cv=cv).fit(X, Y).cv_results_["param_n_neighbors"].max() == largest


def test_the_leave_one_out_splitter_is_the_default():
    given, default = (KNeighborsRegressorCV(cv=cv).fit(X, Y) for cv in (LeaveOneOut(), None))
    assert_array_equal(given.cv_results_["mean_test_score"], default.cv_results_["mean_test_score"])


@pytest.mark.parametrize("n_jobs", [2, 3, 8])
def test_each_folds_scores_are_the_same_on_any_number_of_threads(n_jobs):
    rows = sample("smooth", 0, n_rows=90)[0]
    alone, shared = (
        KNeighborsRegressorCV(cv=5, n_jobs=each).fit(rows, rows[:, 0]).cv_results_
        for each in (1, n_jobs)
    )
    for fold in range(5):
        assert_array_equal(shared[f"split{fold}_test_score"], alone[f"split{fold}_test_score"])


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("metric", lambda first, second: np.abs(first - second).sum()),
        ("weights", np.ones_like),
        ("scoring", lambda estimator, X, y: estimator.score(X, y)),
    ],
)
def test_a_users_function_is_called_on_the_users_thread(name, function):
    threads = set()

    def watched(*arguments):
        threads.add(threading.get_ident())
        time.sleep(1e-4)  # so that a second thread, if there were one, would get a fold
        return function(*arguments)

    KNeighborsRegressorCV([1, 2], cv=4, n_jobs=2, **{name: watched}).fit(X, Y)
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize(
    ("rows", "params", "n_parallel"),
    [
        (X, {}, 4),
        (pd.DataFrame({"town": list("abcdefghijab")}), {}, 0),
        (X, {"metric": "geodesic", "metric_params": {"unlabeled": X}}, 0),
    ],
    ids=["numbers", "categories", "unlabeled rows"],
)
def test_only_folds_that_are_small_once_encoded_go_side_by_side(
    monkeypatch, rows, params, n_parallel
):
    counts, run = [], knn_path.run

    def counting(work, folds, threads):
        counts.append(len(folds))
        return run(work, folds, threads)

    monkeypatch.setattr(knn_path, "run", counting)
    monkeypatch.setattr(knn_path, "_SMALL_TABLE", 100)
    KNeighborsRegressorCV([1], cv=5, n_jobs=2, **params).fit(rows, Y)
    assert counts == [n_parallel]


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_scikit_learns_choice_of_output_changes_nothing(output):
    expected = KNeighborsRegressorCV(cv=2).fit(X, Y).predict(X + 1)
    with config_context(transform_output=output):
        model = KNeighborsRegressorCV(cv=2).fit(X, Y)
        assert_array_equal(model.predict(X + 1), expected)
    assert_array_equal(model.predict(X + 1), expected)


def test_the_refit_has_all_rows_their_weights_and_the_parameters():
    model = KNeighborsClassifierCV(
        np.array([3]), metric="minkowski", p=3, cv=2, ties="first", class_weight="balanced"
    )
    refit = model.fit(X, Y > 0, np.arange(1, 13)).model_
    assert (refit.n_samples_fit_, refit.effective_metric_params_) == (12, {"p": 3})
    assert (refit.ties, refit.class_weight) == ("first", "balanced")
    assert_array_equal(refit._training_targets[0].sample_weight, np.arange(1, 13))


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        (
            {"n_neighbors": [3, 12]},
            {},
            "n_neighbors=12 is too large, as validation leaves only 11 rows",
        ),
        ({"n_neighbors": [0]}, {}, "whole numbers"),
        ({"n_neighbors": [2.5]}, {}, "whole numbers"),
        ({"n_neighbors": []}, {}, "n_neighbors is empty"),
        ({"weights": ["near"]}, {}, "weights holds 'near'"),
        ({"metric": ["near"]}, {}, "metric='near'"),
        ({"scaling": ["near"]}, {}, "scaling"),
        ({"scoring": "near"}, {}, "not a valid scoring"),
        ({"selection": "near"}, {}, "'selection' parameter"),
        ({"cv": "near"}, {}, "cv"),
        ({"cv": 13}, {}, "number of samples"),
        ({"cv": []}, {}, "at least one split"),
        ({"cv": [([0, 1], [])]}, {}, "rows to train and to test on"),
        ({"cv": LeaveOneOut()}, {"groups": np.arange(12) % 3}, "rest of its group"),
        ({}, {"groups": [1] * 12}, "one group only"),
        ({}, {"groups": [1, 2]}, "one for each row"),
        ({}, {"groups": [1, np.nan] * 6}, "groups contains NaN.*row 1"),
        ({"cv": [([1, 2], [0])]}, {"sample_weight": np.arange(12)}, "test rows of a fold"),
    ],
)
def test_bad_settings(params, arguments, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressorCV(**params).fit(X, Y, **arguments)


def test_bad_tables():
    bad = X.copy()
    bad[10, 1] = np.inf
    with pytest.raises(ValueError, match="column 1, row 10"):
        KNeighborsRegressorCV(cv=3).fit(bad, Y)
    with pytest.raises(ValueError, match="at least 2 rows"):
        KNeighborsRegressorCV().fit(X[:1], Y[:1])
    with pytest.raises(ValueError, match="0 sample"):
        KNeighborsRegressorCV().fit(X[:0], Y[:0])
    with pytest.raises(ValueError, match=r"2 features.*expecting 3"):
        KNeighborsRegressorCV().fit(X, Y).predict(X[:, :2])
