import csv
import datetime as dt
import json
import re
from decimal import Decimal

import numpy as np
import openpyxl
import polars as pl
import pytest

GAP = 20


@pytest.fixture
def shop(write):
    """A table in which everything follows the row's number. Row `GAP` lacks most of it."""
    lines = ["id;size;price;day;kind;sold;remarks"]
    for at in range(60):
        day = dt.date(2024, 1, 1) + dt.timedelta(3 * at)
        kind, sold = ("Flat", "TRUE") if at < 35 else ("House", "FALSE")
        cells = f"{1000 + 50 * at:,}".replace(",", ".") + f",50 €;{day:%d.%m.%Y};{kind};{sold}"
        words = f"a quiet place near the old mill at stop {at}"
        lines.append(f"A{at:02}; {at};{cells};{words}" if at != GAP else f";{at};n/a;;NA;;")
    return write("shop.csv", *lines)


def test_each_kind_is_filled_as_typed_and_nothing_else_changes(run, shop, tmp_path):
    outcome = run("fill", shop)
    given = list(csv.reader((tmp_path / shop).read_text("utf-8").splitlines(), delimiter=";"))
    rows = outcome.rows
    filled = rows.pop(GAP + 1)
    assert filled == [
        *("", "20", filled[2], "01.03.2024", "Flat", "TRUE", ""),
        "price; day; kind; sold",
    ]
    assert re.fullmatch(r"(2\.00\d|1\.99\d),\d0 €", filled[2])
    del given[GAP + 1]
    assert rows == [[*given[0], "filled"], *([*row, ""] for row in given[1:])]
    assert "Filled 4 cells in 1 of 60 rows" in outcome.err
    assert (
        "'id' is neither filled nor used, as it holds identifiers. It still lacks 1" in outcome.err
    )
    assert "'remarks' is neither filled nor used, as it holds free text" in outcome.err
    assert re.search(r"day +1 +11 +0\.\d days +\d\d\.\d days", outcome.err)


def test_with_a_file_the_report_goes_to_stdout(run, examples):
    outcome = run("fill", examples / "penguins.csv", "-o", "out.csv")
    assert (outcome.status, outcome.err) == (0, "")
    ours, median = re.search(r"body_mass_g +2 +68 +(\d+) +(\d+)", outcome.out).groups()
    assert 200 < int(ours) < 0.7 * int(median)
    assert pl.read_csv("out.csv").drop("filled").null_count().sum_horizontal().item() == 0


def test_only_some_columns_get_what_they_would_among_all(run, shop):
    whole, some = (
        run("fill", shop, *more).rows[GAP + 1] for more in ([], ["--only", "Price,kind"])
    )
    assert some == [*whole[:3], "", whole[4], "", "", "price; kind"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--only", "prize"], "Did you mean 'price'"),
        (["--only", "id"], "holds identifiers. To fill it anyway, give it to --categorical"),
        (["--only", "day", "--ignore", "day"], "it is given to --ignore"),
        (["--ignore", "size,price,day,kind,sold"], "only identifiers or text"),
        (["-o", "shop.csv"], "would overwrite an input"),
    ],
)
def test_what_cannot_work_is_refused(run, shop, flags, words):
    assert words in run("fill", shop, *flags).refusal


def test_an_id_that_repeats_is_filled_only_as_a_category(run, write):
    write("t.csv", "shop_id,x", *(f"{100 * (at // 5)},{at // 5}" for at in range(20)), ",2")
    assert run("fill", "t.csv").rows[-1] == ["", "2", ""]
    assert run("fill", "t.csv", "--categorical", "shop_id").rows[-1] == ["200", "2", "shop_id"]


def test_a_code_for_missing_is_left_and_named_until_a_flag_says_so(run, write):
    write("t.csv", "x,y", *(f"{at},{2 * at}" for at in range(30)), "10,-999", "10,")
    outcome = run("fill", "t.csv")
    assert outcome.rows[-2:] == [["10", "-999", ""], ["10", "20", "y"]]
    assert "row 32, column 'y': '-999' lies far" in outcome.err
    assert run("fill", "t.csv", "--missing=-999").rows[-2] == ["10", "20", "y"]


def test_weak_fills_are_pointed_out(run, write):
    write("t.csv", "x,y,none,filled", "1,,,", ",,,NA", "3,7,,", "8,,,")
    outcome = run("fill", "t.csv", "--only", "x,y")
    assert outcome.rows[0][-1] == "filled_2"
    assert outcome.rows[2] == ["3", "7", "", "NA", "x; y"]
    for words in ("most cells were missing in 'y'", "4 cells got the median", "too few known"):
        assert words in outcome.err
    assert "'none' is neither filled nor used, as it has no values" in outcome.err


def test_a_tick_on_a_few_rows_is_spread_only_on_request(run, write):
    write("t.csv", "x,damaged", *(f"{at},{'x' * (at < 2)}" for at in range(6)))
    outcome = run("fill", "t.csv")
    assert [row[1] for row in outcome.rows[1:]] == ["x", "x", "", "", "", ""]
    assert "'damaged' is neither filled nor used, as it has one value among gaps" in outcome.err
    assert run("fill", "t.csv", "--only", "damaged").rows[-1] == ["5", "x", "damaged"]


def test_the_marks_of_an_earlier_fill_are_no_data(run, shop):
    run("fill", shop, "--only", "price", "-o", "once.csv")
    run("outliers", "once.csv", "-o", "checked.csv")
    outcome = run("fill", "checked.csv")
    assert outcome.rows[GAP + 1][-1] == "day; kind; sold"
    assert "Filled 3 cells in 1 of 60 rows" in outcome.err
    assert "'filled' is neither filled nor used, as nearkin fill added it" in outcome.err


def test_a_column_of_the_users_own_may_be_named_filled(run, write):
    write("t.csv", "x,filled", *(f"{at},{'yes' if at < 5 else 'no'}" for at in range(10)), "1,")
    assert run("fill", "t.csv").rows[-1] == ["1", "yes", "filled"]


def test_headings_are_never_taken_for_patterns(run, write):
    lines = [f"{at},{2 * at},{'ab'[at // 15]},2024-01-{at + 1:02}" for at in range(30)]
    odd, plain = (
        run("fill", write("t.csv", names, *lines, "10,,,", ",6,a,2024-01-04")).rows[1:]
        for names in ("^x$,^y$,^kind$,^day$", "x,y,kind,day")
    )
    assert [row[:4] for row in odd] == [row[:4] for row in plain]
    assert odd[-1] == ["3", "6", "a", "2024-01-04", "^x$"]
    write("t.csv", "^x$,^y$,^kind$,^day$", *lines, "10,900,a,2024-01-11")
    assert run("outliers", "t.csv").rows[-1][5] == "^y$"
    for command in ("fill", "outliers"):
        assert [run(command, "t.csv", "-o", to).status for to in ("o.xlsx", "o.parquet")] == [0, 0]


def test_a_full_table_comes_back_as_it_is(run, write):
    outcome = run("fill", write("t.csv", "x,y", "1,2", "3,4"))
    assert outcome.rows == [["x", "y", "filled"], ["1", "2", ""], ["3", "4", ""]]
    assert outcome.err == "There is no missing cell to fill.\n"


def test_typed_formats_get_filled_numbers_as_numbers(run, write):
    write("t.csv", "x;y", *(f"{at};{at},5" for at in range(30) if at != 9), "9;NA")
    last = json.loads(run("fill", "t.csv", "--json").out.splitlines()[-1])
    assert last == {"x": 9, "y": 9.5, "filled": "y"}
    run("fill", "t.csv", "-o", "t.parquet")
    assert pl.read_parquet("t.parquet").row(-1) == (9, 9.5, "y")


def test_a_parquet_file_keeps_its_types(run):
    x = pl.int_range(40, eager=True)
    times = [dt.datetime(2024, 1, 1) + dt.timedelta(hours=at) for at in x]
    kinds = pl.Series(np.where(x < 25, "low", "high"))
    full = pl.DataFrame(
        {
            "x": x,
            "count": (3 * x).cast(pl.Int16),
            "share": (x / 4).cast(pl.Float32),
            "price": pl.Series([Decimal(at) / 2 for at in x], dtype=pl.Decimal(6, 2)),
            "day": [dt.date(2024, 1, 1) + dt.timedelta(at) for at in x],
            "time": pl.Series(times, dtype=pl.Datetime("ns")).dt.replace_time_zone("Asia/Tokyo"),
            "wait": [dt.timedelta(seconds=at) for at in x],
            "numeral": x.cast(pl.String),
            "grade": kinds.cast(pl.Enum(["low", "high"])),
            "kind": kinds.cast(pl.Categorical),
            "is_low": x < 25,
        }
    )
    full.with_columns(pl.when(pl.col("x") != 12).then(pl.exclude("x"))).write_parquet("t.parquet")
    assert run("fill", "t.parquet", "-o", "out.parquet").status == 0
    out = pl.read_parquet("out.parquet").drop("filled")
    assert out.schema == full.schema
    assert out.rows() == full.rows()


def test_a_workbook_keeps_its_types_and_colours_the_filled_cells(run):
    book = openpyxl.Workbook()
    book.active.append(["x", "share", "day", "=kind"])
    for at in range(30):
        cells = [at / 100, dt.date(2024, 1, 1 + at), "=low" if at < 20 else "high"]
        book.active.append([at, *(cells if at != 9 else [])])
        book.active.cell(at + 2, 2).number_format = "0%"
        for row in (1, at + 2):
            book.active.cell(row, 4).data_type = "s"
    book.save("t.xlsx")
    assert run("fill", "t.xlsx", "-o", "out.xlsx").status == 0
    above, filled = openpyxl.load_workbook("out.xlsx").active[10:11]
    values = [cell.value for cell in filled]
    assert values == [9, 0.09, dt.datetime(2024, 1, 10), "=low", "share; day; =kind"]
    for name in ("data_type", "number_format"):
        assert all(getattr(filled[at], name) == getattr(above[at], name) for at in range(4))
    assert [bool(cell.fill.fill_type) for cell in filled] == [False, True, True, True, False]
    assert not any(cell.fill.fill_type for cell in above)
