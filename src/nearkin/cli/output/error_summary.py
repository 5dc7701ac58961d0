"""A model's held-out measures in words, for the summaries of `fit`, `evaluate` and `info`."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from nearkin.cli.output.terminal import Summary
from nearkin.evaluation import wording
from nearkin.evaluation.decision import DecisionOutcome
from nearkin.evaluation.measures import LEVEL, HeldOutError, Record
from nearkin.evaluation.ranking import Ranking
from nearkin.evaluation.verdict import MissedClass, Verdict

R = TypeVar("R", bound=Record)

_COSTS = ("miss_cost", "false_alarm_cost")
_MEASURES = ("error", "ranking", "decision", "decision_outcome", "missed_class")
_TESTED_ROWS = {
    None: "rows",
    "random": "held-out rows",
    "groups": "rows of held-out groups",
    "time": "later rows",
    "validation": "rows of the validation table",
}


def measures_in(notes: Mapping[str, Any]) -> Summary:
    """Return the JSON keys on held-out rows that all three commands have."""
    return {key: notes.get(key) for key in _MEASURES}


def error_facts(summary: Summary) -> Iterator[tuple[str, str]]:
    """Yield labelled lines on what `fit` measured, and on its baselines."""
    error = HeldOutError.from_dict(summary["error"])
    guess, linear = (
        ("the commonest class", "logistic") if error.is_classification else ("the mean", "ridge")
    )
    yield "Error", error_in_words(error)
    if error.training is not None:
        training = format_error(error, error.training)
        yield "Training", f"{training} on the training rows, which is optimistic"
    yield "Baseline", f"{format_error(error, error.constant_guess)}, guessing {guess}"
    if error.linear_model is not None:
        yield "Linear", f"{format_error(error, error.linear_model)}, by {linear} regression"
    yield from probability_facts(summary)
    yield from verdict_facts(summary)


def probability_facts(summary: Summary) -> Iterator[tuple[str, str]]:
    """Yield labelled lines on the probabilities, and on the decisions that a rule made of them."""
    if ranking := _read(Ranking, summary["ranking"]):
        yield from _ranking_facts(ranking)
    if outcome := _read(DecisionOutcome, summary["decision_outcome"]):
        yield "Decisions", wording.outcome_sentence(outcome)
        if cost := wording.cost_sentence(outcome):
            miss, false_alarm = (summary["decision"][key] for key in _COSTS)
            yield "Cost", f"A miss costs {miss:g}, and a false alarm {false_alarm:g}. {cost}"


def _ranking_facts(ranking: Ranking) -> Iterator[tuple[str, str]]:
    if ranking.auc is None:
        needed = "two classes" if ranking.positive is None else f"{ranking.positive} and of others"
        yield "AUC", f"not defined, since it needs rows of {needed}"
    else:
        of = ", the mean over the classes"
        if ranking.positive is not None:
            of = f" for the class {ranking.positive}"
        interval = (
            f"{LEVEL:.0%} confidence interval {ranking.auc_low:.3f} to {ranking.auc_high:.3f}"
        )
        others = f"a guess gets {ranking.baseline_auc:.3g}"
        if ranking.linear_model_auc is not None:
            others += f", and logistic regression {ranking.linear_model_auc:.3f}"
        yield "AUC", f"{ranking.auc:.3f}{of} ({interval}); {others}"
        precision = f"{ranking.average_precision:.3f} (average precision)"
        yield "AP", f"{precision}; a guess gets {ranking.base_rate:.3g}"
    guess = f"guessing the base rates gets {ranking.baseline_log_loss:.4f}"
    yield "Log loss", f"{ranking.log_loss:.4f}; {guess}"
    if gains := wording.gains_sentence(ranking):
        yield "Gains", gains


def verdict_facts(summary: Summary) -> Iterator[tuple[str, str]]:
    """Yield what the measures say, where the figures by themselves could mislead."""
    ranking = _read(Ranking, summary["ranking"])
    outcome = _read(DecisionOutcome, summary["decision_outcome"])
    error = HeldOutError.from_dict(summary["error"])
    verdict = Verdict.of(error, ranking, outcome)
    if verdict.beats_constant != "clearly":
        does = "does" if verdict.beats_constant == "no" else "may do"
        yield "Caution", f"The model {does} no better than a constant guess."
    elif ranking and ranking.auc is not None and verdict.judged_by == "ranking":
        advice = f" {wording.threshold_advice(ranking)}" if verdict.needs_threshold else ""
        if outcome and error.value > error.constant_guess:
            advice = " With a threshold, the error rate is not the measure to go by."
        yield "Verdict", f"The model ranks the rows {wording.ranking_quality(ranking)}.{advice}"
    if verdict.beats_constant != "no" and verdict.linear_model_is == "better":
        does = "ranks" if verdict.judged_by == "ranking" else "does"
        yield "Caution", f"The linear model {does} clearly better on this table."
    missed = _read(MissedClass, summary["missed_class"])
    yield from (("Caution", text) for text in wording.cautions(verdict, ranking, missed))


def _read(record: type[R], values: Mapping[str, Any] | None) -> R | None:
    return record.from_dict(values) if values else None


def error_in_words(error: HeldOutError) -> str:
    """Return the error, the rows on which it was measured, and its confidence interval."""
    low, high = (format_error(error, end).removesuffix(" wrong") for end in (error.low, error.high))
    basis = "root mean square, on"
    if error.weighted:
        basis = "by weight, of" if error.is_classification else f"weighted {basis}"
    elif error.is_classification:
        basis = f"{round(error.value * error.test_rows):,} of"
    basis += f" {error.test_rows:,} {_TESTED_ROWS[error.held_out_by]}"
    return (
        f"{format_error(error, error.value)} ({basis}); "
        f"{error.level:.0%} confidence interval {low} to {high}"
    )


def format_error(error: HeldOutError, value: float) -> str:
    """Format a value that is in the same units as `error`."""
    return f"{value:.1%} wrong" if error.is_classification else wording.format_amount(value)
