"""Finds the comparables of a table's rows, for --comparables and --report."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin._amounts import MAX_EXACT_INTEGER, SECONDS_PER_DAY, AmountStyle
from nearkin._exceptions import RowWarning
from nearkin._typing import Floats, Positions
from nearkin.cli.inputs.conditions import Conditions
from nearkin.cli.inputs.model_metadata import kept_columns
from nearkin.cli.inputs.query_table import QueryReader
from nearkin.io.messages import RowCounter
from nearkin.io.raw_table import RawTable
from nearkin.models.explain.comparables import shown_names
from nearkin.preprocessing import Kind

_CELLS_PER_BATCH = 1 << 20


@dataclass(frozen=True)
class Found:
    """The comparables of some queries, with a line for each, sorted by query and rank.

    The table's columns are held apart from ours, since they may have any name.
    """

    n_queries: int
    lines: pl.DataFrame  # query (its position), rank, row, distance, target and maybe adjusted
    columns: dict[str, pl.Series]  # the rows' own values, as unnamed series
    adjustments: Floats | None  # (lines, features); None for classes

    @property
    def queries(self) -> Positions:
        return self.lines["query"].to_numpy()

    def spans(self) -> list[range]:
        """Return the lines of each query."""
        starts = np.searchsorted(self.queries, np.arange(self.n_queries + 1)).tolist()
        return list(map(range, starts, starts[1:]))


class ComparableFinder:
    """Calls a model's `comparables` on each batch, and counts the queries that get too few."""

    def __init__(
        self, model: Any, notes: dict[str, Any], reader: QueryReader, n: int, conditions: Conditions
    ) -> None:
        self.model, self.reader, self.n = model, reader, n
        self.target, self.units = notes.get("target", "target"), notes.get("units", {})
        self.id = notes.get("id")
        self.amounts = target_style(model, notes)
        # A model of sparse rows or of distances has no columns to show.
        feature_table = model._features(model._comparable_set()[0])
        kept, features = kept_columns(model, notes), reader.columns if feature_table else []
        self.kept, self.features = ([each.name for each in some] for some in (kept, features))
        self.conditions = conditions.among([*kept, *features])
        self.dates = {each.name for each in [*kept, *features] if each.kind == "date"}

        self.types: dict[str, type[pl.DataType]] = {}
        known = {}
        for typed in filter(None, (model._carried, feature_table)):
            for at, name in enumerate(typed.names):
                if narrow := _narrow_type(typed.table.kinds[at], typed.table.values[:, at]):
                    self.types[name] = narrow
                if at in typed.table.labels:
                    known[name] = typed.table.labels[at].texts
        # A condition's category is matched with all those of the rows. The model knows only some.
        self.compared = [
            replace(each, known=known.get(each.name))
            for each in [*kept, *features]
            if each.name in self.conditions.names
            and (each in kept or (each.kind == "category" and reader.has_names))
        ]
        self.source, self.short_lists = "", RowCounter()

    @property
    def batch_size(self) -> int:
        """How many queries to take at a time, so that their lines need little memory."""
        return _CELLS_PER_BATCH // (self.n * (6 + len(self.kept) + 2 * len(self.features)))

    @property
    def pinned(self) -> list[str]:
        """The columns that the user has named, and so wants to see."""
        return list(dict.fromkeys([*self.kept, *self.conditions.names]))

    @property
    def ranked_features(self) -> list[str]:
        """The features, by their weights in the distance if it has any."""
        if not isinstance(weights := getattr(self.model, "weights_", None), dict):
            return self.features
        order = np.argsort([-weight for weight in weights.values()], kind="stable")
        return [self.features[at] for at in order]

    def read(self, table: RawTable, X: pl.DataFrame) -> pl.DataFrame:
        """Return the queries' features `X` with the further values that the conditions need."""
        if not self.compared:
            return X
        values = self.reader.read_others(table, self.compared, f"for {self.conditions.flags}")
        return pl.DataFrame(X.to_dict() | values.to_dict())

    def find(self, table: RawTable, X: pl.DataFrame) -> Found:
        """Return the comparables of the table's rows, whose values from `read` are `X`."""
        width, same, before = len(self.reader.columns), self.conditions.same, self.conditions.before
        queries = self.reader.queries(X[:, :width])
        if X.width > width:
            queries = queries.hstack(X[:, width:])
        # Predicting has warned of these rows already, and short lists are counted over all batches.
        with warnings.catch_warnings(action="ignore", category=RowWarning):
            frame = self.model.comparables(queries, self.n, same=same, before=before)
        found = self._split(frame, len(X))
        is_short = np.bincount(found.queries, minlength=len(X)) < self.n
        self.source = table.source
        self.short_lists.add(table.rows.filter(is_short))
        return found

    def messages(self) -> Iterator[str]:
        if rows := self.short_lists:
            yield self.conditions.describe_short_lists(self.source, rows, self.n, "comparable")

    def _split(self, frame: pl.DataFrame, n_queries: int) -> Found:
        ours, grid = ["query", "rank", "row", "distance", "target"], []
        if self.amounts and self.features:
            ours, grid = [*ours, "adjusted"], [f"adjustment_{name}" for name in self.features]
        names, series = [*self.kept, *self.features], frame.to_dict()
        columns = {}
        for name, shown in zip(names, shown_names(names, ours + grid), strict=True):
            values = series[shown].alias("")
            if values.dtype == pl.Duration:  # the command line reads these as seconds
                values = values.dt.total_microseconds() / 1e6
            columns[name] = values.cast(self.types[name]) if name in self.types else values
        adjustments = np.column_stack([series[name].to_numpy() for name in grid]) if grid else None
        return Found(n_queries, frame.select(ours), columns, adjustments)


def target_style(model: Any, notes: dict[str, Any]) -> AmountStyle | None:
    """Return how to write a model's predictions, or None if they are classes."""
    info, unit = model._describe(), notes.get("units", {}).get(notes.get("target"), "")
    if info.task != "regression":
        return None
    if not info.holds_rows or info.n_outputs > 1:
        return AmountStyle(unit)
    return AmountStyle.for_values(model._reference_set().targets, unit)


def _narrow_type(kind: Kind, values: Floats) -> type[pl.DataType] | None:
    """Return integers or dates if all training values are so. Every batch then has one type."""
    present = values[~np.isnan(values)]
    if kind is Kind.NUMBER and ((present % 1 == 0) & (np.abs(present) < MAX_EXACT_INTEGER)).all():
        return pl.Int64
    return pl.Date if kind is Kind.DATE and not (present % SECONDS_PER_DAY).any() else None
