import datetime as dt
import json
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from nearkin import TableEncoder
from nearkin._state.json_values import encode
from nearkin.storage import UnsavableModelError, read_model, write_model

ENCODER = TableEncoder().fit([[1.0]])
OSLO = ZoneInfo("Europe/Oslo")


@pytest.fixture
def round_trip(tmp_path):
    def through_a_file(value):
        write_model(ENCODER, tmp_path / "model", {"value": value})
        return read_model(tmp_path / "model")[1]["value"]

    return through_a_file


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 0, 10**30, 0.1, -0.0, 5e-324, float("nan"), float("inf"), -float("inf")],
        ["", "\0", "é中😀", "\ud800", "NaN", b"\xff\0"],
        {"a": (1, [2, (3,)]), "b": range(1, 50, 2)},
        {"$": "array", "value": "arrays/0.npy"},
        {1: 2.0, "1": 3.0, (1, 2): None, None: False},
        Decimal("1.10"),
        [dt.date(1, 1, 1), dt.time(1, 2, 3, 4), dt.timedelta(-1, 2, 3)],
        [dt.datetime(2020, 1, 1, 0, 0, 0, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)],
        dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=OSLO),
        [np.datetime64(1, "ns"), np.timedelta64(3, "D"), np.datetime64("NaT", "s")],
        np.ma.array([1, 2], mask=[False, True]),
        np.array([["a", 1], [None, dt.date(2020, 1, 1)]], dtype=object),
        np.fromiter([(1, 2), (3, 4)], object),
    ],
    ids=ascii,
)
def test_a_value_comes_back_as_it_was(round_trip, value):
    assert repr(round_trip(value)) == repr(value)
    json.dumps(encode(value, {}, "value"), allow_nan=False)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u8", ">i4", "f2", "f4", ">f8", "U3", ">U3", "S3", "M8[D]", "m8[ns]"]
)
def test_an_array_of_any_layout_comes_back_in_the_native_one(round_trip, dtype):
    array = np.arange(12).astype(dtype).reshape(3, 4)
    for view in [array, array.T, array[::2, ::-1], array[:0]]:
        loaded = round_trip(view)
        assert_array_equal(loaded, view.astype(array.dtype.newbyteorder("=")), strict=True)
        assert loaded.flags.c_contiguous
        assert loaded.flags.writeable


def test_scalars_of_numpy_and_pandas_come_back_as_equal_python_ones(round_trip):
    values = [np.int8(3), np.float32(0.1), np.float64("inf"), np.True_, np.str_("a")]
    values += [pd.Timestamp("2020-06-01 12:00", tz=OSLO), pd.Timedelta(hours=1)]
    loaded = round_trip(values)
    assert loaded == values
    assert list(map(type, loaded)) == [int, float, float, bool, str, dt.datetime, dt.timedelta]


@pytest.mark.parametrize(
    "value", [{1}, 1j, object(), np.zeros(2, "i4,i4"), pd.Timestamp(1), pd.Timedelta(1), [len]]
)
def test_what_would_not_come_back_is_refused(round_trip, value, tmp_path):
    with pytest.raises(UnsavableModelError, match="Cannot save the notes"):
        round_trip(value)
    assert not list(tmp_path.iterdir())
