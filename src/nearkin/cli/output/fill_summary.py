"""What `fill` says: how many cells it filled, and how well it does on cells that it hid."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.console import RenderableType

from nearkin._amounts import AmountStyle, pluralize
from nearkin.cli.output.terminal import plain_table, printable
from nearkin.io.messages import quote
from nearkin.io.parsing.infer import ColumnSpec

_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_CLEARLY_WORSE = 1.1  # a smaller ratio of two errors is often chance


class ColumnReport(NamedTuple):
    """The fill of one column."""

    spec: ColumnSpec
    n_filled: int
    n_hidden: int
    errors: tuple[float, float] | None  # of the fill, and of the median or commonest value


class FillReport(NamedTuple):
    """The fill of a table."""

    columns: list[ColumnReport]
    n_changed_rows: int
    n_rows: int
    marks_name: str
    left: list[tuple[str, str, int]]  # an unused column's name, the reason, and its missing cells


def render_fill(report: FillReport) -> Iterator[RenderableType]:
    if not report.columns:
        yield "There is no missing cell to fill."
    else:
        cells = pluralize(sum(each.n_filled for each in report.columns), "cell")
        yield printable(
            f"Filled {cells} in {report.n_changed_rows:,} of {pluralize(report.n_rows, 'row')}. "
            f"The column {quote(report.marks_name)} names them."
        )
        numeric = ("Filled", "Hidden", "Error", "Median or commonest")
        table = plain_table("Column", *numeric, "", numeric=numeric)
        for each in report.columns:
            counts = f"{each.n_filled:,}", f"{each.n_hidden:,}"
            table.add_row(*map(printable, (each.spec.name, *counts, *_errors(each))))
        yield from ("", table, "")
        yield "The errors are means over known cells that were hidden, and then filled."
    for name, reason, n_missing in report.left:
        gaps = f" It still lacks {pluralize(n_missing, 'value')}." if n_missing else ""
        yield printable(f"Column {quote(name)} is neither filled nor used, as {reason}.{gaps}")


def _errors(column: ColumnReport) -> tuple[str, str, str]:
    """Return the two errors in the column's own units, and a remark."""
    if column.errors is None:
        return "", "", "too few known cells to tell"
    errors, kind, unit = column.errors, column.spec.kind, column.spec.unit
    if kind == "date":
        unit = next((name for name, size in _SECONDS.items() if errors[1] >= 2 * size), "seconds")
        errors = errors[0] / _SECONDS[unit], errors[1] / _SECONDS[unit]
    if kind in ("number", "date"):
        ours, baseline = map(AmountStyle.for_values([errors[1]], unit).text, errors)
    else:
        ours, baseline = (f"{error:.1%} wrong" for error in errors)
    return ours, baseline, _remark(*errors)


def _remark(error: float, baseline: float) -> str:
    if error > _CLEARLY_WORSE * baseline:
        return "worse"
    return "no better" if error >= baseline and error else ""
