"""The sentences on a model's measures that the terminal and the HTML report share."""

from nearkin._amounts import pluralize
from nearkin.evaluation.decision import DecisionOutcome
from nearkin.evaluation.ranking import TOP_SHARE, Ranking
from nearkin.evaluation.verdict import MissedClass, Verdict

_GOOD_AUC = 0.7
_CONSTANT_DECISIONS = {"all": "flagging every row", "none": "flagging no row"}


def ranking_quality(ranking: Ranking) -> str:
    """Return the end of "The model ranks the rows ...", for one that clearly beats a guess."""
    return "well" if (ranking.auc or 0) >= _GOOD_AUC else "better than chance"


def ranked_class(ranking: Ranking) -> str:
    """Return the words for the class that the measures are of, which may be any one."""
    return "a class" if ranking.positive is None else f"the class {ranking.positive}"


def gains_sentence(ranking: Ranking) -> str | None:
    if ranking.top_tenth_recall is None:
        return None
    return (
        f"The top {TOP_SHARE:.0%} of rows by probability hold {ranking.top_tenth_recall:.0%} of "
        f"the class {ranking.positive}."
    )


def threshold_advice(ranking: Ranking) -> str:
    """Return how to get decisions from a model whose verdict is that it `needs_threshold`."""
    flags = "--threshold P or --costs MISS:FALSE_ALARM"
    if ranking.positive is None:
        flags = f"--positive CLASS and {flags}"
    return (
        "The error rate hides that, since it counts only the most probable class. To get decisions "
        f"from the ranking, fit with {flags}."
    )


def outcome_sentence(outcome: DecisionOutcome) -> str:
    found, label = outcome.true_positives, outcome.positive
    recall = _share("recall", outcome.recall, found, outcome.false_negatives)
    precision = _share("precision", outcome.precision, found, outcome.false_positives)
    alarms = pluralize(outcome.false_positives, "false alarm")
    return (
        f"At a threshold of {outcome.threshold:.3g} it finds {found:,} of the "
        f"{found + outcome.false_negatives:,} rows of the class {label}{recall}, with "
        f"{alarms}{precision}."
    )


def _share(name: str, share: float | None, n_right: int, n_wrong: int) -> str:
    """Return a share in brackets. With row weights, it is not that of the counts beside it."""
    if share is None:
        return ""
    is_of_counts = abs(share * (n_right + n_wrong) - n_right) < 1e-6
    return f" ({name} {share:.1%}{'' if is_of_counts else ' by weight'})"


def cost_sentence(outcome: DecisionOutcome) -> str | None:
    if outcome.mean_cost is None or outcome.constant_cost is None:
        return None
    return (
        f"The mean cost of a row is {format_amount(outcome.mean_cost)}, against "
        f"{format_amount(outcome.constant_cost)} for "
        f"{_CONSTANT_DECISIONS[str(outcome.constant_decision)]}."
    )


def cautions(verdict: Verdict, ranking: Ranking | None, missed: MissedClass | None) -> list[str]:
    """Return what a reader should know before relying on the model, beyond the verdict itself."""
    found = []
    if verdict.has_few_rows:
        found.append("With so few rows, the error is a rough figure.")
    if missed:
        found.append(
            f"The model misses most rows of the class {missed.label}: it found {missed.found:,} of "
            f"{missed.rows:,}."
        )
    if verdict.saves_cost in ("no", "perhaps"):
        costs = "cost" if verdict.saves_cost == "no" else "may cost"
        found.append(f"The decisions {costs} no less than deciding alike for every row.")
    if ranking and verdict.has_poor_probabilities:
        cause = "Class weights cause this, and so can a change in the shares of the classes."
        if count := ranking.zero_probability_rows:
            cause = f"They gave the true class no chance in {pluralize(count, 'row')}."
        found.append(
            "The probabilities have a higher log loss than the base rates, so use them to rank "
            f"rows, and do not read them as chances. {cause}"
        )
    return found


def format_amount(value: float, digits: int = 4) -> str:
    """Format an error or a cost with this many digits, or in whole units if that shows more."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"
