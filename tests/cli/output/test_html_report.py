import html
import re
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def table(write):
    rows = np.random.default_rng(0).random((60, 3)).round(3)
    lines = (f"h{at},{a},{b},{a + noise:.3f}" for at, (a, b, noise) in enumerate(rows))
    return write("t.csv", "name,a,b,y", *lines)


def page():
    return html.unescape(Path("r.html").read_text("utf-8"))


def test_the_report_of_the_default_model_agrees_with_the_summary(run, table):
    summary = run(
        "fit", table, "--target", "y", "--id", "name", "--report", "r.html", "--json"
    ).json
    assert f"a typical error of {summary['error']['value']:.4g}." in page()
    assert 'alt="Which columns count"' in page()
    articles = re.findall(r"<summary>Row (h\d+) (.*?)</details>", page(), re.DOTALL)
    assert len(articles) == 8
    for name, body in articles:
        assert len({name, *re.findall(r"</small>(h\d+)<", body)}) == 6


def test_the_report_repeats_the_warnings_and_names_the_validation_table(run, table, write):
    other = write("v.csv", "name,a,b,y", "p,0.5,0.5,40", "q,0.1,0.2,0.5")
    flags = ["--model", "knn", "--validation", other, "--report", "r.html"]
    assert run("fit", table, "--target", "y", *flags).status == 0
    assert "looks like an identifier" in page()
    assert "Row 2 of v.csv is <b>40.000</b>" in page()


@pytest.mark.parametrize("metric", ["gower", "haversine", "kl", "precomputed"])
def test_a_report_is_made_under_any_kind_of_distance(run, write, metric):
    points = np.random.default_rng(0).random((12, 2)) * 1.57
    if metric == "precomputed":
        points = np.abs(points[:, :1] - points[:, 0])
    header = ",".join(f"c{at}" for at in range(points.shape[1]))
    lines = (f"{','.join(map(str, row))},{'ab'[at % 2]}" for at, row in enumerate(points.round(4)))
    table = write("t.csv", f"{header},y", *lines)
    outcome = run("fit", table, "--target", "y", "--metric", metric, "--report", "r.html")
    assert outcome.status == 0, outcome.err
    assert "Comparable 5" in page()


@pytest.mark.parametrize(
    ("path", "message"),
    [("t.csv", "overwrite an input"), ("m", "overwrite the model"), ("r.pdf", "not write .pdf")],
)
def test_a_slip_in_the_reports_name_is_refused(run, table, path, message):
    line = run("fit", table, "--target", "y", "-o", "m", "--report", path).refusal
    assert f"--report {path}" in line
    assert message in line


def test_the_verdict_gives_the_targets_unit(run, write):
    table = write("t.csv", "x,y", *(f"{n**2},{n}.5%" for n in range(30)))
    assert run("fit", table, "--target", "y", "-k", 1, "--report", "r.html").status == 0
    assert re.search(r"a typical error of [\d.]+ percentage points\.", page())


def test_the_report_shows_costs_kept_columns_and_the_ids_of_validation_rows(run, write):
    header, lines = "id,street,x,y", [f"r{n},Road {n},{n},{'ny'[n % 3 == 0]}" for n in range(40)]
    table, other = write("t.csv", header, *lines), write("v.csv", header, "p,A,3,n", "q,B,4,y")
    flags = ["--id", "id", "--keep", "street", "--positive", "y", "--costs", "4:1", "-k", 1]
    outcome = run(
        "fit", table, "--target", "y", *flags, "--validation", other, "--report", "r.html"
    )
    assert outcome.status == 0, outcome.err
    assert "a miss costs 4 and a false alarm 1" in page()
    assert "Row p of v.csv is <b>n</b>" in page()
    assert "Road 3" in page()
