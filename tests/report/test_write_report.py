import html
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import nearkin
from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV, NearkinWarning, write_report
from nearkin.cli import main
from nearkin.report import pictures

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "area": RANDOM.uniform(50, 200, 60).round(),
        "zone": pd.Categorical(RANDOM.choice([10, 20, 30], 60)),
        "age": pd.array([None, *RANDOM.integers(0, 40, 59)], dtype="Int64"),
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(RANDOM.integers(0, 900, 60), "D"),
    },
    index=[f"h{at}" for at in range(60)],
)
Y = (2000 * X["area"] + RANDOM.normal(0, 30_000, 60)).round().rename("price")
CLASSES = np.where(Y + RANDOM.normal(0, 40_000, 60) > 300_000, "dear", "cheap")


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    """Drawing takes most of the time, and the tests of the page cover it."""
    monkeypatch.setattr(
        pictures, "_picture", lambda title, *_, **__: pictures.Picture(title, "", "")
    )


@pytest.fixture
def report(tmp_path):
    def page_of(model, X, y, **options):
        write_report(model, X, y, tmp_path / "r.html", **options)
        return html.unescape((tmp_path / "r.html").read_text("utf-8"))

    return page_of


def regressor(**options):
    return KNeighborsRegressorCV(3, **options)


def cards(page):
    """Each card's row, and the names of its comparables."""
    found = re.findall(r'class="card">.*?<h3>Row (\S+)[^<]*</h3>(.*?)</section>', page, re.DOTALL)
    assert found
    return [(name, re.findall(r"</small>([^<]+)<", body)) for name, body in found]


def test_the_page_is_that_of_the_command_line(report, tmp_path):
    table = pl.DataFrame({"id": X.index.to_numpy(), "area": X["area"], "price": Y + 0.5})
    table.write_csv(tmp_path / "t.csv")
    flags = ["--target", "price", "--id", "id", "-k", "3", "--seed", "4"]
    assert main(["fit", str(tmp_path / "t.csv"), *flags, "--report", str(tmp_path / "c.html")]) == 0
    pages = [
        html.unescape((tmp_path / "c.html").read_text("utf-8")),
        report(regressor(), X[["area"]], Y + 0.5, random_state=4),
    ]
    first, second = (re.search('id="verdict".*id="columns"', page, re.DOTALL)[0] for page in pages)
    assert first == second


def test_an_unfitted_model_gives_the_page_of_a_fitted_one_and_stays_unfitted(report):
    model = regressor()
    page = report(model, X, Y)
    assert not hasattr(model, "n_features_in_")
    assert page == report(model.fit(X, Y), X, Y)
    assert all(word in page for word in ["Predicting <b>price</b>", "category, 3 values"])
    assert all(len({name, *others}) == 6 for name, others in cards(page))
    assert model.comparables(X[:1])["row"][0] == "h0"


@pytest.mark.parametrize(
    ("rows", "metric"),
    [
        (X, "gower"),
        (pl.from_pandas(X.astype({"zone": str})), "euclidean"),
        (X[["area", "zone"]].to_numpy(float), "cosine"),
        (
            [[area, f"z{zone}"] for area, zone in zip(X["area"], X["zone"], strict=True)],
            "manhattan",
        ),
        (np.abs(X[["area"]].to_numpy() - X["area"].to_numpy()), "precomputed"),
    ],
)
def test_any_table_under_any_distance_is_known_again(report, rows, metric):
    model = regressor(metric=metric).fit(rows, Y)
    assert "Predicting <b>cost</b>" in report(model, rows, Y.tolist(), target="cost")
    with pytest.raises(ValueError, match="X differs in row"):
        report(model, rows[::-1], Y)


def test_an_automatic_model_that_left_rows_out_is_known_again(report):
    weights = np.arange(60) % 4
    model = nearkin.AutoRegressor(["knn"]).fit(X, Y, sample_weight=weights)
    page = report(model, X, Y, sample_weight=weights)
    assert "Tested on 45 rows" in page
    assert all(int(each[1:]) % 4 for name, others in cards(page) for each in [name, *others])


def test_comparables_respect_groups_and_times(report):
    for name, others in cards(report(regressor(), X, Y, times=X["sold"])):
        assert (X["sold"][others] < X["sold"][name]).all()
    for name, others in cards(report(regressor(), X, Y, groups=X["zone"])):
        assert (X["zone"][others] != X["zone"][name]).all()


def test_a_validation_set_is_measured_as_scikit_learn_would_with_the_counts_of_a_rule(report):
    model = KNeighborsClassifierCV(9).fit(X[:40], CLASSES[:40])
    other = X[40:].iloc[:, ::-1].assign(extra=1), CLASSES[40:]
    page = report(model, X[:40], CLASSES[:40], validation=other, positive="dear", costs=(9, 1))
    chances, is_dear = model.predict_proba(X[40:])[:, 1], CLASSES[40:] == "dear"
    assert f"its AUC is {roc_auc_score(is_dear, chances):.2f}" in page
    counts = re.findall(r'"number">(\d+)<', re.search('id="decisions".*?</table', page, re.S)[0])
    flagged = chances >= 0.1
    assert list(map(int, counts)) == [
        np.sum(each & side) for side in (is_dear, ~is_dear) for each in (flagged, ~flagged)
    ]


def test_a_model_that_ranks_a_rare_class_is_not_called_useless(report):
    rows = np.random.default_rng(0).normal(size=(1500, 2))
    churn = np.random.default_rng(1).random(1500) < 1 / (1 + np.exp(3.6 - 1.2 * rows[:, 0]))
    page = report(KNeighborsClassifierCV(100), rows, churn, target="churn")
    assert "by the chance that churn is True" in page
    assert "no better than" not in page
    churner, other = map(int, re.findall(r"True is above that of (\d+)%", page)[:2])
    assert churner > 65 > other
    assert all(word in page for word in ["Gains", "Calibration", "Average precision", "Log loss"])


def test_warnings_are_given_and_are_on_the_page(report):
    with pytest.warns(NearkinWarning, match="20 of the 20 validation rows") as caught:
        page = report(regressor(), X, Y, validation=(X[:20].astype({"area": int}), Y[:20]))
    assert [each.filename for each in caught] == [__file__]
    assert str(caught[0].message) in page


FITTED = object()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": nearkin.KNeighborsRegressor()}, "not KNeighborsRegressor: "),
        ({"model": make_pipeline(regressor())}, "not Pipeline"),
        ({"model": regressor(cv=[([0, 1, 2, 3], [4, 5])])}, "its cv is no splitter"),
        ({"model": FITTED, "X": X[:50], "y": Y[:50]}, "X has 50 rows and not 60.*validation="),
        ({"model": FITTED, "X": X.iloc[:, ::-1]}, "the columns of X"),
        ({"model": FITTED, "y": Y.mask(X.index == "h7", 1)}, "y differs in row 7"),
        ({"X": sparse.eye(60)}, "X is sparse"),
        ({"y": np.ones((60, 2))}, "y has 2 columns"),
        ({"y": CLASSES}, "A regressor needs numbers"),
        ({"groups": X["zone"], "times": X["sold"]}, "only one"),
        ({"times": X["age"]}, "times is missing in row 0"),
        ({"times": CLASSES}, "dates or numbers"),
        ({"times": np.arange(60) % 3}, "4 different values"),
        ({"sample_weight": -np.ones(60)}, "sample_weight"),
        ({"validation": X}, r"tuple of rows and their targets"),
        ({"validation": (X[["area"]], Y)}, "validation: X lacks"),
        ({"positive": "dear"}, "not for a regressor"),
        ({"random_state": None}, "random_state"),
        *(
            ({"model": KNeighborsClassifierCV(), "y": CLASSES} | changes, message)
            for changes, message in [
                ({"positive": "Dear"}, "no class 'Dear'"),
                ({"threshold": 0.2}, "need positive"),
                ({"positive": "dear", "threshold": 20}, "between 0 and 1"),
                ({"positive": "dear", "threshold": 0.2, "costs": (1, 2)}, "only one"),
                ({"positive": "dear", "costs": 5}, "of a miss and of a false alarm"),
                ({"validation": (X, CLASSES == "dear")}, "none of its classes"),
            ]
        ),
    ],
)
def test_a_mistake_is_named_and_the_old_page_is_kept(tmp_path, changes, message):
    (tmp_path / "r.html").write_text("old")
    arguments = {"model": regressor(), "X": X, "y": Y, "path": tmp_path / "r.html"} | changes
    if arguments["model"] is FITTED:
        arguments["model"] = regressor().fit(X, Y)
    with pytest.raises((TypeError, ValueError), match=message):
        write_report(**arguments)
    assert (tmp_path / "r.html").read_text() == "old"


@pytest.mark.parametrize("name", ["", "absent/r.html"])
def test_a_path_that_cannot_be_written_is_refused_before_the_rows_are_read(tmp_path, name):
    with pytest.raises(OSError, match=re.escape(str(tmp_path))):
        write_report(regressor(), None, None, tmp_path / name)
