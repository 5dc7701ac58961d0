"""Workbooks, Parquet, JSON Lines and gzip hold the same table as a CSV file."""

import datetime as dt
import gzip
import io
import json
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import NearkinWarning
from nearkin.io import limits
from nearkin.io.parsing.convert import ParseOptions, parse_columns
from nearkin.io.parsing.infer import infer_column
from nearkin.io.read import read_raw_table, stream_raw_table

NAMES = ["town", "zip", "area", "rooms", "sold", "garden"]
ROWS = [
    ("Zürich", "00501", 1.234, 3, dt.datetime(2024, 1, 2), True),
    ("Ely", "01234", None, 12000, dt.datetime(2024, 3, 4, 5, 6, 7), False),
    (None, "90210", 2.125, -1, None, None),
]
FORMATS = ["csv", "xlsx", "parquet", "jsonl"]


def workbook(sheets, change=lambda book: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet(table):
    pq.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def houses(form):
    objects = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
    if form == "xlsx":
        return workbook({"houses": [NAMES, *ROWS]})
    if form == "parquet":
        return parquet(pa.Table.from_pylist(objects))
    if form == "jsonl":
        return "".join(json.dumps(each, default=str) + "\n" for each in objects).encode()
    return pl.DataFrame(objects).write_csv().encode()


def values_of(table, **given):
    columns = {at: infer_column(name, table.column(at), ()) for at, name in enumerate(table.names)}
    return parse_columns(table, columns, ParseOptions(**given)).frame


@pytest.fixture
def read(tmp_path):
    def read(content, name="table", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_raw_table(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("is_piped", [False, True])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_values(read, monkeypatch, form, pack, is_piped):
    content = pack(houses(form))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    frame = values_of(read_raw_table(Path("-")) if is_piped else read(content, "[1]*.txt"))
    assert (frame.columns, frame.rows()) == (NAMES, ROWS)


@pytest.mark.parametrize("form", FORMATS)
def test_rows_are_skipped_by_their_number(read, form):
    second = read(houses(form)).rows[1]
    assert second == (3 if form in ("csv", "xlsx") else 2)
    assert values_of(read(houses(form), skip_rows=[second])).rows() == ROWS[::2]


@pytest.mark.parametrize("form", ["xlsx", "parquet", "csv.gz"])
def test_a_cut_off_file_is_refused(read, form):
    content = gzip.compress(houses("csv")) if form == "csv.gz" else houses(form)
    for length in (12, len(content) // 2, len(content) - 3):
        with pytest.raises(ValueError, match=r"table is (a )?damaged"):
            read(content[:length])


@pytest.mark.parametrize("given", [{}, {"decimal": "comma"}])
def test_a_stored_number_is_never_read_with_a_decimal_comma(read, given):
    rows = [("1,5", 1.234, "2,5"), ("2,5", 5.678, 1.125), ("3,5", 9.012, "1,25")]
    lines = "\n".join(json.dumps(dict(zip("abc", row, strict=True))) for row in rows)
    for content in (workbook({"s": [list("abc"), *rows]}), lines):
        expected = [(1.5, 1.234, 2.5), (2.5, 5.678, 1.125), (3.5, 9.012, 1.25)]
        assert values_of(read(content), **given).rows() == expected


class TestWorkbooks:
    def test_percentages_and_codes_are_read_as_shown(self, read):
        def style(book):
            forms = ["0.0%", "00000", '0"%"', '"$"#,##0']
            for cell, form in zip(book["s"][2][:4], forms, strict=True):
                cell.number_format = form

        table = read(workbook({"s": [list("abcde"), [0.07, 501, 12, 1234.5]]}, style))
        assert table.cells.row(0) == ("7%", "00501", "12", "1234.5", "")

    def test_titles_margins_errors_and_a_total(self, read):
        rows = [[], [None, "Birds"], [], [None, "kind", "mass"], [None, "wren", 10]]
        rows += [[None, "rook", "#DIV/0!"], [], [None, "swan", 90], [None, "Total", 100]]
        with pytest.warns(NearkinWarning) as caught:
            table = read(workbook({"s": rows}))
        assert "row 4 is taken as the header" in str(caught[0].message)
        assert "row 9 is left out" in str(caught[1].message)
        assert table.rows.to_list() == [5, 6, 8]
        assert values_of(table).rows() == [("wren", 10), ("rook", None), ("swan", 90)]

    def test_the_first_visible_sheet_with_a_table_is_read(self, read):
        def hide(book):
            book["old"].sheet_state = "hidden"

        sheets = {"cover": [["About"], ["us"]], "void": [], "old": [["a", "b"], [0, 0]]}
        sheets |= {"2024": [["a", "b"], [1, 2]], "Later": [["a", "b"], [3, 4]]}
        content = workbook(sheets, hide)
        with pytest.warns(NearkinWarning, match="'2024' is read, and not 'cover', 'Later'"):
            table = read(content)
        assert table.cells.rows() == [("1", "2")]
        with pytest.raises(ValueError, match=r"\(--sheet '2024'\) has no column 'z'"):
            table.find(["z"], "")
        assert read(content, sheet="later").cells.rows() == [("3", "4")]
        with pytest.raises(ValueError, match=r"sheets of .* are 'cover', 'void'"):
            read(content, sheet="nope")

    def test_a_wrongly_stated_size_cuts_nothing_off(self, read):
        with zipfile.ZipFile(io.BytesIO(houses("xlsx"))) as old:
            members = {name: old.read(name) for name in old.namelist()}
        assert b'"A1:F4"' in members["xl/worksheets/sheet1.xml"]
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
            for name, content in members.items():
                new.writestr(name, content.replace(b'"A1:F4"', b'"A1:A1"'))
        assert values_of(read(buffer.getvalue())).rows() == ROWS

    def test_another_zip_archive_is_refused(self, read):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr("houses.csv", houses("csv"))
        with pytest.raises(ValueError, match="Unpack it if it is a zip"):
            read(buffer.getvalue())


class TestParquet:
    def test_columns_of_other_types(self, read):
        noon = dt.datetime(2024, 6, 1, 12, tzinfo=dt.UTC)
        columns = {
            "single": (pa.array([39.1], pa.float32()), 39.1),
            "money": (pa.array([Decimal("1.250")]), 1.25),
            "wait": (pa.array([dt.timedelta(minutes=1.5)]), 90),
            "zoned": (
                pa.array([noon], pa.timestamp("ns", "Asia/Tokyo")),
                noon.replace(tzinfo=None),
            ),
            "factor": (pa.array(["a"]).dictionary_encode(), "a"),
            "tags": (pa.array([["x", "y"]]), '["x", "y"]'),
            "blob": (pa.array([b"\xff\xfe"]), "fffe"),
            "void": (pa.array([None]), None),
        }
        table = read(parquet(pa.table({name: pair[0] for name, pair in columns.items()})))
        assert values_of(table).row(0) == tuple(pair[1] for pair in columns.values())

    def test_the_row_labels_of_pandas_have_no_name(self, read):
        assert read(pd.DataFrame({"a": [1, 2, 3]}, [7, 3, 4]).to_parquet()).names == ["a", ""]

    def test_no_rows(self, read):
        with pytest.raises(ValueError, match="no rows"):
            read(parquet(pa.table({"a": pa.array([], pa.int8())})))


class TestJsonLines:
    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
    def test_keys_may_come_late_and_in_any_order(self, read, encoding):
        text = '{"a": 1, "b": "é\u2028"}\r\n\r\n{"c": {"d": [1]}, "a": 12345678901234567891}'
        table = read(text.encode(encoding))
        assert (table.names, table.rows.to_list()) == (list("abc"), [1, 3])
        assert table.cells.rows() == [
            ("1", "é\u2028", ""),
            ("12345678901234567891", "", '{"d": [1]}'),
        ]

    @pytest.mark.parametrize(
        ("line", "reason"),
        [
            ('{"a": 2', "Expecting"),
            ("[2]", "no object"),
            ('{"a": 2, "a": 3}', "'a' is given twice"),
        ],
    )
    def test_a_faulty_line_is_named(self, read, line, reason):
        content = f'{{"a": 1}}\n{line}\n'
        with pytest.raises(ValueError, match=f"row 2, is not JSON Lines .*{reason}.*--skip-row 2"):
            read(content)
        assert read(content, skip_rows=[2]).cells.rows() == [("1",)]

    def test_a_list_is_refused_with_advice(self, read):
        with pytest.raises(ValueError, match="one JSON list"):
            read('[\n  {"a": 1},\n  {"a": 2}\n]')


class TestLimits:
    @pytest.mark.parametrize("pack", [bytes, gzip.compress])
    @pytest.mark.parametrize("form", FORMATS)
    @pytest.mark.parametrize(
        ("limit", "message"),
        [("MAX_COLUMNS", "has 6 columns"), ("MAX_CELLS", "5 cells"), ("MAX_BYTES", "GB")],
    )
    def test_a_table_past_a_limit_is_refused(self, read, monkeypatch, form, pack, limit, message):
        is_workbook_size = (form, limit) == ("xlsx", "MAX_BYTES")
        monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES" if is_workbook_size else limit, 5)
        with pytest.raises(ValueError, match=message):
            read(pack(houses(form)))

    @pytest.mark.parametrize("pack", [bytes, gzip.compress])
    @pytest.mark.parametrize("form", ["csv", "parquet", "jsonl"])
    def test_a_stream_may_have_any_length(self, tmp_path, monkeypatch, form, pack):
        monkeypatch.setattr(limits, "MAX_CELLS", 5)
        monkeypatch.setattr(limits, "MAX_BYTES", 5)
        (tmp_path / "t").write_bytes(pack(houses(form)))
        assert sum(len(batch.rows) for batch in stream_raw_table(tmp_path / "t")) == 3

    def test_a_huge_file_is_refused_by_its_size(self, tmp_path):
        with (tmp_path / "t.csv").open("wb") as file:
            file.truncate(limits.MAX_BYTES + 1)
        with pytest.raises(ValueError, match="limit of 4 GB"):
            read_raw_table(tmp_path / "t.csv")

    def test_an_endless_line_is_refused(self, read):
        with pytest.raises(ValueError, match="a line of more than"):
            read("x" * (limits.MAX_ROW_CHARACTERS + 1))
