import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from nearkin.cli.workflows import neighbors


def sales(n, seed):
    random = np.random.default_rng(seed)
    days = random.integers(0, 20, n).tolist()
    return pl.DataFrame(
        {
            "x": random.integers(0, 30, n),
            "kind": random.choice(np.array(["flat", "house", None]), n, p=[0.5, 0.4, 0.1]).tolist(),
            "rooms": random.integers(1, 3, n),
            "sold": [date(2020, 1, 1) + timedelta(day) if day else None for day in days],
        }
    )


@pytest.mark.parametrize("has_queries", [True, False])
@pytest.mark.parametrize(
    ("same", "before"), [(["kind"], None), ([], "sold"), (["kind", "rooms"], "sold"), ([], "x")]
)
def test_conditions_give_what_a_loop_gives(run, monkeypatch, has_queries, same, before):
    monkeypatch.setattr(neighbors, "LINES_PER_BATCH", 50)
    rows = sales(60, 0)
    queries = sales(40, 1) if has_queries else rows
    rows.write_csv("t.csv")
    queries.write_csv("q.csv")
    flags = ["--ignore", "kind,rooms,sold", "--scaling", "none", "-k", 3, "--show", "x"]
    flags += [f"--same={name}" for name in same] + [f"--before={before}"] * bool(before)
    outcome = run("neighbors", "t.csv", *["q.csv"] * has_queries, *flags)

    expected, short = [], []
    for number, query in enumerate(queries.to_dicts(), 2):
        allowed = sorted(
            (abs(row["x"] - query["x"]), at, row["x"])
            for at, row in enumerate(rows.to_dicts(), 2)
            if (has_queries or at != number)
            and all(row[name] is not None and row[name] == query[name] for name in same)
            and (
                not before
                or (None not in (row[before], query[before]) and row[before] < query[before])
            )
        )[:3]
        expected += [[number, rank, at, far, x] for rank, (far, at, x) in enumerate(allowed, 1)]
        short += [number] * (len(allowed) < 3)
    assert [list(map(int, line)) for line in outcome.rows[1:]] == expected
    (warning,) = outcome.err.splitlines()
    assert f"{'q' if has_queries else 't'}.csv, row {str(short[:5])[1:-1]}" in warning


def test_showing_a_column_changes_no_distance_and_keeps_its_values(run, write):
    table = write(
        "t.csv",
        "x,rank,sold,open,price,code,note",
        '1,1,31/01/2020,TRUE,"$1,000.50",007,01/02/2020 x',
        '2,3,01/02/2020,FALSE,"$2,500",008,',
    )
    plain = run("neighbors", table, "-k", 1, "--ignore", "note")
    flags = ["-k", 1, "--ignore", "note", "--show", "rank,Sold,open,price,code", "--show", "note"]
    shown = run("neighbors", table, *flags).rows
    assert [line[:4] for line in shown] == plain.rows
    assert shown[0][4:] == ["rank_2", "sold", "open", "price", "code", "note"]
    assert shown[1][4:] == ["3", "01/02/2020", "FALSE", "$2,500", "008", ""]
    line = json.loads(run("neighbors", table, *flags, "--json").out.splitlines()[0])
    assert str(list(line.values())[4:]) == "[3, '2020-02-01', False, '$2,500', '008', None]"


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "jsonl"])
def test_no_row_in_reach_gives_an_empty_table(run, write, suffix):
    table, queries = write("t.csv", "x,kind", "1,a", "2,b"), write("q.csv", "x,kind", "1,c")
    flags = ["-k", 1, "--same", "kind", "--show", "x", "-o", f"out.{suffix}"]
    outcome = run("neighbors", table, queries, *flags)
    assert outcome.status == 0
    assert "can be met by no row" in outcome.err


def test_a_rare_category_matches_however_it_is_spelled(run, write):
    table = write("t.csv", "x,town", *(f"{x},Town {x // 2}" for x in range(300)))
    queries = write("q.csv", "x,town", "0,TOWN 149", "0,town 99")
    lines = run("neighbors", table, queries, "-k", 1, "--same", "town", "--show", "x").rows
    assert [line[-1] for line in lines[1:]] == ["298", "198"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("t.csv --same knid", "no column 'knid' for --same. Did you mean 'kind'?"),
        ("t.csv --show nope", "no column 'nope' for --show"),
        ("t.csv --before kind", "--before needs dates or numbers"),
        ("t.csv --before x --same x", "no row can meet both"),
        ("t.csv q.csv --same kind --ignore kind", "q.csv has no column 'kind' for --same"),
        ("t.npy --show x", "--show does not apply to a .npy array"),
        ("parts --same kind", "--same does not apply to a folder"),
    ],
)
def test_conditions_that_cannot_work_are_refused(run, write, tmp_path, arguments, message):
    write("t.csv", "x,kind", "1,a", "2,b")
    write("q.csv", "x", "1")
    (tmp_path / "parts").mkdir()
    sales(3, 0).write_parquet("parts/a.parquet")
    assert message in run("neighbors", *arguments.split(), "-k", 1).refusal
