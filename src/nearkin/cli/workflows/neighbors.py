"""The steps of `neighbors` on a table. The output has a line for each query and neighbour."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from nearkin._amounts import pluralize
from nearkin._exceptions import warn
from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.cli.inputs.column_roles import ColumnRoles, column_spec
from nearkin.cli.inputs.conditions import Conditions, find_listed
from nearkin.cli.inputs.metric_columns import check_distances, drop_unlabeled, latitude_first
from nearkin.cli.inputs.metric_flags import MetricFlags
from nearkin.cli.inputs.model_metadata import reading_notes
from nearkin.cli.inputs.query_table import QueryReader, query_names
from nearkin.cli.inputs.training_table import choose_features, row_names
from nearkin.cli.output.leakage_warnings import warn_of_findings, warn_of_unmatched_text
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.workflows.batches import map_batches
from nearkin.cli.workflows.fuzzy_matching import SpelledColumns, distance_for_text, unmatched_text
from nearkin.cli.workflows.neighbor_columns import ConditionColumns, ShownColumns
from nearkin.evaluation.leakage import find_identifiers
from nearkin.io.messages import RowCounter
from nearkin.io.parsing.convert import ParseOptions, parse_columns
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable
from nearkin.metrics import Metric, make_metrics
from nearkin.model_selection import metric_inputs
from nearkin.models.neighbors.unsupervised import NearestNeighbors
from nearkin.models.neighbors.voting.neighborhoods import query_batches
from nearkin.preprocessing import TableEncoder, read_table
from nearkin.preprocessing.encoder import VectorEncoder
from nearkin.search.collector import NO_ROW
from nearkin.search.filters.row_filter import ALL_ROWS

LINES_PER_BATCH = 100_000
COMPARISON_PURPOSE = "to compare rows by (--ignore leaves a column out)"


class NeighborLookup(ABC):
    """Finds the rows of a table that are nearest to those of another, or to each other.

    Subclasses hold the table in memory or on a cluster.
    """

    source: str
    id: str | None
    n_rows: int
    encoder: TableEncoder | None
    reader: QueryReader

    @abstractmethod
    def within_table(self, k: int) -> Iterator[RawTable]:
        """Yield the output lines for the table's own rows, none of which is its own neighbour."""

    @abstractmethod
    def _look_up(self, queries: RawTable, X: pl.DataFrame, names: Array, k: int) -> RawTable:
        """Return the output lines for some queries, given what `_read` gave and their names."""

    def for_queries(self, batches: Iterable[RawTable], k: int) -> Iterator[RawTable]:
        """Yield the output lines for batches of queries."""
        check_k(k, self.n_rows, "row", self.source)

        def process(batch: RawTable) -> Iterator[RawTable]:
            column_at, X = self._read(batch)
            names = query_names(batch, self.id)
            # Few enough queries at a time that their lines fit in a batch, however large k is.
            for span in chunk_slices(len(X), LINES_PER_BATCH // k):
                queries = batch.part(span)
                with in_terms_of(queries, list(column_at), is_fitting=False):
                    lines = self._look_up(queries, X[span], names[span], k)
                yield lines

        yield from map_batches(process, batches, lambda: self._findings(k))

    def _read(self, batch: RawTable) -> tuple[dict[int, ColumnSpec], pl.DataFrame]:
        """Return the features by position, and the values that `_look_up` needs."""
        return self.reader.read(batch)

    def _findings(self, k: int) -> Iterator[str]:
        """Yield the warnings about all queries so far."""
        return self.reader.unseen.messages()


class TableSearch(NeighborLookup):
    """A lookup in a table in memory, which is encoded and scaled as for a tuned kNN model."""

    def __init__(
        self,
        table: RawTable,
        roles: ColumnRoles,
        parsing: ParseOptions,
        distances: MetricFlags,
        scaling: str,
        threads: int | None,
        conditions: Conditions,
        shown: Sequence[str],
    ) -> None:
        roles, conditions = roles.with_header_names(table), conditions.with_header_names(table)
        shown_at = find_listed(table, shown, "--show")
        role_at = roles.by_position(table)
        features, left_out = choose_features(
            table, None, role_at, parsing, takes_vectors="gower" not in distances.names
        )
        if text := [at for at, column in enumerate(features.values()) if column.is_text]:
            distances = distance_for_text(list(features.values()), distances, scaling)
        if distances.are_precomputed:
            drop_unlabeled(table, features, table.rows.is_not_null(), left_out)
        if distances.use_haversine:
            features = latitude_first(table, features)
        compared = {
            at: features.get(at) or column_spec(table, at, None, parsing)
            for at in table.find(conditions.names, "")
        }
        conditions.check_kinds(list(compared.values()))
        columns = features | compared
        values = parse_columns(table, columns, parsing)
        X = values.frame[:, : len(features)]
        self.conditions, self.compared = conditions, None
        if compared:
            rows = values.frame[:, [list(columns).index(at) for at in compared]]
            self.compared = ConditionColumns(conditions, list(compared.values()), rows)
        self.shown = ShownColumns(table, shown_at, features, values.options)
        self.query_source, self.short_lists = table.source, RowCounter()
        self.table, self.positions, self.id = table, list(features), roles.id
        self.source, self.n_rows = table.source, len(table.rows)
        self.row_names = row_names(table, roles.id)
        if distances.are_precomputed:
            check_distances(table, self.positions, X)
        else:
            _warn_of_unused_columns(X, text, [at in role_at for at in features], roles)
        self.spelled = SpelledColumns(X, text, distances.names[0]) if text else None
        with in_terms_of(table, self.positions, is_fitting=True):
            self._fit(X, distances, scaling, threads)
        notes = reading_notes(list(columns.values()), values.options)
        self.reader = QueryReader(self.encoder or self.index, notes, parsing, COMPARISON_PURPOSE)

    def _fit(
        self, X: pl.DataFrame, distances: MetricFlags, scaling: str, threads: int | None
    ) -> None:
        name, p, metric = single_metric(distances)
        X = self.spelled.blanked(X) if self.spelled else X
        data = metric_inputs.read_data(X, [metric])
        self.encoder = metric_inputs.new_encoder(
            data, metric, metric_inputs.resolve_scaling(scaling, metric, data), VectorEncoder
        )
        rows = self.encoder.fit_transform(X) if self.encoder else X
        params = metric_inputs.encoded_params(name, distances.params, self.encoder)
        self.index = NearestNeighbors(metric=name, p=p, metric_params=params, n_jobs=threads)
        with metric_inputs.errors_in_table_cells(X.columns, encoder=self.encoder):
            self.index.fit(self.spelled.join(rows) if self.spelled else rows)

    def within_table(self, k: int) -> Iterator[RawTable]:
        check_k(k, self.n_rows - 1, "other row", self.source)
        with in_terms_of(self.table, self.positions, is_fitting=False):
            distances, rows = self._nearest_others(k)
        for span in chunk_slices(len(rows), LINES_PER_BATCH // k):
            numbers = self.table.rows[span]
            yield self._lines(numbers, self.row_names[span], distances[span], rows[span])
        for message in self._findings(k):
            warn(message)

    def _nearest_others(self, k: int) -> tuple[Floats, Positions]:
        if not self.compared:
            return self.index.kneighbors(None, k)
        searcher, row_filter = self.index._searcher, self.compared.row_filter(self.compared.rows)
        found = [
            searcher.nearest(points, k, own, self.index.n_jobs, row_filter.for_queries(own))
            for own, points in query_batches(searcher, None, k)
        ]
        distances, rows = map(np.concatenate, zip(*found, strict=True))
        return distances, rows

    def _read(self, batch: RawTable) -> tuple[dict[int, ColumnSpec], pl.DataFrame]:
        """The conditions' values follow the features, under names that cannot be a feature's."""
        column_at, X = self.reader.read(batch)
        if self.compared:
            purpose = f"for {self.conditions.flags}"
            values = self.reader.read_others(batch, self.compared.specs, purpose)
            X = X.hstack([each.alias(f" {each.name}") for each in values.get_columns()])
        return column_at, X

    def _look_up(self, queries: RawTable, X: pl.DataFrame, names: Array, k: int) -> RawTable:
        self.query_source, width = queries.source, len(self.positions)
        row_filter = self.compared.row_filter(X[:, width:]) if self.compared else ALL_ROWS
        X, index = X[:, :width], self.index
        with metric_inputs.errors_in_table_cells(X.columns, encoder=self.encoder):
            points = index._check_queries(self._encode(X))
            found = index._searcher.nearest(points, k, None, index.n_jobs, row_filter)
        return self._lines(queries.rows, names, *found)

    def _encode(self, X: pl.DataFrame) -> Any:
        if not self.encoder:
            return X
        if not self.spelled:
            return self.encoder.transform(X)
        return self.spelled.join(self.encoder.transform(self.spelled.blanked(X)), X)

    def _lines(
        self, numbers: pl.Series, names: Array, distances: Floats, rows: Positions
    ) -> RawTable:
        """Return the lines of the queries that have these numbers in their file, and names."""
        is_found = rows != NO_ROW
        self.short_lists.add(numbers.filter(~is_found[:, -1]))
        rows = np.where(is_found, rows, 0)
        lines = neighbor_table(self.source, names, distances, self.row_names[rows])
        return self.shown.add_to(lines, rows.ravel()).filter(pl.Series(is_found.ravel()))

    def _findings(self, k: int) -> Iterator[str]:
        yield from super()._findings(k)
        if rows := self.short_lists:
            yield self.conditions.describe_short_lists(self.query_source, rows, k, "neighbour")


def _warn_of_unused_columns(
    X: pl.DataFrame, text: list[int], is_declared: list[bool], roles: ColumnRoles
) -> None:
    """Warn of the identifiers, and of the text that no flag has named."""
    table = read_table(X)
    unmatched = [at for at in unmatched_text(table) if not is_declared[at]]
    if unmatched:
        warn_of_unmatched_text([X.columns[at] for at in unmatched])
    warn_of_findings(find_identifiers(table, text + unmatched), X, roles, offers_text=True)


def single_metric(distances: MetricFlags) -> tuple[str, float, Metric]:
    """Return the name, the order p and the metric that the flags give. The default is Euclidean."""
    name = distances.names[0] if distances.names else "euclidean"
    p = distances.arguments()["p"]
    p = 2 if p is None else p
    return name, p, make_metrics([name], p, distances.params)[0]


def check_k(k: int, available: int, noun: str, source: str) -> None:
    if k > available:
        raise ValueError(f"-k {k} is too large: {source} has only {pluralize(available, noun)}.")


def neighbor_table(source: str, queries: Array, distances: Floats, row_names: Array) -> RawTable:
    """Return the output lines, with the columns query, rank, row and distance."""
    n_queries, k = distances.shape
    return RawTable.empty(source, distances.size).with_columns(
        [
            pl.Series("query", np.repeat(queries, k)),
            pl.Series("rank", np.tile(np.arange(1, k + 1), n_queries)),
            pl.Series("row", row_names.ravel()),
            pl.Series("distance", distances.ravel()),
        ]
    )
