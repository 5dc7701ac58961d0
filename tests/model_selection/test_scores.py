"""The one-pass scores against loops that fit a model for each setting."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, model_selection, neighbors
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    NearkinWarning,
    TableEncoder,
)
from nearkin.model_selection import knn_path
from nearkin.models.neighbors.voting import neighborhoods
from nearkin.search import Searcher
from tests import naive_knn
from tests.naive_knn import KINDS, WEIGHTINGS, sample

pytestmark = pytest.mark.filterwarnings("ignore:No neighbour of some queries")

RANDOM = np.random.default_rng(0)
X = sample("lattice", 0)[0]
VALUES = X[:, 0] + RANDOM.normal(size=len(X))
LABELS = np.array(list("cab"))[np.digitize(VALUES, [0.7, 2])]
WEIGHTS = RANDOM.integers(0, 5, len(X)) / 2
SMALL_GRID = {"n_neighbors": [2, 7], "metric": "euclidean"}


def assert_equal_to_a_loop(tuned, X, y, folds=None, sample_weight=None, groups=None):
    """Fit `tuned`, then an encoder and a model for each of its settings and folds."""
    results = tuned.fit(X, y, sample_weight, groups).cv_results_
    is_classifier = isinstance(tuned, KNeighborsClassifierCV)
    scorer = metrics.get_scorer(tuned.scoring or ("accuracy" if is_classifier else "r2"))
    splits = list(model_selection.check_cv(folds or tuned.cv).split(X, y, groups))
    rows = X.iloc if isinstance(X, pd.DataFrame) else X
    assert tuned.n_splits_ == len(splits)
    for position, params in enumerate(results["params"]):
        params = {**params, "ties": tuned.ties}
        encoder = TableEncoder(params.pop("scaling"))
        if is_classifier:
            model = KNeighborsClassifier(**params, class_weight=tuned.class_weight)
        else:
            model = KNeighborsRegressor(**params)
        for number, (train, test) in enumerate(splits):
            weights = [None if sample_weight is None else sample_weight[at] for at in (train, test)]
            encoder.fit(rows[train if sample_weight is None else train[weights[0] > 0]])
            model.fit(encoder.transform(rows[train]), y[train], weights[0])
            score = scorer(model, encoder.transform(rows[test]), y[test], sample_weight=weights[1])
            assert results[f"split{number}_test_score"][position] == pytest.approx(score, abs=1e-12)


@pytest.mark.parametrize(
    ("tuned", "model", "y", "folds"),
    [
        (KNeighborsClassifierCV, neighbors.KNeighborsClassifier, LABELS, StratifiedKFold),
        (KNeighborsRegressorCV, neighbors.KNeighborsRegressor, VALUES, KFold),
    ],
)
def test_results_are_those_of_a_grid_search_on_scikit_learns_own_models(tuned, model, y, folds):
    rows = X + np.random.default_rng(1).normal(size=X.shape) * [0.1, 1, 10]
    ours = tuned([5, 1, 8], cv=3, ties="first").fit(rows, y)
    theirs = GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("knn", model())]),
        {f"knn__{name}": getattr(ours, name) for name in ("n_neighbors", "weights", "metric")},
        cv=folds(3, shuffle=True, random_state=0),
    ).fit(rows, y)
    for key, column in theirs.cv_results_.items():
        if key.startswith(("param_", "rank")):
            assert_array_equal(ours.cv_results_[key.replace("knn__", "")], column)
        elif key.endswith("score"):
            assert_allclose(ours.cv_results_[key], column, atol=1e-12)
    assert ours.best_index_ == theirs.best_index_
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert ours.score(rows + 0.1, y) == pytest.approx(theirs.score(rows + 0.1, y))


@pytest.mark.parametrize("ties", ["first", "share"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_weighting_and_k_on_data_with_ties(kind, ties, monkeypatch):
    monkeypatch.setattr(neighborhoods, "PIECE_SIZE", 100)
    rows = sample(kind, 1)[0]
    grid = {
        "n_neighbors": [1, 2, 3, 11, "all"],
        "weights": [*WEIGHTINGS, lambda distances: 1 / (1 + distances)],
        "metric": "manhattan",
        "scaling": None,
        "cv": [(np.arange(15, 60), np.arange(15))],
        "ties": ties,
    }
    assert_equal_to_a_loop(KNeighborsClassifierCV(**grid), rows, LABELS)
    assert_equal_to_a_loop(KNeighborsRegressorCV(**grid), rows, VALUES, sample_weight=WEIGHTS)


def test_near_ties_are_drawn_anew_for_each_k():
    rows = np.r_[0, 0, 1 + 0.7e-12 * np.arange(8.0)][:, None]
    tuned = KNeighborsRegressorCV(
        [1, 2, 3, 4],
        scaling=None,
        cv=[(np.arange(2, 10), [0, 1])],
        scoring="neg_mean_absolute_error",
    )
    assert_equal_to_a_loop(tuned, rows, 2.0 ** np.arange(10))


@pytest.mark.parametrize("sample_weight", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("scoring", "y"),
    [
        ("accuracy", LABELS),
        ("balanced_accuracy", LABELS),
        ("neg_log_loss", LABELS),
        ("neg_brier_score", LABELS),
        ("neg_brier_score", LABELS == "a"),
        ("f1_macro", LABELS),
        ("roc_auc", np.where(LABELS == "a", "yes", "no")),
        ("accuracy", np.column_stack([LABELS == "a", VALUES > 1]).astype(int)),
        ("roc_auc", np.column_stack([LABELS == "a", VALUES > 1]).astype(int)),
    ],
)
def test_class_scorers(scoring, y, sample_weight):
    tuned = KNeighborsClassifierCV(**SMALL_GRID, cv=KFold(2), scoring=scoring)
    assert_equal_to_a_loop(tuned, X, y, sample_weight=sample_weight)


@pytest.mark.parametrize("sample_weight", [None, WEIGHTS])
@pytest.mark.parametrize("y", [VALUES, np.column_stack([VALUES, 100 * X[:, 1]])])
@pytest.mark.parametrize(
    "scoring",
    [
        "r2",
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
        "neg_mean_absolute_error",
        "explained_variance",
    ],
)
def test_number_scorers(scoring, y, sample_weight):
    tuned = KNeighborsRegressorCV(**SMALL_GRID, cv=KFold(2), scoring=scoring)
    assert_equal_to_a_loop(tuned, X, y, sample_weight=sample_weight)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3, "b": 0}])
def test_class_weights_are_fitted_in_each_fold(class_weight):
    tuned = KNeighborsClassifierCV(**SMALL_GRID, cv=KFold(3), class_weight=class_weight)
    assert_equal_to_a_loop(tuned, X, LABELS)


@pytest.mark.parametrize("library", [pd, pl])
def test_raw_frames_are_encoded_anew_in_each_fold(library):
    sizes = [None if row % 7 == 0 else float(size) for row, size in enumerate(X[:, 1] ** 3)]
    sizes[1] = 1e4  # scaling on all rows would leak this into the folds that lack it
    towns = [f"town {int(value)}" for value in 2 * VALUES]
    frame = library.DataFrame({"size": sizes, "town": towns, "first": X[:, 0]})
    scaling = ["standard", "minmax", "robust", None]
    assert_equal_to_a_loop(KNeighborsRegressorCV(3, scaling=scaling, cv=KFold(3)), frame, VALUES)


GROUPS = np.arange(len(X)) % 12


@pytest.mark.parametrize(
    ("cv", "folds", "groups"),
    [
        (4, KFold(4, shuffle=True, random_state=0), None),
        (3, model_selection.GroupKFold(3, shuffle=True, random_state=0), GROUPS),
        (None, model_selection.GroupKFold(10), GROUPS),
        (model_selection.LeaveOneGroupOut(), None, GROUPS % 3),
        (model_selection.TimeSeriesSplit(3), None, None),
        (model_selection.PredefinedSplit(np.where(GROUPS < 3, 0, -1)), None, None),
    ],
)
def test_splitters(cv, folds, groups):
    tuned = KNeighborsRegressorCV(**SMALL_GRID, cv=cv)
    assert_equal_to_a_loop(tuned, X, VALUES, folds, groups=groups)


def test_a_number_of_folds_keeps_groups_whole_and_classes_spread():
    folds = model_selection.StratifiedGroupKFold(3, shuffle=True, random_state=7)
    tuned = KNeighborsClassifierCV(**SMALL_GRID, cv=3, random_state=7)
    assert_equal_to_a_loop(tuned, X, LABELS, folds, groups=GROUPS)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_leave_one_out_scores_the_pooled_predictions_of_a_naive_loop(kind, class_weight):
    rows = sample(kind, 2)[0]
    grid = {"n_neighbors": [1, 4, 9], "metric": "euclidean", "scaling": None}
    by_accuracy, by_f1, by_r2 = (
        KNeighborsClassifierCV(**grid, class_weight=class_weight).fit(rows, LABELS).cv_results_,
        KNeighborsClassifierCV(**grid, class_weight=class_weight, scoring="f1_macro")
        .fit(rows, LABELS)
        .cv_results_,
        KNeighborsRegressorCV(**grid).fit(rows, VALUES).cv_results_,
    )
    assert not [key for key in by_accuracy if key.startswith("split")]
    for at, params in enumerate(by_accuracy["params"]):
        setting = (None, params["n_neighbors"], params["weights"], "share")
        _, labels = naive_knn.votes(rows, LABELS, *setting, class_weight=class_weight)
        assert by_accuracy["mean_test_score"][at] == np.mean(labels == LABELS)
        assert by_accuracy["std_test_score"][at] == pytest.approx(np.std(labels == LABELS))
        assert by_f1["mean_test_score"][at] == metrics.f1_score(LABELS, labels, average="macro")
        r2 = metrics.r2_score(VALUES, naive_knn.means(rows, VALUES, *setting))
        assert by_r2["mean_test_score"][at] == pytest.approx(r2)


def test_one_search_for_each_metric_scaling_and_fold(monkeypatch):
    calls, nearest = [], Searcher.nearest

    def counted(searcher, queries, k, **options):
        calls.append(k)
        return nearest(searcher, queries, k, **options)

    monkeypatch.setattr(Searcher, "nearest", counted)
    scaling = ["minmax", "robust"]
    KNeighborsClassifierCV(range(1, 21), weights=WEIGHTINGS, scaling=scaling, cv=3).fit(X, LABELS)
    assert calls == [21] * (2 * 2 * 3)


def test_answers_too_large_to_hold_are_scored_in_several_passes(monkeypatch):
    tuned = KNeighborsClassifierCV([1, 3, 5, "all"], cv=2, scoring="roc_auc_ovr")
    expected = tuned.fit(X, LABELS).cv_results_["mean_test_score"]
    monkeypatch.setattr(knn_path, "_PREDICTION_BYTES", 1)
    assert_array_equal(tuned.fit(X, LABELS).cv_results_["mean_test_score"], expected)


def test_a_function_as_scorer_gets_the_users_own_rows():
    frame = pd.DataFrame(X, columns=["cost", "b", "c"])

    def cost(estimator, rows, y, sample_weight=None):
        return -np.sum(np.asarray(rows)[:, 0] * (estimator.predict(rows) != y))

    tuned = KNeighborsClassifierCV(**SMALL_GRID, scaling=None, cv=KFold(2), scoring=cost)
    assert_equal_to_a_loop(tuned, frame, LABELS)
    with pytest.raises(ValueError, match="other rows than it was given"):
        tuned.set_params(scoring=lambda model, rows, y: model.predict(rows[::-1])).fit(X, LABELS)


def test_a_scorer_that_cannot_weigh_says_so():
    with pytest.warns(NearkinWarning, match="takes no sample_weight"):
        KNeighborsRegressorCV(**SMALL_GRID, scoring="neg_max_error").fit(X, VALUES, WEIGHTS)
