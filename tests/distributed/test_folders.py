"""Folders whose files are not simply the table, and the less usual types of Parquet."""

import shutil
from datetime import datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.conftest import run as run

ROWS = pa.table({"x": [1.0, 2.0, 4.0, 8.0]})


@pytest.fixture
def there(cluster):
    return "--scheduler", cluster.scheduler_address


def write(path, table=ROWS, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)


def touch(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).touch()


@pytest.mark.parametrize("named", ["lake", "lake/sales", "lake/sales/data"])
@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/00001-a3.metadata.json", "Iceberg"),
        ("metadata/v2.gz.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("snapshot/snapshot-1", "Paimon"),
        ("_spark_metadata/0", "Spark stream"),
        ("ducklake-0197-7c-41.parquet", "DuckLake"),
    ],
)
def test_a_table_with_a_log_is_refused_by_name(run, log, name, named):
    write("lake/sales/data/a.parquet")
    touch(f"lake/sales/{log}")
    for command in (("neighbors", named), ("fit", named, "--target", "x")):
        refusal = run(*command).refusal
        assert name in refusal
        assert "Export the current rows" in refusal


def test_a_folder_beside_a_table_with_a_log_is_read(run, there):
    write("lake/plain/a.parquet")
    touch("lake/plain/metadata/columns.metadata.json")
    touch("lake/sales/_delta_log/0.json")
    outcome = run("neighbors", "lake/plain", "-k", 1, *there)
    assert (len(outcome.rows), outcome.err) == (5, "")


def test_an_earlier_model_of_a_table_with_a_log_answers_and_warns(run, there):
    shutil.copytree(Path(__file__).parent / "version1", ".", dirs_exist_ok=True)
    touch("rows/_delta_log/0.json")
    outcome = run("predict", "FolderModel.nearkin", "queries.csv", *there)
    assert outcome.predictions == ["2.5", "11.5"]
    assert "Delta Lake" in outcome.err


def test_what_is_not_read_is_named(run, there):
    write("rows/year=2023/a.parquet")
    write("rows/year=2024/x=1/a.parquet")
    write("rows/year=2024/000000_0")
    touch("rows/README")
    outcome = run("neighbors", "rows", "-k", 1, *there)
    assert len(outcome.rows) == 9
    assert "partitioned by 'year', whose" in outcome.err
    assert "skipped 1 Parquet file ('year=2024/000000_0')" in outcome.err
    assert "partitioned by 'year'" in run("fit", "rows", "--target", "year", *there).err


STEPS = [0, 1, 3, 7]
DAYS = [f"2024-01-0{step + 1}T10:00+05:30" for step in STEPS]


@pytest.mark.parametrize(
    "column",
    [
        pa.array(pd.period_range("2024-01", periods=8, freq="M")[STEPS]),
        pa.array(pd.to_datetime(DAYS)),
        pa.array([datetime(year, 1, 1) for year in (1500, 2024, 2300, 9999)]),
        pa.array([b"Ayr", b"Ely", b"Ayr", "Kœln".encode()]),
        pa.array(STEPS, pa.duration("ns")),
    ],
    ids=["period", "half-hour zone", "far dates", "text as bytes", "nanoseconds"],
)
def test_a_folder_reads_a_type_as_one_file_does(run, there, column):
    table = ROWS.append_column("^x$", column)
    options = {"use_deprecated_int96_timestamps": column.type == pa.timestamp("us")}
    write("rows.parquet", table, **options)
    write("rows/1.parquet", table[:2], **options)
    write("rows/2.parquet", table[2:], **options)
    expected = run("neighbors", "rows.parquet", "rows.parquet", "-k", 3).rows
    assert run("neighbors", "rows", "rows.parquet", "-k", 3, *there).rows == expected
    assert expected != run("neighbors", *["rows.parquet"] * 2, "-k", 3, "--ignore", "^x$").rows


def test_an_infinite_date_is_placed_in_its_file(run, there):
    write("rows/a.parquet", pa.table({"until": pa.array([0, 2**31 - 1, 5], pa.date32())}))
    refusal = run("neighbors", "rows", "-k", 1, *there).refusal
    assert "a.parquet, row 2, column 'until': infinity is not a finite date" in refusal


def test_integers_that_a_float_rounds_are_named(run, there):
    write("rows/a.parquet", pa.table({"hash": [2**60, 2**60 + 1, 5]}))
    outcome = run("neighbors", "rows", "-k", 1, *there)
    assert f"column 'hash' holds the integer {2**60 + 1}" in outcome.err
