"""A measured error in words. It comes as the `error` of a command's JSON."""

from collections.abc import Iterator
from typing import Any

_FEW_ROWS = 50
_HELD_OUT = {
    "random": "held-out rows",
    "groups": "rows of held-out groups",
    "time": "later rows",
    "validation": "rows of the validation table",
}


def error_facts(error: dict[str, Any]) -> Iterator[tuple[str, str]]:
    is_classification = error["measure"] != "rmse"
    yield "Error", error_in_words(error, _HELD_OUT[error["held_out_by"]])
    yield "Training", f"{amount(error, 'training')} on the model's own rows, which flatters it"
    guess = "the commonest class" if is_classification else "the mean"
    yield "Baseline", f"{amount(error, 'constant_guess')}, guessing {guess}"
    if error["linear_model"] is not None:
        linear = "logistic regression" if is_classification else "ridge regression"
        yield "Linear", f"{amount(error, 'linear_model')}, by {linear}"
    if error["value"] >= error["constant_guess"]:
        yield "Caution", "The model does no better than that constant guess."
    elif error["linear_model"] is not None and error["linear_model"] < error["low"]:
        yield "Caution", "The linear model does clearly better on this table."
    if error["test_rows"] < _FEW_ROWS:
        yield "Caution", "With so few rows, the error is a rough figure."


def error_in_words(error: dict[str, Any], rows: str) -> str:
    ends = " to ".join(amount(error, end).removesuffix(" wrong") for end in ("low", "high"))
    interval = f"{error['level']:.0%} confidence interval {ends}"
    if error["measure"] == "rmse":
        basis = f"root mean square, on {error['test_rows']:,} {rows}"
    else:
        basis = f"{round(error['value'] * error['test_rows']):,} of {error['test_rows']:,} {rows}"
    return f"{amount(error, 'value')} ({basis}); {interval}"


def amount(error: dict[str, Any], key: str) -> str:
    value = error[key]
    if error["measure"] != "rmse":
        return f"{value:.1%} wrong"
    return f"{value:,.0f}" if 1e3 <= value < 1e15 else f"{value:.4g}"
