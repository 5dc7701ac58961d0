"""The steps of `predict`: read a table's rows a batch at a time, and add predictions."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import polars as pl

from nearkin._amounts import AmountStyle
from nearkin._jit.threads import chunk_slices
from nearkin._typing import Floats
from nearkin.cli.inputs.far_values import FarValueCounter
from nearkin.cli.inputs.model_metadata import fitted_rule
from nearkin.cli.inputs.query_table import QueryReader, query_names
from nearkin.cli.output.added_columns import with_added_columns, with_plain_numbers
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.workflows import comparable_columns
from nearkin.cli.workflows.batches import map_batches
from nearkin.cli.workflows.comparables import ComparableFinder, Found, target_style
from nearkin.cli.workflows.prediction_columns import PredictOptions, new_columns
from nearkin.io.parsing.convert import ParseOptions
from nearkin.io.raw_table import RawTable, Sheet
from nearkin.io.write import Format
from nearkin.preprocessing.extreme_warnings import already_checked

_COMPARABLES_ON_CARDS = 5  # unless --comparables says otherwise
_AMOUNTS = ("prediction", "prediction_low", "prediction_high", "comparables_adjusted_mean")


class Predictor:
    """Adds the columns that the flags ask for to each batch of a table."""

    def __init__(
        self,
        model: Any,
        notes: dict[str, Any],
        training: Floats | None,
        longitudes: dict[int, float],
        parsing: ParseOptions,
        request: PredictOptions,
        output_format: Format,
    ) -> None:
        """`training` holds rows with the ranges of the training table, if it has any."""
        self.model, self.request, self.format = model, request, output_format
        self.rule = fitted_rule(notes)
        self.amounts = target_style(model, notes)
        self.reader = QueryReader(model, notes, parsing)
        skips_fill_values = getattr(model, "_ranges", None) is not None
        self.far = FarValueCounter(self.reader.columns, training, skips_fill_values, longitudes)
        self.finder = self.page = None
        if request.comparables or request.has_report:
            n = request.comparables or _COMPARABLES_ON_CARDS
            self.finder = ComparableFinder(model, notes, self.reader, n, request.conditions)
        if self.finder and request.has_report:
            from nearkin.cli.workflows.prediction_cards import (
                CardPage,
            )  # Matplotlib is slow to load

            self.page = CardPage(self.finder, request, self.rule)

    def predict(self, batches: Iterable[RawTable]) -> Iterator[RawTable]:
        """Yield the table's rows in batches, with the new columns."""
        return map_batches(self._process, batches, self._findings)

    def _process(self, batch: RawTable) -> Iterator[RawTable]:
        column_at, X = self.reader.read(batch)
        self.far.add(batch, X)
        batch = with_plain_numbers(batch, column_at, X)
        if self.finder is None:
            yield self._answer(batch, list(column_at), X)
            return
        X = self.finder.read(batch, X)
        for span in chunk_slices(len(X), self.finder.batch_size):
            yield self._answer(batch.part(span), list(column_at), X[span])

    def _answer(self, table: RawTable, positions: list[int], X: pl.DataFrame) -> RawTable:
        features = X[:, : len(positions)]
        with in_terms_of(table, positions, is_fitting=False), self._checked_once(features):
            queries = self.reader.queries(features)
            added = new_columns(self.model, queries, len(X), self.request, self.rule)
            found = self.finder and self.finder.find(table, X)
            if self.page and found:
                self.page.add(table, X, added, found, self.far.cautions(X))
        if found and self.request.comparables:
            return self._with_comparables(table, X, added, found)
        return self._with_columns(table, added)

    def _checked_once(self, X: pl.DataFrame) -> AbstractContextManager[None]:
        """Keep a tuned model's encoder from warning of the cells that `far` has counted."""
        encoder = getattr(self.model, "encoder_", None)
        if encoder is None or (others := self.far.without_far_values(X)) is None:
            return nullcontext()
        encoder.transform(self.reader.queries(others))  # for its warnings of any other cells
        return already_checked()

    def _with_comparables(
        self, table: RawTable, X: pl.DataFrame, added: list[pl.Series], found: Found
    ) -> RawTable:
        assert self.finder is not None
        added = [*added, *comparable_columns.adjusted_mean(found)]
        if self.format in ("jsonl", "parquet"):
            added.append(comparable_columns.nested(self.finder, found))
        elif self.format != "xlsx":
            added += comparable_columns.side_by_side(self.finder, found, X)
        else:
            names = query_names(table, self.finder.id)
            id_at = table.position_of(self.finder.id) if self.finder.id else None
            if id_at is None:  # no column of the table tells which query a line is for
                added.insert(0, pl.Series("query", names))
            # The answers come first, since a reader would not scroll past a wide table for them.
            width = table.cells.width
            leading = [*([] if id_at is None else [id_at]), *range(width, width + len(added))]
            details = comparable_columns.own_sheet(self.finder, found, X, names)
            table = replace(table, sheet=Sheet("Predictions", 1, leading), details=details)
        return self._with_columns(table, added)

    def _with_columns(self, table: RawTable, added: list[pl.Series]) -> RawTable:
        """Append the columns, with their formats for a workbook."""
        styles = dict.fromkeys(_AMOUNTS, self.amounts) if self.amounts else {}
        shares = [each.name for each in added if each.name.startswith("probability_")]
        styles |= dict.fromkeys(shares, AmountStyle(decimals=3))
        return with_added_columns(table, added, styles)

    def _findings(self) -> Iterator[str]:
        yield from self.reader.unseen.messages()
        yield from self.far.messages()
        if self.finder:
            yield from self.finder.messages()
