"""Warnings for input that is easily misread: large integers, weights of 0 and column names."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import nearkin
from nearkin import NearkinWarning

WIDE = 2**60


@pytest.mark.parametrize(
    "table",
    [
        np.array([[WIDE, 0], [WIDE + 1, 0]]),
        [[WIDE, 0.5], [WIDE + 1, 0.5]],
        sparse.csr_array(np.array([[WIDE, 0], [WIDE + 1, 0]])),
        pd.DataFrame({"id": [WIDE, WIDE + 1], "size": 0.5}),
        pl.DataFrame({"id": [WIDE, WIDE + 1], "size": 0.5}),
    ],
    ids=["array", "list", "sparse", "pandas", "polars"],
)
def test_rounded_integers_are_warned_of_in_rows_and_in_one_query(table):
    model = nearkin.NearestNeighbors(n_neighbors=1).fit(table[:1])
    with pytest.warns(NearkinWarning, match="integer"):
        model.kneighbors(table[1:])
    with pytest.warns(NearkinWarning, match="integer"):
        model.partial_fit(table[1:])
    with pytest.warns(NearkinWarning, match="integer"):
        nearkin.pairwise_distances(table)


def test_rounded_integers_are_warned_of_in_a_target():
    with pytest.warns(NearkinWarning, match="y holds the integer"):
        nearkin.KNeighborsRegressor(1).fit([[0], [1]], [WIDE, WIDE + 1])


@pytest.mark.parametrize(
    "labels", [[2**63, 2**63 + 1, -1], [2**63, 2**63 + 1, 5], [2**70, 2**70 + 1, 5]]
)
def test_wide_integers_stay_apart_as_classes(labels, tmp_path):
    rows = [[0], [1], [2]]
    whole = nearkin.KNeighborsClassifier(1).fit(rows, labels)
    grown = (
        nearkin.KNeighborsClassifier(1).fit(rows[2:], labels[2:]).partial_fit(rows[:2], labels[:2])
    )
    nearkin.save(whole, tmp_path / "model")
    for model in whole, grown, nearkin.load(tmp_path / "model"):
        assert model.predict(rows).tolist() == labels


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "gower"])
@pytest.mark.parametrize("seed", range(3))
def test_rows_of_weight_zero_set_no_scale(metric, seed, tmp_path):
    random = np.random.default_rng(seed)
    rows, queries, targets = (
        random.normal(size=(60, 3)),
        random.normal(size=(20, 3)),
        random.random(60),
    )
    weights = np.r_[np.ones(56), np.zeros(4)]
    rows[56:, 0] = 50 + 10 * random.random(4)

    def new():
        return nearkin.KNeighborsRegressor(3, weights="distance", metric=metric)

    expected = new().fit(rows[:56], targets[:56]).predict(queries)
    models = [new().fit(rows, targets, weights)]
    nearkin.save(models[0], tmp_path / "model")
    models.append(nearkin.load(tmp_path / "model"))
    if metric != "gower":
        grown = new().fit(rows[:30], targets[:30])
        models.append(grown.partial_fit(rows[30:], targets[30:], weights[30:]))
    for model in models:
        np.testing.assert_allclose(model.predict(queries), expected, rtol=1e-9)


PLACES = np.array([[0.2, 0.9], [0.3, 0.8], [0.5, 0.1]])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "names",
    [("lon", "lat"), ("Longitude", "Latitude"), ("pickupLng", "pickupLat"), ("east", "lat_rad")],
)
def test_haversine_reads_the_names_of_its_columns(library, names):
    model = nearkin.NearestNeighbors(metric="haversine")
    model.fit(library(dict(zip(names[::-1], PLACES.T, strict=True))))
    with pytest.warns(NearkinWarning, match="latitude first"):
        model.fit(library(dict(zip(names, PLACES.T, strict=True))))


def test_names_that_only_contain_the_letters_of_a_coordinate_say_nothing():
    table = pd.DataFrame(PLACES, columns=["along", "plate"])
    assert nearkin.pairwise_distances(table, metric="haversine").shape == (3, 3)


@pytest.mark.parametrize(
    ("metric", "key", "measure"),
    [
        ("minkowski", "w", "var"),
        ("seuclidean", "V", "var"),
        ("mahalanobis", "V", "cov"),
        ("gower", "w", "var"),
    ],
)
def test_a_labelled_parameter_in_another_order(metric, key, measure):
    table = pd.DataFrame(PLACES, columns=["age", "size"])
    nearkin.pairwise_distances(table, metric=metric, **{key: getattr(table, measure)()})
    params = {key: getattr(table[["size", "age"]], measure)()}
    with pytest.warns(NearkinWarning, match=f"{key} in metric_params are in another order"):
        nearkin.pairwise_distances(table, metric=metric, **params)
    with pytest.warns(NearkinWarning, match="'size' stands in the place of 'age'"):
        nearkin.NearestNeighbors(metric=metric, metric_params=params).fit(table)


@pytest.mark.parametrize("names", [[2020, 2021], [("a", 1), ("a", 2)]])
def test_names_that_are_not_text_are_compared_too(names):
    table = pd.DataFrame(PLACES, columns=names)
    model = nearkin.NearestNeighbors(n_neighbors=1).fit(table)
    assert model.kneighbors(table)[1].ravel().tolist() == [0, 1, 2]
    with pytest.warns(NearkinWarning, match="queries are in another order"):
        model.kneighbors(table[names[::-1]])


def test_precomputed_distances_whose_columns_are_not_in_the_order_of_the_rows():
    table = pd.DataFrame(nearkin.pairwise_distances(PLACES), list("abc"), list("abc"))
    model = nearkin.NearestNeighbors(metric="precomputed").fit(table)
    with pytest.warns(NearkinWarning, match="another order than those of its rows"):
        model.fit(table[list("cab")])


@pytest.mark.parametrize("model", [nearkin.KNeighborsClassifier(1), nearkin.KNeighborsRegressor(1)])
def test_the_outputs_of_added_rows_in_another_order(model):
    targets = pd.DataFrame({"low": [0, 1, 2], "high": [7, 8, 9]})
    model.fit(PLACES, targets).partial_fit(PLACES, targets)
    with pytest.warns(NearkinWarning, match="names of y are in another order"):
        model.partial_fit(PLACES, targets[["high", "low"]])


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "gower"])
def test_a_fill_value_that_takes_over_a_learned_scale_is_named_once(metric, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["age", "size"])
    table.loc[17, "size"] = 1e20
    nearkin.NearestNeighbors().fit(table)
    with pytest.warns(NearkinWarning, match="column 'size', row 17") as caught:
        nearkin.save(nearkin.NearestNeighbors(metric=metric).fit(table), tmp_path / "model")
    assert [each.filename for each in caught] == [__file__]
    nearkin.load(tmp_path / "model")


@pytest.mark.parametrize(
    "model", [nearkin.KNeighborsRegressor(), nearkin.RadiusNeighborsRegressor()]
)
@pytest.mark.parametrize(("column", "place"), [(1, "column 1, row 3"), (2, "the target, row 3")])
def test_a_code_for_missing_is_named_in_a_plain_predictor(model, column, place):
    table = np.random.default_rng(0).normal(size=(80, 3))
    table[[3, 40, 41], column] = -999
    with pytest.warns(NearkinWarning, match=f"-999 occurs 3 times, first in {place}"):
        model.fit(table[:, :2], table[:, 2])


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "gower"])
def test_pairwise_distances_name_a_fill_value_that_takes_over_a_scale(metric):
    X = np.random.default_rng(0).normal(size=(80, 2))
    X[17, 1] = 1e20
    nearkin.pairwise_distances(X)
    with pytest.warns(NearkinWarning, match="column 1, row 17"):
        nearkin.pairwise_distances(X[:2], X, metric=metric)


@pytest.mark.parametrize(
    "model", [nearkin.KNeighborsRegressor(), nearkin.RadiusNeighborsRegressor()]
)
def test_one_extreme_target_is_named_in_a_plain_regressor(model):
    table = np.random.default_rng(0).normal(size=(80, 3))
    table[3, 2] = 1e20
    with pytest.warns(NearkinWarning, match="1e.20 in the target, row 3 "):
        model.fit(table[:, :2], table[:, 2])
