import datetime as dt
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.utils import estimator_checks

from nearkin import NearkinWarning, TableEncoder
from nearkin.preprocessing import SCALINGS, read_table


def mixed_columns(seed, n=400):
    rng = np.random.default_rng(seed)

    def holed(values):
        return [None if rng.random() < 0.1 else value for value in values]

    return {
        "size": holed(rng.lognormal(size=n).tolist()),
        "count": rng.integers(0, 5, n).tolist(),
        "colour": holed(rng.choice(["red", "green", "blue"], n).tolist()),
        "street": [f"s{code}" for code in rng.integers(0, 150, n)],
        "sold": holed((rng.random(n) < 0.3).tolist()),
        "when": holed(
            [dt.datetime(2020, 1, 1) + dt.timedelta(days=days) for days in rng.random(n) * 900]
        ),
        "wait": holed([dt.timedelta(hours=hours) for hours in rng.random(n)]),
        "nothing": [None] * n,
        "same": ["x"] * n,
    }


def encode(columns, scaling="standard"):
    return TableEncoder(scaling).fit_transform(pl.DataFrame(columns))


@estimator_checks.parametrize_with_checks([TableEncoder(), TableEncoder("robust")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_scikit_learn_conventions_for_output(check):
    getattr(estimator_checks, check)("TableEncoder", TableEncoder())


def test_a_small_table_in_full():
    table = pl.DataFrame(
        {"age": [20, 40, None, 30], "town": ["b", None, "a", "b"], "ill": [True, False, None, True]}
    )
    encoder = TableEncoder().set_output(transform="polars")
    h = 0.5**0.5
    expected = {
        "age": [-1, 1, 0, 0],
        "age_missing": [0, 0, 1, 0],
        "town=a": [0, 0, h, 0],
        "town=b": [h, 0, 0, h],
        "town_missing": [0, h, 0, 0],
        "ill": [1, 0, 0.5, 1],
        "ill_missing": [0, 0, 1, 0],
    }
    encoded = encoder.fit_transform(table)
    assert encoded.columns == list(expected)
    assert_allclose(encoded.to_numpy().T, list(expected.values()))
    assert encoder.kinds_ == ["number", "category", "boolean"]
    assert encoder.sources_.tolist() == [0, 0, 1, 1, 1, 2, 2]


@pytest.mark.parametrize("scaling", SCALINGS)
def test_pandas_polars_and_rows_give_the_same_numbers(scaling):
    columns = mixed_columns(0)
    expected = encode(columns, scaling)
    assert expected.dtype == np.float64
    assert expected.flags.c_contiguous
    assert np.isfinite(expected).all()
    frame = pd.DataFrame(columns)
    rows = list(zip(*columns.values(), strict=True))
    for table in [frame, frame.convert_dtypes(), frame.astype(object), rows]:
        assert_array_equal(TableEncoder(scaling).fit_transform(table), expected)
    assert_array_equal(TableEncoder(scaling).fit(frame).transform(pl.DataFrame(columns)), expected)


@pytest.mark.parametrize("scaling", ["standard", "minmax", "robust"])
@pytest.mark.parametrize("seed", range(3))
def test_order_and_spelling_move_no_distance(scaling, seed):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(mixed_columns(seed))
    order = rng.permutation(len(table))
    respelled = table[order].with_columns(
        pl.col("colour", "street").str.reverse(), pl.col("sold").not_()
    )
    changed = encode(respelled.select(table.columns[::-1]), scaling)
    for metric in ["euclidean", "cityblock"]:
        assert_allclose(
            pdist(changed, metric), pdist(encode(table, scaling)[order], metric), rtol=1e-12
        )


def test_a_row_encodes_alike_alone_and_in_a_batch():
    frame = pd.DataFrame(mixed_columns(1, n=40))
    encoder = TableEncoder().fit(frame)
    alone = [encoder.transform(pd.DataFrame([row])) for row in frame.to_dict("records")]
    assert_array_equal(np.vstack(alone), encoder.transform(frame))


def test_folds_of_a_table_read_once_equal_folds_of_the_frame():
    frame = pl.DataFrame(mixed_columns(2))
    table, train, test = read_table(frame), np.arange(0, 400, 7), np.arange(1, 400, 3)
    assert_array_equal(
        TableEncoder().fit(table.take(train)).transform(table.take(test)),
        TableEncoder().fit(frame[train]).transform(frame[test]),
    )


@pytest.mark.parametrize(("scaling", "apart"), [("standard", 1), ("minmax", 0.25), (None, 1)])
def test_every_mismatch_weighs_the_same(scaling, apart):
    assert_allclose(pdist(encode({"c": ["a", "b", "c", None]}, scaling)), apart)
    assert_allclose(pdist(encode({"c": [True, False]}, scaling)), apart)


def test_an_unseen_category_or_missing_value_favours_no_row():
    encoder = TableEncoder()
    known = encoder.fit_transform(pl.DataFrame({"c": ["a", "a", "a", "b", "c"]}))
    assert_allclose(cdist(encoder.transform(pl.DataFrame({"c": ["z", None]})), known), 0.5**0.5)


@pytest.mark.parametrize(("scaling", "fill"), [("minmax", 0.4), ("robust", 0), (None, 4)])
def test_a_missing_value_first_met_at_transform_takes_the_typical_value(scaling, fill):
    encoder = TableEncoder(scaling).fit([[0], [2], [10]])
    assert_allclose(encoder.transform([[np.nan]]), [[fill]])


@pytest.mark.parametrize(
    ("fitted", "given"),
    [([5, 5], [1e300]), (["a", "a"], ["b"]), ([True, True], [False]), ([None, None], ["b"])],
)
def test_constant_and_empty_columns_add_nothing(fitted, given):
    encoder = TableEncoder().fit(pl.DataFrame({"c": fitted}))
    for values in [fitted, given, [None]]:
        assert_array_equal(
            encoder.transform(pl.DataFrame({"c": values})), np.zeros((len(values), 1)), strict=True
        )


def test_rare_values_share_a_column_with_unseen_ones():
    values = ["big"] * 9 + ["small"] * 2 + [f"rare{code}" for code in range(500)]
    encoder = TableEncoder().fit(pl.DataFrame({"c": values}))
    assert encoder.get_feature_names_out().tolist() == ["c=big", "c=small", "c_other"]
    encoded = encoder.transform(pl.DataFrame({"c": ["small", "rare7", "new", None]}))
    assert_array_equal(encoded > 0, [[0, 1, 0], [0, 0, 1], [0, 0, 1], [0, 0, 0]])


def test_width_is_bounded():
    counts = np.arange(1, 301)
    encoder = TableEncoder().fit(np.repeat(counts, counts).astype(str)[:, None])
    assert set(encoder.get_feature_names_out()) == {"x0_other"} | {f"x0={n}" for n in counts[200:]}


def test_an_identifier_costs_one_column_and_little_memory():
    table = pl.DataFrame({"id": [f"row{code}" for code in range(20_000)]})
    tracemalloc.start()
    encoded = encode(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(encoded, np.zeros((20_000, 1)), strict=True)
    assert peak < 20e6


def test_losing_a_column_of_repeated_values_is_announced():
    with pytest.warns(NearkinWarning, match="column 'shop' has more than 100 equally common"):
        encode({"shop": [f"shop{code}" for code in range(101)] * 3})


@pytest.mark.parametrize("names", [["a", "b"], [1, 0], ["a", 2.5], [("a", 1), ("a", 2)]])
def test_columns_are_matched_by_name_and_further_ones_ignored(names):
    frame = pd.DataFrame(dict(zip(names, [[1, 2, 4], ["x", "y", "x"]], strict=True)))
    encoder = TableEncoder().fit(frame)
    changed = frame.iloc[:, ::-1].copy()
    changed["extra", 0] = [[1], [2], [3]]
    assert_array_equal(encoder.transform(changed), encoder.transform(frame))
    assert hasattr(encoder, "feature_names_in_") == (names == ["a", "b"])


def test_a_missing_column_is_named_with_a_suggestion():
    encoder = TableEncoder().fit(pl.DataFrame({"height": [1], "age": [2]}))
    with pytest.raises(ValueError, match=r"lacks 1 .*'height'; is 'Height' meant to be 'height'"):
        encoder.transform(pl.DataFrame({"Height": [1], "age": [2]}))


def test_an_array_after_a_frame_is_taken_in_order_with_a_warning():
    encoder = TableEncoder(None).fit(pl.DataFrame({"a": [1, 2], "b": [3, 4]}))
    with pytest.warns(NearkinWarning, match="taken in the order seen at fit"):
        assert_array_equal(encoder.transform([[5, 6]]), [[5, 6]])
    assert not hasattr(encoder.fit([[1, 2]]), "feature_names_in_")


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        ([1, 2], ["3", "four"], "numbers at fit but now holds text .*'four' is in row 1"),
        (["01", "02"], [1], "text or categories at fit but now holds numbers"),
        ([dt.date(2020, 1, 1)], ["2020-01-01"], "dates at fit but now holds text"),
        ([dt.date(2020, 1, 1)], [dt.timedelta(1)], "dates at fit but now holds durations"),
        ([True, False], [2], "booleans at fit but now holds numbers"),
    ],
)
def test_a_column_of_another_kind_is_refused(fitted, given, message):
    encoder = TableEncoder().fit(pl.DataFrame({"c": fitted}))
    with pytest.raises(ValueError, match=f"column 'c' held {message}"):
        encoder.transform(pl.DataFrame({"c": given}))


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (pd.Categorical([3, 10]), [3.0, 10.0]),
        (pd.Categorical([3, 10]), ["3", "10"]),
        (pd.Categorical([True, False]), [True, False]),
        (pd.Categorical([0.1, 2.5]), [0.1, 2.5]),
        ([True, False], [1, 0]),
        ([1, 0], [True, False]),
    ],
)
def test_the_same_values_under_another_dtype_encode_alike(fitted, given):
    encoder = TableEncoder()
    expected = encoder.fit_transform(pd.DataFrame({"c": fitted}))
    assert_array_equal(encoder.transform(pd.DataFrame({"c": given})), expected)


@pytest.mark.parametrize("dtype", [pl.Null, pl.String, pl.Float64, pl.Date, pl.Boolean])
def test_a_column_of_missing_values_is_accepted_under_any_dtype(dtype):
    table = pl.DataFrame(mixed_columns(3, n=30))
    encoder = TableEncoder().fit(table)
    missing = pl.DataFrame({name: pl.Series([None], dtype=dtype) for name in table.columns})
    assert_array_equal(encoder.transform(missing), encoder.transform(table.clear(1)))


def test_a_value_too_large_to_scale_is_refused():
    encoder = TableEncoder().fit([[0, 1e-200], [1, 3e-200]])
    with pytest.raises(ValueError, match=r"1e\+200 in column 1, row 0"):
        encoder.transform([[0, 1e200]])


def test_output_names_are_distinct():
    table = pl.DataFrame({"a": [1, None], "a_missing": [1, 2], "b": ["c", "d"], "b=c": [1, 2]})
    names = TableEncoder().fit(table).get_feature_names_out()
    assert names.tolist() == ["a", "a_missing_", "a_missing", "b=c_", "b=d", "b=c"]


def test_the_result_never_shares_memory_with_the_input():
    X = np.ones((3, 2))
    assert not np.shares_memory(TableEncoder(None).fit_transform(X), X)


def test_polars_frames_need_neither_pandas_nor_pyarrow():
    script = """
import datetime as dt, sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "pyarrow"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import polars as pl, nearkin
now = dt.datetime.now(dt.UTC)
table = pl.DataFrame({"a": ["x", None], "b": [now, None], "c": [True, None], "d": [1, None]})
table = table.with_columns(e=pl.col("a").cast(pl.Categorical))
print(nearkin.TableEncoder().fit_transform(table).shape)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "(2, 10)\n", done.stderr


def test_long_codes_are_never_rounded_into_each_other():
    plain = pd.DataFrame({"account": [2**60, 2**60 + 1]})
    encoder = TableEncoder().fit(plain.astype("category"))
    assert_array_equal(encoder.transform(plain.astype(str)) > 0, np.eye(2))
    with pytest.raises(ValueError, match=r"'account'.* convert it to text or categories"):
        encoder.transform(plain)
