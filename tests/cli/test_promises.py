"""The flags, JSON keys, column names and exit statuses that scripts rely on. None may go."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer

import nearkin
from nearkin.cli.app import app
from nearkin.cli.output.terminal import send_json

DOCS = Path(__file__).parents[2] / "docs" / "reference"
PAGE = (DOCS / "command-line.md").read_text(encoding="utf-8")
COMMANDS = typer.main.get_command(app).commands

ON_TABLES = """--json --threads --scheduler --encoding --separator --sheet --header-row --skip-row
    --decimal --date-order --missing"""
ON_COLUMNS = """-o --output --id --ignore --categorical --numeric --verbatim -k --neighbors --metric
    -p --metric-param --scaling --text"""
ON_ONE_MACHINE = ON_TABLES.replace("--scheduler", "")
FLAGS = {
    "fit": f"""{ON_TABLES} {ON_COLUMNS} --target --report --task --groups --time --validation
        --model --time-budget --seed --keep --scoring --class-weight --weights --positive
        --threshold --costs --held-out""",
    "predict": f"""{ON_TABLES} -o --output --explain --interval --probabilities --comparables --same
        --before --report --per-class""",
    "evaluate": f"{ON_TABLES} --target --groups --interval --per-class",
    "neighbors": f"{ON_TABLES} {ON_COLUMNS} --same --before --show",
    "outliers": f"""{ON_ONE_MACHINE} -o --output --id --ignore --categorical
        --numeric --verbatim -k --neighbors""",
    "fill": ON_ONE_MACHINE + " -o --output --only --id --ignore --categorical --numeric --verbatim",
    "smooth": f"""{ON_ONE_MACHINE} -o --output --target --along --plot --span
        --degree --robust --scaling --ignore --numeric""",
    "info": "--json",
    "compile": "--metric --type --width --models",
}


def options_of(command):
    return [each for each in COMMANDS[command].params if each.param_type_name == "option"]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_flags_are_these_and_are_documented(command):
    flags = {flag for option in options_of(command) for flag in option.opts}
    assert flags == set(FLAGS[command].split())
    manual = PAGE + (DOCS / "files.md").read_text(encoding="utf-8")
    assert flags <= set(re.findall(r"`(-[a-z-]+)", manual))


def test_a_flag_has_one_metavar():
    shown = {(each.opts[-1], each.metavar) for name in COMMANDS for each in options_of(name)}
    flags = [flag for flag, _ in shown]
    assert {flag for flag in flags if flags.count(flag) > 1} == {"--output"}  # MODEL or FILE


@pytest.mark.parametrize("command", COMMANDS)
def test_an_empty_name_is_not_taken_for_a_default(run, command):
    files = ["m", "t.csv"] if command in ("predict", "evaluate") else ["t.csv"]
    for option in options_of(command):
        if option.metavar in ("COL", "ADDRESS"):
            outcome = run(command, *files, option.opts[0], "")
            assert f"'{option.opts[0]}': it is empty" in outcome.refusal
            assert outcome.status == 2


@pytest.fixture
def table(write):
    rows = [f'h{x},"{x},5 kg",{"pq"[x % 2]},{"ab"[x // 10]},{x * x}.5' for x in range(19)]
    return write("t.csv", "house,mass,kind,grade,price", *rows, "h19,,p,b,1.5", "h20,,p,,")


def documented(heading):
    """Each key in the table under a heading, with the next cell."""
    section = PAGE.split(f"# {heading}\n")[1].split("\n#")[0]
    lines = [line.split(" | ") for line in section.splitlines() if line.startswith("| `")]
    return {key: cells[1] for cells in lines for key in re.findall(r"`(\w+)`", cells[0])}


@pytest.mark.parametrize(
    "flags", ["grade -k 2", "price -p inf", "price --metric gower", "price --model local"]
)
def test_the_json_has_the_documented_keys_and_each_means_one_thing(run, table, flags):
    fit = run("fit", table, "--id", "house", "-o", "m", "--json", "--target", *flags.split()).json
    info, evaluate = run("info", "m", "--json").json, run("evaluate", "m", table, "--json").json
    for command, report in {"fit": fit, "info": info, "evaluate": evaluate}.items():
        wanted = ("all three", f"`{command}`")
        keys = {key for key, where in documented("JSON").items() if any(map(where.count, wanted))}
        assert report.keys() == keys
        assert report["error"].keys() == documented("The error in JSON").keys()
    assert all(info[key] == fit[key] for key in info.keys() & fit.keys())
    measured = {"error", "ranking", "decision_outcome", "missed_class"}  # each on its own rows
    assert all(evaluate[key] == fit[key] for key in evaluate.keys() & fit.keys() - measured)

    assert (fit["training_rows"], fit["rows_without_target"]) == (20, 1)
    assert (fit["missing_counts"]["mass"], fit["spellings"]["mass"]) == (1, "comma")
    assert fit["columns"][:2] == [
        {"name": "mass", "kind": "number", "unit": "kg", "categories": None, "pooled": False},
        {
            "name": "kind",
            "kind": "category",
            "unit": None,
            "categories": ["p", "q"],
            "pooled": False,
        },
    ]
    if fit["model"] == "knn":
        assert list(fit["chosen"]) == [
            "n_neighbors",
            "weights",
            "metric",
            "scaling",
            "p",
            "metric_params",
        ]
        assert fit["chosen"]["p"] is None
    else:
        assert fit["blend"] == {"local_euclidean": 1}


def test_an_svm_counts_its_training_rows_and_not_its_support_vectors(run):
    X = np.arange(40.0)[:, None]
    model = nearkin.SVC(C=100).fit(X, X[:, 0] > 20)
    nearkin.save(model, "m")
    assert run("info", "m", "--json").json["training_rows"] == 40 > len(model.support_)


def test_json_from_python_has_numbers_and_the_names_of_columns(run):
    X, y = np.random.default_rng(0).random((9, 2)), np.arange(9.0)
    nearkin.save(nearkin.KNeighborsRegressorCV(["all"], weights="distance").fit(X, y), "m")
    assert run("info", "m", "--json").json["chosen"]["n_neighbors"] == 9
    nearkin.save(nearkin.FeatureWeighter().fit(X, y), "m")
    assert run("info", "m", "--json").json["column_weights"].keys() == {"x0", "x1"}


def test_rare_categories_are_said_to_be_pooled(run, write):
    table = write("t.csv", "town,y", *(f"t{x if x < 120 else x % 2},{x}.5" for x in range(130)))
    assert (
        "2 values and the rest as one" in run("fit", table, "--target", "y", "-k", 1, "-o", "m").out
    )
    (town,) = run("info", "m", "--json").json["columns"]
    assert (town["categories"], town["pooled"]) == (["t0", "t1"], True)


def test_json_is_strict(capsys):
    send_json({"a": [1.5, float("inf")], "b": {"c": np.float64("nan")}})
    assert json.loads(capsys.readouterr().out) == {"a": [1.5, None], "b": {"c": None}}


def test_the_columns_of_predict(run, auto_classifier):
    model, queries, _ = auto_classifier
    queries.with_columns(score=pl.lit(1)).write_csv("new.csv")
    outcome = run("predict", model, "new.csv", "--interval", 0.9, "--probabilities", "--explain", 1)
    assert outcome.rows[0] == [
        *("x", "kind", "score", "prediction", "prediction_set"),
        *("probability_down", "probability_up"),
        *(f"explanation_{name}" for name in ("base", "score", "covered", "unusualness")),
        *(f"case_1_{name}" for name in ("row", "target", "distance", "contribution", "differs_in")),
    ]


def test_exit_statuses(run, table):
    arguments = ["--version", "info absent", f"fit {table} --target nope", "info", "fit --nope"]
    assert [run(*each.split()).status for each in arguments] == [0, 1, 1, 2, 2]
