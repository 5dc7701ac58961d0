import json

import numpy as np
import pytest
from sklearn import metrics
from sklearn.model_selection import FixedThresholdClassifier

from nearkin import KNeighborsClassifier
from nearkin.evaluation.decision import DecisionOutcome, DecisionRule, measure_decisions
from nearkin.evaluation.measures import Truth
from nearkin.evaluation.wording import outcome_sentence

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 2))
Y = (X[:, 0] + RANDOM.normal(size=200) > 1).astype(int)


@pytest.mark.parametrize("positive", [0, 1])
def test_a_rule_agrees_with_scikit_learn_also_at_the_threshold(positive):
    model = KNeighborsClassifier(4).fit(X, Y)
    expected = FixedThresholdClassifier(model, threshold=0.25, pos_label=positive).predict(X)
    assert DecisionRule(str(positive), 0.25).apply(model, X).tolist() == expected.tolist()


def test_other_rows_get_the_most_probable_other_class():
    probabilities = np.array([[0.1, 0.7, 0.2], [0.1, 0.8, 0.1], [0.5, 0.3, 0.2]])
    decisions = DecisionRule("b", 0.8).decide(probabilities, np.array(list("abc")))
    assert decisions.tolist() == ["c", "b", "a"]


def test_a_rule_survives_the_notes():
    for rule in (DecisionRule("yes", 0.3), DecisionRule.from_costs("yes", 9, 1)):
        assert DecisionRule.from_dict(json.loads(json.dumps(rule.to_dict()))) == rule
    assert rule.threshold == 0.1


@pytest.mark.parametrize(
    "note", [[], {}, {"positive": "a", "threshold": 7}, {"positive": "a", "threshold": "0.5"}]
)
def test_a_damaged_note_is_named(note):
    with pytest.raises(ValueError, match="'decision' is damaged"):
        DecisionRule.from_dict(note)


@pytest.mark.parametrize("costs", [(0, 1), (1, -1), (np.nan, 1), (np.inf, 1)])
def test_costs_must_be_above_zero(costs):
    with pytest.raises(ValueError, match="numbers above 0"):
        DecisionRule.from_costs("yes", *costs)


@pytest.mark.parametrize(("miss", "constant"), [(2, "none"), (50, "all")])
def test_the_outcome_agrees_with_a_loop(miss, constant):
    decisions, weights = (X[:, 0] > 0.3).astype(int), 1 + np.arange(200) % 3
    rule = DecisionRule.from_costs(1, miss, 1.5)
    found = measure_decisions(rule, Truth(Y, weights=weights), decisions)
    assert metrics.confusion_matrix(Y, decisions).tolist() == [
        [found.true_negatives, found.false_positives],
        [found.false_negatives, found.true_positives],
    ]
    scores = metrics.precision_recall_fscore_support(Y, decisions, sample_weight=weights)
    assert (found.precision, found.recall) == pytest.approx((scores[0][1], scores[1][1]))

    def cost(decided):
        table = {(1, 0): miss, (0, 1): 1.5}
        pairs = zip(Y, decided, strict=True)
        return np.average([table.get(pair, 0) for pair in pairs], weights=weights)

    assert found.mean_cost == pytest.approx(cost(decisions))
    assert found.constant_cost == pytest.approx(min(cost([0] * 200), cost([1] * 200)))
    assert found.constant_decision == constant
    assert found.saving_low < found.constant_cost - found.mean_cost < found.saving_high


def test_a_share_that_is_not_that_of_the_counts_says_so():
    sentence = outcome_sentence(DecisionOutcome("yes", 0.4, 3, 9, 1, 20, 2 / 3, 0.25))
    assert sentence.endswith("(recall 66.7% by weight), with 9 false alarms (precision 25.0%).")
