"""The steps of `fill`: choose the columns, fill their missing cells, and measure the error."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from nearkin._exceptions import warn
from nearkin._typing import Floats, Positions
from nearkin.auto.fill.columns import FilledColumn, fill_columns
from nearkin.cli.inputs.column_roles import split_names
from nearkin.cli.output.fill_summary import ColumnReport, FillReport
from nearkin.cli.workflows.whole_table import WholeTable
from nearkin.evaluation.leakage import is_identifier
from nearkin.io.messages import format_list, pluralize, quote
from nearkin.io.parsing.cells import clean_text
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable
from nearkin.io.spelling.cells import ColumnSpeller
from nearkin.preprocessing import Table, read_table
from nearkin.preprocessing.extreme_detection import find_extremes

_ID_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[dD]$")
_MIN_IDENTIFIERS = 3


class Filler:
    """Fills the missing cells of a table."""

    def __init__(self, whole: WholeTable, only: Sequence[str]) -> None:
        """`only` names the columns to fill. Without any, all are filled that can be."""
        self.whole, table = whole, whole.table
        self.reasons = _reasons_to_leave(whole)
        self.positions = [at for at in whole.positions if at not in self.reasons]
        names = list(split_names(table, only))
        self.chosen = [table.find([name], "for --only")[0] for name in names] or self.positions
        for position in self.chosen:
            if reason := self.reasons.get(position):
                problem = f"--only {quote(table.names[position])} cannot be filled, as {reason}."
                how = " To fill it anyway, give it to --categorical or --numeric."
                raise ValueError(problem + how if reason.startswith("it holds") else problem)
        if not self.positions:
            left = [table.names[at] for at in whole.positions]
            raise ValueError(
                f"{table.source} has no column of numbers, categories or dates to fill, but only "
                f"identifiers or text ({format_list(left)}). --categorical reads one as categories."
            )

    def fill(
        self, threads: int | None, report_progress: Callable[[float], None]
    ) -> tuple[RawTable, FillReport]:
        """Return the table to write, and what to say of it."""
        whole, table = self.whole, self.whole.table
        specs = [whole.features[at] for at in self.positions]
        data = read_table(whole.X[:, [whole.positions.index(at) for at in self.positions]])
        is_missing, values = np.isnan(data.values), self._without_far_values(data)
        wanted = [
            (column, np.flatnonzero(is_missing[:, column]))
            for column, position in enumerate(self.positions)
            if position in self.chosen and is_missing[:, column].any()
        ]
        is_category = np.array([spec.kind in ("category", "boolean") for spec in specs])
        results = fill_columns(values, is_category, wanted, threads, report_progress)

        X, reports = whole.X.clone(), []
        for (column, rows), result in zip(wanted, results, strict=True):
            spec, position, own = specs[column], self.positions[column], values[:, column]
            parsed = whole.values
            format_name = parsed.detected_formats.get(spec.name) or parsed.options.format_of(
                spec.kind
            )
            speller = ColumnSpeller(whole.table, position, spec.kind, own, format_name)
            cells = speller.spell(result.values)
            table = speller.put(table, rows, cells)
            if spec.kind == "number":  # typed formats get their numbers from X
                at = whole.positions.index(position)
                X.replace_column(at, X.to_series(at).clone().scatter(rows, cells.values))
            reports.append(_report(spec, own, result, speller))
        self._warn_of_weak_fills(reports, results)

        marks = _marks([(specs[column].name, rows) for column, rows in wanted], len(values))
        filled = replace(whole, table=table, values=replace(whole.values, frame=X))
        table = filled.with_columns([marks])
        return table, FillReport(reports, marks.count(), len(marks), table.names[-1], self._left())

    def _without_far_values(self, data: Table) -> Floats:
        """Return the values, with NaN for those that would mislead, such as -999 among ages."""
        table, values = self.whole.table, data.values.copy()
        for found in find_extremes(values, data.non_numeric_columns):
            rows = np.flatnonzero(found.matches(values[:, found.column]))
            position, row = self.positions[found.column], int(rows[0])
            cell = table.column(position)[row].strip()
            others = f" ({pluralize(len(rows) - 1, 'more cell')} like it)" if len(rows) > 1 else ""
            warn(
                f"{table.locate(position, row)}: {quote(cell)} lies far from the rest of the "
                f"column{others}, so it is left as it is, and nothing is filled from it. If it "
                f"stands for a missing value, use --missing={shlex.quote(cell)}."
            )
            values[rows, found.column] = np.nan
        return values

    def _warn_of_weak_fills(self, reports: list[ColumnReport], results: list[FilledColumn]) -> None:
        source, n_rows = self.whole.table.source, len(self.whole.X)
        if sparse := [each.spec.name for each in reports if 2 * each.n_filled > n_rows]:
            warn(
                f"{source}: most cells were missing in {format_list(sparse)}. If a gap there means "
                '"none", leave the column out with --ignore, or name the others with --only.'
            )
        if count := sum(result.n_typical for result in results):
            warn(
                f"{source}: {pluralize(count, 'cell')} got the median or commonest value of the "
                "column, since there was nothing to compare rows by."
            )

    def _left(self) -> list[tuple[str, str, int]]:
        """Return the name, the reason and the count of missing cells of each unused column."""
        table, missing = self.whole.table, self.whole.values.options.missing
        return [
            (_title(table, at), reason, clean_text(table.column(at), missing).null_count())
            for at, reason in sorted(self.reasons.items())
        ]


def _reasons_to_leave(whole: WholeTable) -> dict[int, str]:
    """Return, by position, why a column is neither filled nor used to fill others."""
    table, reasons = whole.table, {}
    declared = whole.roles.kinds_by_position(table)
    for position in range(len(table.names)):
        spec = whole.features.get(position)
        if spec is None:
            reason = whole.left_out[_title(table, position)]
            reasons[position] = f"it is given to {reason}" if reason.startswith("--") else reason
            continue
        known = whole.X.to_series(whole.positions.index(position)).drop_nulls()
        if known.is_empty():
            reasons[position] = "it has no values"
        elif spec.is_text or spec.kind == "vector":
            reasons[position] = "it holds free text" if spec.is_text else "it holds vectors"
        elif position not in declared and _holds_identifiers(known):
            reasons[position] = "it holds identifiers"
    return reasons


def _holds_identifiers(known: pl.Series) -> bool:
    """An id that repeats, such as a customer's, is no more to be guessed than a unique one."""
    if _ID_NAME.search(known.name):
        return True
    return len(known) >= _MIN_IDENTIFIERS and is_identifier(read_table(known.to_frame()), 0)


def _title(table: RawTable, position: int) -> str:
    return table.names[position] or f"(column {position + 1})"


def _report(
    spec: ColumnSpec, values: Floats, result: FilledColumn, speller: ColumnSpeller
) -> ColumnReport:
    """Return a column's errors on its hidden cells, with the guesses rounded as fills are."""
    truth, errors = values[result.hidden], None
    if len(truth):
        guesses = speller.spell(result.guesses).values, result.baseline
        is_amount = spec.kind in ("number", "date")
        ours, baseline = (np.abs(each - truth) if is_amount else each != truth for each in guesses)
        errors = float(np.mean(ours)), float(np.mean(baseline))
    return ColumnReport(spec, len(result.values), len(truth), errors)


def _marks(filled: list[tuple[str, Positions]], n_rows: int) -> pl.Series:
    """Return the column that names the filled cells of each row."""
    names: list[list[str]] = [[] for _ in range(n_rows)]
    for name, rows in filled:
        for row in rows.tolist():
            names[row].append(name)
    return pl.Series("filled", ["; ".join(own) or None for own in names], dtype=pl.String)
