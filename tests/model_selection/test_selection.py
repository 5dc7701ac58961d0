import numpy as np
import pytest
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit

from nearkin import KNeighborsClassifierCV, KNeighborsRegressor, KNeighborsRegressorCV
from nearkin._exceptions import NearkinWarning
from nearkin.model_selection.selection import choose, summarize
from nearkin.model_selection.vectorized_scores import Scores

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0, 6, (300, 1))
Y = np.sin(X[:, 0]) + RANDOM.normal(0, 0.5, 300)
GRID = {"n_neighbors": range(1, 120, 4), "weights": "uniform", "metric": "euclidean"}


def chosen(rows, selection):
    """The choice among rows of (k, weights, scores of the folds)."""
    settings = [{"n_neighbors": k, "weights": weights} for k, weights, _ in rows]
    by_fold = [
        Scores(fold, np.zeros(len(rows))) for fold in np.array([row[2] for row in rows], float).T
    ]
    return choose(*summarize(settings, by_fold, None), selection)


def test_by_hand():
    rows = [
        (3, "uniform", [8, 10]),  # the best: a mean of 9 and a standard error of 1
        (3, "distance", [9, 9]),
        (9, "distance", [8.5, 8.5]),
        (9, "uniform", [8, 8]),
        ("all", "uniform", [7.9, 7.9]),
    ]
    assert chosen(rows, "best") == 0
    assert chosen(rows, "one_se") == 3
    assert chosen([*rows, ("all", np.exp, [8, 8])], "one_se") == 5


def test_settings_without_a_score_rank_last_with_a_warning():
    rows = [(1, "uniform", [1, 1]), (5, "uniform", [np.nan, 2]), (9, "uniform", [-np.inf, 2])]
    with pytest.warns(NearkinWarning, match="2 of 3 settings"):
        assert chosen(rows, "one_se") == 0
    with pytest.raises(ValueError, match="No setting has a finite score"):
        chosen(rows[1:], "best")


@pytest.mark.parametrize("cv", [None, 5, PredefinedSplit(np.repeat([-1, 0], 150))])
@pytest.mark.parametrize("scoring", ["neg_root_mean_squared_error", "explained_variance"])
def test_one_standard_error_buys_a_smoother_model(cv, scoring):
    best, smooth = (
        KNeighborsRegressorCV(**GRID, cv=cv, scoring=scoring, selection=selection).fit(X, Y)
        for selection in ("best", "one_se")
    )
    assert best.best_params_["n_neighbors"] < smooth.best_params_["n_neighbors"] < 117
    assert smooth.best_score_ == smooth.cv_results_["mean_test_score"][smooth.best_index_]
    assert smooth.model_.n_neighbors == smooth.best_params_["n_neighbors"]


def test_leave_one_out_takes_its_standard_error_from_the_rows():
    tuned = KNeighborsRegressorCV(**GRID, scoring="neg_mean_squared_error", selection="one_se")
    tuned.fit(X, Y)
    ks = np.array(GRID["n_neighbors"])
    losses = np.array([(KNeighborsRegressor(k).fit(X, Y).predict(None) - Y) ** 2 for k in ks])
    means = losses.mean(axis=1)
    limit = means.min() + losses[means.argmin()].std() / np.sqrt(len(X))
    assert tuned.best_params_["n_neighbors"] == ks[means <= limit].max()


def test_the_jackknife_estimates_the_same_spread():
    def spread(scoring):
        tuned = KNeighborsClassifierCV(range(1, 30, 2), metric="euclidean", scoring=scoring)
        return tuned.fit(X, Y > 0).cv_results_["std_test_score"].mean()

    jackknife = spread(metrics.make_scorer(metrics.accuracy_score))
    assert 0.5 < jackknife / spread("accuracy") < 1.5


def test_the_jackknife_keeps_a_class_of_one_row():
    y = np.r_[2, Y[1:] > 0]
    tuned = KNeighborsClassifierCV([5, 9], scoring="roc_auc_ovr").fit(X, y)
    assert (tuned.cv_results_["std_test_score"] > 0).all()
