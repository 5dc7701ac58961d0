"""What fit, evaluate and info say of probabilities, decisions, coverage and columns."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import nearkin
from nearkin.evaluation.decision import DecisionRule
from nearkin.storage import read_model, write_model

KNN = "--target", "churn", "-k", 200, "--metric", "euclidean"


def churn(name, n, seed, slope=1.2):
    random = np.random.default_rng(seed)
    X = pl.DataFrame(random.normal(size=(n, 3)), list("abc"))
    chances = 1 / (1 + np.exp(4.2 - slope * X["b"].to_numpy()))
    y = np.where(random.random(n) < chances, "yes", "no")
    X.with_columns(churn=y).write_csv(name)
    return X, y


def test_a_rare_class_that_is_ranked_well_is_told_how_to_decide(run):
    churn("t.csv", 3000, 0)
    fit, info = run("fit", "t.csv", *KNN, "-o", "m").out, run("info", "m").out
    for text in (fit, info):
        assert "no better" not in text
        assert "ranks the rows well" in text
        assert "--threshold P or --costs" in text
        assert "misses most rows of the class yes: it found 0 of" in text
        assert "The top 10% of rows by probability hold" in text
        assert "Importance b 0.0" in " ".join(text.split())


def test_noise_is_no_better_than_a_guess(run):
    churn("t.csv", 1500, 0, slope=0)
    text = run("fit", "t.csv", *KNN).out
    assert "no better than a constant guess" in text
    assert "--threshold" not in text


def test_evaluate_measures_the_probabilities_and_follows_a_saved_rule(run):
    churn("t.csv", 1500, 0)
    X, y = churn("v.csv", 1500, 1)
    run("fit", "t.csv", *KNN, "-o", "m")
    model, notes = read_model("m")
    chances, report = model.predict_proba(X)[:, 1], run("evaluate", "m", "v.csv", "--json").json
    assert report["ranking"]["auc"] == pytest.approx(metrics.roc_auc_score(y, chances))
    assert report["ranking"]["log_loss"] == pytest.approx(metrics.log_loss(y, chances))
    assert report["decision"] is report["decision_outcome"] is None

    rule = DecisionRule.from_costs("yes", 24, 1)
    write_model(model, "m", notes | {"decision": rule.to_dict()})
    report, is_flagged = run("evaluate", "m", "v.csv", "--json").json, chances >= 0.04
    found, misses = np.sum(is_flagged & (y == "yes")), np.sum(~is_flagged & (y == "yes"))
    assert report["confusion"]["yes"] == {"yes": found, "no": misses}
    cost = (24 * misses + is_flagged.sum() - found) / 1500
    assert report["decision_outcome"]["mean_cost"] == pytest.approx(cost)
    text = run("evaluate", "m", "v.csv").out
    assert f"finds {found} of the {found + misses} rows of the class yes" in text
    assert "A miss costs 24, and a false alarm 1." in text
    assert "for flagging no row" in text
    assert "no better" not in text


def test_a_table_of_one_class_has_no_auc(run, write):
    churn("t.csv", 600, 0)
    run("fit", "t.csv", *KNN, "-o", "m")
    table = write("v.csv", "a,b,c,churn", "0,0,0,no", "1,1,1,no")
    assert run("evaluate", "m", table, "--json").json["ranking"]["auc"] is None
    assert "not defined" in run("evaluate", "m", table).out


@pytest.mark.parametrize("per_class", [False, True])
def test_coverage_is_given_by_class(run, auto_classifier, per_class):
    path, X, y = auto_classifier
    X.with_columns(y=y).write_csv("v.csv")
    sets = nearkin.load(path).predict_set(X, 0.7, per_class=per_class)
    arguments = "evaluate", path, "v.csv", "--target", "y", "--interval", 0.7
    arguments += ("--per-class",) * per_class
    expected = {label: sets[y == label, at].mean() for at, label in enumerate(["down", "up"])}
    assert run(*arguments, "--json").json["intervals"]["by_class"] == pytest.approx(expected)
    (line,) = (line for line in run(*arguments).out.splitlines() if line.startswith("up "))
    assert f"{expected['up']:.1%}" in line


def test_flags_for_coverage_are_refused_where_there_is_none(run, auto_regressor, penguin_model):
    assert "for classes" in run("evaluate", auto_regressor[0], "v.csv", "--per-class").refusal
    assert "--per-class needs" in run("evaluate", penguin_model, "v.csv", "--per-class").refusal
    assert "--interval needs" in run("evaluate", penguin_model, "v.csv", "--interval", 0.5).refusal
    assert "between 0 and 1" in run("evaluate", penguin_model, "v.csv", "--interval", 90).refusal


def test_weights_are_not_passed_off_as_importance(run, auto_regressor):
    assert "weights in the distance, which do not show" in run("info", auto_regressor[0]).out
