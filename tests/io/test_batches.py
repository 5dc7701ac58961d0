"""Where a file is cut into blocks makes no difference to what is read."""

import csv
import gzip
import io
import random
from pathlib import Path

import pytest

from nearkin import NearkinWarning
from nearkin.io.formats import text
from nearkin.io.read import read_raw_table, stream_raw_table


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    return tmp_path / "t.csv"


def streamed(path, **options):
    batches = list(stream_raw_table(path, **options))
    assert len(batches) > 1
    return [row for batch in batches for row in zip(batch.rows, batch.cells.rows(), strict=True)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("seed", range(4))
def test_random_cells(path, seed, line_end, encoding):
    rng = random.Random(seed)
    pieces = ["a", "é ", "€ ", ",", "\n", '"', "long" * 30, *["😀"] * (encoding != "cp1252")]
    rows = [("w", "w")] * 20 * (seed % 2)  # blocks of ASCII, which tell nothing of the encoding
    rows += [("é w", "w")]
    rows += [tuple("w" + "".join(rng.choices(pieces, k=3)) for _ in "pq") for _ in range(40)]
    lines = []
    for row in [("p", "q"), *rows]:
        csv.writer(buffer := io.StringIO()).writerow(row)
        lines.append(buffer.getvalue().removesuffix("\r\n"))
    path.write_bytes(line_end.join(lines).encode(encoding))
    assert streamed(path, separator=",") == list(enumerate(rows, 2))
    assert read_raw_table(path, separator=",").cells.rows() == rows


@pytest.mark.parametrize("padding", range(4))
def test_a_block_that_ends_inside_a_character_is_still_utf_8(path, padding):
    word = "x" * padding + "名称" * 30
    path.write_bytes(f"a,b\n{word},1\n".encode())
    assert read_raw_table(path).cells.rows() == [(word, "1")]


def test_a_change_of_encoding_is_refused_at_its_line(path):
    path.write_bytes("a,b\né,1\n".encode() + b"x,2\n" * 50 + "é,3\n".encode("cp1252"))
    with pytest.raises(ValueError, match="line 53, is not utf-8"):
        read_raw_table(path)


def test_rows_are_counted_through_all_blocks(path):
    path.write_text("title\n" * 30 + "a,b\n" + "x,1\n" * 50 + '"open,2\n' + "x,1\n" * 50)
    with pytest.raises(ValueError, match="row 82: a cell opens"):
        streamed(path, separator=",", header_row=31)


def test_each_oddity_is_reported_once(path):
    path.write_text("a,b\n" + "x,1\nx,2\nx,3\ny\na,b\n" * 20 + "Total,120\n")
    with pytest.warns(NearkinWarning) as caught:
        assert len(streamed(path, skip_rows=[100])) == 80
    repeats, short, total = (str(warning.message) for warning in caught)
    assert "(row 6, 11, 16, 21, 26 and 15 more)" in repeats
    assert "19 rows another number (row 5, 10, 15, 20, 25 and 14 more)" in short
    assert "row 102 is read as data, but may be a total" in total


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("word", "encoding", "is_named"),
    [
        ("Zürich", "cp1252", False),
        ("名称", "utf-8", False),
        ("名称", "utf-16", False),
        ("名称", "utf-16-le", True),
        ("名称", "utf-16-be", True),
        ("名称", "shift-jis", True),
    ],
)
def test_a_pipe_whose_first_foreign_word_comes_late(
    path, monkeypatch, pack, word, encoding, is_named
):
    content = pack(("a,b\n" + "x,1\n" * 1000 + f"{word},2\n").encode(encoding))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    rows = streamed(Path("-"), encoding=encoding if is_named else None)
    assert rows[-2:] == [(1001, ("x", "1")), (1002, (word, "2"))]


def test_cut_off_utf_16_is_refused(path):
    path.write_bytes("a,b\nx,1\n".encode("utf-16")[:-1])
    with pytest.raises(ValueError, match="is not utf-16 text"):
        read_raw_table(path, encoding="utf-16")


def test_a_last_line_without_its_end_is_no_batch_of_its_own(path):
    path.write_text("a,b\nx,1\ny,2\nz,3\nTotal,6")
    with pytest.warns(NearkinWarning, match="row 5 is left out"):
        (batch,) = stream_raw_table(path)
    assert batch.cells.height == 3
