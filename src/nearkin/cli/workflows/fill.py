"""The steps of `fill`: choose the columns, fill their missing cells, and measure the error."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from nearkin._amounts import pluralize
from nearkin._exceptions import warn
from nearkin._typing import Floats, Positions
from nearkin.auto.fill.columns import FilledColumn, fill_columns
from nearkin.cli.inputs.column_roles import split_names
from nearkin.cli.output.fill_summary import ColumnReport, FillReport
from nearkin.cli.workflows.compared_table import (
    HOLDS_IDENTIFIERS,
    ID_NAME,
    SEPARATOR,
    ComparedTable,
    column_title,
)
from nearkin.cli.workflows.whole_table import WholeTable
from nearkin.io.messages import format_list, quote
from nearkin.io.parsing.cells import clean_text
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable
from nearkin.io.spelling.cells import ColumnSpeller
from nearkin.preprocessing import Table
from nearkin.preprocessing.extreme_detection import find_extremes

_MARKS_FEW_ROWS = 'it has one value among gaps, which may mean "no" (--only fills it)'


class Filler:
    """Fills the missing cells of a table."""

    def __init__(self, compared: ComparedTable, only: Sequence[str]) -> None:
        """`only` names the columns to fill. Without any, all are filled that can be."""
        whole = self.whole = compared.whole
        table, guessed = whole.table, set(whole.positions) - compared.declared
        # An id that repeats, such as a customer's, is no more to be guessed than a unique one.
        ids = [at for at in guessed if ID_NAME.search(table.names[at])]
        self.reasons = dict.fromkeys(ids, HOLDS_IDENTIFIERS) | compared.reasons
        self.positions = [at for at in whole.positions if at not in self.reasons]
        names = list(split_names(table, only))
        self.chosen = [table.find([name], "for --only")[0] for name in names]
        unasked = [at for at in self.positions if at not in self.chosen]
        self.reasons |= {at: _MARKS_FEW_ROWS for at in unasked if _marks_few_rows(whole, at)}
        self.chosen = self.chosen or [at for at in unasked if at not in self.reasons]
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
        data = whole.read(self.positions)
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
            (column_title(table, at), reason, clean_text(table.column(at), missing).null_count())
            for at, reason in sorted(self.reasons.items())
        ]


def _marks_few_rows(whole: WholeTable, position: int) -> bool:
    """Return whether a column is like a tick or a lone note, which a fill would put on all rows."""
    values = whole.column(position)
    return 2 * values.null_count() > len(values) and values.drop_nulls().n_unique() == 1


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
    return pl.Series("filled", [SEPARATOR.join(own) or None for own in names], dtype=pl.String)
