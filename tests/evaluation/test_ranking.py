import numpy as np
import pytest
from sklearn import metrics

from nearkin.evaluation.assess import assess_predictions
from nearkin.evaluation.decision import DecisionRule
from nearkin.evaluation.measures import Truth
from nearkin.evaluation.predictions import Predictions
from nearkin.evaluation.ranking import gains_curve, measure_ranking, positive_class

CLASSES = np.array(["no", "yes"])


def churn(n, seed, slope=1.2):
    """Labels with about 3% of yes, and their true probabilities."""
    random = np.random.default_rng(seed)
    chances = 1 / (1 + np.exp(4.2 - slope * random.normal(size=n)))
    return CLASSES[(random.random(n) < chances).astype(int)], chances


def both(chances):
    return np.column_stack([1 - chances, chances])


def assessed(y, chances, rule=None, **truth):
    predicted = Predictions(CLASSES[(chances > 0.5).astype(int)], both(chances))
    return assess_predictions(predicted, Truth(y, **truth), CLASSES, "yes", rule)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_two_classes_agree_with_scikit_learn(is_weighted):
    y, chances = churn(2000, 0)
    chances = chances.round(2)  # ties, and zeros
    weights = np.random.default_rng(0).uniform(0.1, 3, 2000) if is_weighted else None
    found, given = assessed(y, chances, weights=weights).ranking, {"sample_weight": weights}
    rate = np.average(y == "yes", weights=weights)
    assert (found.auc, found.average_precision, found.log_loss) == pytest.approx(
        [
            metric(y == "yes", chances, **given)
            for metric in (metrics.roc_auc_score, metrics.average_precision_score, metrics.log_loss)
        ]
    )
    assert found.baseline_log_loss == pytest.approx(metrics.log_loss(y, [rate] * 2000, **given))
    assert found.base_rate == pytest.approx(rate)
    assert found.zero_probability_rows == np.sum((y == "yes") & (chances == 0))


def test_many_classes_are_averaged_unless_one_is_named():
    random, classes = np.random.default_rng(0), np.array([2, 5, 10, 11])
    probabilities, y = random.dirichlet(np.ones(4), 90), random.choice(classes[:3], 90)
    aucs = [metrics.roc_auc_score(y == classes[at], probabilities[:, at]) for at in range(3)]
    mean, named, absent = (
        measure_ranking(Truth(y), classes, probabilities, each) for each in (None, "10", "11")
    )
    assert (mean.auc, named.auc) == pytest.approx((np.mean(aucs), aucs[2]))
    assert (absent.auc, absent.average_precision, mean.top_tenth_recall) == (None, None, None)
    assert absent.log_loss == pytest.approx(metrics.log_loss(y, probabilities, labels=classes))


def test_the_positive_class_is_the_named_one_or_the_rarer():
    classes = np.array([0.0, 1.0])
    assert positive_class(np.array([0.0, 1, 1]), classes) == "0.0"
    assert positive_class(np.array([0.0, 1]), classes) == "1.0"
    assert positive_class(np.array([0.0, 1, 1]), classes, named=1) == "1.0"
    assert positive_class(np.arange(3), np.arange(3)) is None
    with pytest.raises(ValueError, match=r"no class 'Yes'.*'no', 'yes'"):
        positive_class(CLASSES, CLASSES, "Yes")


def test_gains_are_counted_from_the_top_and_ties_share():
    y, chances = churn(1000, 1)
    top = y[np.argsort(-chances)[:100]]
    expected = np.sum(top == "yes") / np.sum(y == "yes")
    assert assessed(y, chances).ranking.top_tenth_recall == pytest.approx(expected)
    assert np.interp(0.3, *gains_curve(y == "yes", np.zeros(1000))) == pytest.approx(0.3)


@pytest.mark.parametrize("copies", [1, 8])
def test_the_interval_of_the_auc_covers_the_truth_where_rows_are_copied(copies):
    y, chances = churn(200_000, 0, slope=2)
    auc, groups = metrics.roc_auc_score(y, chances), np.repeat(np.arange(400), copies)
    samples = [start + groups for start in range(0, 16_000, 400)]
    found = [
        measure_ranking(Truth(y[rows], groups), CLASSES, both(chances[rows]), "yes")
        for rows in samples
    ]
    assert np.mean([each.auc_low < auc < each.auc_high for each in found]) >= 0.92
    spread = np.std([each.auc for each in found])
    assert np.median([each.auc_high - each.auc_low for each in found]) < 10 * spread


def test_a_rare_class_that_is_ranked_well_needs_a_threshold():
    found = assessed(*churn(4000, 0))
    assert found.error.value >= found.error.constant_guess
    assert (found.verdict.beats_constant, found.verdict.needs_threshold) == ("clearly", True)
    assert not found.verdict.has_poor_probabilities


def test_noise_is_not_called_useful():
    random = np.random.default_rng(0)
    labels = [np.where(np.arange(200) < count, "yes", "no") for count in [1, 2, 6, 100] * 25]
    verdicts = [assessed(y, random.random(200)).verdict for y in labels]
    assert sum(verdict.beats_constant == "clearly" for verdict in verdicts) <= 2


def test_two_lucky_rows_and_one_lucky_group_prove_nothing():
    chances = np.linspace(0.4, 0.01, 300)
    two, thirty = (np.where(np.arange(300) < count, "yes", "no") for count in (2, 30))
    assert assessed(two, chances).ranking.auc_low < 0.5 < assessed(thirty, chances).ranking.auc_low
    assert assessed(thirty, chances, clusters=np.arange(300) // 30).ranking.auc_low < 0.5


def test_reweighted_probabilities_still_rank():
    y, chances = churn(4000, 0)
    verdict = assessed(y, 30 * chances / (30 * chances + 1 - chances)).verdict
    assert (verdict.beats_constant, verdict.has_poor_probabilities) == ("clearly", True)


def test_a_rule_is_judged_by_its_cost_and_not_by_its_error_rate():
    y, chances = churn(6000, 0)
    found = assessed(y, chances, DecisionRule.from_costs("yes", 30, 1))
    assert found.error.low > found.error.constant_guess
    verdict = found.verdict
    assert (verdict.beats_constant, verdict.saves_cost) == ("clearly", "clearly")
    assert (verdict.needs_threshold, found.missed_class) == (False, None)
    assert assessed(y, chances, DecisionRule("yes", 0.001, (1, 1))).verdict.saves_cost == "no"
