from pathlib import Path

import numpy as np
import pytest

import nearkin
from nearkin.storage import read_model

KNN = ("fit", "--model", "knn")


def kinds(report):
    return {column["name"]: column["kind"] for column in report["columns"]}


@pytest.fixture
def steps(write):
    """y is low up to x = 9, and high from x = 20."""
    rows = [f"{x},{x % 2},{'low' if x < 10 else 'high'}" for x in [*range(10), *range(20, 35)]]
    return write("steps.csv", "x,odd,y", *rows)


def test_penguins(run, examples):
    report = run(*KNN, examples / "penguins.csv", "--target", "species", "--json", "-o", "m").json
    assert report["training_rows"] == report["error"]["test_rows"] == 344
    assert report["classes"] == ["Adelie", "Chinstrap", "Gentoo"]
    assert report["error"]["value"] < 0.03
    assert report["error"]["constant_guess"] == pytest.approx(1 - 152 / 344)
    assert report["columns"][5] == {
        "name": "sex",
        "kind": "category",
        "unit": None,
        "categories": ["female", "male"],
        "pooled": False,
    }
    assert report["missing_counts"]["sex"] == 11
    assert report["chosen"] == nearkin.load("m").best_params_ | {"p": None, "metric_params": {}}
    measures = {key: report[key] for key in ("error", "ranking", "importances")}
    assert read_model("m")[1] == {"target": "species", "decimal": "point", **measures}


def test_the_report_says_what_was_read_chosen_and_measured(run, steps):
    outcome = run(*KNN, steps, "--target", "Y", "--ignore", "odd", "-k", 3, "--metric", "l1")
    text = " ".join(outcome.out.split())
    assert (outcome.status, outcome.err) == (0, "")
    assert "Read 25 rows of steps.csv" in text
    assert "x number 0 odd left out: --ignore" in text
    assert "classification, since the target holds categories" in text
    assert "K = 3, equal weights, l1 distance, standard scaling" in text
    assert "0.0% wrong (0 of 25 held-out rows); 95% confidence interval 0.0% to" in text
    assert "Training 0.0% wrong" in text
    assert "Baseline 40.0% wrong, guessing the commonest class Linear 0.0% wrong" in text
    assert "not saved" in text
    assert [path.name for path in Path().iterdir()] == [steps]


def test_regression_beats_the_mean(run, examples):
    report = run(*KNN, examples / "penguins.csv", "--target", "body_mass_g", "--json").json
    assert (report["task"], report["training_rows"], report["rows_without_target"]) == (
        "regression",
        342,
        2,
    )
    assert report["error"]["constant_guess"] == pytest.approx(802, rel=0.01)  # the deviation
    assert 250 < report["error"]["value"] < 350


def test_model_flags_reach_the_model(run, steps):
    flags = "-k 2 -k 4 -p 3 --scaling minmax --threads 1 --json -o m"
    report = run(*KNN, steps, "--target", "y", *flags.split()).json
    model = nearkin.load("m")
    assert set(model.cv_results_["param_n_neighbors"]) == {2, 4}
    assert (model.p, model.n_jobs, model.encoder_.scaling) == (3, 1, "minmax")
    assert (report["chosen"]["metric"], report["chosen"]["p"]) == ("minkowski", 3)


def test_the_seed_picks_the_held_out_rows(run, write):
    table = write("t.csv", "x,y", *(f"{x},{x * x}" for x in range(20)))
    errors = [
        run(*KNN, table, "--target", "y", "--json", "--seed", seed).json["error"]["value"]
        for seed in (1, 1, 2)
    ]
    assert errors[0] == errors[1] != errors[2]


@pytest.mark.parametrize(
    ("values", "flags", "task"),
    [
        (["0", "1"], [], "classification"),
        (["1.0", "2.0", "3.0"], [], "classification"),
        (["TRUE", "FALSE"], [], "classification"),
        (["0.5", "1.5"], [], "regression"),
        (list("0123456789"), [], "regression"),
        (["0", "1"], ["--task", "regression"], "regression"),
        (["0.5", "1.5"], ["--task", "classification"], "classification"),
        (list("0123456789"), ["--categorical", "y"], "classification"),
    ],
)
def test_the_task(run, write, values, flags, task):
    table = write("t.csv", "x,y", *(f"{x},{values[x % len(values)]}" for x in range(20)))
    report = run(*KNN, table, "--target", "y", "--json", *flags).json
    assert report["task"] == task
    assert (report["task_guessed_because"] is None) == ("--task" in flags)
    assert report["classes"] == (sorted(values) if task == "classification" else None)


def test_column_flags(run, write):
    rows = [f"{n},{n},{n % 3},00{n},00{n},{['AA', 'Aa', 'NA'][n % 3]},,{n % 2}" for n in range(9)]
    table = write("t.csv", ",id,zip,code,hour,gene,void,y", *rows)
    flags = ["--categorical", "zip, ID", "--numeric", "hour", "--verbatim", "gene"]
    outcome = run(*KNN, table, "--target", "y", "--json", *flags)
    report = outcome.json
    assert kinds(report) == {
        **dict.fromkeys(["id", "zip", "code", "gene"], "category"),
        "hour": "number",
    }
    (warning,) = outcome.err.splitlines()
    assert "row 2, column 'code': '000' has a leading zero" in warning
    assert report["columns"][4]["categories"] == ["AA", "Aa", "NA"]
    assert report["left_out"] == {"(column 1)": "it has no name", "void": "it has no values"}


@pytest.mark.parametrize(
    ("figure", "kind", "n_words"),
    [("{}.5", "number", 6), ("${}", "number", 9), ("2024-03-{}", "date", 40)],
)
def test_figures_among_more_words_are_pointed_out(run, write, figure, kind, n_words):
    cells = ["too low"] * n_words + [figure.format(n) for n in (11, 11, 12, 13, 14, 14)]
    table = write("t.csv", "x,level,y", *(f"{n**2},{cell},{n % 2}" for n, cell in enumerate(cells)))
    fit = (*KNN, table, "--target", "y", "--json")
    guessed = run(*fit)
    assert kinds(guessed.json)["level"] == "category"
    assert f"row {n_words + 2}, column 'level': '{figure.format(11)}' is a {kind}" in guessed.err
    assert "--categorical 'level'" in guessed.err
    assert "--missing 'too low'" in guessed.err
    assert "'level'" not in run(*fit, "--categorical", "level").err
    assert kinds(run(*fit, "--missing", "too low").json)["level"] == kind


def test_amounts_in_mixed_units_are_pointed_out(run, write):
    rows = (f"{n + 3} {['g', 'kg', 'lb'][n % 3]},{n}.5" for n in range(15))
    outcome = run(*KNN, write("t.csv", "mass,y", *rows), "--target", "y")
    assert "row 2, column 'mass': '3 g' is a number, but the column is read as" in outcome.err


def test_numbers_in_a_target_of_words_are_pointed_out(run, write):
    table = write("t.csv", "x,y", *(f"{n**2},{'tbc' if n % 2 else n % 4}" for n in range(12)))
    assert "row 2, column 'y': '0' is a number" in run(*KNN, table, "--target", "y").err
    assert run(*KNN, table, "--target", "y", "--task", "classification").err == ""


@pytest.mark.parametrize("form", ["9:{}", "1:{}:05 PM", "Jan-{}", "{}-Mar", "{}. März 2024"])
def test_times_and_parts_of_dates_are_pointed_out(run, write, form):
    table = write("t.csv", "at,y", *(f"{form.format(10 + n % 3)},{n}.5" for n in range(12)))
    warning = f"row 2, column 'at': '{form.format(10)}' is no whole date"
    assert warning in run(*KNN, table, "--target", "y").err


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("x\ty\n1\t2\n".encode("utf-16-le"), "--encoding utf-16-le"),
        (b"x  y\n1  2\n", "--separator"),
        (b"<html><table><tr><td>y</td></tr>\n</table></html>", "is a web page"),
    ],
)
def test_a_file_in_another_form_gets_advice_and_no_false_suggestion(run, content, advice):
    Path("export.xls").write_bytes(content)
    assert advice in run(*KNN, "export.xls", "--target", "y").refusal


def test_a_report_is_not_written_to_a_file_called_dash(run, steps):
    assert "--report writes a file" in run(*KNN, steps, "--target", "y", "--report", "-").refusal
    assert not Path("-").exists()


def test_names_that_resemble_numbers_get_no_warning(run, write):
    titles = ["1917", *"abcdefghijk"] * 3
    styles = ["1Story", "2Story", "1.5Fin", "2.5Fin", "1.5Unf", "Split"]
    rows = (f"{title},{styles[n % 6]},{n % 5}.5" for n, title in enumerate(titles))
    outcome = run(*KNN, write("t.csv", "title,kind,y", *rows), "--target", "y")
    assert outcome.status == 0
    assert "is a number" not in outcome.err


def test_rows_without_a_target_are_dropped_and_counted(run, write):
    table = write("t.csv", "x,y", "1,a", "a footnote,", "2,a", "8,b", "5,NA", "9,b")
    outcome = run(*KNN, table, "--target", "y", "--json")
    assert (outcome.json["training_rows"], outcome.json["rows_without_target"]) == (4, 2)
    assert "dropped 2 rows with no value of 'y' (row 3, 6)" in outcome.err


@pytest.mark.parametrize("model", ["knn", "auto"])
@pytest.mark.parametrize("targets", ["aab", "aaaaaaab", "aabbcd", ["1.5", "2.5", "4"]])
def test_tiny_tables_and_rare_classes(run, write, targets, model):
    table = write("t.csv", "x,y", *(f"{x},{y}" for x, y in enumerate(targets)))
    outcome = run("fit", table, "--target", "y", "--model", model)
    assert outcome.status == 0, outcome.err
    assert "rough figure" in outcome.out
    assert ("Only one row has the class" in outcome.err) == isinstance(targets, str)


def test_a_file_saved_another_way_gives_the_same_model(run, examples, penguin_model):
    text = (examples / "penguins.csv").read_text().replace(",", ";").replace(".", ",")
    text = "Pinguine für 2009\n\n" + text.replace(";;", ";#NV;").replace("\n", ";\r\n")
    Path("t.csv").write_bytes(text.encode("cp1252"))
    assert run(*KNN, "t.csv", "--target", "species", "-o", "m").status == 0
    scores = [nearkin.load(path).cv_results_["mean_test_score"] for path in ("m", penguin_model)]
    np.testing.assert_array_equal(*scores)
    table = examples / "penguins.csv"
    assert run("predict", "m", table).rows == run("predict", penguin_model, table).rows


def test_names_and_classes_are_not_markup(run, write):
    rows = [f"{x},[/{x % 2}]:smile:\x07" for x in range(6)]
    table = write("t.csv", "[bold]x\x1b[31m,y", *rows)
    out = run(*KNN, table, "--target", "y").out
    assert r"[bold]x\x1b[31m" in out
    assert r"[/0]:smile:\x07" in out
    assert not {"\x1b", "\x07"} & set(out)


def test_a_wide_table_has_a_short_report(run, write):
    rows = [",".join([str(x)] * 50) + f",00{x},{x % 2}" for x in range(6)]
    table = write("t.csv", ",".join(f"c{at}" for at in range(51)) + ",y", *rows)
    text = " ".join(run(*KNN, table, "--target", "y").out.split())
    assert "50 columns number 0 c50 category" in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target why", "no column 'why' for --target"),
        ("--target y --ignore od", "for --ignore. Did you mean 'odd'?"),
        ("--target y --ignore y", "is the target"),
        ("--target y --ignore x,odd", "no column to predict from"),
        ("--target y --ignore x --numeric x", "given to --ignore and to --numeric"),
        ("--target y --task regression", "row 2, column 'y': 'low' is not a number"),
        ("--target x --task classification", "differs in every row"),
        ("--target y -k 20", "Use 19 at most"),
        ("--target y --metric nearby", "--metric nearby is not known"),
        ("--target y --metric euclidean -p 3", "no effect"),
        ("--target y --model auto -k 3", "-k is for --model knn"),
        ("--target y --model rbf --scaling none", "--scaling is for --model knn"),
        ("--target x --model svm", "--model svm predicts classes"),
        ("--target y -k 3 --time-budget 5", "does not apply to --model knn"),
        ("--target y --time-budget nan", "above 0 seconds"),
        ("--target y --id od", "for --id. Did you mean 'odd'?"),
        ("--target y --groups od", "for --groups. Did you mean 'odd'?"),
        ("--target y --time od", "for --time. Did you mean 'odd'?"),
        ("--target y --groups y", "cannot be --groups"),
        ("--target y --groups odd", "at least 3 different values"),
        ("--target x --time y", "needs dates or numbers"),
        ("--target y --groups odd --time x", "Give the one that fits"),
        ("--target y --time x -k 15", "-k 15 is too large"),
        ("--target y -p nan", "above 0"),
        ("--target y -o steps.csv", "overwrite an input"),
        ("--target y -o other.csv", "does not write .csv files"),
        ("--target y -o nowhere/m", "no folder nowhere"),
        ("--target y -o .", "is a folder"),
    ],
)
def test_wrong_flags(run, steps, flags, message):
    assert message in run("fit", steps, *flags.split()).refusal


def test_the_largest_k_that_is_offered_works(run, steps):
    assert run(*KNN, steps, "--target", "y", "-k", 19, "--json").json["settings_tried"] == 4


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "is empty"),
        (["x,y", "1,a", "2,b"], "at least 3"),
        (["x,y", "1,a", "2,a", "3,a"], "nothing to learn"),
        (["x,y", "1,a", "inf,a", "3,b"], "row 3, column 'x': 'inf' is not a finite number"),
        (["x,y", "1,2024-01-01", "2,2024-01-02", "3,2024-01-03"], "holds dates"),
        (["x,x,y", "1,1,a", "2,2,a", "3,3,b"], "columns 1, 2 all have the name 'x'"),
    ],
)
def test_tables_that_cannot_be_fitted(run, write, lines, message):
    assert message in run(*KNN, write("t.csv", *lines), "--target", "y", "-o", "m").refusal
    assert not Path("m").exists()


@pytest.mark.parametrize("flags", [["--task", "regression"], ["--numeric", "y"]])
def test_words_cannot_be_taken_for_numbers(run, write, flags):
    table = write("t.csv", "x,y", "1,yes", "2,no", "3,yes", "4,no")
    refusal = run("fit", table, "--target", "y", *flags).refusal
    assert "'yes' is not a number, nor is any other value in the column" in refusal
    assert flags[0] in refusal
