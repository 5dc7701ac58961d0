"""Scores, weights, thresholds and the file of held-out predictions."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score, make_scorer

import nearkin
from nearkin.cli.inputs.model_metadata import fitted_rule
from nearkin.storage import read_model

N = 90
RANDOM = np.random.default_rng(0)
SIZE, NOISE = RANDOM.normal(size=(2, N)).round(3)
ROWS = pl.DataFrame(
    {
        "name": [f"c{row}" for row in range(N)],
        "size": SIZE,
        "worth": RANDOM.integers(0, 4, N),
        "left": np.where(SIZE + NOISE > 1, "Yes", "No"),
        "spend": (3 * SIZE + NOISE).round(3),
    }
)
CLASSES = "fit t.csv --target left --id name --ignore spend,worth -k 9 --metric euclidean"
NUMBERS = "fit t.csv --target spend --id name --ignore left -k 5 --metric euclidean"


@pytest.fixture
def fit(run):
    ROWS.write_csv("t.csv")
    return lambda *parts: run(*" ".join(parts).split())


def test_the_held_out_file_gives_the_reported_error(fit):
    error = fit(NUMBERS, "--weights worth --held-out h.csv --json").json["error"]["value"]
    held_out = pl.read_csv("h.csv")
    assert held_out.columns == ["row", "name", "worth", "spend", "prediction", "fold"]
    expected = ROWS.with_row_index("row", 2).filter(pl.col("worth") > 0)
    assert held_out["row", "name", "spend"].rows() == expected["row", "name", "spend"].rows()
    assert set(held_out["fold"]) == {1, 2, 3, 4, 5}
    squares = (held_out["prediction"] - held_out["spend"]) ** 2
    assert error == pytest.approx(np.average(squares, weights=held_out["worth"]) ** 0.5)


def test_row_weights_reach_the_model_and_a_validation_table(fit):
    other = ROWS[:30].with_columns(pl.col("size") + 0.05, name="v" + pl.col("name"))
    other.write_csv("v.csv")
    flags = "--weights worth --validation v.csv -o m --held-out h.parquet --json"
    error = fit(NUMBERS, flags).json["error"]["value"]
    oracle = nearkin.KNeighborsRegressorCV(5, metric="euclidean")
    used = ROWS.filter(pl.col("worth") > 0)
    expected = oracle.fit(used[["size"]], used["spend"], used["worth"]).predict(other[["size"]])
    assert nearkin.load("m").predict(other[["size"]]) == pytest.approx(expected)
    squares = (expected - other["spend"].to_numpy()) ** 2
    assert error == pytest.approx(np.average(squares, weights=other["worth"]) ** 0.5)
    held_out = pl.read_parquet("h.parquet")
    assert held_out["name"].to_list() == other.filter(pl.col("worth") > 0)["name"].to_list()
    assert "fold" not in held_out.columns


@pytest.mark.parametrize("flags", ["--threshold 0.2", "--positive yes --costs 8:2"])
def test_a_threshold_decides_the_held_out_rows_and_is_saved(fit, flags):
    outcome = fit(CLASSES, flags, "-o m --held-out h.csv --json")
    held_out = pl.read_csv("h.csv")
    is_flagged = held_out["probability_Yes"] >= 0.2
    assert ((held_out["prediction"] == "Yes") == is_flagged).all()
    assert (is_flagged & (held_out["probability_Yes"] < 0.5)).any()
    wrong = (held_out["prediction"] != held_out["left"]).mean()
    assert outcome.json["error"]["value"] == pytest.approx(wrong)
    rule = fitted_rule(read_model("m")[1])
    assert (rule.positive, rule.threshold) == ("Yes", 0.2)


@pytest.mark.parametrize(
    ("yes", "no", "typed"),
    [("1", "0", "1.0"), ("1.0", "0.0", "1"), ("TRUE", "FALSE", "true"), ("<=5,K", ">5", "<=5,k")],
)
def test_classes_are_named_as_users_type_them(fit, yes, no, typed):
    ROWS.with_columns(pl.col("left").replace({"Yes": yes, "No": no})).write_csv("t.csv")
    summary = fit(
        CLASSES, f"--positive {typed} --threshold .3 --class-weight {typed}=2 --json -o m"
    ).json
    assert fitted_rule(read_model("m")[1]).positive == yes
    assert summary["class_weight"] == {yes: 2}


@pytest.mark.parametrize(
    ("flag", "weights"),
    [("balanced", "balanced"), ("yes=4 --class-weight no=.5", {"Yes": 4, "No": 0.5})],
)
def test_class_weights_reach_the_model_and_their_effect_is_stated(fit, flag, weights):
    assert "overstate" in fit(CLASSES, "-o m --class-weight", flag).out
    oracle = nearkin.KNeighborsClassifierCV(9, metric="euclidean", class_weight=weights)
    oracle.set_params(scoring="neg_log_loss")
    expected = oracle.fit(ROWS[["size"]], ROWS["left"]).predict_proba(ROWS[["size"]])
    assert nearkin.load("m").predict_proba(ROWS[["size"]]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "flag", ["--positive Yes", "--threshold 0.2", "--costs 4:1", "--class-weight balanced"]
)
def test_knn_is_tuned_for_log_loss_where_probabilities_matter(fit, flag):
    report = fit(CLASSES, "-k 1 --json", flag).json
    assert (report["scoring"], report["chosen"]["n_neighbors"]) == ("neg_log_loss", 9)


def test_tuning_for_accuracy_is_pointed_out_if_a_class_is_rare(fit):
    for cut, flag, is_told in [(0, "", False), (1.8, "", True), (1.8, "--scoring accuracy", False)]:
        ROWS.with_columns(left=np.where(cut < SIZE + NOISE, "Yes", "No")).write_csv("t.csv")
        assert ("--scoring log_loss" in " ".join(fit(CLASSES, flag).out.split())) == is_told


def test_a_score_of_one_class_judges_the_positive_one(fit):
    assert fit(CLASSES, "-k 1 --scoring F1 -o m --json").json["scoring"] == "f1"
    scorer = make_scorer(f1_score, pos_label="Yes")
    oracle = nearkin.KNeighborsClassifierCV([9, 1], metric="euclidean", scoring=scorer)
    expected = oracle.fit(ROWS[["size"]], ROWS["left"]).best_score_
    assert nearkin.load("m").best_score_ == pytest.approx(expected)


@pytest.mark.parametrize("name", ["auc", "average_precision", "log_loss", "brier_score"])
def test_scores_of_probabilities_work_on_classes_that_are_text(fit, name):
    assert fit(CLASSES, "--scoring", name)[::2] == (0, "")


def test_the_automatic_model_takes_them_all(fit):
    ROWS[60:].write_csv("v.csv")
    ROWS[:60].write_csv("t.csv")
    flags = "--scoring recall --class-weight balanced --weights worth --threshold 0.6 -o m"
    outcome = fit("fit t.csv --target left --ignore spend --keep name --validation v.csv", flags)
    assert (outcome.status, outcome.err) == (0, "")
    model = nearkin.load("m")
    assert (model.scoring, model.class_weight) == ("recall", "balanced")
    assert model._describe().n_rows == (ROWS["worth"][:60] > 0).sum()


@pytest.mark.parametrize(
    "flag",
    [
        *("--keep name", "--weights worth", "--held-out h.csv", "--scoring f1"),
        *("--class-weight balanced", "--positive Yes", "--threshold 0.2", "--costs 2:1"),
    ],
)
def test_a_folder_refuses_them(fit, tmp_path, flag):
    (tmp_path / "parts").mkdir()
    ROWS.write_parquet("parts/0.parquet")
    refusal = fit("fit parts --target left", flag).refusal
    assert f"{flag.split()[0]} does not apply to a folder" in refusal


@pytest.mark.parametrize(
    ("command", "flags", "message"),
    [
        (CLASSES, "--positive maybe", "no class 'maybe'. Its classes are 'No', 'Yes'"),
        (CLASSES, "--threshold 20", "between 0 and 1"),
        (CLASSES, "--threshold 0", "between 0 and 1"),
        (CLASSES, "--threshold nan", "between 0 and 1"),
        (CLASSES, "--costs 10", "such as 10:1"),
        (CLASSES, "--costs 10:0", "such as 10:1"),
        (CLASSES, "--costs 1e30:1e-300", "too far apart"),
        (CLASSES, "--costs 5:1 --threshold 0.1", "--costs sets the threshold"),
        (CLASSES, "--costs 5:1 --class-weight balanced", "favoured twice"),
        (CLASSES, "--class-weight yes", "CLASS=WEIGHT"),
        (CLASSES, "--class-weight yes=0", "above 0"),
        (CLASSES, "--class-weight yes=2 --class-weight YES=3", "twice"),
        (CLASSES, "--class-weight yes=2,no=1", "Repeat the flag"),
        (CLASSES, "--scoring mae", "no score for classes"),
        (CLASSES, "--held-out t.csv", "overwrite an input"),
        (CLASSES, "--held-out h.xls", "cannot be written"),
        (CLASSES, "--held-out -", "not to a pipe"),
        (CLASSES, "--held-out m -o m", "overwrite the model"),
        (NUMBERS, "--scoring auc", "no score for numbers"),
        (NUMBERS, "--threshold 0.2", "--threshold is for classes"),
        (NUMBERS, "--class-weight balanced", "--class-weight is for classes"),
        (NUMBERS, "--weights left", "--weights needs numbers"),
        (NUMBERS, "--weights size", "column 'size' is negative"),
        (NUMBERS, "--weights spend", "is the target"),
        ("fit t.csv --target worth", "--threshold 0.2", "--threshold needs --positive"),
        ("fit t.csv --target worth", "--scoring f1", "Name it with --positive"),
        ("fit t.csv --target left", "--scoring f1 --model svm", "only one"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(fit, command, flags, message):
    assert message in fit(command, flags).refusal
