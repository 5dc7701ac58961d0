"""What `explain` does alike on every predictor."""

import datetime as dt
import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import nearkin
from nearkin import NearkinWarning
from nearkin._state.estimators import restore_model, store_model
from nearkin._state.fields import Fields
from nearkin.models.explain import base, unusualness

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.normal(size=(60, 4)), RANDOM.normal(size=(7, 4))
NUMBERS = X[:, 0] + RANDOM.normal(size=60)
LABELS = np.array(["low", "mid", "high"])[np.digitize(NUMBERS, [-0.5, 0.5])]
COLUMNS = [
    *("query", "rank", "row", "distance", "target", "contribution", "base", "score", "covered"),
    *("unusualness", "differs_in"),
]
MODELS = [
    nearkin.KNeighborsClassifier(),
    nearkin.KNeighborsRegressor(metric="gower"),
    nearkin.RadiusNeighborsClassifier(3),
    nearkin.RadiusNeighborsRegressor(3),
    nearkin.KNeighborsClassifierCV([5, 7]),
    nearkin.KNeighborsRegressorCV([5, 7]),
    nearkin.LocalRegressor(scaling="standard", robust_iterations=1),
    nearkin.SVC(),
    nearkin.RBFNetworkClassifier(),
    nearkin.RBFNetworkRegressor(n_centers=10),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def fit(model, rows=X):
    return clone(model).fit(rows, LABELS if is_classifier(model) else NUMBERS)


def reloaded(model, tmp_path):
    nearkin.save(model, tmp_path / "model")
    return nearkin.load(tmp_path / "model")


def own_score(model, queries):
    if not is_classifier(model):
        return model.predict(queries)
    if model.score_scale_ == "probability":
        return model.predict_proba(queries).max(axis=1)
    winners = np.searchsorted(model.classes_, model.predict(queries))
    if model.score_scale_ == "one-hot score":
        return model.decision_function(queries)[np.arange(len(queries)), winners]
    ab, ac, bc = model.set_params(decision_function_shape="ovo").decision_function(queries).T
    return np.choose(winners, np.minimum([ab, -ab, -ac], [ac, bc, -bc]))


def test_every_predictor_can_explain():
    predictors = {name for name in nearkin.__all__ if hasattr(getattr(nearkin, name), "predict")}
    without = {name for name in predictors if not hasattr(getattr(nearkin, name), "explain")}
    assert without == {"LocalOutlierFactor", "OneClassSVM"}  # which have no target to explain


@every_model
def test_all_contributions_and_the_base_give_back_the_score(model, monkeypatch):
    monkeypatch.setattr(base, "_PAIRS_PER_BATCH", 200)
    model = fit(model)
    whole, short = model.explain(QUERIES, n=None), model.explain(QUERIES.tolist(), n=3)
    assert whole.columns == COLUMNS
    for query, score in enumerate(own_score(model, QUERIES)):
        lines, first = whole.filter(query=query), short.filter(query=query)
        assert lines["contribution"].sum() + lines["base"][0] == pytest.approx(score)
        assert lines["score"][0] == pytest.approx(score)
        assert first.drop("covered").equals(lines.drop("covered").head(3))
        sizes = lines["contribution"].abs()
        assert sizes.is_sorted(descending=True)
        assert first["covered"][0] == pytest.approx(sizes[:3].sum() / sizes.sum())
    y = LABELS if is_classifier(model) else NUMBERS
    assert whole["target"].to_list() == y[whole["row"]].tolist()


@every_model
def test_rows_go_by_their_labels_also_when_saved(model, tmp_path):
    names = np.array([f"house {number}" for number in RANDOM.permutation(60)])
    by_position = fit(model).explain(QUERIES)
    rows = pd.DataFrame(X.copy(), names, list("abcd"))
    model, queries = fit(model, rows), pd.DataFrame(QUERIES, list("tuvwxyz"), list("abcd"))
    rows.iloc[:] = 0
    frame = model.explain(queries)
    assert frame["row"].tolist() == names[by_position["row"]].tolist()
    assert frame["query"].unique().tolist() == list("tuvwxyz")
    renamed = by_position["differs_in"].str.replace_many(["x0", "x1", "x2", "x3"], list("abcd"))
    assert frame["differs_in"].tolist() == renamed.to_list()
    for copy in (reloaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(copy.explain(queries), frame)
    assert (
        model.fit(X, LABELS if is_classifier(model) else NUMBERS)
        .explain(QUERIES)
        .equals(by_position)
    )


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([30, 10, 20]),
        pd.Index([0.5, np.nan, 0.5]),
        pd.Index(["a", 1, None]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
        pd.date_range("2024-01-01", periods=3),
        pd.date_range("2024-01-01", periods=3, tz="UTC"),
        pd.period_range("2024-01", periods=3, freq="M"),
        pd.interval_range(0, 3),
    ],
)
def test_any_index_serves_with_queries_of_any_library(index, tmp_path):
    columns = {"x": [0.0, 1.0, 2.0]}
    model = nearkin.KNeighborsRegressor(1).fit(pd.DataFrame(columns, index), [1, 2, 4])
    for each in (model, reloaded(model, tmp_path)):
        rows = each.explain(pd.DataFrame(columns))["row"]
        assert list(map(str, rows))[:2] == list(map(str, index))[:2]
        assert isinstance(each.explain(None), pd.DataFrame)
        for queries in (pl.DataFrame(columns), pa.table(columns)):
            frame = each.explain(queries)
            assert (type(frame), frame.shape) == (type(queries), (3, len(COLUMNS)))


@pytest.mark.parametrize("metric", ["euclidean", "gower"])
def test_differences_are_in_the_users_own_words_and_units(metric, tmp_path):
    day, wait = dt.date(2024, 1, 1), dt.timedelta(hours=1)
    table = pl.DataFrame(
        {
            "price": [1_250_000, 1_900_000, 9_000_000],
            "town": ["Ayr", "Ely", "Ely"],
            "sold": [True, False, False],
            "day": [day, day.replace(month=6), day.replace(month=9)],
            "wait": [wait, 9 * wait, 20 * wait],
        }
    )
    changes = {
        "price: 1250500 vs 1250000": {"price": 1_250_500},
        "price: 1250000.25 vs 1250000": {"price": 1_250_000.25},
        "town: Rye vs Ayr; price: 1300000 vs 1250000": {"price": 1_300_000, "town": pl.lit("Rye")},
        "sold: False vs True": {"sold": False},
        "day: 2024-01-03 vs 2024-01-01": {"day": day.replace(day=3)},
        "wait: 2:00:00 vs 1:00:00": {"wait": 2 * wait},
        "": {},
    }
    if metric == "euclidean":
        changes["price: missing vs 1250000"] = {"price": pl.lit(None, pl.Int64)}
    model = nearkin.KNeighborsRegressorCV(1, metric=metric).fit(table, [1, 2, 4])
    for each in (model, reloaded(model, tmp_path)):
        for text, change in changes.items():
            query = table[:1].with_columns(**change).select(reversed(table.columns))
            assert each.explain(query)["differs_in"].to_list() == [text]
    assert model.explain(None)["differs_in"][0].count(" vs ") == 3


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_columns_are_ranked_as_the_distance_weighs_them(form):
    rows, query = form([[1.0, 2, 3, 4, 0], [50, 0, 0, 0, 0]]), form([[0.0] * 5])
    for params, text in (
        (None, "x3: 0 vs 4; x2: 0 vs 3; x1: 0 vs 2"),
        ({"w": [100, 1, 0, 0, 1]}, "x0: 0 vs 1; x1: 0 vs 2"),
    ):
        model = nearkin.KNeighborsRegressor(1, metric_params=params).fit(rows, [1, 2])
        assert model.explain(query)["differs_in"].to_list() == [text]


@pytest.mark.parametrize("model", [nearkin.KNeighborsRegressor(1), nearkin.SVC()])
def test_unusualness_is_the_share_of_rows_with_nearer_neighbours(model):
    among_rows = np.sort(cdist(X, X))[:, 1:6].mean(axis=1)
    queries = np.vstack([QUERIES, [[9, 9, 9, 9]]])
    expected = (among_rows < np.sort(cdist(queries, X))[:, :5].mean(axis=1)[:, None]).mean(axis=1)
    assert fit(model).explain(queries, n=1)["unusualness"].to_list() == expected.tolist()
    assert expected[-1] == 1


def test_unusualness_is_uniform_for_ordinary_queries_and_zero_among_copies():
    rows, queries = np.random.default_rng(0).normal(size=(2, 6000, 3))
    searcher = nearkin.NearestNeighbors().fit(rows)._searcher
    for found in (unusualness(searcher, queries), unusualness(searcher, None)):
        assert np.quantile(found, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.03)
    for count in (1, 2, 50):
        searcher = nearkin.NearestNeighbors().fit(np.zeros((count, 1)))._searcher
        assert unusualness(searcher, np.array([[0.0], [1.0]])).tolist() == [0, 1]


def test_several_outputs_of_a_smoother():
    model = nearkin.LocalRegressor().fit(X, np.c_[NUMBERS, X[:, 1] ** 2])
    frame = model.explain(QUERIES, n=1)
    assert frame["output"].to_list() == [0, 1] * len(QUERIES)
    np.testing.assert_allclose(frame["score"], model.predict(QUERIES).ravel())


def test_several_labels_of_a_network():
    y = (X[:, :3] > 0).astype(int)
    model = nearkin.RBFNetworkClassifier().fit(X, y)
    frame = model.explain(QUERIES, n=1)
    margins = model.decision_function(QUERIES) * (2 * model.predict(QUERIES) - 1)
    np.testing.assert_allclose(frame["score"], (1 + margins.ravel()) / 2)
    assert frame["target"].to_list() == y[frame["row"], frame["output"]].tolist()


def test_svc_on_sparse_rows_and_on_a_precomputed_kernel():
    expected = fit(nearkin.SVC(kernel="linear", tol=1e-9)).explain(QUERIES)
    found = fit(nearkin.SVC(kernel="linear", tol=1e-9), sparse.csr_array(X)).explain(
        sparse.coo_array(QUERIES)
    )
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-6)
    np.testing.assert_allclose(found["distance"], cdist(QUERIES, X)[found["query"], found["row"]])
    with pytest.warns(NearkinWarning, match="no distances"):
        found = fit(nearkin.SVC(kernel="precomputed", tol=1e-9), X @ X.T).explain(QUERIES @ X.T)
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-6)
    assert found["distance"].is_nan().all()


@every_model
def test_bad_input_is_named(model):
    with pytest.raises(NotFittedError):
        model.explain(QUERIES)
    model = fit(model)
    for n in (0, 2.5, True, "all"):
        with pytest.raises(ValueError, match="n must be"):
            model.explain(QUERIES, n)
    with pytest.raises(ValueError, match="3 features"):
        model.explain(QUERIES[:, :3])
    with pytest.raises(ValueError, match="row 1"):
        model.explain(np.array([[0] * 4, [np.inf] * 4]))


def test_only_voting_models_explain_their_own_rows():
    with pytest.raises(ValueError, match="needs the queries"):
        fit(nearkin.LocalRegressor()).explain(None)


@pytest.mark.parametrize(
    ("model", "field", "value", "message"),
    [
        (nearkin.KNeighborsRegressor(), "row_labels", np.arange(59), "differ in number"),
        (nearkin.SVC(), "row_labels", np.arange(2), "no label"),
        (nearkin.SVC(), "typical", {"rows": X[:, :3]}, "other columns"),
        (nearkin.KNeighborsRegressorCV(3), "table", {"values": X[1:]}, "wrong shape"),
    ],
)
def test_stored_cases_are_checked(model, field, value, message):
    stored = store_model(fit(model))
    stored["state"][field] = value
    with pytest.raises(ValueError, match=message):
        restore_model(Fields(stored))


@pytest.mark.parametrize("model", [nearkin.SVC(), nearkin.RBFNetworkClassifier()], ids=str)
def test_the_rows_are_indexed_once_for_each_fit(model):
    model = clone(model).fit(X, LABELS)
    searcher = weakref.ref(model._reference_set().searcher)
    assert model._reference_set().searcher is searcher()
    expected = clone(model).fit(X[::2] * 2, LABELS[::2]).explain(QUERIES)
    assert model.fit(X[::2] * 2, LABELS[::2]).explain(QUERIES).equals(expected)
    gc.collect()
    assert searcher() is None
