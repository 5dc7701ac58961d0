"""The errors in plain words."""

from typing import NamedTuple

import numpy as np

from nearkin.plot.style import amount
from nearkin.report.findings import Findings

_FEW_ROWS = 50
_FEW_OF_A_CLASS = 5
_ROWS_JUDGED = {
    "random": "rows that it had not seen",
    "groups": "rows from groups that it had not seen",
    "time": "rows later than those that it had seen",
    "validation": "rows of the validation table",
}


class Verdict(NamedTuple):
    is_useful: bool
    headline: str
    sentences: list[str]
    cautions: list[str]


class ErrorBar(NamedTuple):
    name: str
    remark: str
    error: str
    width: float  # in percent


def verdict(findings: Findings) -> Verdict:
    errors, count, target = findings.errors, len(findings.held), findings.target
    error, low, high, guess = (
        _shown(findings, value)
        for value in (errors.model, errors.low, errors.high, errors.constant_guess)
    )
    tested = f"Tested on {count:,} {_ROWS_JUDGED[findings.held_out_by]}"
    expected = (
        f"On new rows like these, expect an error of {low} to {high} "
        f"({errors.level:.0%} confidence)."
    )
    if findings.is_classification:
        wrong = np.count_nonzero(findings.predictions != findings.truth)
        headline = f"The model gets {target} right in {_percent(1 - errors.model)} of rows."
        sentences = [
            f"{tested}, it got {wrong:,} wrong, which is {error}. {expected}",
            f"Always guessing the commonest class gets {guess} wrong.",
        ]
    else:
        half = amount(float(np.median(np.abs(findings.predictions - findings.truth))))
        headline = f"The model predicts {target} with a typical error of {error}{_unit(findings)}."
        sentences = [
            f"{tested}, half of its predictions were within {half} of the truth.",
            f"The typical error is the root mean square, which large misses raise. {expected}",
            f"Always guessing the mean has an error of {guess}.",
        ]
    if errors.model >= errors.constant_guess:
        headline = f"The model predicts {target} no better than a constant guess."
    elif errors.high >= errors.constant_guess:
        headline = f"The model may predict {target} no better than a constant guess."
    if errors.linear_model is not None:
        standing = "not clearly better or worse"
        if not errors.low <= errors.linear_model <= errors.high:
            standing = (
                "worse" if errors.linear_model > errors.high else "better: consider using one"
            )
        linear = _shown(findings, errors.linear_model)
        sentences[-1] += f" A simple linear model, at {linear}, is {standing}."
    return Verdict(errors.high < errors.constant_guess, headline, sentences, _cautions(findings))


def _cautions(findings: Findings) -> list[str]:
    cautions = []
    if len(findings.held) < _FEW_ROWS:
        cautions.append("With so few rows, the error is a rough figure.")
    if findings.is_classification:
        classes, labels, counts = np.unique(findings.truth, return_inverse=True, return_counts=True)
        found = np.bincount(labels, findings.predictions == findings.truth)
        shares = np.where(counts >= _FEW_OF_A_CLASS, found / counts, 1)
        if shares[worst := shares.argmin()] < 0.5:
            cautions.append(
                f"The model misses most rows of the class {classes[worst]}: it found "
                f"{found[worst]:,.0f} of {counts[worst]:,}."
            )
    return [*cautions, *dict.fromkeys(findings.warnings)]


def bars(findings: Findings) -> list[ErrorBar]:
    errors = findings.errors
    guess, linear = (
        ("the commonest class", "logistic") if findings.is_classification else ("the mean", "ridge")
    )
    interval = f"{_shown(findings, errors.low)} to {_shown(findings, errors.high)}"
    lines = [
        ("This model", f"likely {interval}", errors.model),
        ("A linear model", f"{linear} regression", errors.linear_model),
        ("A constant guess", guess, errors.constant_guess),
        ("This model on its own rows", "flattering", errors.training),
    ]
    longest = max(error or 0 for *_, error in lines) or 1
    return [
        ErrorBar(name, remark, _shown(findings, error), round(100 * error / longest, 1))
        for name, remark, error in lines
        if error is not None
    ]


def _unit(findings: Findings) -> str:
    """An error of 5% would be taken for a share of the truth."""
    return " percentage points" if findings.unit == "%" else f" {findings.unit}".rstrip()


def _shown(findings: Findings, error: float) -> str:
    return _percent(error) if findings.is_classification else amount(error)


def _percent(share: float) -> str:
    """Never rounded to none or all."""
    return f"{share:.3%}" if 0 < min(share, 1 - share) < 0.001 else f"{share:.1%}"
