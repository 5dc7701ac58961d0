"""From bytes to a table of text: encodings, separators and layout."""

import bz2
import csv
import io
import lzma
import random
import subprocess
import sys

import pytest

from nearkin import NearkinWarning
from nearkin.io.read import read_raw_table

CLEAN = "kind,length,mass\nwren,9.5,10\nrook,45,310\nswan,150,9500\n"
ROWS = [("wren", "9.5", "10"), ("rook", "45", "310"), ("swan", "150", "9500")]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "birds.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_raw_table(path, **options)

    return read


def assert_clean(table):
    assert table.names == ["kind", "length", "mass"]
    assert [tuple(cell.strip() for cell in row) for row in table.cells.rows()] == ROWS


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n  \n,,\n"),
        "\n\n" + CLEAN + "\x1a",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "".join(f",{line}\n" for line in CLEAN.split()),
        "".join(", ".join(f'"{c}"' for c in line.split(",")) + "\n" for line in CLEAN.split()),
    ],
)
def test_harmless_differences_give_the_same_table(read, content):
    assert_clean(read(content))


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *[
            (word, "utf-8")
            for word in ("名称", "Жизнь", "é", "°", "½", "仿旷伎罢 Zürich", "👩‍🔧", "\x1b[31m")
        ],
        *[(word, "cp1252") for word in ("Zürich", "€5 “x”", "Gaë Tînâ")],
        ("Łódź", "utf-16"),
        ("Łódź", "utf-8-sig"),
    ],
)
def test_usual_encodings_need_no_flag(read, word, encoding):
    for height in (1, 300):
        table = read((f"{word},b\n" + f"{word},1\n" * height).encode(encoding))
        assert (table.names, table.cells.rows()) == ([word, "b"], [(word, "1")] * height)


def test_other_encodings_are_named(read):
    content = "a,b\nЖизнь,1\n".encode("cp1251")
    assert read(content, encoding="cp1251").cells[0, 0] == "Жизнь"
    with pytest.raises(ValueError, match=r"line 2, is not utf-8.*--encoding"):
        read(content, encoding="utf-8")
    with pytest.raises(ValueError, match="'klingon' is not known"):
        read(content, encoding="klingon")
    with pytest.raises(ValueError, match=r"is not text.*--encoding"):
        read(b"\x81\x8d\xff")


@pytest.mark.parametrize(
    "above",
    [
        "Birds\n\n",
        "Birds,,\n,,\n",
        "Birds of marsh, wood\nand sea\n",
        "# Exported: 2024-05-24\n# Source: a survey\n",
        "Names,Sizes,\n",
        "Exported,2024\nSource,a survey\n",
        "```csv\n",
    ],
)
def test_rows_above_the_header_are_left_out_with_a_warning(read, above):
    row = above.count("\n") + 1
    with pytest.warns(NearkinWarning, match=f"row {row} is taken as the header.*--header-row"):
        table = read(above + CLEAN)
    assert_clean(table)
    assert table.rows.to_list() == [row + 1, row + 2, row + 3]
    assert_clean(read(above + CLEAN, header_row=row))


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (",x\n0,5\n1,6\n", ["", "x"]),
        (",x,y\na,u,NA\nb,v,6\n", ["", "x", "y"]),
        ("a,b,,d\nu,v,w,x\n", ["a", "b", "", "d"]),
        ("town,2019,2020\nAyr,1,2\n", ["town", "2019", "2020"]),
        ("x\n1,5\n2,5\n3,5\n", ["x"]),
        ("Mass, kg;Length, m\n1,5;2,5\n3,5;4,5\n", ["Mass, kg", "Length, m"]),
        ("tags,x\na;b;c,1\nd;e;f,2\n", ["tags", "x"]),
    ],
)
def test_headers_that_look_odd_are_kept(read, content, names):
    assert read(content).names == names


def test_a_separator_can_be_named(read):
    assert_clean(read(CLEAN.replace(",", "   "), separator=" "))


@pytest.mark.parametrize("extra", ["```", "# checked", "kind,length,mass", "Total,204.5,9820"])
def test_rows_that_are_no_data_are_left_out_with_a_warning(read, extra):
    with pytest.warns(NearkinWarning, match="left out") as caught:
        assert_clean(read(CLEAN + extra))
    assert "row 5" in str(caught[0].message)


@pytest.mark.parametrize("extra", ["Total,1,2", ",204.5,9820"])
def test_a_doubtful_total_is_kept_and_pointed_out(read, extra):
    with pytest.warns(NearkinWarning, match="row 5 .* may be a total.*--skip-row 5"):
        assert read(CLEAN + extra).cells.height == 4
    assert_clean(read(CLEAN + extra, skip_rows=[5]))


def test_short_rows_are_filled_with_a_warning(read):
    with pytest.warns(NearkinWarning, match=r"\(row 5\).*--skip-row 5"):
        assert read(CLEAN + "tern,3").cells.row(-1) == ("tern", "3", "")


def test_an_inch_mark_is_text(read):
    assert read('a,b\n5" pipe,1\n6" pipe,2\n').column(0).to_list() == ['5" pipe', '6" pipe']


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        (" \n,,\n", {}, "is empty"),
        ("a,b\n", {}, "no rows of data"),
        (CLEAN + "tern,3,5,100\n", {}, "row 5, has 4 cells, but the header has 3"),
        ("a,b\nx,y,z\n1,2\n3,4\n", {}, "row 2, has 3 cells"),
        (CLEAN + '"tern,3,5\ngull,4,6\n', {}, "row 5: a cell opens with a quotation mark"),
        (CLEAN, {"header_row": 9}, "no header in row 9"),
        (CLEAN, {"skip_rows": [9]}, "ends at row 4"),
        ("a,b\n", {"skip_rows": [1]}, "no header"),
    ],
)
def test_broken_tables_are_refused(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1", r"old \(.xls\) or password-protected"),
        (bz2.compress(CLEAN.encode()), "Unpack it first"),
        (lzma.compress(CLEAN.encode()), "Unpack it first"),
    ],
)
def test_other_formats_are_refused_with_advice(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("seed", range(12))
def test_random_cells_survive_as_the_csv_module_writes_them(read, seed):
    rng = random.Random(seed)
    pieces = ["a", "é", "7", " x", ",", ";", "\t", "|", "\n", '"', "'"][: 4 + seed]
    height = 5000 if seed == 11 else 30
    rows = [
        tuple("w" + "".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(3))
        for _ in range(height)
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=",;\t"[seed % 3]).writerows([("p", "q", "r"), *rows])
    assert read(text.getvalue()).cells.rows() == rows


class TestFind:
    def test_case_and_word_separators_do_not_matter(self, read):
        table = read("Body Mass , BILL-LENGTH,cafe\u0301\n1,2,3\n")
        assert table.find(["café", "bill_length", "body.mass"], "") == [2, 1, 0]

    def test_names_that_differ_only_in_case_stay_apart(self, read):
        assert read("x,X\n1,2\n").find(["X", "x"], "") == [1, 0]
        with pytest.raises(ValueError, match="no column 'X'"):
            read("x,y\n1,2\n").find(["X", "x"], "")

    @pytest.mark.parametrize(
        ("name", "message"),
        [
            ("lenght", "Did you mean 'length'"),
            ("len", "Did you mean 'length'"),
            ("zzz", "Its columns are 'kind', 'length', 'mass'"),
        ],
    )
    def test_an_absent_column_gets_a_hint(self, read, name, message):
        with pytest.raises(ValueError, match=message):
            read(CLEAN).find([name], "for --target")

    def test_a_repeated_name_matters_only_when_it_is_wanted(self, read):
        table = read("a,b,a\n1,2,3\n")
        assert table.find(["b"], "") == [1]
        with pytest.raises(ValueError, match="columns 1, 3 all have the name 'a'"):
            table.find(["a"], "")


class TestTotals:
    def test_a_total_above_the_rows(self, read):
        with pytest.warns(
            NearkinWarning, match="row 2 is left out.*'length', 'mass'.*--skip-row 2"
        ):
            assert_clean(read(CLEAN.replace("wren", "Total,204.5,9820\nwren")))

    def test_a_total_with_notes_below_it(self, read):
        with pytest.warns(NearkinWarning, match="row 5 is left out"):
            table = read(CLEAN + "Total,204.5,9820\n\nSource: a survey,,\n")
        assert table.rows.to_list() == [2, 3, 4, 7]

    def test_subtotals_are_pointed_out(self, read):
        content = CLEAN + "North Total,204.5,9820\ntern,1,2\ngull,3,4\nSouth Total,4,6\n"
        with pytest.warns(NearkinWarning, match=r"row 5, column 'kind'.*\(row 5, 8\).*--skip-row"):
            assert read(content).cells.height == 7
        assert read(content, skip_rows=[5, 8]).cells.height == 5

    def test_a_category_called_total_is_data(self, read):
        content = "eclipse,minutes\ntotal,4\npartial,9\npartial,7\ntotal,3\npartial,8\ntotal,2\n"
        assert read(content).cells.height == 6


def test_reading_a_table_loads_neither_numba_nor_scikit_learn():
    code = "import sys, nearkin.io.read; print({'numba', 'sklearn'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("mark", ["", '"'])
def test_a_cell_may_exceed_the_limit_of_the_csv_module(read, mark):
    limit = csv.field_size_limit()
    cell = "x" * (limit + 1)
    assert read(f"a,b\n{mark}{cell}{mark},1\n").cells.rows() == [(cell, "1")]
    assert csv.field_size_limit() == limit == 131_072
