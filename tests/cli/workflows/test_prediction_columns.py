"""predict --explain, --interval and --probabilities."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import nearkin
from nearkin.evaluation.decision import DecisionRule
from nearkin.storage import write_model


def frame(outcome):
    assert outcome.status == 0, outcome.err
    return pl.read_csv(io.StringIO(outcome.out))


@pytest.fixture
def houses(write):
    rows = ["Elm,1,10.5", "Oak,2,", "", "=Ash,4,20.5", "Fir,7,40.5", "Yew,9,50.5", "Box,30,90.5"]
    return write("t.csv", "house,size,price", *rows)


@pytest.mark.parametrize(
    ("flags", "names"), [(["--ignore", "house"], [5, 7]), (["--id", "house"], ["'=Ash", "Yew"])]
)
def test_cases_are_named_by_line_or_id(run, write, houses, flags, names):
    run("fit", houses, "--target", "price", "-k", 1, "--scaling", "none", "-o", "m", *flags)
    out = frame(run("predict", "m", write("q.csv", "size", "4.5", "10"), "--explain", 2))
    assert out["case_1_row"].to_list() == names
    assert out["case_1_target"].to_list() == out["prediction"].to_list() == [20.5, 50.5]
    assert out["case_1_distance"].to_list() == [0.5, 1]
    assert out["case_1_differs_in"][0] == "size: 4.5 vs 4"
    assert_allclose(out["explanation_base"] + out["case_1_contribution"], out["prediction"])
    assert out["case_2_row"].null_count() == 2  # with K = 1 no other row has a say


def test_intervals_and_cases_are_the_models(run, auto_regressor):
    path, X, _ = auto_regressor
    X.with_columns(explanation_score=1).write_csv("q.csv")
    outcome, model = (
        run("predict", path, "q.csv", "--interval", 0.8, "--explain", 2),
        nearkin.load(path),
    )
    out = frame(outcome)
    assert_allclose(out["prediction_low", "prediction_high"], model.predict_interval(X, 0.8))
    second = model.explain(X, 2).filter(rank=2)
    assert out["case_2_row"].to_list() == second["row"].to_list()
    assert_allclose(out["explanation_score_2"], second["score"])
    assert "'explanation_score' already; the new one is 'explanation_score_2'" in outcome.err


def test_sets_and_probabilities_are_the_models(run, auto_classifier):
    path, X, _ = auto_classifier
    X.write_csv("q.csv")
    out = frame(run("predict", path, "q.csv", "--interval", 0.95, "--probabilities"))
    model = nearkin.load(path)
    assert_allclose(out["probability_down", "probability_up"], model.predict_proba(X))
    sets = [[name in text.split("; ") for name in ("down", "up")] for text in out["prediction_set"]]
    assert sets == model.predict_set(X, 0.95).tolist()
    assert "down; up" in out["prediction_set"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--interval 0.9", "Fit with --model auto"),
        ("--interval 90", "such as 0.9"),
        ("--probabilities", "is for classes"),
        ("--explain 0", "--explain"),
    ],
)
def test_what_a_model_cannot_give(run, houses, flags, message):
    run("fit", houses, "--target", "price", "--id", "house", "-k", 1, "-o", "m")
    assert message in run("predict", "m", houses, *flags.split()).refusal


@pytest.mark.parametrize("name", ["LocalRegressor", "RBFNetworkRegressor", "SVC"])
@pytest.mark.filterwarnings("ignore:Between the training rows")  # the target is a step
def test_every_model_from_python_predicts_explains_and_is_described(run, name):
    X = pl.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), ["a", "b"])
    model = getattr(nearkin, name)().fit(X, (X["a"] > 0).to_numpy() * 1)
    nearkin.save(model, "m")
    X.write_csv("q.csv")
    out = frame(run("predict", "m", "q.csv", "--explain", 1))
    assert_allclose(out["prediction"], model.predict(X), atol=1e-12)
    assert out["case_1_row"].to_list() == model.explain(X, 1)["row"].to_list()
    assert run("info", "m", "--json").json["description"] == f"{name}()"


def test_a_saved_rule_decides_the_class(run, auto_classifier):
    path, queries, _ = auto_classifier
    model = nearkin.load(path)
    chances = model.predict_proba(queries)[:, 1]
    threshold = float(np.quantile(chances, 0.2))
    write_model(model, "m", {"decision": DecisionRule("up", threshold).to_dict()})
    queries.write_csv("new.csv")
    header, *rows = run("predict", "m", "new.csv", "--explain", 1, "--report", "r.html").rows
    columns = dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))
    assert columns["prediction"] == np.where(chances >= threshold, "up", "down").tolist()
    assert columns["explanation_class"] == model.predict(queries).tolist() != columns["prediction"]
    assert "wherever its probability is at least" in Path("r.html").read_text(encoding="utf-8")


def test_per_class_sets_are_those_of_the_library(run, auto_classifier, auto_regressor):
    path, queries, _ = auto_classifier
    queries.write_csv("new.csv")
    model, flags = nearkin.load(path), ["new.csv", "--interval", 0.8, "--per-class"]
    sets = model.predict_set(queries, 0.8, per_class=True)
    assert run("predict", path, *flags).predictions == [
        "; ".join(model.classes_[at]) for at in sets
    ]
    assert "--per-class is for classes" in run("predict", auto_regressor[0], *flags).refusal
