"""Headers that are absent or do not fit the rows, and text formats that are not CSV."""

import pickle
import sqlite3
import tarfile
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from nearkin import NearkinWarning
from nearkin.io.read import read_raw_table

NO_HEADER = "looks like data.*--header-row 0"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "t").write_text(text.replace(" / ", "\n") + "\n", encoding="utf-8")
        return read_raw_table(tmp_path / "t", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "5.1,3.5,setosa / 4.9,3.0,setosa / 6.3,3.3,virginica",
        "1,2,3 / 4,5,6 / 7,8,9",
        "0,1,2,3,4 / 5,6,7,8,9 / 10,11,12,13,14",
        "1,5;Ayr / 2,5;Ely / 0,5;Rye",
        "1.0e+00,?,$5 / 2.5e+00,4,$7 / 3.0e+00,5,$9",
        "2024-01-01,rain / 2024-01-02,sun",
        "31 Jan 2024,Leeds / 2 Feb 2024,York / 5 Mar 2024,Hull",
        "Jan 31, 2024;Leeds / Feb 2, 2024;York / Mar 5, 2024;Hull",
        "01-Jan-24,rain / 02-Jan-24,sun",
        "1/2/24,rain / 1/3/24,sun",
        "2023-01,rain / 2023-02,sun",
        "Jan 2023,rain / Feb 2023,sun",
        "2023年01月,rain / 2023年02月,sun",
        "Ayr;59 222 € / Ely;68 212 € / Rye;48 880 €",
        "p,x,s / e,x,y / p,b,s / e,b,s",
        "12.5 / 13.5 / 11",
    ],
)
def test_a_first_row_of_data_is_pointed_out(read, text):
    with pytest.warns(NearkinWarning, match=NO_HEADER):
        assert len(read(text).rows) == text.count(" / ")
    assert len(read(text, header_row=1).rows) == text.count(" / ")
    table = read(text, header_row=0)
    assert (table.names[0], table.rows[0], len(table.rows)) == (
        "column_1",
        1,
        text.count(" / ") + 1,
    )


@pytest.mark.parametrize("seed", range(10))
def test_random_numbers_need_a_header_and_pandas_own_will_do(read, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.lognormal(size=(30, 1 + seed)) * 10 ** rng.uniform(-2, 4, 1 + seed))
    with pytest.warns(NearkinWarning, match=NO_HEADER):
        read(frame.to_csv(header=False, index=False))
    assert len(read(frame.to_csv(index=False)).rows) == 30


@pytest.mark.parametrize(
    "text",
    [
        "town,1990,2000,2020 / Ayr,31,45,70 / Ely,12,18,19",
        "400.5,401,402.5,kind / 0.12,0.15,0.2,a / 0.3,0.2,0.1,b",
        "who,1,2,3 / Ann,3,1,2 / Bob,2,2,1",
        ",1,2,3 / 1,0,2,3 / 2,2,0,1 / 3,3,1,0",
        "Apple,Pear / Apple, / Apple, / ,Pear",
        "1,2,total / 1,2,3 / 2,1,3",
    ],
)
def test_names_that_resemble_data_get_no_warning(read, text):
    assert len(read(text).rows) == text.count(" / ")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('"a","b" / "1",2.5,3 / "2",4.5,6', "row names, as R writes them"),
        ("a,b / 1,2.5,3 / 2,4.5,6", "row 2, has 3 cells, but the header has 2"),
        (r'a,b / 1,2 / "say \"hi\"",3', "row 3: .* escaped by a backslash"),
        (r'a,b / "10\"",1 / "12\"",2', "row 2: .* escaped by a backslash"),
        (r'a,b / x,1 / "10\", steel",1', "row 3, .* backslash"),
        (r"a,b / x,1 / Smith\, J,1", "row 3, .* backslash"),
        ("% A note / " * 300 + "@RELATION r / @ATTRIBUTE a REAL / @DATA / 1", "ARFF"),
        ("%%MatrixMarket matrix coordinate real general / 1 1 1 / 1 1 2", "Matrix Market"),
        (r'{"a": "\ud83d\ude00"} / {"a": ["\ud83d"]}', r"row 2, has \\ud83d, a lone surrogate"),
        (r'{"a": "\\ud83d"} / {"\uDC00": 1}', r"row 2, has \\udc00, a lone surrogate"),
    ],
    ids=lambda text: text[:25],
)
def test_the_true_cause_is_named(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_a_backslash_before_a_closing_quotation_mark_is_text(read):
    assert read(r'path,n / "C:\data\",1').cells.rows() == [("C:\\data\\", "1")]


def test_a_long_preamble_of_comments_is_left_out(read):
    with pytest.warns(NearkinWarning, match="row 301 is taken as the header"):
        table = read("# one, two, three / " * 300 + "a;b / 1;2 / 3;4")
    assert (table.names, table.cells.rows()) == (["a", "b"], [("1", "2"), ("3", "4")])


def test_the_rule_of_a_markdown_table_is_left_out(read):
    with pytest.warns(NearkinWarning, match=r"left out \(row 2\)"):
        assert read("|a|b| / |:---|---:| / |u|v|").cells.rows() == [("u", "v")]


def test_columns_between_spaces_are_pointed_out(read):
    with pytest.warns(NearkinWarning, match="--separator ' '"):
        read("x  y / 1.5  2 / 3  4")
    assert read("full name / Ann Lee / Bob Ray").names == ["full name"]


def test_files_of_other_programs_are_refused_by_name(tmp_path):
    pd.DataFrame({"a": [1]}).to_stata(tmp_path / "Stata")
    dump_svmlight_file(np.full((2, 2), 0.5), [1, -1], str(tmp_path / "LIBSVM"))
    (tmp_path / "pickle").write_bytes(pickle.dumps({"a": [1, 2]}))
    with closing(sqlite3.connect(tmp_path / "SQLite")) as database:
        database.execute("create table t (a)")
    with tarfile.open(tmp_path / "tar", "w:gz") as archive:
        archive.add(tmp_path / "LIBSVM", "t.csv")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f" is an? (Python )?{path.name}[ .]"):
            read_raw_table(path)


def test_a_header_with_far_too_few_names(read):
    with pytest.warns(NearkinWarning, match="row 2 .* looks like data.* too few names"):
        read("a,b / 1,7,3,9,5 / 2,4,6,8,1 / 3,3,1,2,7")
