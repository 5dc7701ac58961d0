"""``nearkin neighbors`` on a folder of Parquet files."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nearkin._typing import Array, Positions
from nearkin.cli.cluster.parquet_folder import Folder
from nearkin.cli.inputs.column_roles import ColumnRoles
from nearkin.cli.inputs.metric_flags import MetricFlags
from nearkin.cli.inputs.model_metadata import reading_notes
from nearkin.cli.inputs.query_table import QueryReader
from nearkin.cli.workflows.neighbors import (
    COMPARISON_PURPOSE,
    NeighborLookup,
    check_k,
    neighbor_table,
    single_metric,
)
from nearkin.distributed.data.block_reader import check_metric
from nearkin.distributed.data.encoding import EncoderCache
from nearkin.distributed.from_blocks import index_table, training_neighbors
from nearkin.io.parsing.convert import ParseOptions
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable


class FolderSearch(NeighborLookup):
    """Encodes and indexes a folder on a cluster, and finds the nearest rows in it."""

    def __init__(
        self,
        client: Any,
        folder: Folder,
        roles: ColumnRoles,
        given: ParseOptions,
        distances: MetricFlags,
        scaling: str,
    ) -> None:
        roles = roles.with_header_names(folder.header)
        features = folder.features(roles, None, distances)[0]
        self.source, self.id = folder.header.source, roles.id
        with folder.errors_by_file(list(features.values())):
            name, p, metric = single_metric(distances)
            check_metric(metric)
            rows = folder.read(client, features)
            self.encoder = EncoderCache(rows, len(features)).get(metric, scaling)
            self.sharded = index_table(rows, self.encoder, name, p, distances.params)
        self.n_rows, self.ids = rows.n_rows, None
        if roles.id:
            position = folder.header.names.index(roles.id)
            self.ids = folder.read(
                client, {position: ColumnSpec(roles.id, "category", verbatim=True)}
            )
        notes = reading_notes(list(features.values()), ParseOptions())
        self.reader = QueryReader(self.encoder, notes, given, COMPARISON_PURPOSE)

    def within_table(self, k: int) -> Iterator[RawTable]:
        check_k(k, self.n_rows - 1, "other row", self.source)
        start = 0
        for distances, rows in training_neighbors(self.sharded, k):
            names = self._names_at(np.arange(start, start := start + len(rows)))
            yield neighbor_table(self.source, names, distances, self._names_at(rows))

    def _look_up(self, queries: RawTable, X: pl.DataFrame, names: Array, k: int) -> RawTable:
        distances, rows = self.sharded.kneighbors(X, k)
        return neighbor_table(self.source, names, distances, self._names_at(rows))

    def _names_at(self, rows: Positions) -> Array:
        """Return the ids or row numbers by which the user knows these rows."""
        if self.ids is None:
            return rows + 1
        wanted, inverse = np.unique(rows, return_inverse=True)
        return self.ids.fetch(wanted)[self.id].fillna("").to_numpy(object)[inverse]
