"""Tables that cannot be encoded faithfully give a warning that names the cause."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import nearkin
from nearkin import NearkinWarning, TableEncoder

BIG = 2**60


def normal_frame():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])


@pytest.mark.parametrize("fill", [1e4, 1e20, -9.96921e36, 1.7e308])
@pytest.mark.parametrize("scaling", ["standard", "minmax"])
def test_a_value_that_takes_over_a_scale_is_named_once(scaling, fill):
    X = normal_frame()
    X.loc[17, "b"] = fill
    with pytest.warns(NearkinWarning, match="column 'b', row 17 ") as caught:
        TableEncoder(scaling).fit_transform(X)
    assert len(caught) == 1


@pytest.mark.parametrize("scaling", ["robust", None])
def test_a_scale_that_survives_warns_only_of_codes(scaling):
    X = normal_frame()
    X.loc[17, "b"] = 1e20
    assert np.std(TableEncoder(scaling).fit_transform(X)[20:, 1]) > 0.5
    X.loc[[3, 9], "a"] = -999
    with pytest.warns(NearkinWarning, match="-999 occurs 2 times, first in column 'a', row 3 "):
        TableEncoder(scaling).fit(X)


@pytest.mark.parametrize(
    ("scaling", "others"), [("robust", [0] * 80 + [*range(20)]), (None, [np.nan, *range(99)])]
)
def test_a_fallback_to_the_mean_or_the_standard_deviation_warns(scaling, others):
    with pytest.warns(NearkinWarning, match="row 100 "):
        TableEncoder(scaling).fit(np.array([*others, 1e20])[:, None])


@pytest.mark.parametrize("fill", [-999, 1e6, 1e20])
def test_a_fill_value_in_a_query_is_named_and_spoils_no_other_row(fill):
    X = normal_frame()
    encoder = TableEncoder().fit(X)
    expected = encoder.transform(X)
    X.loc[0, "b"] = fill
    with pytest.warns(NearkinWarning, match="column 'b' of row 0 "):
        assert_array_equal(encoder.transform(X)[1:], expected[1:])


@pytest.mark.parametrize(
    "X",
    [
        np.array([[1, BIG], [2, BIG + 1]]),
        np.array([["a", BIG], ["b", BIG + 1]], object),
        np.ma.masked_equal([[1, BIG], [2, BIG + 1]], 1),
        [[0.5, BIG], [1.5, BIG + 1]],
        [["a", None], ["b", BIG + 1]],
        pd.DataFrame({"x": 0.5, 1: pd.array([None, BIG + 1], "Int64")}),
        pd.DataFrame({"x": 0.5, "1": np.array([BIG, BIG + 1], np.uint64)}),
        pl.DataFrame({"x": 0.5, "1": [None, BIG + 1]}),
        pl.DataFrame({"x": 0.5, "1": pl.Series([BIG, BIG + 1], dtype=pl.Int128)}),
        pl.DataFrame({"x": 0.5, "1": [Decimal(BIG), Decimal(BIG + 1)]}),
    ],
)
def test_a_rounded_integer_is_named(X):
    with pytest.warns(NearkinWarning, match=f"column '?1'? of X holds the integer {BIG + 1}"):
        TableEncoder().fit(X)


@pytest.mark.parametrize(
    "column", [pd.Categorical([BIG, BIG + 1, None]), pd.Series([BIG, BIG + 1, None], dtype=object)]
)
def test_categories_that_differ_beyond_float64_stay_distinct(column):
    X = pd.DataFrame({"id": column}).astype("category")
    names = TableEncoder().fit(X).get_feature_names_out().tolist()
    assert names == [f"id={BIG}", f"id={BIG + 1}", "id_missing"]


@pytest.mark.parametrize("names", [[0, 1], ["x0", "x1"], ["column_0", "column_1"]])
def test_numbered_columns_in_another_order_warn_after_a_fit_on_an_array(names):
    X = normal_frame().set_axis(names, axis=1)
    encoder = TableEncoder().fit(X.to_numpy())
    encoder.transform(X)
    with pytest.warns(NearkinWarning, match="another order"):
        encoder.transform(X.iloc[:, ::-1])


@pytest.mark.parametrize("scaling", ["standard", "robust", None])
@pytest.mark.parametrize("code", [-99, -9999])
def test_a_negative_code_in_a_query_is_named_if_amounts_are_never_negative(scaling, code, tmp_path):
    X = 50_000 * normal_frame().assign(b=lambda frame: frame["b"].abs())
    nearkin.save(TableEncoder(scaling).fit(X), tmp_path / "model")
    encoder = nearkin.load(tmp_path / "model")
    X.loc[2, "a"], X.loc[3, "b"] = code, -5
    encoder.transform(X)
    X.loc[4, "b"] = code
    with pytest.warns(NearkinWarning, match=f"{code} in column 'b' of row 4 .* never negative"):
        encoder.transform(X)


@pytest.mark.parametrize("rows", [[5], [5, 9]])
def test_an_extreme_date_is_shown_as_a_date(rows):
    days = np.datetime64("2024-01-01", "s") + np.arange(40) * np.timedelta64(1, "D")
    encoder = TableEncoder().fit(days[:, None])
    days[rows] = np.datetime64("9999-12-31")
    with pytest.warns(NearkinWarning, match=r"^9999-12-31 .*\(2024-01-01 to 2024-02-09\)"):
        TableEncoder().fit(days[:, None])
    with pytest.warns(NearkinWarning, match="^9999-12-31 in column 0 of row 5 "):
        encoder.transform(days[:, None])
