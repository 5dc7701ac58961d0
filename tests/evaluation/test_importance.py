import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression

from nearkin import SVC, KNeighborsRegressor, KNeighborsRegressorCV
from nearkin.evaluation.assess import Dataset, assess
from nearkin.evaluation.importance import ColumnShuffler
from nearkin.evaluation.measures import Truth

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(6000, 3))
SIGNAL = 2 * X[:, 1] + X[:, 2]
NUMBERS = SIGNAL + RANDOM.normal(size=6000)
LABELS = SIGNAL / 2 + RANDOM.logistic(size=6000) > 3.5


def importances(model, X, y, seed=0, **truth):
    shuffler = ColumnShuffler(X, Truth(y, **truth), len(y), seed)
    shuffler.add(model, np.arange(len(y)))
    return shuffler.importances()


@pytest.mark.parametrize(
    ("model", "y", "scoring"),
    [
        (LinearRegression(), NUMBERS, "neg_root_mean_squared_error"),
        (LogisticRegression(), LABELS, "neg_log_loss"),  # its rare class is sampled more often
    ],
)
def test_importances_agree_with_scikit_learn(model, y, scoring):
    weights = np.where(X[:, 2] > 0, 3.0, 1.0)
    model.fit(X, y)
    repeated = np.repeat(np.arange(6000), weights.astype(int))
    expected = permutation_importance(
        model, X[repeated], y[repeated], scoring=scoring, random_state=0
    ).importances_mean
    found = importances(model, X, y, weights=weights)
    assert [each.column for each in found] == ["x1", "x2", "x0"]
    for each, value in zip(found[:2], expected[1:], strict=True):
        assert abs(each.increase - value) < 3 * each.standard_error < value


def test_the_standard_error_is_the_spread_between_samples():
    model = LinearRegression().fit(X, NUMBERS)
    parts = np.arange(6000).reshape(60, -1)
    found = [importances(model, X[rows], NUMBERS[rows], rows[0])[0] for rows in parts]
    spread = np.std([each.increase for each in found])
    assert np.mean([each.standard_error for each in found]) == pytest.approx(spread, rel=0.35)


def test_every_kind_of_frame_gives_the_same_answer():
    columns = {"noise": X[:90, 0], "kind": np.where(X[:90, 1] > 0, "a", "b"), "size": X[:90, 2]}
    frames = pl.DataFrame(columns), pd.DataFrame(columns, index=[7] * 90), pa.table(columns)
    model, y = KNeighborsRegressorCV(5, metric="euclidean"), NUMBERS[:90]
    first, *others = (
        assess(model.fit(frame, y), Dataset(frame, y), importances=True).importances
        for frame in frames
    )
    assert [each.column for each in first] == ["kind", "size", "noise"]
    assert others == [first, first]


def test_the_work_is_bounded_and_takes_one_call():
    class Counting(LinearRegression):
        def predict(self, X):
            sizes.append(len(X))
            return super().predict(X)

    sizes, wide = [], np.tile(X, 26)
    importances(Counting().fit(wide, NUMBERS), wide, NUMBERS)
    assert len(sizes) == 1
    assert sizes[0] <= 24_000


def test_there_are_none_where_columns_cannot_be_shuffled_or_scored():
    few, y = X[:40], NUMBERS[:40]
    distances, one_hot = np.abs(few[:, :1] - few[:, 0]), np.eye(2)[np.arange(40) % 2]
    for model, data in [
        (KNeighborsRegressor(metric="precomputed"), Dataset(distances, y)),
        (KNeighborsRegressor(metric="jensenshannon"), Dataset(one_hot, y)),
        (SVC(), Dataset(few, y > 0)),
    ]:
        assert assess(model.fit(data.X, data.y), data, importances=True).importances is None
