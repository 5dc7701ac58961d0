"""The scores behind `nearkin outliers`: planted faults come first, and their columns are named."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin.models.explain.departures import NO_NEIGHBOR, find_departures, typical_of
from nearkin.preprocessing import read_table

N_ROWS = 400


def columns():
    random = np.random.default_rng(0)
    size, noise = random.uniform(-2, 2, N_ROWS), random.normal(size=(4, N_ROWS))
    return {
        "size": size,
        "mass": 50 + 10 * size + noise[0],
        "bend": size**2 + noise[1] / 10,
        "price": np.exp(5 + noise[2] / 2),
        "gappy": np.where(random.random(N_ROWS) < 0.2, np.nan, noise[3]),
        "kind": np.where(size > 0, "large", "small"),
    }


def departures(cells, **arguments):
    return find_departures(read_table(pl.DataFrame(cells)), **arguments)


@pytest.mark.parametrize(
    ("column", "value"),
    [("mass", 3.5), ("mass", 1e300), ("bend", 0.1), ("price", -1.7e308), ("kind", "large")],
)
def test_a_planted_fault_comes_first_and_is_the_only_cell_named(column, value):
    cells = columns()
    row = np.abs(cells["size"] + 1.5).argmin()
    cells[column][row] = value
    found = departures(cells)
    assert (found.scores.argmax(), list(cells)[found.columns[row]]) == (row, column)
    assert np.isfinite(found.scores).all()
    assert not found.further[row].any()


def test_two_faults_in_a_row_are_both_named():
    cells = columns()
    cells["mass"][0], cells["gappy"][0] = 5000, 20
    found = departures(cells)
    assert (found.columns[0], np.flatnonzero(found.further[0]).tolist()) == (1, [4])


def test_a_second_unit_in_a_tenth_of_the_rows_is_not_taken_for_usual():
    cells = columns()
    cells["mass"][:40] *= 1000
    assert np.median(departures(cells).scores[:40]) > 5


def test_a_value_that_is_merely_uncommon_scores_below_a_lone_one():
    cells = columns() | {"pool": np.repeat(["yes", "Yse", "no"], [15, 1, N_ROWS - 16])}
    scores = departures(cells).scores
    assert scores[15] > 2 * scores[:15].max()


def test_scores_depend_on_no_row_order_unit_or_thread_count():
    cells, order = columns(), np.random.default_rng(1).permutation(N_ROWS)
    other = {name: values[order] for name, values in cells.items()}
    other["price"], other["mass"] = other["price"] * 1e-200, other["mass"] * 1e200
    one, two = departures(cells, n_jobs=1), departures(other, n_jobs=2)
    assert_allclose(two.scores, one.scores[order], rtol=1e-9)
    assert_array_equal(order[two.neighbors], one.neighbors[order])


def test_a_sorted_table_of_categories_has_no_odd_rows():
    cells = {"a": np.repeat(["p", "q"], 200), "b": np.tile(np.repeat(["u", "v"], 100), 2)}
    assert departures(cells).scores.max() < 2


def test_typical_values_are_those_of_a_plain_loop():
    random = np.random.default_rng(2)
    numbers = np.where(np.arange(60) % 7, random.integers(0, 9, 60), np.nan)
    table = read_table(pl.DataFrame({"n": numbers, "c": random.choice(list("abc"), 60)}))
    lists = np.array([random.permutation(60)[:20] for _ in range(30)])
    lists[:5, 12:] = NO_NEIGHBOR
    for column, values in enumerate(table.values.T):
        typical = typical_of(table, column, lists)
        for rows, usual, low, high, n_usual, n_present in zip(lists, *typical, strict=True):
            seen = sorted(values[row] for row in rows if row >= 0 and not np.isnan(values[row]))
            assert (n_present, n_usual) == (len(seen), seen.count(values[usual]))
            assert (values[low], values[high]) == (seen[len(seen) // 10], seen[~(len(seen) // 10)])
            if column:
                assert n_usual == max(map(seen.count, seen))
            else:
                assert values[usual] == seen[(len(seen) - 1) // 2]
