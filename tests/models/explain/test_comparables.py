"""`comparables` lists the rows that a plain loop finds, with the Shapley values of `predict`."""

import datetime as dt
import doctest
import itertools
import math
import pickle
from copy import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

import nearkin
from nearkin import (
    AutoClassifier,
    AutoRegressor,
    KNeighborsClassifierCV,
    KNeighborsRegressorCV,
    NearkinWarning,
)
from nearkin.auto import blending
from nearkin.models.explain import comparables, shapley
from nearkin.storage import ModelFileError
from tests.storage.cases import FIXTURES
from tests.storage.tampering import change

FIRST = ["query", "rank", "row", "distance", "target"]
short_lists = pytest.mark.filterwarnings("ignore:(Fewer than|No comparable)")


def houses(n, seed):
    """Sales with a category of so many values that the automatic models encode it by its means."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": random.integers(50, 200, n),
            "kind": random.choice(["flat", "house"], n),
            "street": random.integers(0, 40, n).astype(str),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, n), "D"),
        }
    )
    price = 2000 * X["area"] + 40_000 * (X["kind"] == "house") + 900 * X["street"].astype(int)
    return X, (price + random.normal(0, 5000, n)).to_numpy()


def tuned(X, y, sample_weight=None, **params):
    params = {"n_neighbors": 3, "weights": "triangular", "metric": "manhattan"} | params
    return KNeighborsRegressorCV(**params).fit(X, y, sample_weight)


def grid(found):
    return np.column_stack([found[name] for name in found.columns if name.startswith("adjustment")])


def naive_shapley(model, row, query):
    """The Shapley values of `predict`, from their definition, for two frames of one row."""
    names = list(row)
    subsets = [s for k in range(len(names) + 1) for s in itertools.combinations(names, k)]
    mixed = {c: [(query if c in s else row)[c].iloc[0] for s in subsets] for c in names}
    worth = dict(zip(map(frozenset, subsets), model.predict(pd.DataFrame(mixed)), strict=True))
    return [
        sum(
            (worth[s | {name}] - worth[s]) / (len(names) * math.comb(len(names) - 1, len(s)))
            for s in worth
            if name not in s
        )
        for name in names
    ]


def assert_exact_shapley(model, X, queries):
    found = model.comparables(queries, n=2)
    expected = [
        naive_shapley(model, X.loc[[row]], queries.loc[[query]])
        for query, row in zip(found["query"], found["row"], strict=True)
    ]
    np.testing.assert_allclose(grid(found), expected, atol=1e-9 * np.abs(expected).max())


def reloaded(model, tmp_path):
    nearkin.save(model, tmp_path / "model")
    return nearkin.load(tmp_path / "model")


X, Y = houses(200, 0)


@pytest.fixture(scope="module")
def auto():
    return AutoRegressor(cv=2).fit(X, Y)


@pytest.fixture(params=["auto", "tuned", "gower"])
def model(request, auto):
    if request.param == "auto":
        return copy(auto)
    return tuned(X, Y, metric="gower" if request.param == "gower" else "manhattan")


def test_the_docstring_example_prints_what_it_says():
    (example,) = doctest.DocTestFinder().find(AutoRegressor.comparables)
    assert not doctest.DocTestRunner().run(example).failed


def test_a_twin_comes_first_even_at_the_mean_price():
    rows = pd.DataFrame({"area": [60, 80, 100, 125, 140]}, index=["a", "b", "twin", "c", "d"])
    found = tuned(rows, [100, 150, 200, 260, 290]).comparables(pd.DataFrame({"area": [100]}), n=2)
    assert list(found) == [*FIRST, "area", "adjustment_area", "adjusted"]
    assert found.iloc[0].tolist() == [0, 1, "twin", 0, 200, 100, 0, 200]


def test_a_row_that_equals_the_query_is_at_distance_zero(model, tmp_path):
    explained = model.explain(X[:5])
    for each in (model, reloaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        found = each.comparables(X, n=1)
        assert found["row"].tolist() == X.index.tolist()
        assert not found["distance"].any()
        assert found["adjusted"].tolist() == Y.tolist()
    pd.testing.assert_frame_equal(model.explain(X[:5]), explained)


def test_the_rows_are_the_nearest_under_the_tuned_distance():
    model, queries = tuned(X, Y), houses(10, 1)[0]
    rows, points = model.encoder_.transform(X), model.encoder_.transform(queries)
    distances = np.abs(points[:, None] - rows).sum(axis=2)
    found = model.comparables(queries, n=4)
    assert found["row"].tolist() == distances.argsort(kind="stable")[:, :4].ravel().tolist()
    np.testing.assert_allclose(found["distance"], np.sort(distances)[:, :4].ravel())
    assert found["rank"].tolist() == [1, 2, 3, 4] * 10


@short_lists
@pytest.mark.parametrize(
    ("same", "before", "is_masked"),
    [("kind", None, False), ((), "sold", False), (["kind", "agent"], "listed", True),
     (["street", "area"], None, False), ((), None, True), ("agent", "area", False)],
)  # fmt: skip
def test_conditions_keep_the_rows_that_a_loop_keeps(model, same, before, is_masked):
    def extra(n, seed):
        random = np.random.default_rng(seed)
        agents = random.choice(np.array(["Ann", "Bo", f"new {seed}", None]), n)
        return {"agent": agents, "listed": random.choice([1, 2, 3, 4, np.nan], n)}

    rows, queries = X.assign(**extra(200, 0)), houses(8, 1)[0].assign(**extra(8, 1))
    queries.loc[3:4, "agent"], queries.loc[3:4, "listed"] = "Bo", [2, 4]
    queries.loc[0, ["kind", "sold"]], queries.loc[1, "kind"] = None, "barn"
    queries.loc[2, list(X)] = X.loc[7]
    where = Y > 250_000 if is_masked else None
    model._carry(rows[["agent", "listed"]])
    found = model.comparables(queries, 3, same=same, before=before, where=where)

    expected = []
    for query, lines in model.comparables(queries, n=200).groupby("query"):
        is_allowed = np.ones(200, bool) if where is None else where.copy()
        for name in [same] if isinstance(same, str) else same:
            is_allowed &= (rows[name] == queries[name][query]) & rows[name].notna()
        if before:
            is_allowed &= rows[before] < queries[before][query]
        expected.append(lines[np.asarray(is_allowed)[lines["row"]]].head(3))
    expected = pd.concat(expected, ignore_index=True)
    assert len(found)
    pd.testing.assert_frame_equal(
        found.drop(columns="rank"),
        expected.drop(columns="rank"),
        check_dtype=False,
        check_exact=True,
    )


def test_short_lists_get_a_warning_and_an_empty_one_keeps_its_types():
    rows = pl.DataFrame({"x": [1, 2, 3, 4], "town": list("aabb")})
    model = KNeighborsClassifierCV(1).fit(rows, list("uvuv"))
    with pytest.warns(NearkinWarning, match="2 of 4 queries, first for row 0, which has none"):
        some = model.comparables(rows, n=2, before="x")
    assert some["query"].to_list() == [1, 2, 2, 3, 3]
    assert some.columns == [*FIRST, "x", "town"]
    with pytest.warns(NearkinWarning, match="No comparable is in reach for 1 of 4"):
        model.comparables(rows, n=1, before="x")
    with pytest.warns(NearkinWarning, match="which has 4"):
        assert len(model.comparables(rows, n=9)) == 16
    with pytest.warns(NearkinWarning, match="4 of 4 queries"):
        assert_frame_equal(model.comparables(rows, where=[False] * 4), some.clear())


def test_dates_are_compared_as_instants():
    times = pd.Series(pd.date_range("2021-01-01 10:00", periods=6, freq="h", tz="Europe/Paris"))
    model = tuned(pd.DataFrame({"at": times.dt.as_unit("ns")}), np.arange(6.0))
    query = pl.DataFrame({"at": [dt.datetime(2021, 1, 1, 6)]}, {"at": pl.Datetime("ms")})
    query = query.with_columns(pl.col("at").dt.replace_time_zone("America/New_York"))
    assert model.comparables(query, 1, same="at")["at"].to_list() == [times[2]]
    assert model.comparables(query, 1, before="at")["at"].to_list() == [times[1]]


@pytest.mark.parametrize("make", [AutoRegressor, KNeighborsRegressorCV])
def test_rows_of_weight_zero_are_never_listed_and_where_counts_them(make, tmp_path):
    rows, weights = np.arange(20.0)[:, None], np.arange(20) % 3 != 1
    model = (make("knn") if make is AutoRegressor else make(3)).fit(rows, rows[:, 0], weights * 1.0)
    model._carry(pl.DataFrame({"name": [f"row {i}" for i in range(20)]}))
    for each in (model, reloaded(model, tmp_path)):
        found = each.comparables([[0.0]], n=3, where=np.arange(20) > 5)
        assert found.select("row", "name").rows() == [(6, "row 6"), (8, "row 8"), (9, "row 9")]
        with pytest.raises(ValueError, match="each of the 20 training rows"):
            each.comparables([[0.0]], where=np.ones(19, bool))


def test_few_columns_get_their_exact_shapley_values(model):
    queries = houses(4, 1)[0]
    queries.loc[0, "street"], queries.loc[1, "area"] = "new", np.nan
    assert_exact_shapley(model, X, queries)


def test_adjustments_add_up_in_the_targets_units(auto):
    queries = houses(30, 1)[0]
    found = auto.comparables(queries, n=3, same="kind")
    total = grid(found).sum(axis=1)
    np.testing.assert_allclose(found["target"] + total, found["adjusted"])
    gaps = auto.predict(queries)[found["query"]] - auto.predict(X)[found["row"]]
    np.testing.assert_allclose(total, gaps, atol=1e-6)
    assert not found["adjustment_kind"].any()
    areas = queries["area"][found["query"]].to_numpy() - found["area"]
    assert np.median((found["adjustment_area"] / areas)[areas != 0]) == pytest.approx(
        2000, rel=0.25
    )


def test_networks_over_many_coordinates_give_the_same_values_on_a_log_scale(monkeypatch):
    monkeypatch.setattr(blending, "_PRIOR_PRECISION", 1e6)  # so that no network is dropped
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: random.integers(0, 25, 154).astype(str) for name in "ab"})
    rows = rows.assign(x=random.normal(size=154), constant=1.0)
    y = np.exp(rows["x"] + rows["a"].astype(int) / 20 + random.normal(0, 0.1, 154))
    model = AutoRegressor("rbf", cv=2).fit(rows[:150], y[:150])
    assert len(model._encoded_sources()) > 50
    assert len(model.blend_) == 2
    assert model.score_scale_ != "prediction"
    assert_exact_shapley(model, rows, rows[150:])


@pytest.mark.parametrize("m", [1, 2, 8, 9, 30, 200])
def test_effects_of_one_or_two_columns_are_exact_however_many_differ(m):
    random = np.random.default_rng(m)
    (starts, ends), form = random.normal(size=(2, 3, m)), random.normal(size=(m, m))

    def predict(rows):
        return ((rows @ form) * rows).sum(axis=1, keepdims=True)

    values = shapley.shapley_values(
        predict,
        *(starts, ends, predict(starts), predict(ends), np.arange(m), random.permutation(m)),
    )
    expected = (ends - starts) * ((starts + ends) / 2 @ (form + form.T))
    np.testing.assert_allclose(values[:, 0], expected, atol=1e-9)


@pytest.mark.parametrize("as_given", [np.asarray, pd.DataFrame])
def test_sampled_values_depend_on_no_order_batch_or_other_query(as_given, monkeypatch):
    random = np.random.default_rng(0)
    rows, order = random.normal(size=(66, 14)), random.permutation(14)
    rows[:, 3], rows[:, 5] = 1, random.permutation(rows[:, 6])
    y = rows[:60, :5].prod(axis=1) + rows[:60].sum(axis=1)
    model, queries = tuned(as_given(rows[:60]), y), as_given(rows[60:])
    found = model.comparables(queries)
    gaps = model.predict(queries)[found["query"]] - model.predict(as_given(rows))[found["row"]]
    np.testing.assert_allclose(grid(found).sum(axis=1), gaps, atol=1e-12)
    assert not grid(found)[:, 3].any()

    other = tuned(as_given(rows[:60, order]), y).comparables(as_given(rows[60:, order]))
    np.testing.assert_allclose(grid(other), grid(found)[:, order], atol=1e-10)
    np.testing.assert_array_equal(grid(model.comparables(queries[2:3], n=2)), grid(found)[10:12])
    monkeypatch.setattr(shapley, "_MIXTURES_PER_BATCH", 50)
    monkeypatch.setattr(comparables, "_VALUES_PER_BATCH", 100)
    np.testing.assert_array_equal(grid(model.comparables(queries)), grid(found))


def test_each_output_has_its_own_lines():
    queries = houses(3, 1)[0]
    found = tuned(X, np.column_stack([Y, -Y / 2])).comparables(queries, n=2)
    assert found["output"].tolist() == [0, 0, 1, 1] * 3
    for output, y in enumerate([Y, -Y / 2]):
        lines = found[found["output"] == output].drop(columns="output").reset_index(drop=True)
        pd.testing.assert_frame_equal(lines, tuned(X, y).comparables(queries, n=2))


def test_a_classifier_gives_no_adjustments():
    labels = np.where(Y > 280_000, "dear", "cheap")
    found = AutoClassifier("knn", cv=2).fit(X, labels).comparables(X[:9], n=1)
    assert list(found) == [*FIRST, *X]
    assert found["target"].tolist() == labels[:9].tolist()
    assert not found["distance"].any()


def cells():
    day = dt.datetime(2021, 3, 4, 5, 6, 7, 89)
    return pl.DataFrame(
        {
            "count": [1, None, 3, 4],
            "share": [0.1, 0.2, None, 0.4],
            "flag": [True, False, None, True],
            "text": ["a", None, "None", "=1"],
            "day": [day.date(), None, dt.date(1950, 1, 1), dt.date(2030, 1, 1)],
            "time": [day, day, None, dt.datetime(1960, 1, 1, 0, 0, 0, 1)],
            "span": [dt.timedelta(1, 2, 3), None, dt.timedelta(-1), dt.timedelta(0)],
        }
    ).with_columns(zoned=pl.col("time").dt.replace_time_zone("Asia/Tokyo"))


@pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
def test_features_and_carried_columns_come_back_as_they_were_given(tmp_path):
    rows = cells()
    carried = rows.rename(str.upper).with_columns(ID=pl.Series([2**60, 2**60 + 1, None, 5]))
    model = tuned(rows, [1, 2, 3, 4], n_neighbors=1)
    model._carry(carried)
    both = carried.hstack(rows)
    for each in (model, reloaded(model, tmp_path)):
        assert_frame_equal(each.comparables(rows, n=1)[both.columns], both, check_exact=True)
        assert each.comparables(both, same="ID")["row"].to_list() == [0, 1, 3]
        assert each.comparables(both[3], same="ID")["row"].to_list() == [3]
    in_arrow = pl.from_arrow(model.comparables(rows.to_arrow(), n=1))
    assert_frame_equal(in_arrow[both.columns], both)
    assert "ID" not in model.fit(rows, [1, 2, 3, 4]).comparables(rows, n=1).columns


@pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
def test_pandas_columns_come_back_as_they_were_given():
    rows = cells().drop("day").to_pandas().assign(whole=[1, 2, 3, 4], on=[True, False] * 2)
    rows = rows.assign(grade=pd.Categorical([7, 8, 7, 9])).set_axis(list("abcd"))
    found = tuned(rows, [1, 2, 3, 4], n_neighbors=1).comparables(rows, n=1, same="grade")
    expected = rows.astype({"grade": int, "flag": float}).reset_index(drop=True)
    pd.testing.assert_frame_equal(found[list(rows)], expected, check_exact=True)
    assert found["query"].tolist() == found["row"].tolist() == list("abcd")


def test_a_users_column_gives_way_to_one_of_the_same_name():
    names = ["row", "row_", "distance", "adjusted", "adjustment_row"]
    rows = pl.DataFrame(np.random.default_rng(0).normal(size=(9, 5)), schema=names)
    found = tuned(rows, np.arange(9.0)).comparables(rows, n=1, same="row")
    own = ["row__", "row_", "distance_", "adjusted_", "adjustment_row__"]
    assert found.columns == [*FIRST, *own, *(f"adjustment_{name}" for name in names), "adjusted"]
    assert found[own].rows() == rows.rows()


def test_the_columns_of_an_array_go_by_position():
    rows = np.array([[0, 1], [0, 2], [1, 3], [1, 4.0]])
    model = tuned(rows, [1, 2, 3, 4], n_neighbors=1)
    found = model.comparables([[0, 9]], n=1, same=0, before="x1")
    assert found.select("row", "x0", "x1", "adjustment_x0").rows() == [(1, 0, 2, 0)]
    model._carry(pl.DataFrame({"side": list("lrlr")}))
    query = pl.DataFrame({"side": ["l"], "a": [1], "b": [9]})
    assert model.comparables(query, n=1, same="side", before=0)["row"].to_list() == [0]


@pytest.mark.parametrize("metric", ["precomputed", "euclidean"])
def test_distances_and_sparse_rows_have_no_columns_to_show(metric):
    gaps = np.abs(np.subtract.outer(np.arange(6.0), np.arange(6.0)))
    rows = gaps if metric == "precomputed" else sparse.csr_array(gaps)
    model = tuned(rows, np.arange(6.0), metric=metric)
    found = model.comparables(rows[:1], n=2, where=np.arange(6) > 0)
    assert (found.columns, found["row"].to_list()) == (FIRST, [1, 2])
    with pytest.raises(ValueError, match="Use where"):
        model.comparables(rows, same=0)


@pytest.mark.parametrize("metric", ["js", "cosine", "nan_euclidean"])
def test_mixtures_that_a_distance_cannot_measure_do_no_harm(metric):
    blank = np.nan if metric == "nan_euclidean" else 0
    rows = np.array([[3, blank], [2, blank], [1, 1], [blank, 2], [1, 3]])
    model, query = (
        tuned(rows, np.arange(5.0), metric=metric, cv=[([0, 2, 3, 4], [2, 4])]),
        [[blank, 5]],
    )
    found = model.comparables(
        query, n=2 if metric == "nan_euclidean" else 4, where=np.arange(5) != 3
    )
    gaps = model.predict(query) - model.predict(rows)[found["row"]]
    np.testing.assert_allclose(grid(found).sum(axis=1), gaps, atol=1e-12)
    assert not model.comparables(rows, n=1)["distance"].to_numpy().any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 0}, "n must be"),
        ({"n": None}, "n must be"),
        ({"X": None}, "needs the queries"),
        ({"same": "knd"}, "same names 'knd'.*Is 'kind' meant"),
        ({"before": 7}, "They are 'area', "),
        ({"before": ["sold"]}, "takes one column"),
        ({"before": "kind"}, "dates or numbers, but 'kind' held text"),
        ({"same": "agent"}, "X needs the column 'agent'"),
        ({"X": X.assign(agent=1.5), "same": "agent"}, "'agent' held text"),
        ({"where": [1, 2]}, "boolean mask"),
    ],
)
def test_bad_arguments_are_named(auto, arguments, message):
    model = copy(auto)
    model._carry(pd.DataFrame({"agent": ["Ann"] * 200}))
    with pytest.raises((TypeError, ValueError), match=message):
        model.comparables(**{"X": X} | arguments)


def test_carried_columns_must_fit_the_rows(auto, tmp_path):
    model = copy(auto)
    with pytest.raises(ValueError, match="have 3 rows, but fit had 200"):
        model._carry(pl.DataFrame({"a": [1, 2, 3]}))
    with pytest.raises(ValueError, match="'kind' is a feature"):
        model._carry(X[["kind"]])
    model._carry(pl.DataFrame({"a": Y}))
    nearkin.save(model, path := tmp_path / "model")
    change(path, "model.state.carried.values", np.zeros((3, 1)))
    with pytest.raises(ModelFileError, match="wrong shape"):
        nearkin.load(path)


@pytest.mark.parametrize(
    "make", [AutoClassifier, AutoRegressor, KNeighborsClassifierCV, KNeighborsRegressorCV]
)
def test_the_first_releases_files_have_comparables(make):
    model = nearkin.load(FIXTURES / f"{make.__name__}.nearkin")
    features = model._features(model._comparable_set()[0])
    rows = {
        name: features.series(column, np.arange(5), "polars")
        for column, name in enumerate(features.names)
    }
    assert model.comparables(pl.DataFrame(rows), n=1)["distance"].to_list() == [0] * 5


def test_a_row_at_an_infinite_distance_is_not_listed():
    rows = np.array([[1, np.nan], [2, 1], [3, 2], [4, 3]])
    model = tuned(rows, np.arange(4.0), n_neighbors=1, metric="gower")
    with pytest.warns(NearkinWarning, match="which has 3"):
        assert model.comparables([[np.nan, 1]], n=4)["row"].to_list() == [1, 2, 3]
