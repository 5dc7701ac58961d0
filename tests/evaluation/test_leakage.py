from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearkin import NearkinWarning
from nearkin.evaluation.leakage import find_leakage, warn_of_leakage
from nearkin.model_selection.folds import make_folds
from nearkin.preprocessing import read_table

PENGUINS = pl.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv").drop_nulls()
N, NOTHING = len(PENGUINS), ((), (), (), 0)
RANDOM = np.random.default_rng(0)
SHUFFLED = RANDOM.permutation(N)
SPECIES, MASS = PENGUINS["species"].to_numpy(), PENGUINS["body_mass_g"].to_numpy()
CODES = np.unique(SPECIES, return_inverse=True)[1]


def check(X, y, groups=None, cv=5, by=find_leakage):
    is_classification = y.dtype.kind not in "if"
    return by(read_table(X), y, is_classification, groups, make_folds(cv, X, y, groups, False, 0))


def with_first(name, values, target="species"):
    return PENGUINS.drop(target).insert_column(0, pl.Series(name, values)), PENGUINS[
        target
    ].to_numpy()


@pytest.mark.parametrize("target", PENGUINS.columns)
def test_an_honest_table_is_silent(target):
    assert check(PENGUINS.drop(target), PENGUINS[target].to_numpy(), by=warn_of_leakage) == NOTHING


@pytest.mark.parametrize("seed", range(30))
def test_chance_is_silent_however_few_the_rows_and_values(seed):
    random = np.random.default_rng(seed)
    n, width, values = (random.choice(each) for each in ([20, 60, 3000], [1, 2, 9], [2, 5, 99]))
    X = random.integers(values, size=(n, width))
    assert check(X, random.random(n) < random.choice([0.03, 0.5])) == NOTHING
    assert check(X, random.integers(3, size=n)) == NOTHING


@pytest.mark.parametrize(
    ("name", "values", "identifiers", "counters"),
    [
        ("ring", [f"R{number}" for number in SHUFFLED], (0,), ()),
        ("customerID", SHUFFLED * 7919, (0,), ()),
        ("invoice_no", SHUFFLED * 7919, (0,), ()),
        ("Unnamed: 0", SHUFFLED, (0,), ()),
        ("bird", SHUFFLED + 1000, (), (0,)),
        ("price", SHUFFLED * 7919, (), ()),
        ("paid", SHUFFLED * 7919, (), ()),
        ("day", SHUFFLED, (), ()),
        ("nest_id", SHUFFLED // 4, (), ()),
        ("index", RANDOM.random(N), (), ()),
    ],
)
def test_identifiers(name, values, identifiers, counters):
    assert check(*with_first(name, values)) == (identifiers, counters, (), 0)


@pytest.mark.parametrize(
    ("target", "values"),
    [
        ("species", CODES),
        ("species", np.char.add(SPECIES.astype(str), (SHUFFLED % 9).astype(str))),
        ("species", CODES + RANDOM.random(N)),
        ("species", np.where(SHUFFLED < 2, 1, CODES)),
        ("sex", np.where(PENGUINS["sex"] == "male", np.nan, RANDOM.random(N))),
        ("body_mass_g", -np.log(MASS)),
        ("body_mass_g", MASS + RANDOM.normal(0, 20, N)),
    ],
)
def test_a_column_that_gives_away_the_target(target, values):
    with pytest.warns(NearkinWarning, match="Column 'late' gives away the target.*Leave it out"):
        assert check(*with_first("late", values, target), by=warn_of_leakage).target_leaks == (0,)


def test_a_column_that_only_names_the_group_gives_nothing_away():
    groups = np.arange(400) // 10
    X, y = (
        np.c_[RANDOM.random(40)[groups], RANDOM.random((400, 2))],
        RANDOM.random(40)[groups] < 0.5,
    )
    assert check(X, y).target_leaks == (0,)
    assert check(X, y, groups) == NOTHING


@pytest.mark.parametrize("copies", [30, N])
def test_duplicates_count_only_across_folds(copies):
    rows = np.r_[np.arange(N), SHUFFLED[:copies]]
    X, y = PENGUINS.drop("species")[rows], SPECIES[rows]
    fold_of = np.empty(len(rows))
    for number, fold in enumerate(make_folds(5, X, y, None, False, 0)):
        fold_of[fold.test] = number
    split = 2 * (fold_of[N:] != fold_of[rows[N:]]).sum()
    with pytest.warns(NearkinWarning, match=f"{split} of {len(rows)} rows have a duplicate"):
        assert check(X, y, by=warn_of_leakage) == ((), (), (), split)
    assert check(X.with_row_index("id"), y) == ((0,), (), (), split)
    assert check(X, y, cv=None).copied_rows == 2 * copies
    assert check(X, y, groups=rows) == NOTHING


def test_a_trend_over_the_dates_is_no_leak():
    days = np.datetime64("2020-01-01") + SHUFFLED
    X, y = pl.DataFrame({"day": days, "mass": MASS}), SHUFFLED**1.5
    assert check(X, y).target_leaks == ()
    assert check(X.with_columns(fee=y / 50), y).target_leaks == (2,)
    assert check(X, np.where(SHUFFLED > 99, "a", "b")).target_leaks == (0,)
