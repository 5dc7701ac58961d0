"""What `predict` writes in each format, and how it streams."""

import datetime as dt
import errno
import gzip
import io
import json
import os
import sys
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nearkin
from nearkin.io.formats import json_lines, parquet, text
from nearkin.io.formats.excel import write as workbook_writing

OUTPUTS = ["out.csv", "out.tsv.gz", "out.xlsx", "out.parquet", "out.jsonl"]


@pytest.fixture
def model(run):
    """Ten times the nearest of the whole numbers below 10."""
    X = pl.DataFrame({"x": range(10)})
    nearkin.save(nearkin.KNeighborsRegressor(1).fit(X, X["x"] * 10.0), "m")
    return "m"


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 128)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 50)
    monkeypatch.setattr(json_lines, "BATCH_CELLS", 50)


def read_back(name):
    if name.endswith(".xlsx"):
        header, *rows = openpyxl.load_workbook(name).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    if name.endswith(".parquet"):
        return pq.read_table(name).to_pylist()
    if name.endswith(".jsonl"):
        return [json.loads(line) for line in Path(name).read_text().splitlines()]
    content = Path(name).read_bytes()
    if name.endswith(".tsv.gz"):
        return pl.read_csv(gzip.decompress(content), separator="\t").to_dicts()
    return pl.read_csv(content).to_dicts()


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("writer", ["write_csv", "write_parquet", "write_ndjson"])
def test_rows_keep_their_order_across_batches(run, model, small_batches, writer, output):
    rows = [{"id": f"r{at}", "x": at * 7 % 10 + 0.25} for at in range(120)]
    getattr(pl.DataFrame(rows), writer)("in")
    assert run("predict", model, "in", "-o", output) == (0, "", "")
    assert read_back(output) == [{**row, "prediction": 10 * int(row["x"])} for row in rows]


def test_answers_leave_before_the_input_ends(run, model, small_batches, monkeypatch):
    piped = io.BytesIO(b"x\n" + b"1\n" * 20_000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    monkeypatch.setattr(text, "BLOCK_BYTES", 2048)
    read_at_each_write = []
    monkeypatch.setattr(
        "nearkin.cli.output.write_rows.send",
        lambda chunks: read_at_each_write.extend(piped.tell() for _ in chunks),
    )
    assert run("predict", model, "-", "-o", "-").status == 0
    assert len(read_at_each_write) == 20
    assert all(read <= 2048 * (at + 7) for at, read in enumerate(read_at_each_write))


def test_json_on_stdout(run, model, write):
    table = write("t.csv", "x;code;;x2;x2", "1,25;007;=A1;;é", "3;12;;a;b")
    first, second = map(json.loads, run("predict", model, table, "--json").out.splitlines())
    expected = {"x": 1.25, "code": "007", "column_3": "=A1", "x2": None, "x2_2": "é"}
    assert first == {**expected, "prediction": 10}
    assert (second["x"], type(second["x"]), second["code"]) == (3, int, "12")
    assert "Name a .jsonl file" in run("predict", model, table, "--json", "-o", "a.csv").refusal


def test_json_values_keep_their_types(run, model, write):
    given = {"x": 2, "id": 2**70, "code": "12", "ok": False, "tags": [1, {"a": None}], "no": None}
    outcome = run("predict", model, write("t.jsonl", json.dumps(given)), "--json")
    assert json.loads(outcome.out) == {**given, "prediction": 20}


def test_parquet_columns_keep_their_types(run, model):
    columns = {
        "x": pa.array([3], pa.int8()),
        "cost": [Decimal("1.10")],
        "at": [dt.date(2024, 1, 2)],
    }
    given = pa.table({**columns, "id": [2**62 + 1], "nan": [float("inf")], "map": [{"a": 1}]})
    pq.write_table(given, "t.parquet")
    assert run("predict", model, "t.parquet", "-o", "out.parquet").status == 0
    assert pq.read_table("out.parquet") == given.append_column("prediction", [[30.0]])
    as_json = json.loads(run("predict", model, "t.parquet", "--json").out)
    assert list(as_json.values()) == [3, 1.1, "2024-01-02", 2**62 + 1, "inf", {"a": 1}, 30]


def test_no_cell_of_a_workbook_is_a_formula(run, model, write):
    texts = ["=1+1", "@A1", "+x", "#N/A", "007", "12345678901234567890", "1e5", "\x1b[0m"]
    table = write("t.csv", "x,=note", *(f"1,{cell}" for cell in [*texts, "-5", "2.5"]))
    assert "control characters of 1 cell" in run("predict", model, table, "-o", "out.xlsx").err
    cells = openpyxl.load_workbook("out.xlsx").active["B"]
    assert [cell.value for cell in cells] == ["=note", *texts[:-1], r"\x1b[0m", -5, 2.5]
    assert [cell.data_type for cell in cells] == list("sssssssssnn")


def test_a_workbook_keeps_its_values(run, model):
    book = openpyxl.Workbook()
    row = (4, 0.125, dt.datetime(2024, 1, 2, 3, 4), True, "12", None, 1e-9)
    book.active.append(["x", *"abcdef"])
    book.active.append(row)
    book.active["B2"].number_format = "0.0%"
    book.save("t.xlsx")
    assert run("predict", model, "t.xlsx", "-o", "out.xlsx") == (0, "", "")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert list(sheet.values)[1] == (*row, 40)
    assert "%" in sheet["B2"].number_format


def test_what_a_workbook_cannot_hold_is_refused(run, model, write, monkeypatch):
    long = write("t.csv", "x,note", "1," + "a" * 32_768)
    assert "row 2, column 'note' has more" in run("predict", model, long, "-o", "o.xlsx").refusal
    monkeypatch.setattr(workbook_writing, "MAX_ROWS", 3)
    assert run("predict", model, write("t.csv", "x", 1, 2), "-o", "o.xlsx").status == 0
    assert "3 rows" in run("predict", model, write("t.csv", "x", 1, 2, 3), "-o", "o.xlsx").refusal


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_late_fault_leaves_the_old_file(run, model, write, small_batches, output):
    Path(output).write_text("old")
    table = write("t.csv", "x", *[1] * 300, "many")
    assert "row 302, column 'x'" in run("predict", model, table, "-o", output).refusal
    assert Path(output).read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"m", "t.csv", output}


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_full_disk_is_named_and_leaves_the_old_file(run, model, write, monkeypatch, output):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path(output).write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    refusal = run("predict", model, write("t.csv", "x", 1), "-o", output).refusal
    assert f"{output}: No space left" in refusal
    assert Path(output).read_text() == "old"


@pytest.mark.parametrize("share", [0.05, 0.95])
def test_no_room_to_put_parquet_together_is_one_line(run, model, write, small_batches, share):
    resource = pytest.importorskip("resource")
    table = write("t.csv", "x", *(at / 7 for at in range(400)))
    assert run("predict", model, table, "-o", "out.parquet").status == 0
    old, limits = Path("out.parquet").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(old)), limits[1]))
    try:
        outcome = run("predict", model, table, "-o", "out.parquet")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in outcome.refusal
    assert Path("out.parquet").read_bytes() == old


def test_later_batches_are_read_as_the_first(run, model, write, small_batches):
    rows = ["1,5;a", *["2;a"] * 100, "3,000;a"]
    assert run("predict", model, write("t.csv", "x;n", *rows)).predictions[-1] == "30"
    refusal = run("predict", model, write("t.csv", "x;n", *rows[:-1], "3.5;a"), "-o", "o").refusal
    assert "row 103, column 'x': '3.5' is not a number under --decimal comma" in refusal


def test_a_long_file_gets_each_warning_once(run, write, small_batches):
    X = pl.DataFrame({"town": ["Ayr", "Ely"] * 2})
    nearkin.save(nearkin.KNeighborsClassifierCV([1]).fit(X, [0, 1] * 2), "m")
    table = write("t.csv", "town,prediction", *["Ayr,=1", "Rye,0", ",0"] * 50)
    unseen, blank, taken, formulas = run("predict", "m", table).err.splitlines()
    assert "row 3, column 'town'" in unseen
    assert "(50 such cells)" in unseen
    assert "row 4, 7, 10, 13, 16 and 45 more" in blank
    assert "prediction_2" in taken
    assert "50 cells" in formulas
