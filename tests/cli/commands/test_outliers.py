import csv
import datetime as dt
import json
import re
import statistics
from pathlib import Path

import polars as pl
import pytest

ADDED = ["outlier_score", "outlier_column", "outlier_reason", "outlier_neighbors"]


@pytest.fixture
def table(write):
    """Parcels whose mass, class and day follow their length, but for three faults."""
    rows = [
        [f"p{x}", f"{x / 2 + 10:.2f}", f"{x + 20 + x % 3} kg", "ab"[x // 60], day, "Ayr"]
        for x in range(120)
        for day in [str(dt.date(2024, 1, 1) + dt.timedelta(x + x % 4))]
    ]
    rows[30][2], rows[90][3], rows[50][4] = "5000 kg", "\x1b[2J", "2042-02-22"
    rows[7][2] = ""
    return write("t.csv", "parcel,length,mass,class,sent,depot", *map(",".join, rows))


def test_it_names_the_faults_in_the_tables_own_words(run, table):
    outcome = run("outliers", table, "--id", "parcel")
    header, *rows = outcome.rows
    typed = list(csv.reader(Path(table).read_text().replace("\x1b", r"\x1b").splitlines()))
    assert [header, *(row[:6] for row in rows)] == [typed[0] + ADDED, *typed[1:]]
    oddest = sorted(rows, key=lambda row: -float(row[6]))[:3]
    assert {row[0]: row[7] for row in oddest} == {"p30": "mass", "p90": "class", "p50": "sent"}

    masses = [int(rows[int(name[1:])][2][:-3]) for name in rows[30][9].split("; ")]
    low, high = sorted(masses)[2], sorted(masses)[-3]
    usual = f"{statistics.median_low(masses)} kg (most {low} kg to {high} kg)"
    assert rows[30][8].startswith(f"mass: 5000 kg vs {usual}, among rows alike in ")
    assert re.match(r"sent: 2042-02-22 vs 2024-02-\d\d \(most 2024-", rows[50][8])

    assert "120 rows, 4 columns" in outcome.err
    assert "depot (it has only one value)" in outcome.err
    assert r"class: \x1b[2J vs b (20 of 20)" in outcome.err


def test_with_a_file_the_summary_goes_to_stdout_and_identifiers_are_left_out(run, table):
    outcome = run("outliers", table, "-o", "out.jsonl", "-k", 8, "--ignore", "sent")
    assert (outcome.err, "parcel (it holds identifiers)" in outcome.out) == ("", True)
    line = json.loads(Path("out.jsonl").read_text().splitlines()[30])
    neighbors = [int(number) for number in line["outlier_neighbors"].split("; ")]
    assert line["outlier_score"] > 10
    assert len(neighbors) == 8
    assert all(0 < abs(number - 32) < 10 for number in neighbors)  # the header is row 1


def test_its_own_output_gets_the_same_scores_again(run, table):
    run("outliers", table, "-o", "checked.csv")
    outcome = run("outliers", "checked.csv")
    assert all(row[6:8] == row[10:12] for row in outcome.rows[1:])
    assert "outlier_score (nearkin outliers added it)" in outcome.err


def test_the_size_of_an_id_is_not_judged(run, write):
    write("t.csv", "shop_id,x", *(f"{at // 5},{at % 5}" for at in range(20)), "9000,2")
    outcome = run("outliers", "t.csv")
    assert "shop_id (it holds identifiers)" in outcome.err
    assert float(outcome.rows[-1][2]) < 1
    assert run("outliers", "t.csv", "--numeric", "shop_id").rows[-1][3] == "shop_id"


def test_one_column_of_three_rows_is_enough(run, write):
    rows = run("outliers", write("t.csv", "x", 1.5, 1.6, 90)).rows
    assert rows[3][2:] == ["x", "x: 90 vs 1.5 (most 1.5 to 1.6)", "3; 2"]


def test_long_numbers_are_rounded_unless_that_hides_their_differences(run):
    serials = [10**15 + each for each in (1, 2, 3, 2, 900, 1)]
    shares = [1 / 3, 0.3, 0.35, 0.32, 0.31, 100 / 3]
    pl.DataFrame({"count": serials, "share": shares}).write_parquet("t.parquet")
    rows = run("outliers", "t.parquet").rows
    assert rows[5][4].startswith("count: 1000000000000900 vs 1000000000000002 (")
    assert rows[6][4].startswith("share: 33.33333 vs 0.32 (")


def test_a_row_with_nothing_to_judge_gets_a_warning(run, write):
    outcome = run("outliers", write("t.csv", "name,x", "a,1.5", "b,", "c,2", "d,4"))
    assert outcome.rows[2][3:] == ["", "", ""]
    assert float(outcome.rows[2][2]) == 0
    assert "t.csv, row 3: no cell has a value to judge" in outcome.err


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        (["x,y", "1,2", "3,4"], [], "has only 2 rows"),
        (["x,y", "1,2", "3,4", "5,7"], ["-k", 3], "-k 3 is too large"),
        (["x,y", "1,a", "1,b", "1,c"], [], "'x' is left out, since it has only one value"),
        (["x,y", "1,2", "3,4", "5,7"], ["-o", "t.csv"], "would overwrite an input"),
    ],
)
def test_refusals(run, write, lines, flags, message):
    assert message in run("outliers", write("t.csv", *lines), *flags).refusal
