import os
import shutil
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest

import nearkin

SPECIES = ["Adelie", "Gentoo", "Chinstrap", "Gentoo"]


@pytest.fixture
def birds(examples):
    return (examples / "new-penguins.csv").read_text().splitlines()


def test_rows_come_back_as_typed_with_a_prediction(run, examples, penguin_model, birds):
    outcome = run("predict", penguin_model, examples / "new-penguins.csv")
    answers = ["prediction", *SPECIES]
    assert outcome.out.splitlines() == [f"{a},{b}" for a, b in zip(birds, answers, strict=True)]
    assert outcome.err == ""


def test_columns_are_matched_by_name(run, write, penguin_model, birds):
    lines = [";".join(reversed(line.upper().split(","))).replace(".", ",") for line in birds]
    outcome = run("predict", penguin_model, write("t.csv", *lines))
    assert [";".join(row[:-1]) for row in outcome.rows] == lines
    assert (outcome.predictions, outcome.err) == (SPECIES, "")


def test_columns_are_read_as_at_fit(run, write):
    rows = ["007;13/01/2024;1,5 %;lost;a", "012;14/02/2024;2,5 %;1;b", "012;01/03/2024;1.500 %;2;b"]
    table = write("t.csv", "code;day;rate;n;y", *rows, "007;02/01/2024;1,5 %;3;a")
    assert run("fit", table, "--target", "y", "--missing", "lost", "-k", 1, "-o", "m").status == 0
    new = write("new.csv", "code;day;rate;n", "12;01/03/2024;1.500%;lost")
    expected = {"code": "012", "day": date(2024, 3, 1), "rate": 1500, "n": None}
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        transform = nearkin.TableEncoder.transform
        patch.setattr(
            nearkin.TableEncoder, "transform", lambda self, X: seen.append(X) or transform(self, X)
        )
        assert run("predict", "m", new).predictions == ["b"]
    assert seen[0].cast({"day": pl.Date}).to_dicts() == [expected]


def test_amounts_match_the_library(run, examples, write, birds):
    assert (
        run(
            "fit", examples / "penguins.csv", "--target", "body_mass_g", "-o", "m", "--model", "knn"
        ).status
        == 0
    )
    table = write("t.csv", *map(",".join, zip(birds, ["species", *SPECIES], strict=True)))
    expected = nearkin.load("m").predict(pl.read_csv(table))
    assert list(map(float, run("predict", "m", table).predictions)) == pytest.approx(
        expected, 1e-14
    )


def test_an_output_file(run, examples, penguin_model):
    table = examples / "new-penguins.csv"
    for name in ("out.csv", "out.tsv"):
        assert run("predict", penguin_model, table, "-o", name) == (0, "", "")
    text = run("predict", penguin_model, table).out
    assert Path("out.csv").read_text() == Path("out.tsv").read_text().replace("\t", ",") == text


@pytest.mark.parametrize("output", ["t.csv", "./t.csv", "link.csv", "model"])
def test_inputs_are_not_overwritten(run, write, penguin_model, birds, output):
    shutil.copy(penguin_model, "model")
    Path("link.csv").symlink_to(write("t.csv", *birds))
    before = Path(output).read_bytes()
    assert "overwrite an input" in run("predict", "model", "t.csv", "-o", output).refusal
    assert Path(output).read_bytes() == before


def test_an_earlier_prediction_is_kept(run, examples, penguin_model):
    run("predict", penguin_model, examples / "new-penguins.csv", "-o", "once.csv")
    outcome = run("predict", penguin_model, "once.csv")
    assert outcome.rows[0][-2:] == ["prediction", "prediction_2"]
    assert "prediction_2" in outcome.err


def test_unseen_categories_and_empty_rows_are_pointed_out(run, write, penguin_model, birds):
    table = write("t.csv", birds[0], birds[1].replace("Torgersen", "Torgerson"), "Ghost,,,,,,,")
    outcome = run("predict", penguin_model, table)
    unseen, empty = outcome.err.splitlines()
    assert "row 2, column 'island': the model has never seen 'Torgerson'" in unseen
    assert "row 3: every column that the model uses is empty" in empty
    assert len(outcome.predictions) == 2


def test_formulas_stay_text_and_negative_numbers_stay_numbers(run, write):
    table = write("t.csv", "x,y", "-1,=A1", "-2,=A1", "5,-7", "6,-7")
    run("fit", table, "--target", "y", "--task", "classification", "-k", 1, "-o", "m")
    rows = run("predict", "m", write("new.csv", "x,note", "-1.5,@b", "5,c")).rows
    assert rows[1:] == [["-1.5", "'@b", "'=A1"], ["5", "c", "-7"]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("island", "iland", "no column 'island' that the model needs. Did you mean 'iland'?"),
        ("3625", "heavy", "row 2, column 'body_mass_g': 'heavy' is not a number"),
        ("3625", "-inf", "not a finite number"),
        ("3625", "3,625", "row 2, has 9 cells, but the header has 8"),
    ],
)
def test_a_faulty_table(run, write, penguin_model, birds, old, new, message):
    table = write("t.csv", *(line.replace(old, new) for line in birds))
    assert message in run("predict", penguin_model, table, "-o", "out.csv").refusal
    assert not Path("out.csv").exists()


def test_a_file_that_is_no_model(run, examples, penguin_model):
    table = examples / "new-penguins.csv"
    assert "not a nearkin model" in run("predict", table, penguin_model).refusal
    nearkin.save(nearkin.TableEncoder().fit([[1.0], [2.0]]), "m")
    assert "makes no predictions" in run("predict", "m", table).refusal


def test_a_closed_pipe_is_no_error(penguin_model, examples):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "nearkin", "predict", penguin_model, examples / "penguins.csv"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


class TestModelsFromPython:
    def test_a_tuned_model_with_columns_of_every_kind(self, run, write):
        columns = {
            "region": ["NA", "EU"],
            "paid": [True, False],
            "day": [date(2024, 1, 1), date(2024, 6, 1)],
            "wait": [timedelta(seconds=5), timedelta(seconds=90)],
            "void": [None, None],
        }
        X = pl.concat([pl.DataFrame(columns)] * 2)
        nearkin.save(nearkin.KNeighborsClassifierCV([1]).fit(X, [3, 4, 3, 4]), "m")
        rows = ["NA,,,,", "eu,,,,", ",yes,,,", ",,2 Jun 2024,,", ",,,7,", ",,,80,"]
        outcome = run("predict", "m", write("t.csv", ",".join(columns), *rows))
        assert (outcome.predictions, outcome.err) == (list("343434"), "")

    def test_a_plain_model_with_names(self, run, write):
        X = pl.DataFrame({"a": [0.0, 10.0], "b": [0.0, 1.0]})
        nearkin.save(nearkin.KNeighborsClassifier(1).fit(X, ["near", "far"]), "m")
        assert run("predict", "m", write("t.csv", "b,a", "9,1", "1,9")).predictions == [
            "near",
            "far",
        ]
        gap = write("t.csv", "b,a", "9,")
        assert "row 2, column 'a' has no value" in run("predict", "m", gap).refusal

    def test_a_model_without_names_and_with_two_outputs(self, run, write):
        nearkin.save(nearkin.KNeighborsRegressor(1).fit([[0], [10]], [[1, 2.5], [3, 4]]), "m")
        outcome = run("predict", "m", write("t.csv", "x", "1"))
        assert outcome.rows == [["x", "prediction_1", "prediction_2"], ["1", "1", "2.5"]]
        assert "without column names" in outcome.err
        assert "exactly its 1 column" in run("predict", "m", write("t.csv", "x,z", "1,2")).refusal


def test_a_column_without_any_value_gets_a_warning(run, write):
    table = write("t.csv", "a,b,y", *(f"{n**2},{n % 3},{n}.5" for n in range(12)))
    assert run("fit", table, "--target", "y", "-k", 1, "-o", "m").status == 0
    rows = [f"{n},#REF!" for n in range(6)]
    outcome = run("predict", "m", write("q.csv", "a,b", *rows))
    assert len(outcome.predictions) == 6
    assert "q.csv has no values in column 'b', which the model uses" in outcome.err
    assert run("predict", "m", write("q.csv", "a,b", *rows, "7,1")).err == ""


def test_unseen_categories_in_many_columns_take_few_lines(run, write):
    X = pl.DataFrame({name: ["u", "v", "u"] for name in "abcdefg"})
    nearkin.save(nearkin.KNeighborsRegressorCV(1).fit(X, [1, 2, 3]), "m")
    table = write("new.csv", ",".join("abcdefg"), ",".join("w" * 7), ",".join("uuuuuuw"))
    lines = run("predict", "m", table).err.splitlines()
    assert len(lines) == 5
    assert "column 'g': the model has never seen 'w'" in lines[0]
    assert "3 more cells that the model has never seen, in column 'd', 'e', 'f'" in lines[-1]
