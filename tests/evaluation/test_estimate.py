from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn import model_selection as selection
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
from nearkin import estimate_error

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 3))
NUMBERS = X[:, 0] + RANDOM.normal(size=90)
LABELS = np.where(NUMBERS > 0, "yes", "no")
GROUPS = np.arange(90) % 9
FOLDS = selection.KFold(3, shuffle=True, random_state=1)


class NearestLabel(ClassifierMixin, BaseEstimator):
    """1-NN, the least stable of models, with no checks to slow a simulation."""

    def fit(self, X, y):
        self.X_, self.y_ = X, y
        return self

    def predict(self, X):
        return self.y_[cdist(X, self.X_).argmin(axis=1)]


class Line(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.slopes_ = np.linalg.lstsq(X, y)[0]
        return self

    def predict(self, X):
        return X @ self.slopes_


@pytest.mark.parametrize(
    ("model", "y", "scoring", "method", "loss"),
    [
        (RidgeClassifier(), LABELS, None, "predict", metrics.zero_one_loss),
        (LogisticRegression(), LABELS, "neg_log_loss", "predict_proba", metrics.log_loss),
        (
            RidgeClassifier(),
            LABELS,
            "roc_auc",
            "decision_function",
            lambda *pair: 1 - metrics.roc_auc_score(*pair),
        ),
        (
            nearkin.KNeighborsClassifier(),
            LABELS,
            "roc_auc",
            "predict_proba",
            lambda y, shares: 1 - metrics.roc_auc_score(y, shares[:, 1]),
        ),
        (
            RidgeClassifier(),
            LABELS,
            lambda m, X, y: m.score(X, y),
            "predict",
            metrics.zero_one_loss,
        ),
        (nearkin.KNeighborsClassifier(), X > 0, None, "predict", metrics.zero_one_loss),
        (Line(), NUMBERS, None, "predict", metrics.root_mean_squared_error),
        (Line(), np.c_[NUMBERS, 9 * NUMBERS], None, "predict", metrics.root_mean_squared_error),
        (Line(), NUMBERS, "neg_mean_squared_error", "predict", metrics.mean_squared_error),
        (Line(), NUMBERS, "neg_mean_absolute_error", "predict", metrics.mean_absolute_error),
        (Line(), NUMBERS, "r2", "predict", lambda *pair: 1 - metrics.r2_score(*pair)),
    ],
)
def test_the_error_is_that_of_the_pooled_answers(model, y, scoring, method, loss):
    found = estimate_error(model, X, y, cv=FOLDS, scoring=scoring)
    answers = selection.cross_val_predict(model, X, y, cv=FOLDS, method=method)
    assert found.error == pytest.approx(loss(y, answers))
    assert 0 <= found.low < found.error < found.high
    narrow = estimate_error(model, X, y, cv=FOLDS, scoring=scoring, level=0.5)
    assert found.low < narrow.low < narrow.high < found.high


def noisy_classes(random, n):
    y = random.integers(2, size=n)
    return random.normal(size=(n, 2)) + y[:, None], y, None


def coin_flips(random, n):
    return random.normal(size=(n, 2)), random.integers(2, size=n), None


def noisy_line(random, n):
    X = random.normal(size=(n, 3))
    return X, X[:, 0] + random.standard_t(8, size=n), None


def grouped_line(random, n):
    groups, X = np.arange(n) // 10, random.normal(size=(n, 2))
    return X, X[:, 0] + random.normal(size=n // 10)[groups] + random.normal(0, 0.3, n), groups


def grouped_classes(random, n):
    centers, y, _ = noisy_classes(random, n // 10)
    groups = np.arange(n) // 10
    return centers[groups] + random.normal(0, 0.1, (n, 2)), y[groups], groups


def drifting_line(random, n):
    X = random.normal(size=(n, 2))
    return X, X[:, 0] + lfilter([1], [1, -0.8], random.normal(size=n)), None


@pytest.mark.parametrize(
    ("draw", "model", "n", "options"),
    [
        (coin_flips, NearestLabel(), 100, {}),
        (noisy_classes, NearestLabel(), 100, {}),
        (noisy_line, Line(), 100, {}),
        (grouped_line, Line(), 150, {}),
        (grouped_classes, NearestLabel(), 200, {}),
        (drifting_line, Line(), 300, {"cv": selection.TimeSeriesSplit()}),
    ],
)
def test_the_interval_covers_the_error_of_the_model_fitted_on_all_rows(draw, model, n, options):
    random, covered = np.random.default_rng(0), []
    new_X, new_y, _ = draw(random, 10_000)
    loss = metrics.root_mean_squared_error if isinstance(model, Line) else metrics.zero_one_loss
    for _ in range(150):
        X, y, groups = draw(random, n)
        found = estimate_error(model, X, y, groups=groups, level=0.9, **options)
        covered.append(found.low <= loss(new_y, model.fit(X, y).predict(new_X)) <= found.high)
    assert 0.85 <= np.mean(covered) < 0.99


def test_noise_labels_get_an_error_near_a_half_though_tuning_finds_less():
    errors, hopes = [], []
    for seed in range(6):
        X, y, _ = coin_flips(np.random.default_rng(seed), 100)
        model = nearkin.KNeighborsClassifierCV()
        errors.append(estimate_error(model, X, y).error)
        hopes.append(1 - model.fit(X, y).best_score_)
    assert np.mean(errors) == pytest.approx(0.5, abs=0.05)
    assert np.mean(hopes) < np.mean(errors) - 0.03


def test_groups_stay_whole_and_reach_the_estimator():
    class Spy(Line):
        seen: ClassVar = []

        def fit(self, X, y, groups=None):
            self.seen.append(groups)
            return super().fit(X, y)

    for model in (Spy(), make_pipeline(StandardScaler(), Spy())):
        estimate_error(model, X, NUMBERS, groups=pd.Series(GROUPS).astype(str), cv=3)
    assert [(len(each), len(set(each))) for each in Spy.seen] == [(60, 6)] * 6
    search = selection.GridSearchCV(
        LinearRegression(), {"fit_intercept": [True, False]}, cv=selection.GroupKFold(2)
    )
    assert estimate_error(search, X, NUMBERS, groups=GROUPS).error < NUMBERS.std()


def test_groups_reach_the_earlier_steps_of_a_pipeline():
    class Spy(StandardScaler):
        seen: ClassVar = []

        def fit(self, X, y=None, groups=None):
            self.seen.append(groups)
            return super().fit(X)

    estimate_error(make_pipeline(Spy(), "passthrough", Line()), X, NUMBERS, groups=GROUPS, cv=3)
    assert [(len(each), len(set(each))) for each in Spy.seen] == [(60, 6)] * 3


def test_repeating_the_folds_adds_no_evidence():
    once = list(FOLDS.split(X))
    for model, y in ((Line(), NUMBERS), (NearestLabel(), LABELS)):
        expected = estimate_error(model, X, y, cv=once)
        assert estimate_error(model, X, y, cv=once * 4) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame, sparse.coo_array])
def test_distances_and_other_forms_of_rows_give_the_same(form):
    expected = estimate_error(nearkin.KNeighborsRegressor(), X, NUMBERS)
    assert estimate_error(nearkin.KNeighborsRegressor(), form(X), NUMBERS) == pytest.approx(
        expected
    )
    model = nearkin.KNeighborsRegressor(metric="precomputed")
    assert estimate_error(model, form(cdist(X, X)), NUMBERS) == pytest.approx(expected)


def test_raw_frames():
    path = Path(__file__).parents[2] / "examples" / "penguins.csv"
    ours, theirs = pl.read_csv(path), pd.read_csv(path).rename(index=str)
    model = nearkin.KNeighborsClassifierCV([1, 5])
    found = estimate_error(model, ours.drop("species"), ours["species"])
    assert found == estimate_error(model, theirs.drop(columns="species"), theirs["species"])
    assert found.error < 0.03


def test_leave_one_out():
    model = nearkin.KNeighborsClassifier(3)
    found = estimate_error(model, X, LABELS, cv=selection.LeaveOneOut())
    assert found.error == np.mean(model.fit(X, LABELS).predict(None) != LABELS)


def test_a_class_that_a_fold_lacks_has_probability_zero():
    y = np.where(np.arange(90) == 0, "maybe", LABELS)
    model = nearkin.KNeighborsClassifier()
    with pytest.warns(RuntimeWarning, match="Number of classes"):
        shares = selection.cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba")
    found = estimate_error(model, X, y, cv=FOLDS, scoring="neg_log_loss")
    assert found.error == pytest.approx(metrics.log_loss(y, shares))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_targets(unit):
    expected = np.array(estimate_error(Line(), X, NUMBERS))
    assert np.array(estimate_error(Line(), X, NUMBERS * unit)) / unit == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:One or more samples")
@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Line(), {"level": 95}, "'level'"),
        (nearkin.OneClassSVM(), {}, "detects outliers"),
        (StandardScaler(), {}, "'estimator'"),
        (Line(), {"groups": GROUPS[1:]}, "groups has shape"),
        (Line(), {"scoring": "neg_log_loss"}, "needs predict_proba"),
        (Line(), {"cv": [([0, 1, 2, 3], [3, 4])]}, "trains and tests on row 3"),
        (Line(), {"cv": [([0, 1, 2, 3], [4])]}, "only one row"),
        (nearkin.RadiusNeighborsRegressor(0.1), {}, "gave nan for row"),
        (nearkin.KNeighborsRegressor(metric="precomputed"), {}, "must be square"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        estimate_error(model, X, NUMBERS, **options)


def test_a_bad_cell_is_named_by_its_row_in_the_whole_table():
    gappy = X.copy()
    gappy[77, 1] = np.nan
    with pytest.raises(ValueError, match="row 77"):
        estimate_error(nearkin.KNeighborsRegressor(), gappy, NUMBERS)
