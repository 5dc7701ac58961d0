import base64
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import confusion_matrix

from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearkin.evaluation.assess import Assessment
from nearkin.evaluation.importance import Importance
from nearkin.evaluation.measures import HeldOutError
from nearkin.evaluation.verdict import MissedClass
from nearkin.report.classes import calibration, confusion
from nearkin.report.examples import typical_rows, worst_rows
from nearkin.report.findings import Findings, Rows
from nearkin.report.page import render_page
from nearkin.report.pictures import importance_picture, model_pictures
from nearkin.report.verdict import verdict_text

X = pl.DataFrame({"x": [0.0, 0.0, 1.0, 3.0, 7.0, 12.0, 20.0, 31.0]})
ERROR = HeldOutError("misclassification_rate", 0.25, 0.1, 0.4, 0.95, 8, 0.5, 0.0, 0.3, "random")


def findings(y, predictions, held=range(8), **changes):
    has_classes = isinstance(y[0], str)
    kind = KNeighborsClassifierCV if has_classes else KNeighborsRegressorCV
    model = kind([1, 2], weights="distance", scaling=None).fit(X, y)
    rows = Rows("t.csv", X, np.array(y), list("ABCDEFGH"))
    error = replace(ERROR, **changes) if has_classes else replace(ERROR, measure="rmse", **changes)
    assessment = Assessment(error, np.array(held), np.array(predictions))
    return Findings(model, "y", rows, None, assessment, [])


def with_measures(found, **measures):
    return replace(found, assessment=found.assessment._replace(**measures))


def test_the_worst_rows_come_first_with_their_comparables_and_never_themselves():
    worst = worst_rows(findings(np.arange(8.0), [7.5, 4.0, 9.0], held=[7, 4, 1]))
    assert [(card.title, truth, card.prediction) for card, truth in worst] == [
        ("Row B", "1.00", "9.00"),
        ("Row H", "7.00", "7.50"),
    ]
    first, second = (example.card for example in worst)
    assert (first.names, first.distances) == (list("ACDEF"), ["0", "1", "3", "7", "12"])
    assert (first.lines[0].query, first.lines[0].values) == ("0", first.distances)
    assert first.targets == ["0.00", "2.00", "3.00", "4.00", "5.00"]
    assert second.names == list("GFEDC")


def test_a_validation_row_may_have_the_training_row_of_the_same_position_as_a_comparable():
    other = Rows("v.csv", pl.DataFrame({"x": [0.25]}), np.array([5.0]), [2])
    ((card, _),) = worst_rows(replace(findings(np.arange(8.0), [0.0], held=[0]), validation=other))
    assert (card.title, card.names) == ("Row 2 of v.csv", list("ABCDE"))


@pytest.mark.parametrize(("held_out_by", "names"), [("groups", "ABEFG"), ("times", "AB")])
def test_comparables_are_of_other_groups_or_earlier_times(held_out_by, names):
    found = findings(np.arange(8.0), [9.0], held=[2])
    training = found.training._replace(**{held_out_by: np.arange(8) // 2})
    ((card, _),) = worst_rows(replace(found, training=training))
    assert card.names == list(names)


def test_a_typical_row_has_a_middling_target_and_the_median_error():
    misses = np.array([3, 1, 1, 9, 3.1, 2, 7, 8])
    ((card, _),) = typical_rows(findings(np.arange(8.0), np.arange(8.0) + misses))
    assert card.title == "Row E"


def test_classes_are_judged_by_the_chance_that_the_true_one_was_given():
    of_a = np.array([0.4, 0.9, 0.8, 0.7, 0.6, 0.65, 0.95, 0.9])
    found = findings(list("aaaaaaab"), list("baaaaaaa"))
    found = with_measures(found, probabilities=np.column_stack([of_a, 1 - of_a]))
    assert [card.title for card, _ in worst_rows(found)] == ["Row H", "Row A"]
    assert [card.title for card, _ in typical_rows(found)] == ["Row D", "Row H"]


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
    said = verdict_text(findings(list("aaaaaaab"), list("baaaaaaa"), **changes))
    assert words in " ".join([said.headline, *said.sentences])


def test_a_class_that_is_mostly_missed_gets_a_caution():
    found = findings(list("aaaaabbb"), list("aabbbbbb"))
    found = with_measures(found, missed_class=MissedClass("a", 2, 5))
    assert "class a: it found 2 of 5" in verdict_text(found).cautions[1]


def test_a_few_rows_that_hold_most_of_the_error_get_a_caution():
    def cautions(misses):
        error = float(np.sqrt(np.mean(np.square(misses))))
        found = findings(np.arange(8.0), misses, held=[0] * 300, value=error, test_rows=300)
        return verdict_text(found).cautions

    assert cautions([2.0] * 300) == []
    (caution,) = cautions([2.0] * 298 + [30.0, -30.0])
    assert "2 rows account for most of the error, which would be 2 without them" in caution


def test_a_perfect_model_gives_a_page_and_the_same_one_each_time():
    found = findings(np.arange(8.0), np.arange(8.0), value=0, low=0, high=0, constant_guess=0)
    page = render_page(found)
    assert "Every held-out row was predicted exactly" in page
    assert 'alt="The fit"' in page
    assert page == render_page(found)


def test_calibration_bins_hold_what_a_loop_finds_and_cover_true_chances():
    random = np.random.default_rng(0)
    chances, weights = random.beta(1, 12, 4000), random.integers(1, 4, 4000).astype(float)
    happened = random.random(4000) < chances
    points = calibration(happened, chances, weights)
    assert len(points.predicted) == 8
    assert np.mean((points.low <= points.predicted) & (points.predicted <= points.high)) >= 7 / 8
    doubled = calibration(happened, 2 * chances.clip(0, 0.5), weights)
    assert (doubled.high < doubled.predicted).all()

    votes = chances.round(1).clip(0, 0.2)  # few distinct values, as from kNN
    points = calibration(happened, votes, weights)
    for predicted, observed in zip(points.predicted, points.observed, strict=True):
        rows = np.isclose(votes, predicted)
        assert observed == pytest.approx(np.average(happened[rows], weights=weights[rows]))


def test_the_columns_come_in_the_order_of_their_importance():
    worth = [Importance("area", 9.0, 1.0), Importance("$age$", 0.5, 1.0)]
    found = with_measures(findings(np.arange(8.0), np.arange(8.0)), importances=worth)
    texts = [each.text for each in drawing_of(importance_picture(found)).iterfind(".//{*}text")]
    assert texts[-2:] == ["area", "$age$"]


def drawing_of(picture):
    return ElementTree.fromstring(base64.b64decode(picture.url.partition(",")[2]))


def test_a_legends_dot_is_drawn():
    (fit,) = (
        each
        for each in model_pictures(findings(np.arange(8.0), np.arange(8.0)))
        if each.title == "The fit"
    )
    drawing = drawing_of(fit)
    assert drawing.find(".//{*}g[@id='legend_1']/{*}g[@id='PathCollection_1']") is not None
