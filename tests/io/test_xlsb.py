"""Excel's binary workbooks. The test libraries cannot write one, so it is built from records."""

import struct
import zipfile

from nearkin.io.read import read_raw_table

# Record types of the [MS-XLSB] specification.
ROW, TEXT_CELL, DIMENSIONS, SHEET_ENTRY, MERGED_RANGE = 0, 6, 148, 156, 176
BOOK, SHEET_LIST, SHEET, CELLS, MERGED_RANGES = 131, 143, 129, 145, 177

RELATIONSHIP = (
    '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
    '<Relationship Id="rId1" Target="{}" '
    'Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{}"/>'
    "</Relationships>"
)


def integers(*values):
    return struct.pack(f"<{len(values)}I", *values)


def text(value):
    return integers(len(value)) + value.encode("utf-16-le")


def record(kind, body=b""):
    # The type is stored in groups of seven bits. Every body here is short enough for one group.
    return bytes([kind, len(body)] if kind < 128 else [kind | 128, kind >> 7, len(body)]) + body


def section(kind, *records, head=b""):
    return record(kind, head) + b"".join(records) + record(kind + 1)


def write_xlsb(path, rows, merged_range):
    cells = []
    for number, row in enumerate(rows):
        cells.append(record(ROW, integers(number) + bytes(13)))
        cells += [record(TEXT_CELL, integers(at, 0) + text(v)) for at, v in enumerate(row) if v]
    sheet = section(
        SHEET,
        record(DIMENSIONS, integers(0, len(rows) - 1, 0, len(rows[0]) - 1)),
        section(CELLS, *cells),
        section(MERGED_RANGES, record(MERGED_RANGE, integers(*merged_range)), head=integers(1)),
    )
    entry = record(SHEET_ENTRY, integers(0, 1) + text("rId1") + text("Shops"))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", RELATIONSHIP.format("xl/workbook.bin", "officeDocument"))
        archive.writestr("xl/workbook.bin", section(BOOK, section(SHEET_LIST, entry)))
        archive.writestr(
            "xl/_rels/workbook.bin.rels", RELATIONSHIP.format("worksheets/sheet1.bin", "worksheet")
        )
        archive.writestr("xl/worksheets/sheet1.bin", sheet)


def test_a_cell_merged_down_a_column_counts_for_each_row(tmp_path):
    rows = [("area", "shop"), ("north", "café"), ("", "bakery"), ("south", "florist")]
    write_xlsb(tmp_path / "t.xlsb", rows, merged_range=(1, 2, 0, 0))
    table = read_raw_table(tmp_path / "t.xlsb")
    assert table.names == ["area", "shop"]
    assert table.cells.rows() == [("north", "café"), ("north", "bakery"), ("south", "florist")]
