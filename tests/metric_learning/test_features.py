"""Dates, ordered categories, places and vectors, as coordinates and in the automatic models."""

import datetime as dt
import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import haversine_distances

import nearkin
from nearkin import AutoRegressor, FeatureWeighter, KNeighborsRegressorCV, TableEncoder, plot
from nearkin._state.errors import NewerFileError
from nearkin._state.fields import Fields
from nearkin.metric_learning.feature_transform import FeatureTransform, fit_feature_transform
from nearkin.metric_learning.target_transform import TargetTransform, candidate_transforms
from nearkin.metric_learning.training_set import check_fit_input
from nearkin.preprocessing import read_table
from nearkin.preprocessing.places import find_places
from nearkin.preprocessing.text_dates import with_text_dates


def fitted(X, y=None):
    """Return the transform of a table, and its rows' coordinates by name."""
    table = with_text_dates(read_table(X))
    y = np.random.default_rng(0).normal(size=len(table)) if y is None else y
    training = check_fit_input(table, y, None, None, False).training.for_metric_learning()
    transform, rows = fit_feature_transform(training, np.random.RandomState(0))
    return transform, pd.DataFrame(rows, columns=transform.output_names(list(table.text_names)))


def error(X, y, n):
    return np.sqrt(np.mean((AutoRegressor().fit(X[:n], y[:n]).predict(X[n:]) - y[n:]) ** 2))


# Dates


@pytest.mark.parametrize(
    ("step", "count", "cycles"),
    [
        ("min", 600, set()),
        ("h", 100, {"day"}),
        ("D", 10, set()),
        ("D", 60, {"week", "weekend"}),
        ("B", 60, {"week"}),
        ("7D", 60, {"year"}),
        ("MS", 30, {"year"}),
        ("YS", 30, set()),
        ("31h", 400, {"day", "week", "weekend", "year"}),
    ],
)
def test_dates_give_only_the_cycles_that_they_can_show(step, count, cycles):
    times = pd.date_range("2001-03-05", periods=count, freq=step)
    names = fitted(pd.DataFrame({"t": times}))[1].columns
    assert names[0] == "t"
    assert {name.split("_")[1] for name in names[1:]} == cycles


@pytest.mark.parametrize("form", ["pandas", "polars", "arrow", "objects", "text"])
def test_the_place_in_the_day_and_week_is_local(form):
    zone, start = ZoneInfo("Australia/Lord_Howe"), 1_680_300_000  # its clocks change that night
    seconds = np.r_[np.arange(60) * 1700, np.random.default_rng(0).integers(0, 4e7, 200)]
    times = [dt.datetime.fromtimestamp(start + each, zone) for each in seconds.tolist()]
    X = {
        "pandas": lambda: pd.DataFrame({"t": times}),
        "polars": lambda: pl.DataFrame({"t": times}),
        "arrow": lambda: pa.table({"t": times}),
        "objects": lambda: pd.DataFrame({"t": pd.Series(times, dtype=object)}),
        "text": lambda: pl.DataFrame({"t": [time.isoformat() for time in times]}),
    }[form]()
    transform, rows = fitted(X)
    angles = np.array([t.hour + t.minute / 60 + t.second / 3600 for t in times]) * np.pi / 12
    np.testing.assert_allclose(rows["t_day_cos"], np.cos(angles), atol=1e-6)
    np.testing.assert_allclose(rows["t_day_sin"], np.sin(angles), atol=1e-6)
    assert (rows["t_weekend"] > 0).tolist() == [time.weekday() >= 5 for time in times]

    # The same instants in UTC. Without a named zone, the commonest offset is the best guess.
    in_utc = transform.apply(read_table(pl.DataFrame({"t": [t.astimezone(dt.UTC) for t in times]})))
    is_same = np.isclose(in_utc, rows).all(axis=1)
    assert is_same.mean() > 0.5 if form in ("objects", "text") else is_same.all()


def test_no_cycle_has_a_seam():
    rows = fitted(pd.DataFrame({"t": pd.date_range("1968-06-01", periods=900)}))[1]
    for cycle in ("week", "year"):
        steps = np.hypot(*np.diff(rows[[f"t_{cycle}_cos", f"t_{cycle}_sin"]], axis=0).T)
        np.testing.assert_allclose(steps, steps[0], rtol=1e-4)


def test_weekends_are_learned():
    days = pd.date_range("2022-01-03", periods=350)
    y = 100 + 50 * (days.day_of_week.to_numpy() >= 5) + np.random.default_rng(0).normal(0, 3, 350)
    assert error(pd.DataFrame({"day": days}), y, 300) < 6


@pytest.mark.filterwarnings("ignore:The target changes over time")
def test_a_trend_is_learned_from_iso_text():
    days = pd.date_range("2023-01-02", periods=101).strftime("%Y-%m-%d").repeat(3)
    y = np.arange(303) / 3 + np.random.default_rng(0).normal(size=303)
    assert error(pd.DataFrame({"day": days}), y, 300) < 5


def test_which_text_is_dates():
    days = [f"2024-03-{day:02}" for day in range(1, 21)]
    X = pd.DataFrame(
        {
            "plain": days,
            "gaps": ["", "NaT", None, *days[3:]],
            "months": [f"{2000 + year}-03" for year in range(20)],
            "declared": pd.Categorical(days),
            "codes": [f"1234-56-{day}" for day in range(40, 60)],
            "typo": [*days[1:], "2024-02-30"],
        }
    )
    with pytest.warns(UserWarning, match="'typo' holds dates as text, but '2024-02-30' in row 19"):
        table = with_text_dates(read_table(X))
    assert table.kinds == ("date",) * 3 + ("category",) * 3
    expected = read_table(X[["plain", "gaps", "months"]].apply(pd.to_datetime))
    np.testing.assert_array_equal(table.values[:, :3], expected.values)


def test_the_encoder_and_the_tuned_models_only_warn_of_text_dates():
    X, y = pl.DataFrame({"day": [f"2024-03-0{1 + n % 4}" for n in range(12)]}), np.arange(12.0)
    with pytest.warns(UserWarning, match="'day' holds dates as text"):
        assert TableEncoder().fit(X).kinds_ == ["category"]
    with pytest.warns(UserWarning, match="'day' holds dates as text") as caught:
        model = KNeighborsRegressorCV(2).fit(X, y)
    assert len(caught) == 1
    found = model.comparables(pl.DataFrame({"day": ["2024-03-02T12:00"]}), 6, before="day")
    assert set(found["day"]) == {"2024-03-01", "2024-03-02"}


# Ordered categories

SIZES = ["tiny", "small", "medium", "large", "huge"]


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_ordered_categories_have_ranks_even_where_no_row_has_the_level(library):
    cells = ["huge", "tiny", None, "small", "large"] * 4
    series = pd.Series(pd.Categorical(cells, SIZES, ordered=True))
    X = {
        "pandas": pd.DataFrame({"size": series}),
        "polars": pl.DataFrame({"size": pl.Series(cells, dtype=pl.Enum(SIZES))}),
        "arrow": pa.table({"size": pa.array(series)}),
    }[library]
    transform, rows = fitted(X)
    assert "size=tiny" in rows  # so a wrong order takes nothing away
    ranks = transform.apply(read_table(pl.DataFrame({"size": [*SIZES, "other", None]})))[:, -1]
    np.testing.assert_allclose(ranks, np.array([-2, -1, 0, 1, 2, 0, 0]) / np.sqrt(2.5), atol=1e-6)


def test_unordered_categories_have_no_ranks():
    for X in (
        pd.DataFrame({"size": pd.Categorical(SIZES, SIZES)}),
        pl.DataFrame({"size": pl.Series(SIZES, dtype=pl.Categorical)}),
        pa.table({"size": pa.array(SIZES).dictionary_encode()}),
    ):
        assert not fitted(X)[0].features


def test_many_levels_have_a_rank_and_a_target_mean():
    X = pd.DataFrame({"band": pd.cut(np.arange(200), 50)})
    rows = fitted(X)[1]
    assert rows.columns.tolist() == ["band_rank", "band_mean0"]
    assert rows["band_rank"].is_monotonic_increasing


# Places


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Longitude", "Latitude"], [(1, 0)]),
        (["lat", "long"], [(0, 1)]),
        (["decimalLatitude", "decimalLongitude"], [(0, 1)]),
        (["pickup_lat", "dropoff_lng", "pickup_lng", "dropoff_latitude"], [(0, 2), (3, 1)]),
        (["lat1", "lat2", "lon1", "lon2"], [(0, 2), (1, 3)]),
        (["lat", "how_long"], []),
        (["plate", "along"], []),
    ],
)
def test_places_are_found_by_name(names, expected):
    X = pd.DataFrame(np.ones((3, len(names))), columns=names)
    assert find_places(read_table(X)) == expected
    assert find_places(read_table(X * 100)) == []


@pytest.mark.parametrize(("middle", "lowest"), [(10, -180), (180, -180), (0, 0), (250, 0)])
def test_a_kilometre_counts_the_same_in_both_directions(middle, lowest):
    random = np.random.default_rng(0)
    north, east = 60 + random.uniform(-0.05, 0.05, 80), middle + random.uniform(-0.5, 0.02, 80)
    transform, rows = fitted(pd.DataFrame({"lat": north, "lon": (east - lowest) % 360 + lowest}))
    on_globe = haversine_distances(np.radians(np.c_[north, east]))[np.triu_indices(80, 1)]
    ratios = pdist(rows) / on_globe
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=0.01)
    assert transform.is_embedded.all()
    assert transform.sources.tolist() == [0, 1]
    assert transform.weight_groups.tolist() == [0, 0]


def test_places_round_the_globe_have_no_seam():
    X = pd.DataFrame({"lat": np.arange(360) % 2, "lon": np.arange(360) - 180})
    rows = fitted(X)[1].to_numpy()
    steps = np.linalg.norm(rows - np.roll(rows, 1, axis=0), axis=1)
    np.testing.assert_allclose(steps, steps[0], rtol=1e-3)


# Vectors


def as_column(vectors, library):
    lists = [None if each is None else list(map(float, each)) for each in vectors]
    return {
        "polars list": lambda: pl.DataFrame({"v": lists}),
        "polars array": lambda: pl.DataFrame({"v": pl.Series(lists, dtype=pl.Array(float, 3))}),
        "polars float32": lambda: pl.DataFrame({"v": pl.Series(lists, dtype=pl.List(pl.Float32))}),
        "polars integers": lambda: pl.DataFrame({"v": lists}).cast(pl.List(pl.Int8)),
        "pandas lists": lambda: pd.DataFrame({"v": [each or np.nan for each in lists]}),
        "pandas arrays": lambda: pd.DataFrame({"v": [each and np.array(each) for each in lists]}),
        "pandas arrow": lambda: pa.table({"v": lists}).to_pandas(types_mapper=pd.ArrowDtype),
        "arrow": lambda: pa.table({"v": lists}),
        "arrow fixed": lambda: pa.table({"v": pa.array(lists, pa.list_(pa.float32(), 3))}),
    }[library]()


@pytest.mark.parametrize(
    "library",
    [
        *("polars list", "polars array", "polars float32", "polars integers"),
        *("pandas lists", "pandas arrays", "pandas arrow", "arrow", "arrow fixed"),
    ],
)
def test_vectors_are_read_alike_from_any_library(library):
    cells = [[1, 2, 3], None, [0, 5, 0], [1, 2, 3]]
    table = read_table(as_column(cells, library))
    keys = table.values[:, 0]
    np.testing.assert_array_equal(keys, read_table(as_column(cells, "polars list")).values[:, 0])
    assert table.vectors[0].of(keys[[0, 2, 3]]).tolist() == [cells[0], cells[2], cells[3]]
    assert np.isnan(keys[1])


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ([1.0], "'v', row 1 .* has length 1, but others have length 2"),
        ([1.0, None], "'v', row 1 .* has a part that is missing"),
        ([1.0, np.inf], "'v', row 1 .* infinite"),
    ],
)
def test_a_bad_vector_is_named(odd, message):
    for frame in (pl.DataFrame, pd.DataFrame):
        with pytest.raises(ValueError, match=message):
            read_table(frame({"v": [[1.0, 2.0], odd, [3.0, 4.0], [], None]}))


@pytest.mark.parametrize("length", [5, 100])
def test_the_parts_of_a_vector_share_one_scale(length):
    random = np.random.default_rng(0)
    vectors = 1e3 + random.normal(size=(90, length)) * 0.7 ** np.arange(length)
    transform, rows = fitted(pl.DataFrame({"v": vectors}))
    parts = rows.loc[:, transform.is_embedded]
    assert parts.shape[1] <= 32
    assert len(set(transform.weight_groups[transform.is_embedded])) == 1
    ratios = pdist(parts) / pdist(PCA(parts.shape[1]).fit_transform(vectors))
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=1e-3)


def test_which_estimators_take_vectors():
    X, y = pl.DataFrame({"v": np.random.default_rng(0).normal(size=(20, 2))}), np.arange(20.0)
    assert {"v_part0", "v_part1"} <= set(FeatureWeighter().fit(X, y).get_feature_names_out())
    for model in (TableEncoder(), KNeighborsRegressorCV(), KNeighborsRegressorCV(metric="gower")):
        with pytest.raises(TypeError, match="column 'v' holds a list in each row"):
            model.fit(X, y)


def test_the_weighter_keeps_its_columns():
    X, y = mixed_table(40)
    X = X.select("lat", "size", pl.col("lon") % 360, pl.col("day").str.to_datetime())
    assert not FeatureWeighter().fit(X, y)._feature_transform.features


# Limits of the target


@pytest.mark.parametrize(
    ("extra", "limits"),
    [
        ([9] * 6, (-np.inf, 9)),
        ([-9] * 6 + [9] * 2, (-9, np.inf)),
        ([-9, 9], (-np.inf, np.inf)),
    ],
)
def test_only_a_pile_is_a_limit(extra, limits):
    y = np.r_[np.random.default_rng(0).normal(size=300), extra]
    for transform in candidate_transforms(y):
        restored = TargetTransform.restore(Fields(transform.store()))
        assert tuple(restored.invert(np.array([-np.inf, np.inf]))) == limits


def test_evenly_repeated_targets_have_no_limit_but_a_rating_has():
    assert candidate_transforms(np.arange(20.0).repeat(8))[0].highest == np.inf
    assert candidate_transforms(np.repeat([1.0, 2, 3, 4, 5], [5, 10, 30, 35, 20]))[0].highest == 5


def test_predictions_and_intervals_stay_within_the_limits():
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 2))
    y = np.clip(70 + 40 * X[:, 0] + 15 * X[:, 1] + random.normal(0, 4, 600), 20, 100)
    model = AutoRegressor().fit(X[:200], y[:200])
    low, high = model.predict_interval(X[200:]).T
    for values in (model.predict(X[200:]), np.r_[low, high]):
        assert (values.min(), values.max()) == (20, 100)
    assert np.mean((low <= y[200:]) & (y[200:] <= high)) > 0.85


# All of them in one model


def mixed_table(n):
    random = np.random.default_rng(0)
    vectors, sizes = random.normal(size=(n, 40)), random.integers(0, 5, n)
    days = np.datetime64("2023-01-01") + random.integers(0, 500, n)
    X = pl.DataFrame(
        {
            "day": days.astype(str),
            "size": pl.Series(np.array(SIZES)[sizes], dtype=pl.Enum(SIZES)),
            "lat": random.uniform(-17, -16.99, n),
            "lon": (random.uniform(179.99, 180.001, n) + 180) % 360 - 180,
            "v": [None if row == 7 else each for row, each in enumerate(vectors.tolist())],
        }
    )
    return X, 3 * vectors[:, 0] + sizes + 2 * ~np.is_busday(days) + random.normal(0, 0.3, n)


@pytest.fixture(scope="module")
def mixed():
    X, y = mixed_table(160)
    X = X.with_columns(pl.col("day") + pl.Series(["T09:00+01:00", "T17:30-05:00"] * 80))
    return AutoRegressor().fit(X[:150], y[:150]), X[:150], y[:150], X[150:]


@pytest.mark.filterwarnings("ignore:Fewer than 3 comparables")
def test_each_is_still_one_column(mixed):
    model, X, _, queries = mixed
    assert list(model.weights_) == X.columns
    found = model.comparables(queries, 3, before="day", same="size")
    assert found["v"].to_list() == X["v"].gather(found["row"]).to_list()
    asked = queries["day"].str.to_datetime("%FT%R%:z").dt.replace_time_zone(None)
    assert (found["day"] < asked.gather(found["query"])).all()
    moved = model.predict(queries)[found["query"]] - model.predict(X)[found["row"]]
    np.testing.assert_allclose(found["adjusted"] - found["target"], moved, atol=1e-4)
    assert not found["adjustment_size"].to_numpy().any()
    assert any("v: [" in text for text in model.explain(queries)["differs_in"])


def test_a_training_row_is_its_own_nearest_comparable(mixed):
    model, X, _, _ = mixed
    found = model.comparables(X[:10].to_pandas(), 1)
    assert found["row"].tolist() == list(range(10))
    assert not found["distance"].any()


def test_queries_may_be_written_otherwise(mixed):
    model, _, _, queries = mixed
    other = queries.with_columns(pl.col("lon") % 360, pl.col("size").cast(pl.String))
    np.testing.assert_allclose(model.predict(other), model.predict(queries), atol=1e-4)
    assert np.isfinite(model.predict(queries.with_columns(v=None, day=None, lat=None))).all()
    with pytest.raises(ValueError, match=r"'v' held vectors of length 40 at fit but .* length 2"):
        model.predict(queries.with_columns(v=[1.0, 2.0]))
    with pytest.raises(ValueError, match=r"'day' held dates at fit .* \('1/2/2024' is in row 0"):
        model.predict(queries.with_columns(day=pl.lit("1/2/2024")))


def test_the_model_is_saved_whole(mixed, tmp_path):
    model, _, _, queries = mixed
    queries = queries.with_columns(pl.col("lon") % 360)
    nearkin.save(model, tmp_path / "model")
    for copy in (nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(*(m.predict_interval(queries) for m in (copy, model)))
        assert copy.comparables(queries[:2]).equals(model.comparables(queries[:2]))


def test_an_unknown_kind_needs_a_newer_release(mixed):
    state = mixed[0]._feature_transform.store()
    state["features"][0]["kind"] = "sound"
    with pytest.raises(NewerFileError, match="sound"):
        FeatureTransform.restore(Fields(state))


def test_the_report_shows_each_as_one_column(mixed, tmp_path):
    model, X, y, queries = mixed
    validation = queries, np.arange(10.0)
    nearkin.write_report(model, X, y, tmp_path / "page.html", validation=validation)
    page = (tmp_path / "page.html").read_text()
    assert "vector of length 40" in page
    assert "dates as text" not in page
    with pytest.raises(ValueError, match="'v' holds vectors, which no axis can show"):
        plot.scatter_pairs(X, y, columns=["v", "lat"])
