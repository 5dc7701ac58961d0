import datetime as dt
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin import NearkinWarning
from nearkin.preprocessing import read_table

NOON = dt.datetime(2024, 3, 1, 12, 0, 0, 250000)
NOON_UTC = NOON.replace(tzinfo=dt.UTC)
NOON_IN_TOKYO = NOON_UTC.astimezone(ZoneInfo("Asia/Tokyo"))
DAY = dt.date(1950, 6, 1)
SPAN = dt.timedelta(days=-2, milliseconds=1500)


def objects(*cells):
    return pd.Series(cells, dtype=object)


def read_one(series):
    if isinstance(series, np.ndarray):
        return read_table(series[:, None])
    return read_table(
        pa.table({"c": series}) if isinstance(series, pa.Array) else series.to_frame()
    )


# Each series holds one value and then a missing one.
SPELLINGS = {
    ("number", 3.0): [
        *(pd.Series([3, None], dtype=dtype) for dtype in ["float32", "Int8", "UInt64", "Float64"]),
        pd.Series([3, None], dtype="int64[pyarrow]"),
        pd.Series([3, np.nan], dtype="Sparse[float]"),
        *(pl.Series([3, None], dtype=dtype) for dtype in [pl.Int8, pl.UInt64, pl.Int128]),
        pl.Series([3.0, np.nan]),
        pl.Series([Decimal(3), None]),
        pa.array([3, None]),
        *(objects(3, missing) for missing in [None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT")]),
        objects(Decimal(3), Decimal("NaN")),
        objects(Fraction(3), np.float32("nan")),
        np.ma.array([3, 4], mask=[False, True]),
    ],
    ("boolean", 1.0): [
        *(pd.Series([True, None], dtype=dtype) for dtype in ["boolean", "bool[pyarrow]"]),
        objects(np.True_, np.nan),
        pl.Series([True, None]),
        np.ma.array([True, True], mask=[False, True]),
    ],
    ("date", NOON_UTC.timestamp()): [
        *(pd.Series([NOON, None], dtype=f"M8[{unit}]") for unit in ["ms", "us", "ns"]),
        *(pl.Series([NOON, None], dtype=pl.Datetime(unit)) for unit in ["ms", "us", "ns"]),
        pd.Series([NOON_IN_TOKYO, None]),
        pd.Series([NOON, None], dtype="timestamp[us][pyarrow]"),
        pd.Series([NOON_IN_TOKYO, None], dtype="timestamp[us, tz=Asia/Tokyo][pyarrow]"),
        pl.Series([NOON_IN_TOKYO, None]),
        *(objects(noon, pd.NaT) for noon in [NOON, NOON_IN_TOKYO, pd.Timestamp(NOON_IN_TOKYO)]),
        objects(np.datetime64(NOON), None),
        np.array([NOON, None], dtype="M8[ns]"),
        np.ma.array([NOON, NOON], dtype="M8[ns]", mask=[False, True]),
    ],
    ("date", (DAY - dt.date(1970, 1, 1)).total_seconds()): [
        pl.Series([DAY, None]),
        pd.Series([DAY, None]),
        pd.Series([DAY, None], dtype="date32[pyarrow]"),
        pd.Series(["1950-06", None], dtype="period[M]"),
        np.array(["1950-06", "NaT"], dtype="M8[M]"),
    ],
    ("duration", SPAN.total_seconds()): [
        *(pd.Series([SPAN, None], dtype=f"m8[{unit}]") for unit in ["ms", "ns"]),
        *(pl.Series([SPAN, None], dtype=pl.Duration(unit)) for unit in ["ms", "ns"]),
        *(objects(span, None) for span in [SPAN, pd.Timedelta(SPAN), np.timedelta64(SPAN)]),
    ],
    ("duration", 3660.0): [pl.Series([dt.time(1, 1), None]), pd.Series([dt.time(1, 1), None])],
    ("category", 0.0): [
        *(pd.Series(["a", None], dtype=dtype) for dtype in [object, "string", "category"]),
        pd.Series(["a", None]),
        pd.Series([7, None], dtype="category"),
        pd.Series(pd.cut([1, np.nan], [0, 2, 4])),
        *(
            pl.Series(["a", None], dtype=t)
            for t in [pl.String, pl.Categorical, pl.Enum(["z", "a"])]
        ),
        pa.array(["a", None]).dictionary_encode(),
        *(objects("", missing) for missing in [np.nan, pd.NA, pd.NaT]),
    ],
}


@pytest.mark.parametrize(
    ("kind", "value", "series"),
    [(*expected, series) for expected, spellings in SPELLINGS.items() for series in spellings],
)
def test_every_form_of_a_value_and_a_missing_one_reads_alike(kind, value, series):
    table = read_one(series)
    assert table.kinds == (kind,)
    assert_array_equal(table.values, [[value], [np.nan]])


def test_dates_far_from_today():
    days = [dt.date(1, 1, 1), dt.date(9999, 12, 31)]
    expected = [[(day - dt.date(1970, 1, 1)).total_seconds()] for day in days]
    assert_array_equal(read_one(pl.Series(days)).values, expected)
    assert_array_equal(read_one(objects(*days)).values, expected)


def test_the_first_and_last_timestamps_of_pandas():
    ends = [pd.Timestamp.min, pd.Timestamp.max]
    expected = [[-(2**63) / 1e9], [2**63 / 1e9]]
    assert_array_equal(read_one(pd.Series(ends)).values, expected)


def test_mixed_rows_keep_their_numbers():
    table = read_table([[1.5, "b", True], [2, "a", False]])
    assert table.kinds == ("number", "category", "boolean")
    assert_array_equal(table.values, [[1.5, 1, 1], [2, 0, 0]])


def test_text_that_looks_like_a_number_or_a_missing_value_stays_text():
    table = read_one(pl.Series(["007", "7", "NaN", ""]))
    assert table.labels[0].texts == ("", "007", "7", "NaN")


def test_a_word_among_numbers_makes_categories_with_a_warning():
    with pytest.warns(NearkinWarning, match=r"column 'size' mixes .*'n/a' is in row 2"):
        table = read_table(pd.DataFrame({"size": objects(1, 1.0, "n/a", 2.5, None)}))
    assert table.labels[0].texts == ("1", "2.5", "n/a")
    assert_array_equal(table.values[:, 0], [0, 0, 2, 1, np.nan])


@pytest.mark.parametrize(
    ("X", "place"),
    [
        (np.array([[0, 1], [2, -np.inf]]), "column 1, row 1"),
        (pl.DataFrame({"a": ["x", "y"], "b": [np.inf, 1]}), "column 'b', row 0"),
        (pd.DataFrame({"a": objects(1, None, 10**400)}), "column 'a', row 2"),
    ],
)
def test_infinity_is_refused_with_its_place(X, place):
    with pytest.raises(ValueError, match=f"infinity in {place}"):
        read_table(X)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pl.DataFrame({"a": [["x"], ["y"]]}), TypeError, "column 'a' holds a list in row 0"),
        (pl.DataFrame({"a": [{"b": 1}]}), TypeError, "column 'a' holds a dict"),
        (pd.DataFrame({"a": ["x", np.ones(2)]}), TypeError, "column 'a' holds a ndarray in row 1"),
        (pd.DataFrame({"a": [1j]}), TypeError, "column 'a' holds a complex"),
        (pl.DataFrame({"a": []}), ValueError, "X is empty"),
        (pd.DataFrame(index=[1, 2]), ValueError, "X is empty"),
        (np.empty((0, 3)), ValueError, "0 sample"),
        (np.ones(3), ValueError, "Reshape your data"),
        (pd.Series([1, 2]), ValueError, "single column"),
        (pl.LazyFrame({"a": [1]}), TypeError, "collect"),
        (sparse.eye(2, format="csr"), TypeError, "dense"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "'a'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), ValueError, "two columns named '1'"),
    ],
)
def test_what_is_no_table_is_refused(X, error, message):
    with pytest.raises(error, match=message):
        read_table(X)
