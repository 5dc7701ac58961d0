"""The verdict on a model in plain words, and the bars that compare its error with baselines."""

from typing import NamedTuple

import numpy as np

from nearkin.evaluation import wording
from nearkin.evaluation.measures import HeldOutError
from nearkin.evaluation.ranking import Ranking
from nearkin.evaluation.verdict import Verdict
from nearkin.report.findings import Findings

_MAX_OUTSIZED = 8  # as many as the page lists
_UNCOMMON = 0.3  # as a share of the rows
_LINEAR_MODEL_IS = {
    "better": "better: consider using one",
    "similar": "not clearly better or worse",
    "worse": "worse",
}
_TESTED_ROWS: dict[str | None, str] = {
    "random": "rows that it had not seen",
    "groups": "rows from groups that it had not seen",
    "time": "rows later than those that it had seen",
    "validation": "rows of the validation table",
}


class VerdictText(NamedTuple):
    """The opening of the report."""

    is_useful: bool
    headline: str
    sentences: list[str]
    cautions: list[str]


class ErrorBar(NamedTuple):
    """One bar in the chart of the model's and the baselines' errors."""

    name: str
    remark: str
    error: str
    width: float  # in percent


def verdict_text(findings: Findings) -> VerdictText:
    found, verdict = findings.assessment, findings.assessment.verdict
    say = _by_ranking if verdict.judged_by == "ranking" else _by_error
    headline, *sentences = say(findings, verdict)
    if verdict.beats_constant != "clearly":
        predicts = "predicts" if verdict.beats_constant == "no" else "may predict"
        headline = f"The model {predicts} {findings.target} no better than a constant guess."
    if found.outcome:
        decisions = wording.outcome_sentence(found.outcome), wording.cost_sentence(found.outcome)
        sentences.append(" ".join(filter(None, decisions)))
    elif verdict.needs_threshold:
        sentences.append(
            "Use it to put rows in order. Taking the likeliest class is wrong about as often as a "
            "constant guess. To turn the chances into decisions, set a threshold, or the costs of "
            "a miss and of a false alarm."
        )
    if found.error.weighted:
        sentences.append("Rows count by their weights, except where a number of rows is given.")
    cautions = wording.cautions(verdict, found.ranking, found.missed_class)
    cautions += [*_outsized_errors(findings), *dict.fromkeys(findings.warnings)]
    return VerdictText(verdict.beats_constant == "clearly", headline, sentences, cautions)


def _by_error(findings: Findings, verdict: Verdict) -> list[str]:
    """Return the headline and the sentences under it, for a model that is judged by its error."""
    errors, predictions = findings.assessment.error, findings.assessment.predictions
    error, low, high, guess = (
        _format_error(findings, value)
        for value in (errors.value, errors.low, errors.high, errors.constant_guess)
    )
    target, tested = findings.target, _tested(errors)
    expected = (
        f"On new rows like these, expect an error of {low} to {high} "
        f"({errors.level:.0%} confidence)."
    )
    linear = _linear_model(verdict, _format_error(findings, errors.linear_model or 0))
    if findings.is_classification:
        wrong = np.count_nonzero(predictions != findings.truth)
        return [
            f"The model gets {target} right in {_percent(1 - errors.value)} of rows.",
            f"{tested}, it got {wrong:,} wrong, which is {error}. {expected}",
            f"Always guessing the commonest class gets {guess} wrong.{linear}",
            *_gains(findings.assessment.ranking),
        ]
    median = wording.format_amount(float(np.median(np.abs(predictions - findings.truth))))
    return [
        f"The model predicts {target} with a typical error of {error}{_unit(findings)}.",
        f"{tested}, half of its predictions were within {median} of the true value.",
        f"The typical error is the root mean square, which large errors raise. {expected}",
        f"Always guessing the mean has an error of {guess}.{linear}",
    ]


def _by_ranking(findings: Findings, verdict: Verdict) -> list[str]:
    """Return the headline and the sentences under it, for one that is judged by its ranking."""
    errors, ranking = findings.assessment.error, findings.assessment.ranking
    assert ranking is not None
    chance = f"the chance that {findings.target} is {ranking.positive}"
    if ranking.positive is None:
        chance = f"the chance of each class of {findings.target}"
    headline = f"The model ranks rows {wording.ranking_quality(ranking)} by {chance}."
    if ranking.auc is None:
        return [headline, f"{_tested(errors)}, which lack one side of the decision."]
    linear = _linear_model(verdict, f"{ranking.linear_model_auc or 0:.2f}")
    return [
        headline,
        *_gains(ranking),
        f"{_tested(errors)}, its AUC is {ranking.auc:.2f}, where a blind guess has "
        f"{ranking.baseline_auc:.2f} and a perfect order 1. On new rows like these, expect "
        f"{ranking.auc_low:.2f} to {ranking.auc_high:.2f} ({errors.level:.0%} confidence).{linear}",
    ]


def _gains(ranking: Ranking | None) -> list[str]:
    """Return what the top of the list holds, if one class is looked for and it is uncommon."""
    gains = ranking and wording.gains_sentence(ranking)
    if not ranking or not gains or (ranking.base_rate or 0) > _UNCOMMON:
        return []
    return [f"{gains} That class makes up {ranking.base_rate:.1%} of all rows."]


def _outsized_errors(findings: Findings) -> list[str]:
    """Return a caution if a few rows hold most of the squared error, and so sway every figure."""
    found = findings.assessment
    if findings.is_classification or not found.error.value:
        return []
    weights = findings.weights
    squares = weights * ((found.predictions - findings.truth) / found.error.value) ** 2
    order = np.argsort(-squares, kind="stable")
    count = 1 + int(np.searchsorted(squares[order].cumsum(), squares.sum() / 2))
    if count > min(_MAX_OUTSIZED, len(order) // 100):
        return []
    rest = order[count:]
    error = found.error.value * np.sqrt(squares[rest].sum() / weights[rest].sum())
    rows, them = ("One row accounts", "it") if count == 1 else (f"{count} rows account", "them")
    amount = wording.format_amount(error)
    return [
        f"{rows} for most of the error, which would be {amount} without {them}. "
        "So the verdict, and which columns count, are uncertain. See the worst-predicted rows."
    ]


def _tested(errors: HeldOutError) -> str:
    return f"Tested on {errors.test_rows:,} {_TESTED_ROWS[errors.held_out_by]}"


def _linear_model(verdict: Verdict, figure: str) -> str:
    """Return a sentence to append on the linear model, or nothing if there is none."""
    if verdict.linear_model_is is None:
        return ""
    return f" A simple linear model, at {figure}, is {_LINEAR_MODEL_IS[verdict.linear_model_is]}."


def error_bars(findings: Findings) -> list[ErrorBar]:
    errors = findings.assessment.error
    guess = "the commonest class" if findings.is_classification else "the mean"
    linear = "logistic" if findings.is_classification else "ridge"
    interval = f"{_format_error(findings, errors.low)} to {_format_error(findings, errors.high)}"
    lines = [
        ("This model", f"likely {interval}", errors.value),
        ("A linear model", f"{linear} regression", errors.linear_model),
        ("A constant guess", guess, errors.constant_guess),
        ("This model on its training rows", "optimistic", errors.training),
    ]
    longest = max(error or 0 for *_, error in lines) or 1
    return [
        ErrorBar(name, remark, _format_error(findings, error), round(100 * error / longest, 1))
        for name, remark, error in lines
        if error is not None
    ]


def _unit(findings: Findings) -> str:
    """Return the unit of an error. One of "5%" would be mistaken for a relative error."""
    return " percentage points" if findings.unit == "%" else f" {findings.unit}".rstrip()


def _format_error(findings: Findings, error: float) -> str:
    return _percent(error) if findings.is_classification else wording.format_amount(error)


def _percent(share: float) -> str:
    """Format a share, with more digits where it would round to 0% or 100%."""
    return f"{share:.3%}" if 0 < min(share, 1 - share) < 0.001 else f"{share:.1%}"
