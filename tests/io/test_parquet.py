"""Parquet types as pandas, Spark, Arrow, DuckDB and Polars write them."""

import datetime as dt
import io
import subprocess
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.io.formats.parquet import open_parquet, read_columns
from nearkin.io.read import read_raw_table

NOON = dt.datetime(2024, 6, 1, 12, tzinfo=dt.UTC)
TOKEN = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.parquet"


def cells_of(path):
    """The first column's text, once its stated type is seen to be the one that it is read with."""
    names, types, _ = open_parquet(path, "t")
    columns = read_columns(io.BytesIO(path.read_bytes()), names, "t")
    assert {name: values.dtype for name, values in columns.items()} == types
    return read_raw_table(path).column(0).to_list()


@pytest.mark.parametrize(
    "frequency",
    ["Y", "Y-JUN", "Q", "Q-FEB", "M", "3M", "W", "W-MON", "W-SAT", "D", "h", "min", "s"],
)
def test_a_period_stands_for_its_start(path, frequency):
    periods = pd.PeriodIndex(["1931-07-09 05:06:07", "2024-02-29", None], freq=frequency)
    pd.DataFrame({"when": periods}).to_parquet(path)
    assert pd.to_datetime(cells_of(path)).equals(periods.start_time)


def test_periods_and_intervals_are_read_without_pandas(path):
    periods, bins = pd.period_range("2024-02", periods=1, freq="M"), pd.interval_range(0, 1)
    pd.DataFrame({"when": periods, "bin": bins}).to_parquet(path)
    code = (
        "import sys, pathlib; sys.modules['pandas'] = None\n"
        "from nearkin.io.read import read_raw_table\n"
        "print(read_raw_table(pathlib.Path(sys.argv[1])).cells.rows())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert printed.strip() == "[('2024-02-01', '(0, 1]')]"


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (pa.array([NOON, None], pa.timestamp("us", "+05:30")), "2024-06-01 12:00:00+00:00"),
        (
            pa.array([[NOON], None], pa.list_(pa.timestamp("us", "-03:30"))),
            '["2024-06-01 12:00:00+00:00"]',
        ),
        (pa.array([2**63 - 1, None], pa.timestamp("us")), "infinity"),
        (pa.array([1 - 2**31, None], pa.date32()), "-infinity"),
        (pa.array([1, None], pa.duration("ns")), "1e-9"),
        (pa.array([Decimal("1.250"), None], pa.decimal256(60, 3)), "1.25"),
        (pa.array([Decimal(10**50 + 1), None], pa.decimal256(60, 0)), str(10**50 + 1)),
        (pa.array(np.array([1.5, 0], np.float16), mask=np.array([False, True])), "1.5"),
        (pa.array(["Zürich".encode(), None]), "Zürich"),
        (pa.array([b"ab", None]).dictionary_encode(), "ab"),
        (pa.array([b"\x00\x01", None]), "0001"),
        (pa.array([TOKEN.bytes, None], pa.uuid()), str(TOKEN)),
        (pa.array(['{"a":1}', None], pa.json_()), '{"a":1}'),
        (pa.array([1, None], pa.int8()).cast(pa.bool8()), "true"),
        (pa.array([dt.time(9, 30), None]), "09:30:00"),
        (
            pa.array([[(dt.date(2024, 1, 2), 3)], None], pa.map_(pa.date32(), pa.int8())),
            "2024-01-02",
        ),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_arrow_types(path, array, text):
    pq.write_table(pa.table({"v": array}), path)
    first, missing = cells_of(path)
    # Older versions of Polars give a map as a list of pairs.
    assert first == text or (pa.types.is_map(array.type) and text in first)
    assert missing == ""


def test_a_tensor_is_a_list(path):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(4).reshape(1, 2, 2))
    pq.write_table(pa.table({"v": tensors}), path)
    assert cells_of(path) == ["[0, 1, 2, 3]"]


def test_sparks_timestamps_keep_far_years(path):
    table = pa.table({"v": [dt.datetime(1, 1, 1), dt.datetime(9999, 12, 31, 23, 59, 59)]})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert cells_of(path) == ["0001-01-01 00:00:00", "9999-12-31 23:59:59"]


def test_duckdbs_intervals_are_seconds():
    # The file holds INTERVAL '1 month 2 days 3.5 seconds' and NULL.
    path = Path(__file__).with_name("interval.parquet")
    assert cells_of(path) == [str(32 * 86_400 + 3.5), ""]


@pytest.mark.parametrize("dtype", [pl.List(pl.String), pl.Array(pl.String, 2)])
def test_lists_as_polars_writes_them(path, dtype):
    pl.DataFrame({"v": pl.Series([["x", "y"], None], dtype=dtype)}).write_parquet(path)
    assert cells_of(path) == ['["x", "y"]', ""]


def test_integers_of_128_bits(path):
    pl.DataFrame({"*": pl.Series([2**100 + 1, None], dtype=pl.Int128), "b": 1}).write_parquet(path)
    assert cells_of(path) == [str(2**100 + 1), ""]


def test_names_may_repeat_or_look_like_patterns(path):
    names = ["^x$", "*", "a.b", "v", "v"]
    pq.write_table(pa.table([[NOON.date()], [0.5], [3], [4], [5]], names=names), path)
    table = read_raw_table(path)
    assert (table.names, table.cells.rows()) == (names, [("2024-06-01", "0.5", "3", "4", "5")])
