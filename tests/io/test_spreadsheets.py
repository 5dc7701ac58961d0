"""Cells that show one thing and store another, and spreadsheet formats other than .xlsx."""

import datetime as dt
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from nearkin import NearkinWarning
from nearkin.io.raw_table import RawTable
from nearkin.io.read import read_raw_table
from nearkin.io.write import encoder_for

ESCAPES = ["_x0041_", "_x000D_", "_x005F_", "a_x0041__x0042_", "x005F_y"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.xlsx"


def write_column(path, cells, form=None, **options):
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["n", *range(len(cells))])
        sheet.write(0, 1, "v")
        sheet.write_column(1, 1, cells, form and book.add_format({"num_format": form}))


def rewrite(path, *replacements):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name).decode() for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, text in members.items():
            for before, after in replacements:
                text = text.replace(before, after)
            new.writestr(name, text)


def rewrite_as_strict_open_xml(path):
    rewrite(
        path,
        *(
            (f"schemas.openxmlformats.org/{area}/2006/{name}", f"purl.oclc.org/ooxml/{area}/{name}")
            for area, name in [("spreadsheetml", "main"), ("officeDocument", "relationships")]
        ),
    )


class TestFormulas:
    @pytest.mark.parametrize(("engine", "read_as"), [("xlsxwriter", "0"), ("openpyxl", "missing")])
    def test_those_never_computed_are_named(self, path, engine, read_as):
        pd.DataFrame({"a": [1, 2], "b": ["=A2*3", "=A3*3"]}).to_excel(path, engine=engine)
        with pytest.warns(NearkinWarning, match=rf"column C \(row 2, 3\) .* read as {read_as}\."):
            read_raw_table(path)

    def test_saved_values_are_read_without_a_warning(self, path):
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["a", 0, 2])
            sheet.write(0, 1, "b")
            sheet.write_formula(1, 1, "=A2*3", value=0)
            sheet.write_formula(2, 1, "=A3*3", value=6)
        assert read_raw_table(path).column(1).to_list() == ["0", "6"]

    @pytest.mark.parametrize(
        ("saved", "text"), [("><f>1-1</f><v>0</v>", "0"), (' t="str"><f>""</f><v></v>', "")]
    )
    def test_a_spreadsheet_may_compute_zero_or_nothing(self, path, saved, text):
        write_column(path, ["=1-1"])
        rewrite(path, (' fullCalcOnLoad="1"', ""), ("><f>1-1</f><v>0</v>", saved))
        assert read_raw_table(path).cells.rows() == [("0", text)]


@pytest.mark.parametrize("is_1904", [False, True])
@pytest.mark.parametrize("form", [14, 27, 31, 36, 50, 57, 58, 71, 81])
def test_built_in_date_formats(path, form, is_1904):
    write_column(path, [dt.date(2024, 2, 29)], 14, date_1904=is_1904)
    rewrite(path, ('numFmtId="14"', f'numFmtId="{form}"'))
    assert read_raw_table(path).column(1).to_list() == ["2024-02-29"]


def test_a_code_keeps_its_zeros_when_it_is_stored_as_a_float(path):
    write_column(path, [501], "00000")
    rewrite(path, ("<v>501</v>", "<v>501.0</v>"))
    assert read_raw_table(path).column(1).to_list() == ["00501"]


class TestMergedCells:
    @pytest.mark.parametrize("is_strict", [False, True])
    def test_a_cell_merged_down_a_column_counts_for_each_row(self, path, is_strict):
        rows = [("north", 1, 5), ("north", 2, 6), ("south", 1, 7), ("south", 2, 8)]
        frame = pd.DataFrame(rows, columns=["area", "shop", "sales"])
        frame.set_index(["area", "shop"]).to_excel(path)
        if is_strict:
            rewrite_as_strict_open_xml(path)
        assert read_raw_table(path).cells.rows() == [tuple(map(str, row)) for row in rows]

    def test_titles_and_tall_rows_are_not_multiplied(self, path):
        book = openpyxl.Workbook()
        for row in [["Sales"], ["a", "b"], [1, 2], [], [3, 4]]:
            book.active.append(row)
        for cells in ("A1:B1", "A3:A4", "B3:B4"):
            book.active.merge_cells(cells)
        book.save(path)
        with pytest.warns(NearkinWarning, match="row 2 is taken as the header"):
            assert read_raw_table(path).cells.rows() == [("1", "2"), ("3", "4")]


class TestEscapes:
    def test_text_like_an_escape_is_read_as_typed(self, path):
        write_column(path, [*ESCAPES, "a\rb"])
        assert read_raw_table(path).column(1).to_list() == [*ESCAPES, "a\rb"]

    def test_text_like_an_escape_survives_writing(self, path):
        table = RawTable("t", ["_x0020_"], pl.DataFrame({"0": ESCAPES}), pl.Series(range(5)))
        path.write_bytes(b"".join(encoder_for(path)([table])))
        sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
        assert [text for (text,) in sheet.to_python()] == ["_x0020_", *ESCAPES]
        again = read_raw_table(path)
        assert (again.names, again.column(0).to_list()) == (["_x0020_"], ESCAPES)


def test_strict_open_xml(path):
    write_column(path, [2.5, "é", True])
    rewrite_as_strict_open_xml(path)
    assert read_raw_table(path).cells.rows() == [("0", "2.5"), ("1", "é"), ("2", "true")]


@pytest.mark.parametrize("name", ["birds.xls", "birds.ods"])
def test_other_spreadsheet_formats(name):
    # Each file has a cover sheet, and then a sheet whose table starts in B3.
    path = Path(__file__).with_name(name)
    with pytest.warns(NearkinWarning, match="'Birds' is read, and not 'Cover'"):
        table = read_raw_table(path)
    assert (table.names, table.rows.to_list()) == (["kind", "mass", "seen"], [4, 5])
    assert table.cells.rows() == [("wren", "10", "2024-02-29"), ("rook", "1.234", "")]


def test_other_zipped_documents_are_refused_by_name(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("Index/Document.iwa", "")
    with pytest.raises(ValueError, match="Apple Numbers"):
        read_raw_table(path)


@pytest.mark.parametrize(
    ("one", "other", "shown"),
    [
        ("$0.00", "[$€-2]0.00", "'$ in row 2', '€ in row 3'"),
        ('0 "kg"', r"0\ \g", "'kg in row 2', 'g in row 3'"),
        ("[$USD] 0", "£0;[Red]-£0", "'USD in row 2', '£ in row 3'"),
        ('_("$"* #,##0_);_("$"* (#,##0)', "[$$-409]0.00", None),
        ("$0", "[Blue]0.0", None),
    ],
)
def test_a_column_that_shows_several_currencies_or_units_is_named(path, one, other, shown):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["n", 1, 2])
        sheet.write(0, 1, "v")
        for row, form in enumerate([one, other], 1):
            sheet.write(row, 1, 10, book.add_format({"num_format": form}))
    if shown is None:
        read_raw_table(path)
        return
    with pytest.warns(NearkinWarning, match="column B shows different") as caught:
        read_raw_table(path)
    assert shown in str(caught[0].message)
