import csv
import io
import json
import re
from datetime import date, datetime, timedelta
from html import unescape
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

import nearkin
from nearkin.cli import main
from nearkin.cli.workflows import comparables

CONDITIONS = ("--comparables", 3, "--same", "street", "--before", "Sold")


def houses(n, seed):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "parcel": [f"p{seed}-{at}" for at in range(n)],
            "street": random.choice(["Elm", "<b>Oak", "=Ash"], n),
            "area": random.integers(50, 200, n),
            "garden": random.random(n) < 0.5,
            "rank": random.random(n).round(2),
            "sold": [
                date(2020, 1, 1) + timedelta(day) for day in random.integers(9, 900, n).tolist()
            ],
        }
    )


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    """A model that keeps `street`, its training table, and a file of queries with their values."""
    folder, rows = tmp_path_factory.mktemp("sales"), houses(90, 0)
    rows = rows.with_columns(price=2000 * pl.col("area") + 30_000 * pl.col("garden"))
    rows.with_columns(price=pl.format("${}", "price")).write_csv(folder / "t.csv")
    flags = ["--target", "price", "--id", "parcel", "--keep", "street", "-k", 3, "-o", folder / "m"]
    assert main(list(map(str, ["fit", folder / "t.csv", *flags]))) == 0
    queries = houses(12, 1)
    queries[0, "sold"], queries[7, "street"] = date(2020, 1, 1), None
    queries.write_csv(folder / "q.csv")
    return folder / "m", rows, folder / "q.csv", queries


def records(outcome):
    assert outcome.status == 0, outcome.err
    return list(csv.DictReader(io.StringIO(outcome.out)))


def amount(text):
    return float(re.sub(r"[$,]", "", text) or 0)


def test_json_lines_nest_what_the_library_gives(run, sales):
    model, rows, path, queries = sales
    outcome = run("predict", model, path, *CONDITIONS, "--json")
    lines = list(map(json.loads, outcome.out.splitlines()))
    with pytest.warns(nearkin.NearkinWarning, match="Fewer than 3"):
        expected = nearkin.load(model).comparables(queries, 3, same=["street"], before="sold")
    found = [(at, each) for at, line in enumerate(lines) for each in line["comparables"]]
    assert len(lines) == len(queries)
    assert [(at, each["rank"], each["row"], each["adjusted"]) for at, each in found] == (
        expected.select("query", "rank", "row", "adjusted").rows()
    )
    by_parcel = {row.pop("parcel"): row for row in rows.to_dicts()}
    for at, each in found:
        row = by_parcel[each["row"]]
        assert row["street"] == queries[at, "street"]
        assert row["sold"] < queries[at, "sold"]
        own = {name: value for name, value in row.items() if name != "price"}
        assert repr(each["columns"]) == repr(own | {"sold": str(row["sold"])})  # and their types
        assert each["target"] == row["price"]
        assert each["target"] + sum(each["adjustments"].values()) == pytest.approx(each["adjusted"])
    for line in lines:
        adjusted = [each["adjusted"] for each in line["comparables"]]
        mean = pytest.approx(np.mean(adjusted)) if adjusted else None
        assert line["comparables_adjusted_mean"] == mean


def test_batches_change_neither_the_output_nor_the_warning(run, sales, monkeypatch):
    model, _, path, _ = sales
    whole = run("predict", model, path, *CONDITIONS)
    run("predict", model, path, *CONDITIONS, "-o", "whole.parquet")
    monkeypatch.setattr(comparables, "_CELLS_PER_BATCH", 1)  # the first then has no comparables
    assert run("predict", model, path, *CONDITIONS) == whole
    run("predict", model, path, *CONDITIONS, "-o", "parts.parquet")
    assert pl.read_parquet("parts.parquet").equals(pl.read_parquet("whole.parquet"))
    (warning,) = (line for line in whole.err.splitlines() if "fewer" in line.lower())
    assert re.search(r"q.csv, row 2, .*9.*: --same and --before on 'street', 'sold'", warning)
    first = pl.read_parquet("parts.parquet")["comparables"][1][0]
    assert type(first["columns"]["sold"]) is date


def test_csv_has_the_comparables_side_by_side(run, sales):
    model, rows, path, queries = sales
    lines = records(run("predict", model, path, *CONDITIONS))
    own = ["row", "distance", "target", "adjusted", "adjustments"]
    own += ["street", "sold", "area", "garden", "rank"]
    assert list(lines[0]) == [
        *(*queries.columns, "prediction", "comparables_adjusted_mean"),
        *(f"comparable_{rank}_{name}" for rank in (1, 2, 3) for name in own),
    ]
    assert {value for name, value in lines[0].items() if name.startswith("comparable")} == {""}
    row = rows.row(by_predicate=pl.col("parcel") == lines[1]["comparable_2_row"], named=True)
    for name in ("sold", "area", "garden", "rank"):
        assert lines[1][f"comparable_2_{name}"] == str(row[name])
    assert lines[1]["comparable_2_adjustments"].startswith(f"price ${row['price']:,}; ")
    assert (
        f"for area ({queries[1, 'area']} vs {row['area']})" in lines[1]["comparable_2_adjustments"]
    )


def test_a_wide_table_gets_a_short_grid_that_adds_up(run):
    random = np.random.default_rng(0)
    X = pl.DataFrame(random.normal(size=(45, 12)).round(2))
    model = nearkin.KNeighborsRegressorCV(5, weights="distance").fit(
        X[5:], 900 * X[5:].sum_horizontal()
    )
    nearkin.save(model, "m")
    X[:5].write_csv("q.csv")
    outcome = run("predict", "m", "q.csv", "--comparables", 1)
    assert not outcome.err  # no grid is taken for a formula
    for line in records(outcome):
        assert len(line) == 12 + 2 + 5
        start, *steps, end = line["comparable_1_adjustments"].split("; ")
        assert len(steps) == 4
        assert re.search(r"for \d other columns", steps[-1])
        total = amount(start.split()[1]) + sum(amount(step.split()[0]) for step in steps)
        assert total == amount(end.split()[1]) == round(float(line["comparable_1_adjusted"]))


def test_a_workbook_has_a_sheet_of_comparables(run, sales):
    model, _, path, queries = sales
    assert run("predict", model, path, *CONDITIONS, "-o", "out.xlsx").status == 0
    nested = run("predict", model, path, *CONDITIONS, "--json").out.splitlines()
    book = openpyxl.load_workbook("out.xlsx")
    assert book.sheetnames == ["Predictions", "Comparables"]
    assert [sheet.freeze_panes for sheet in book] == ["B2", "D2"]
    assert book["Predictions"].max_row == 1 + len(queries)
    assert book["Predictions"]["B2"].number_format == '"$"#,##0_W'
    assert next(book["Predictions"].values)[:4] == (
        "parcel",
        "prediction",
        "comparables_adjusted_mean",
        "street",
    )

    header, *lines = book["Comparables"].rows
    cells = [dict(zip((cell.value for cell in header), line, strict=True)) for line in lines]
    assert [(line["query"].value, line["row"].value, line["rank_2"].value) for line in cells] == [
        (line["parcel"], each["row"], each["columns"]["rank"])
        for line in map(json.loads, nested)
        for each in line["comparables"]
    ]
    steps = [line[f"adjustment_{name}"] for line in cells for name in ("area", "garden")]
    assert {cell.number_format for cell in steps if cell.value} == {
        '+"$"#,##0_W;-"$"#,##0_W;"$"#,##0_W'
    }
    for line in cells:
        total = sum(cell.value or 0 for name, cell in line.items() if "adjustment_" in name)
        assert line["target"].value + total == pytest.approx(line["adjusted"].value)
    assert [type(cells[0][name].value) for name in ("sold", "garden")] == [datetime, bool]
    assert all(cell.data_type != "f" for line in lines for cell in line)
    widths = book["Comparables"].column_dimensions
    assert widths[cells[0]["sold"].column_letter].width > len("2020-01-01")


def test_queries_without_ids_are_numbered_on_both_sheets(run, sales):
    model, _, _, queries = sales
    queries.drop("parcel", "street").write_csv("q.csv")
    assert run("predict", model, "q.csv", "--comparables", 1, "-o", "out.xlsx").status == 0
    predictions, found = (list(sheet.values)[1:] for sheet in openpyxl.load_workbook("out.xlsx"))
    assert [line[0] for line in predictions] == [line[0] for line in found] == [*range(2, 14)]


def test_the_page_has_a_card_for_each_query(run, sales):
    model, _, _, queries = sales
    queries = queries.clone()
    queries[1, "area"] = 14530
    queries.write_csv("q.csv")
    lines = records(run("predict", model, "q.csv", *CONDITIONS, "--report", "r.html"))
    page = Path("r.html").read_text(encoding="utf-8")
    assert not re.search(r"<script|<b>Oak|https?:", page)
    cards = [unescape(re.sub("<[^>]*>", " ", each)) for each in page.split('class="card"')[1:]]
    for card, line in zip(cards, lines, strict=True):
        assert f"parcel {line['parcel']} " in card
        assert f"${float(line['prediction']):,.0f}" in card
        if line["comparable_1_row"]:
            assert f"${float(line['comparable_1_adjusted']):,.0f}" in card
            assert line["comparable_1_row"] in card
    assert "no comparables" in cards[0]
    assert ["far outside" in card for card in cards[:3]] == [False, True, False]


def test_the_page_alone_adds_no_columns_and_shows_intervals_and_classes(
    run, auto_regressor, auto_classifier
):
    auto_regressor[1][:2].write_csv("q.csv")
    flags = ["q.csv", "--interval", 0.8]
    for model, words in [
        (auto_regressor[0], ["Likely range", "80%", "Adjusted", "Comparable 5"]),
        (auto_classifier[0], ["Not ruled out", 'class="chance"', "of the predicted class"]),
    ]:
        assert run("predict", model, *flags, "--report", "r.html") == run("predict", model, *flags)
        page = Path("r.html").read_text(encoding="utf-8")
        assert all(word in page for word in words)
    (line, _) = records(run("predict", auto_classifier[0], "q.csv", "--comparables", 1))
    assert [name.removeprefix("comparable_1_") for name in list(line)[3:]] == [
        *("row", "distance", "target", "x", "kind")
    ]


def test_a_model_of_an_array_has_comparables(run, write):
    X = np.array([[1.0, 0], [2, 1], [3, 0], [4, 1]])
    nearkin.save(nearkin.KNeighborsRegressorCV(1).fit(X, 10 * X[:, 0]), "m")
    flags = ["--comparables", 5, "--same", "x1", "--report", "r.html"]
    (line,) = records(run("predict", "m", write("q.csv", "a,b", "1,1"), *flags))
    assert [line[f"comparable_{rank}_x0"] for rank in (1, 2, 3)] == ["2", "4", ""]


def test_too_many_cards_are_refused_before_the_model_is_read(run, write):
    table = write("q.csv", "x", *map(str, range(1001)))
    assert "up to 1,000" in run("predict", "absent", table, "--report", "r.html").refusal


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--same street", "add --comparables N or --report FILE"),
        ("--comparables 2 --same stret", "Did you mean 'street'?"),
        ("--comparables 2 --before built", "Fit it again with --keep 'built'"),
        ("--comparables 2 --before garden", "--before needs dates or numbers"),
        ("--comparables 2 --same area --before area", "no row can meet both"),
        ("--comparables 2 --same street", "q.csv has no column 'street' for --same"),
        ("--report q.csv", "would overwrite an input"),
        ("--report r.xlsx", "does not write .xlsx"),
        ("--report r.html -o r.html", "both name r.html"),
        ("--per-class", "needs --interval"),
    ],
)
def test_flags_that_cannot_work_are_refused(run, sales, flags, message):
    sales[3].drop("street").write_csv("q.csv")
    assert message in run("predict", sales[0], "q.csv", *flags.split()).refusal
    assert [path.name for path in Path().iterdir()] == ["q.csv"]


def test_a_model_without_comparables_says_so(run, write):
    nearkin.save(nearkin.KNeighborsRegressor(1).fit([[0], [1]], [0, 1]), "m")
    refusal = run("predict", "m", write("q.csv", "x", "1"), "--comparables", 1).refusal
    assert "--comparables needs an automatic or tuned model" in refusal


def test_a_model_of_version_1_has_comparables(run):
    folder = Path(__file__).parents[1] / "version1"
    files = folder / "short_years.nearkin", folder / "short_years.csv"
    lines = records(run("predict", *files, "--comparables", 1, "--report", "r.html"))
    assert {line["comparable_1_distance"] for line in lines} == {"0"}
