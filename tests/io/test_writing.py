import csv
import io
import json
from pathlib import Path

import polars as pl
import pytest

from nearkin import NearkinWarning
from nearkin.io.raw_table import RawTable
from nearkin.io.write import encoder_for


def written(heading, cells):
    frame = pl.DataFrame({"0": cells, "1": ["x"] * len(cells)})
    table = RawTable("t", [heading, "other"], frame, pl.Series(range(len(cells))))
    batches = [table.filter(table.rows // 1000 == at) for at in range(len(cells) // 1000 + 1)]
    text = b"".join(encoder_for(None)(batches)).decode()
    return [row[0] for row in csv.reader(io.StringIO(text))]


def test_ordinary_cells_are_written_as_typed():
    cells = ["007", " a ", "", 'say "hi", Zoë', "two\nlines", "a\tb", "[red]x[/]", "a=b", "-"]
    cells += ["-5", "-1,234.50", "+3e-2", "-.5", "-5%", "-$5", "-5 °C", " -5"]
    assert written("", cells) == ["", *cells]


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=A1", "-2+cmd|' /C x'!A0"])
def test_formulas_are_marked_as_text(cell):
    with pytest.warns(NearkinWarning, match="2 cells"):
        assert written(cell, [cell]) == [f"'{cell}"] * 2


def test_control_characters_are_spelled_out():
    with pytest.warns(NearkinWarning, match="1 cell "):
        assert written("a", ["\x1b[2J\x9b\x00"]) == ["a", r"\x1b[2J\x9b\x00"]


def test_rows_keep_their_order_across_batches():
    cells = [str(number) for number in range(60_000)]
    assert written("a", cells) == ["a", *cells]


def test_a_format_that_cannot_be_written_is_refused():
    with pytest.raises(ValueError, match="cannot be written"):
        encoder_for(Path("a.xls"))


def test_computed_floats_stay_floats_in_json_when_they_are_whole():
    typed = pl.DataFrame({"0": ["1", "2"]})
    table = RawTable("t", ["x"], typed, pl.Series([2, 3]), stored={0: pl.Series([1.0, 2.0])})
    table = table.with_columns([pl.Series("share", [1.0, 0.5]), pl.Series("row", [7, 8])])
    first = b"".join(encoder_for(None, True)([table])).splitlines()[0]
    assert [type(value) for value in json.loads(first).values()] == [int, float, int]
