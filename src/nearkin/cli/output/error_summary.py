"""A measured error in words, for the summaries of `fit`, `evaluate` and `info`."""

from collections.abc import Iterator

from nearkin.evaluation.measures import HeldOutError
from nearkin.evaluation.verdict import Verdict

NO_BETTER_THAN_CONSTANT = "The model does no better than that constant guess."
_TESTED_ROWS = {
    None: "rows",
    "random": "held-out rows",
    "groups": "rows of held-out groups",
    "time": "later rows",
    "validation": "rows of the validation table",
}


def error_facts(error: HeldOutError) -> Iterator[tuple[str, str]]:
    """Yield labelled lines on the error that `fit` measured, and on its baselines."""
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
    verdict = Verdict.of(error)
    if verdict.beats_constant == "no":
        yield "Caution", NO_BETTER_THAN_CONSTANT
    elif verdict.linear_model_is == "better":
        yield "Caution", "The linear model does clearly better on this table."
    if verdict.has_few_rows:
        yield "Caution", "With so few rows, the error is a rough figure."


def error_in_words(error: HeldOutError) -> str:
    """Return the error, the rows on which it was measured, and its confidence interval."""
    low, high = (format_error(error, end).removesuffix(" wrong") for end in (error.low, error.high))
    basis = "root mean square, on"
    if error.is_classification:
        basis = f"{round(error.value * error.test_rows):,} of"
    basis += f" {error.test_rows:,} {_TESTED_ROWS[error.held_out_by]}"
    return (
        f"{format_error(error, error.value)} ({basis}); "
        f"{error.level:.0%} confidence interval {low} to {high}"
    )


def format_error(error: HeldOutError, value: float) -> str:
    """Format a value that is in the same units as `error`."""
    if error.is_classification:
        return f"{value:.1%} wrong"
    return f"{value:,.0f}" if 1e3 <= value < 1e15 else f"{value:.4g}"
