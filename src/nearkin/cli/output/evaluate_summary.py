"""The summary of `evaluate` as text."""

from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from nearkin.cli.output.error_summary import NO_BETTER_THAN_CONSTANT, error_in_words, format_error
from nearkin.cli.output.terminal import Summary, facts, plain_table, printable
from nearkin.evaluation.measures import HeldOutError
from nearkin.evaluation.verdict import Verdict
from nearkin.io.messages import pluralize

_MAX_CLASSES_SHOWN = 30


def render(summary: Summary) -> Iterator[RenderableType]:
    yield printable(
        f"Read {pluralize(summary['error']['test_rows'], 'row')} of {summary['table']}."
    )
    yield ""
    yield facts(_facts(summary))
    if summary["confusion"]:
        yield ""
        yield _class_table(summary["confusion"])


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    error = HeldOutError.from_dict(summary["error"])
    yield "Target", summary["target"]
    yield "Error", error_in_words(error)
    if not error.is_classification:
        yield "MAE", f"{format_error(error, summary['mean_absolute_error'])} (mean absolute error)"
    guess = "commonest class" if error.is_classification else "mean"
    yield "Baseline", f"{format_error(error, error.constant_guess)}, guessing this table's {guess}"
    if intervals := summary["intervals"]:
        kind = "sets" if error.is_classification else "intervals"
        covered = f"contain the true value for {intervals['coverage']:.1%} of the rows"
        yield "Coverage", f"{intervals['level']:.0%} {kind} {covered}"
    if Verdict.of(error).beats_constant == "no":
        yield "Caution", NO_BETTER_THAN_CONSTANT


def _class_table(confusion: dict[str, dict[str, int]]) -> Table:
    """Return a table of the mistakes in each class, with the worst class first."""
    table = plain_table(
        "Class", "Rows", "Wrong", "Most often predicted as", numeric=("Rows", "Wrong")
    )
    mistakes = {
        actual: Counter({other: count for other, count in counts.items() if other != actual})
        for actual, counts in confusion.items()
    }
    worst_first = sorted(confusion, key=lambda actual: -mistakes[actual].total())
    for actual in worst_first[:_MAX_CLASSES_SHOWN]:
        others = ", ".join(
            f"{other} ({count:,})" for other, count in mistakes[actual].most_common(3)
        )
        counts = sum(confusion[actual].values()), mistakes[actual].total()
        table.add_row(printable(actual), *(f"{count:,}" for count in counts), printable(others))
    if rest := worst_first[_MAX_CLASSES_SHOWN:]:
        table.add_row(f"{len(rest):,} more", "", "", "--json lists them all")
    return table
