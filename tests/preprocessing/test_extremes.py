import pickle
import warnings

import numpy as np
import pytest

from nearkin import NearkinWarning
from nearkin.preprocessing.extreme_detection import column_bounds, find_extremes
from nearkin.preprocessing.extreme_warnings import already_checked, warn_of_extremes

ORDINARY = {
    "normal": lambda random, n: random.normal(size=n),
    "offset": lambda random, n: 1e9 + random.normal(size=n),
    "lognormal": lambda random, n: random.lognormal(0, 2, n),
    "pareto": lambda random, n: random.pareto(1.2, n),
    "student": lambda random, n: random.standard_t(2, n),
    "zero-inflated": lambda random, n: random.lognormal(8, 1.5, n) * (random.random(n) < 0.05),
    "zero or a year": lambda random, n: random.integers(1950, 2020, n) * (random.random(n) < 0.7),
    "binary": lambda random, n: random.random(n) < 0.5,
    "rare indicator": lambda random, n: 999 * (random.random(n) < 0.01),
    "counts": lambda random, n: random.negative_binomial(0.3, 0.02, n),
    "rare counts": lambda random, n: random.poisson(0.05, n),
    "capped": lambda random, n: np.minimum(random.lognormal(5, 1, n), 999),
    "rounding noise": lambda random, n: np.sin(np.pi / 2 * random.choice([0, 2, 4] * 9 + [1], n)),
}


def messages(values, *names, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warn_of_extremes(values, *names, **options)
    assert all(issubclass(each.category, NearkinWarning) for each in caught)
    return [str(pickle.loads(pickle.dumps(each.message))) for each in caught]


@pytest.mark.parametrize("n_rows", [30, 300, 3000])
@pytest.mark.parametrize("shape", ORDINARY)
def test_ordinary_columns_pass(shape, n_rows):
    random = np.random.default_rng(0)
    columns = np.column_stack([ORDINARY[shape](random, n_rows) for _ in range(40)])
    assert find_extremes(columns.astype(float)) == []


@pytest.mark.parametrize("fill", [1e20, -9.96921e36, np.finfo(float).max])
@pytest.mark.parametrize("rows", [[7], [7, 50, 299], range(7, 220)])
@pytest.mark.parametrize("shape", ["normal", "offset", "pareto", "zero-inflated", "binary"])
def test_fill_values_are_told_from_the_rest(shape, rows, fill):
    values = ORDINARY[shape](np.random.default_rng(1), 300).astype(float)
    values[rows] = fill
    values[3] = np.nan
    (found,) = find_extremes(values[:, None])
    assert np.flatnonzero(found.matches(values)).tolist() == list(rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("low", "high", "code"),
    [(18, 90, 999), (1, 6, 99), (0, 2, -999), (0, 200_000, -999.9), (-20, 40, -99), (0, 50, 4321)],
)
def test_a_code_is_named_with_its_first_cell(low, high, code, dtype):
    X = np.random.default_rng(0).integers(low, high, (400, 2)).astype(dtype)
    X[11::40, 1] = code
    (message,) = messages(X, ["a", "b"], sentinels_only=True)
    assert message.startswith(str(code))
    assert "10 times, first in column 'b', row 11 " in message
    assert "missing" in message


def test_one_extreme_value_is_named_unless_the_caller_survives_it():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    X[4001, 2] = 1e6
    assert messages(X)[0].startswith("1000000 in column 2, row 4001 ")
    assert messages(X[:, 2])[0].startswith("1000000 in the target, row 4001 ")
    assert messages(X, sentinels_only=True) == messages(X, skip=[2]) == []
    with already_checked():
        assert messages(X) == []


def test_rows_of_weight_zero_are_left_out_but_still_counted():
    y, weights = np.random.default_rng(0).normal(size=100), np.ones(100)
    y[[2, 60]], weights[2] = 1e20, 0
    assert "row 60 " in messages(y, sample_weight=weights)[0]
    weights[60] = 0
    assert messages(y, sample_weight=weights) == []


def test_a_wide_table_gives_few_warnings():
    X = np.random.default_rng(0).normal(size=(50, 30))
    X[4] = -1e30
    told = messages(X)
    assert len(told) == 5
    assert told[-1].endswith("Further columns with such values: 25.")


@pytest.mark.parametrize(
    ("low", "high", "code"), [(1, 6, -9999), (1, 6, 99), (0, 2, -99), (0, 200_000, -999)]
)
def test_a_usual_code_counts_even_once(low, high, code):
    X = np.random.default_rng(0).integers(low, high, (400, 2)).astype(float)
    X[11, 1] = code
    (message,) = messages(X, sentinels_only=True)
    assert message.startswith(f"{code} occurs once in column 1, row 11 ")


@pytest.mark.parametrize("shape", [(5, 3), (1024, 2), (1000, 7), (700, 1), (9, 600), (900, 0)])
def test_column_bounds_skip_nan(shape):
    values = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    values[2::4] = np.nan
    for table in (values, np.asfortranarray(values), np.sort(values, axis=0)):
        expected = np.nanmin(table, axis=0), np.nanmax(table, axis=0)
        assert np.array_equal(column_bounds(table), expected)
