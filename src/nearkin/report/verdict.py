"""The verdict on a model in plain words, and the bars that compare its error with baselines."""

from typing import NamedTuple

import numpy as np

from nearkin.evaluation import wording
from nearkin.evaluation.verdict import Verdict, most_missed_class
from nearkin.plot.style import format_number
from nearkin.report.findings import Findings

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
    errors, target, verdict = findings.error, findings.target, Verdict.of(findings.error)
    error, low, high, guess = (
        _format_error(findings, value)
        for value in (errors.value, errors.low, errors.high, errors.constant_guess)
    )
    tested = f"Tested on {errors.test_rows:,} {_TESTED_ROWS[errors.held_out_by]}"
    expected = (
        f"On new rows like these, expect an error of {low} to {high} "
        f"({errors.level:.0%} confidence)."
    )
    if findings.is_classification:
        wrong = np.count_nonzero(findings.predictions != findings.truth)
        headline = f"The model gets {target} right in {_percent(1 - errors.value)} of rows."
        sentences = [
            f"{tested}, it got {wrong:,} wrong, which is {error}. {expected}",
            f"Always guessing the commonest class gets {guess} wrong.",
        ]
    else:
        median = format_number(float(np.median(np.abs(findings.predictions - findings.truth))))
        headline = f"The model predicts {target} with a typical error of {error}{_unit(findings)}."
        sentences = [
            f"{tested}, half of its predictions were within {median} of the true value.",
            f"The typical error is the root mean square, which large errors raise. {expected}",
            f"Always guessing the mean has an error of {guess}.",
        ]
    if verdict.beats_constant != "clearly":
        predicts = "predicts" if verdict.beats_constant == "no" else "may predict"
        headline = f"The model {predicts} {target} no better than a constant guess."
    if verdict.linear_model_is and errors.linear_model is not None:
        linear, standing = _format_error(findings, errors.linear_model), verdict.linear_model_is
        sentences[-1] += f" A simple linear model, at {linear}, is {_LINEAR_MODEL_IS[standing]}."

    missed = None
    if findings.is_classification:
        missed = most_missed_class(findings.truth, findings.predictions)
    cautions = wording.cautions(verdict, None, missed)
    cautions += dict.fromkeys(findings.warnings)
    return VerdictText(verdict.beats_constant == "clearly", headline, sentences, cautions)


def error_bars(findings: Findings) -> list[ErrorBar]:
    errors = findings.error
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
    return _percent(error) if findings.is_classification else format_number(error)


def _percent(share: float) -> str:
    """Format a share, with more digits where it would round to 0% or 100%."""
    return f"{share:.3%}" if 0 < min(share, 1 - share) < 0.001 else f"{share:.1%}"
