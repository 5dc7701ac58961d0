"""The summary of `evaluate` as text."""

import math
from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from nearkin._amounts import pluralize
from nearkin.cli.output.error_summary import (
    error_in_words,
    format_error,
    probability_facts,
    verdict_facts,
)
from nearkin.cli.output.terminal import Summary, facts, plain_table, printable
from nearkin.evaluation.measures import HeldOutError

_MAX_CLASSES_SHOWN = 30
_COVERAGE_SLACK = 0.1


def render(summary: Summary) -> Iterator[RenderableType]:
    yield printable(
        f"Read {pluralize(summary['error']['test_rows'], 'row')} of {summary['table']}."
    )
    yield ""
    yield facts(_facts(summary))
    if summary["confusion"]:
        yield ""
        yield _class_table(summary["confusion"], summary["intervals"])


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    error = HeldOutError.from_dict(summary["error"])
    yield "Target", summary["target"]
    yield "Error", error_in_words(error)
    if not error.is_classification:
        yield "MAE", f"{format_error(error, summary['mean_absolute_error'])} (mean absolute error)"
    guess = "commonest class" if error.is_classification else "mean"
    yield "Baseline", f"{format_error(error, error.constant_guess)}, guessing this table's {guess}"
    yield from probability_facts(summary)
    if intervals := summary["intervals"]:
        yield "Coverage", _coverage_in_words(intervals)
        if (label := _least_covered(summary)) is not None:
            share = intervals["by_class"][label]
            advice = "" if intervals["per_class"] else " --per-class covers each class."
            yield "Caution", f"The sets hold the class {label} in {share:.1%} of its rows.{advice}"
    yield from verdict_facts(summary)


def _coverage_in_words(intervals: Summary) -> str:
    level, covered = f"{100 * intervals['level']:g}%", f"{intervals['coverage']:.1%} of the rows"
    if "by_class" not in intervals:
        return f"{level} intervals contain the true value for {covered}"
    sets = "sets for each class" if intervals["per_class"] else "sets"
    size = f"{intervals['mean_set_size']:.2f} classes on average"
    return f"{level} {sets} contain the true value for {covered}, and hold {size}"


def _least_covered(summary: Summary) -> str | None:
    """Return the least covered class, among those whose coverage is clearly short of the level."""
    level, by_class = summary["intervals"]["level"], summary["intervals"].get("by_class", {})

    def is_short(label: str) -> bool:
        n_rows = sum(summary["confusion"][label].values())
        margin = max(_COVERAGE_SLACK, 3 * math.sqrt(level * (1 - level) / n_rows))
        return bool(by_class[label] < level - margin)

    return min(filter(is_short, by_class), key=by_class.__getitem__, default=None)


def _class_table(confusion: dict[str, dict[str, int]], intervals: Summary | None) -> Table:
    """Return a table of the mistakes and the coverage in each class, with the worst class first."""
    numeric = ("Rows", "Wrong", "Covered") if intervals else ("Rows", "Wrong")
    table = plain_table("Class", *numeric, "Most often predicted as", numeric=numeric)
    mistakes = {
        actual: Counter({other: count for other, count in counts.items() if other != actual})
        for actual, counts in confusion.items()
    }
    worst_first = sorted(confusion, key=lambda actual: -mistakes[actual].total())
    for actual in worst_first[:_MAX_CLASSES_SHOWN]:
        others = ", ".join(
            f"{other} ({count:,})" for other, count in mistakes[actual].most_common(3)
        )
        figures = [f"{sum(confusion[actual].values()):,}", f"{mistakes[actual].total():,}"]
        figures += [f"{intervals['by_class'][actual]:.1%}"] if intervals else []
        table.add_row(printable(actual), *figures, printable(others))
    if rest := worst_first[_MAX_CLASSES_SHOWN:]:
        table.add_row(f"{len(rest):,} more", *[""] * len(numeric), "--json lists them all")
    return table
