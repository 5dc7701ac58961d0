import base64
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import confusion_matrix

from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearkin.evaluation.measures import HeldOutError
from nearkin.report import Findings, Rows, render_page
from nearkin.report.mistakes import confusion, worst_rows
from nearkin.report.pictures import model_pictures
from nearkin.report.verdict import verdict_text

X = pl.DataFrame({"x": [0.0, 0.0, 1.0, 3.0, 7.0, 12.0, 20.0, 31.0]})
ERROR = HeldOutError("misclassification_rate", 0.25, 0.1, 0.4, 0.95, 8, 0.5, 0.0, 0.3, "random")


def findings(y, predictions, held=range(8)):
    kind = KNeighborsClassifierCV if isinstance(y[0], str) else KNeighborsRegressorCV
    model = kind([1, 2], weights="distance", scaling=None).fit(X, y)
    rows = Rows("t.csv", X, np.array(y), list("ABCDEFGH"))
    answers = np.array(held), np.array(predictions)
    return Findings(model, "y", rows, None, ERROR, *answers, [])


def test_the_worst_rows_come_first_with_their_nearest_others_and_never_themselves():
    worst = worst_rows(findings(np.arange(8.0), [7.5, 4.0, 9.0], held=[7, 4, 1]))
    assert [row[:3] for row in worst] == [("B", "1", "9"), ("H", "7", "7.5")]
    assert worst[0].neighbors == [
        ("A", "0", "0", ""),
        ("C", "2", "1", "x: 0 vs 1"),
        ("D", "3", "3", "x: 0 vs 3"),
        ("E", "4", "7", "x: 0 vs 7"),
    ]
    assert [other.name for other in worst[1].neighbors] == list("GFED")


def test_a_validation_row_may_have_the_training_row_of_the_same_position_as_a_neighbour():
    other = Rows("v.csv", pl.DataFrame({"x": [0.25]}), np.array([5.0]), [2])
    (row,) = worst_rows(replace(findings(np.arange(8.0), [0.0], held=[0]), validation=other))
    assert (row.name, [other.name for other in row.neighbors]) == ("2", list("ABCD"))


def test_of_wrong_classes_the_row_that_its_neighbours_contradict_comes_first():
    worst = worst_rows(findings(list("aaaaaaab"), list("baaaaaaa")))
    assert [row.name for row in worst] == ["H", "A"]


def test_the_confusion_matrix_is_scikit_learns_and_rare_classes_share_a_line():
    truth, predictions = np.random.default_rng(0).integers(30, size=(2, 900))
    few = confusion(truth % 4, predictions % 5)
    assert few.counts == confusion_matrix(truth % 4, predictions % 5).tolist()
    many = confusion(truth, predictions)
    assert (len(many.names), many.names[-1]) == (20, "11 other classes")
    assert (np.sum(many.counts), sum(many.right)) == (900, np.sum(truth == predictions))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "gets y right in 75.0% of rows"),
        ({}, "it got 2 wrong, which is 25.0%"),
        ({}, "at 30.0%, is not clearly better"),
        ({"linear_model": 0.05}, "is better"),
        ({"linear_model": 0.45}, "is worse"),
        ({"constant_guess": 0.35}, "may predict y no better"),
        ({"constant_guess": 0.25}, "predicts y no better"),
        ({"value": 0.0001}, "right in 99.990%"),
    ],
)
def test_the_verdict_follows_the_errors(changes, words):
    found = findings(list("aaaaaaab"), list("baaaaaaa"))
    said = verdict_text(replace(found, error=replace(ERROR, **changes)))
    assert words in " ".join([said.headline, *said.sentences])


def test_a_class_that_is_mostly_missed_gets_a_caution():
    assert (
        "class a: it found 2 of 5"
        in verdict_text(findings(list("aaaaabbb"), list("aabbbbbb"))).cautions[1]
    )


def test_a_perfect_model_gives_a_page_and_the_same_one_each_time():
    found = replace(
        findings(np.arange(8.0), np.arange(8.0)),
        error=HeldOutError("rmse", 0, 0, 0, 0.9, 8, 0, 0, None, "random"),
    )
    page = render_page(found)
    assert "Every held-out row was predicted exactly" in page
    assert 'alt="The fit"' in page
    assert page == render_page(found)


def test_neighbours_that_the_held_out_model_had_not_seen_or_that_are_equal_are_explained():
    by_time = replace(ERROR, held_out_by="time")
    page = render_page(replace(findings(np.arange(8.0), [9.0], held=[1]), error=by_time))
    assert "Some may be later rows" in page
    assert "<td>nothing</td>" in page


def test_a_legends_dot_is_drawn():
    (fit,) = (
        each
        for each in model_pictures(findings(np.arange(8.0), np.arange(8.0)))
        if each.title == "The fit"
    )
    drawing = ElementTree.fromstring(base64.b64decode(fit.url.partition(",")[2]))
    assert drawing.find(".//{*}g[@id='legend_1']/{*}g[@id='PathCollection_1']") is not None
