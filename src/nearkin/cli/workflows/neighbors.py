"""The steps of `neighbors` on a table. The output has a line for each query and neighbour."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.cli.inputs.column_roles import ColumnRoles
from nearkin.cli.inputs.metric_columns import check_distances, drop_unlabeled, latitude_first
from nearkin.cli.inputs.metric_flags import MetricFlags
from nearkin.cli.inputs.model_metadata import reading_notes
from nearkin.cli.inputs.query_table import QueryReader
from nearkin.cli.inputs.training_table import choose_features, row_names
from nearkin.cli.output.leakage_warnings import warn_of_findings
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.workflows.predict import map_batches
from nearkin.evaluation.leakage import find_identifiers
from nearkin.io.messages import pluralize
from nearkin.io.parsing.convert import ParseOptions, parse_columns
from nearkin.io.raw_table import RawTable
from nearkin.metrics import Metric, make_metrics
from nearkin.model_selection import metric_inputs
from nearkin.models.neighbors.unsupervised import NearestNeighbors
from nearkin.preprocessing import TableEncoder, read_table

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
    def _nearest(self, X: pl.DataFrame, k: int) -> tuple[Floats, Positions]:
        """Return the distances and positions of the k nearest rows of each query."""

    @abstractmethod
    def _names_at(self, rows: Positions) -> Array:
        """Return the ids or row numbers by which the user knows these rows."""

    def for_queries(self, batches: Iterable[RawTable], k: int) -> Iterator[RawTable]:
        """Yield the output lines for batches of queries."""
        check_k(k, self.n_rows, "row", self.source)
        yield from map_batches(
            lambda batch: self._look_up(batch, k), _split_batches(batches, k), self.reader
        )

    def _look_up(self, queries: RawTable, k: int) -> RawTable:
        column_at, X = self.reader.read(queries)
        with in_terms_of(queries, list(column_at), is_fitting=False):
            distances, rows = self._nearest(X, k)
        return neighbor_table(self.source, self._names_of(queries), distances, self._names_at(rows))

    def _names_of(self, queries: RawTable) -> Array:
        if self.id:
            with suppress(ValueError):  # new rows need not have ids
                (position,) = queries.find([self.id], "for --id")
                return queries.column(position).str.strip_chars().to_numpy()
        return row_names(queries, None)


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
    ) -> None:
        roles = roles.with_header_names(table)
        features, left_out = choose_features(table, None, roles.by_position(table), parsing)
        if distances.are_precomputed:
            drop_unlabeled(table, features, table.rows.is_not_null(), left_out)
        if distances.use_haversine:
            features = latitude_first(table, features)
        values = parse_columns(table, features, parsing)
        self.table, self.positions, self.id = table, list(features), roles.id
        self.source, self.n_rows = table.source, len(table.rows)
        self.row_names = row_names(table, roles.id)
        if distances.are_precomputed:
            check_distances(table, self.positions, values.frame)
        else:
            warn_of_findings(find_identifiers(read_table(values.frame)), values.frame, roles)
        with in_terms_of(table, self.positions, is_fitting=True):
            self._fit(values.frame, distances, scaling, threads)
        notes = reading_notes(list(features.values()), values.options)
        self.reader = QueryReader(self.encoder or self.index, notes, parsing, COMPARISON_PURPOSE)

    def _fit(
        self, X: pl.DataFrame, distances: MetricFlags, scaling: str, threads: int | None
    ) -> None:
        name, p, metric = single_metric(distances)
        data = metric_inputs.read_data(X, [metric])
        self.encoder = metric_inputs.new_encoder(
            data, metric, metric_inputs.resolve_scaling(scaling, metric, data)
        )
        rows = self.encoder.fit_transform(X) if self.encoder else X
        params = metric_inputs.encoded_params(name, distances.params, self.encoder)
        self.index = NearestNeighbors(metric=name, p=p, metric_params=params, n_jobs=threads)
        with metric_inputs.errors_in_table_cells(X.columns, encoder=self.encoder):
            self.index.fit(rows)

    def within_table(self, k: int) -> Iterator[RawTable]:
        check_k(k, self.n_rows - 1, "other row", self.source)
        with in_terms_of(self.table, self.positions, is_fitting=False):
            distances, rows = self.index.kneighbors(None, k)
        for span in chunk_slices(len(rows), LINES_PER_BATCH // k):
            names = self._names_at(rows[span])
            yield neighbor_table(self.source, self.row_names[span], distances[span], names)

    def _nearest(self, X: pl.DataFrame, k: int) -> tuple[Floats, Positions]:
        with metric_inputs.errors_in_table_cells(X.columns, encoder=self.encoder):
            return self.index.kneighbors(self.encoder.transform(X) if self.encoder else X, k)

    def _names_at(self, rows: Positions) -> Array:
        return self.row_names[rows]


def single_metric(distances: MetricFlags) -> tuple[str, float, Metric]:
    """Return the name, the order p and the metric that the flags give. The default is Euclidean."""
    name = distances.names[0] if distances.names else "euclidean"
    p = distances.arguments()["p"]
    p = 2 if p is None else p
    return name, p, make_metrics([name], p, distances.params)[0]


def check_k(k: int, available: int, noun: str, source: str) -> None:
    if k > available:
        raise ValueError(f"-k {k} is too large: {source} has only {pluralize(available, noun)}.")


def neighbor_table(
    source: str, query_names: Array, distances: Floats, row_names: Array
) -> RawTable:
    """Return the output lines, with the columns query, rank, row and distance."""
    n_queries, k = distances.shape
    queries = pl.Series("query", np.repeat(query_names, k))
    numbers = pl.int_range(len(queries), eager=True)
    cells = queries.cast(pl.String).to_frame()
    return RawTable(source, ["query"], cells, numbers, stored={0: queries}).with_columns(
        [
            pl.Series("rank", np.tile(np.arange(1, k + 1), n_queries)),
            pl.Series("row", row_names.ravel()),
            pl.Series("distance", distances.ravel()),
        ]
    )


def _split_batches(batches: Iterable[RawTable], k: int) -> Iterator[RawTable]:
    """Yield few enough queries at a time that their lines fit in a batch, however large k is."""
    for batch in batches:
        positions = pl.int_range(len(batch.rows), eager=True)
        for span in chunk_slices(len(positions), LINES_PER_BATCH // k):
            yield batch.filter(positions.is_between(span.start, span.stop, closed="left"))
