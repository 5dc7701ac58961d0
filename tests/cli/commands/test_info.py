import polars as pl
import pytest

import nearkin
from tests.storage.cases import FIXTURES


def test_info_repeats_what_fit_said(run, write):
    rows = [f"h{x},{x},[b]{x % 2},${x * x}.5" for x in range(12)]
    table = write("t.csv", "house,x,[red]kind,y", *rows)
    fitted = run("fit", table, "--target", "y", "--id", "house", "-k", 2, "--json", "-o", "m").json
    report = run("info", "m", "--json").json
    for key in ("target", "task", "training_rows", "id", "chosen", "error"):
        assert report[key] == fitted[key]
    assert report["columns"][1] == {
        "name": "[red]kind",
        "kind": "category",
        "unit": None,
        "categories": ["[b]0", "[b]1"],
        "pooled": False,
    }
    assert report["predict_flags"] == ["--comparables", "--explain"]
    text = " ".join(run("info", "m").out.split())
    assert "Fitted on 12 rows, named by house" in text
    assert "Category columns '[red]kind' Chosen K = 2" in text


def test_an_automatic_model_from_python(run, auto_classifier):
    report = run("info", auto_classifier[0], "--json").json
    assert (report["classes"], report["target"], report["error"]) == (["down", "up"], None, None)
    assert report["predict_flags"] == [
        "--interval",
        "--probabilities",
        "--comparables",
        "--explain",
    ]
    assert "100% knn" in run("info", auto_classifier[0]).out


@pytest.mark.parametrize("name", ["TableEncoder", "NearestNeighbors", "FeatureWeighter"])
def test_models_that_make_no_predictions(run, name):
    nearkin.save(getattr(nearkin, name)().fit(pl.DataFrame({"a": range(9)}), range(9)), "m")
    assert "Number columns 'a'" in " ".join(run("info", "m").out.split())


@pytest.mark.parametrize("path", sorted(FIXTURES.iterdir()), ids=lambda path: path.stem)
def test_every_kind_of_file_is_described(run, path):
    model = nearkin.load(path)
    holds_vectors = path.stem in ("Index", "KDTree", "BallTree")  # which have no named columns
    n_columns = 0 if holds_vectors else model.n_features_in_
    assert len(run("info", path, "--json").json["columns"]) == n_columns
    text = run("info", path).out
    assert type(model).__name__ in text
    without_rows = ("CondensedNeighbors", "EditedNeighbors", "FeatureWeighter", "TableEncoder")
    assert ("training rows are in the file" in text) == (path.stem not in without_rows)


@pytest.mark.filterwarnings("ignore:Parameter p is found in metric_params")
@pytest.mark.parametrize(("p", "own", "shown"), [(None, 3, 3), (2, float("inf"), None)])
def test_an_order_in_metric_params_is_the_chosen_one(run, p, own, shown):
    model = nearkin.KNeighborsRegressorCV(1, metric="minkowski", p=p, metric_params={"p": own})
    nearkin.save(model.fit([[0], [1], [3]], [0, 1, 3]), "m")
    chosen = run("info", "m", "--json").json["chosen"]
    assert (chosen["p"], chosen["metric_params"]) == (shown, {})
    assert f"minkowski distance (p = {own})" in run("info", "m").out


def test_what_is_no_model(run, write):
    assert "not a nearkin model file" in run("info", write("t.csv", "x,y")).refusal
    assert "cannot go through a pipe" in run("info", "-").refusal
