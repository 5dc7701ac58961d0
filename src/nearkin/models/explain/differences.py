"""The columns in which a query and a training row differ most, in the user's names and units.

Columns are ranked by their difference as the distance sees it: after encoding, scaling and weights.
"""

import datetime as dt
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from nearkin._amounts import vector_text
from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.models.explain.types import Queries, ReferenceSet
from nearkin.preprocessing import Kind, Table
from nearkin.preprocessing.columns import MAX_SECONDS, code_indices
from nearkin.preprocessing.table import name_text
from nearkin.search import Ragged, Searcher

_MAX_COLUMNS = 3
_VALUES_PER_BATCH = 1 << 20


def differences(
    reference: ReferenceSet, queries: Queries | None, names: Any, ids: Positions, rows: Positions
) -> Array:
    """Return the `differs_in` text for each pair of query ``ids[i]`` and row ``rows[i]``."""
    searcher, texts = reference.searcher, np.full(len(rows), "", dtype=object)
    if searcher is None or searcher.metric.input_kind is InputKind.DISTANCES:
        return texts
    size = searcher.row_size + (queries.points.size // len(queries.points) if queries else 0)
    for span in chunk_slices(len(rows), _VALUES_PER_BATCH // (1 + size)):
        row_side = _training_rows(reference, searcher, rows[span])
        if queries is None:
            query_side = _training_rows(reference, searcher, ids[span])
        else:
            query_side = Queries(queries.points[ids[span]], _rows_of(queries.shown, ids[span]))
        diffs = _weighted_diffs(query_side.points, row_side.points, searcher.metric)
        if reference.sources is not None:
            diffs[_same_category(query_side.shown, row_side.shown)[:, reference.sources]] = 0
        top = _top_columns(diffs, reference.sources)
        texts[span] = _format_differences(query_side.shown, row_side.shown, names, top)
    return texts


def _rows_of(shown: Table | Points, rows: Positions) -> Table | Points:
    return shown.take(rows) if isinstance(shown, Table) else shown[rows]


def _training_rows(reference: ReferenceSet, searcher: Searcher, rows: Positions) -> Queries:
    """Return training rows in both forms, as if they were queries."""
    points, metric = searcher.take(rows), searcher.metric
    if codebook := metric.codebook:
        return Queries(points, codebook.table(dense(points)))
    return Queries(points, points if reference.shown is None else _rows_of(reference.shown, rows))


def _weighted_diffs(query_side: Points, row_side: Points, metric: Metric) -> Any:
    """Return each coordinate's weighted absolute difference. A missing value gives 0."""
    if isinstance(query_side, SparseRows) or isinstance(row_side, SparseRows):
        diffs = abs(SparseRows.of(query_side).matrix - SparseRows.of(row_side).matrix)
        diffs.data = metric.weighted_diffs(diffs.data, diffs.indices)
        return diffs
    diffs = np.nan_to_num(np.abs(np.subtract(query_side, row_side, dtype=np.float64)))
    return metric.weighted_diffs(diffs, np.arange(diffs.shape[1]))


def _same_category(query_side: Table | Points, row_side: Table | Points) -> Array:
    """Return a mask of equal categories and vectors, which cross-fitting can still set apart."""
    is_same = np.zeros(row_side.shape, bool)
    if isinstance(query_side, Table) and isinstance(row_side, Table):
        for column in query_side.labels.keys() & row_side.labels.keys():
            is_same[:, column] = _categories(query_side, column) == _categories(row_side, column)
        for column in row_side.vectors:
            is_same[:, column] = query_side.values[:, column] == row_side.values[:, column]
    return is_same


def _categories(table: Table, column: int) -> Array:
    codes = code_indices(table.values[:, column])
    return np.array([*table.labels[column].texts, None], dtype=object)[codes]


def _top_columns(diffs: Any, sources: Positions | None) -> Ragged:
    """Return each pair's most different columns, in order, as the `rows` of a `Ragged`."""
    if sources is not None:
        largest = diffs.max(axis=1, keepdims=True)  # so that no square overflows
        diffs = np.square(diffs / np.where(largest > 0, largest, 1))
        coordinates = np.arange(len(sources))
        diffs = diffs @ sparse.csr_array((np.ones(len(sources)), (coordinates, sources)))
    if not sparse.issparse(diffs) and diffs.shape[1] > _MAX_COLUMNS:
        diffs = diffs * (diffs >= np.partition(diffs, -_MAX_COLUMNS)[:, [-_MAX_COLUMNS]])
    diffs = sparse.csr_array(diffs)
    pairs = np.repeat(np.arange(diffs.shape[0]), np.diff(diffs.indptr))
    order = np.lexsort((diffs.indices, -diffs.data, pairs))
    ranked = Ragged(diffs.indptr, diffs.data[order], diffs.indices[order])
    ranks = np.arange(len(order)) - diffs.indptr[pairs]
    return ranked.filter((ranks < _MAX_COLUMNS) & (ranked.distances > 0))


def _format_differences(
    query_side: Table | Points, row_side: Table | Points, names: Sequence[Any] | None, top: Ragged
) -> list[str]:
    """Return "name: query's value vs row's value" for the `top` columns of each pair."""
    pairs, columns = top.query_ids(), top.rows
    if isinstance(row_side, Table):
        names = row_side.names
    parts, cells = [], (_cells(side, pairs, columns) for side in (query_side, row_side))
    for column, *values in zip(columns.tolist(), *cells, strict=True):
        for digits in (6, 17):  # the second only where the first shows no difference
            one = _format_value(query_side, column, values[0], digits)
            other = _format_value(row_side, column, values[1], digits)
            if one != other:
                break
        name = f"x{column}" if names is None else name_text(names[column])
        parts.append(f"{name}: {one} vs {other}")
    return ["; ".join(parts[start:stop]) for start, stop in pairwise(top.offsets.tolist())]


def _cells(shown: Table | Points, rows: Positions, columns: Positions) -> list[float]:
    if not len(rows):
        return []
    values: Floats
    if isinstance(shown, SparseRows):
        values = shown.matrix[rows, columns]
    else:
        values = (shown.values if isinstance(shown, Table) else shown)[rows, columns]
    return np.asarray(values, np.float64).ravel().tolist()


def _format_value(shown: Table | Points, column: int, value: float, digits: int) -> str:
    if value != value:
        return "missing"
    if isinstance(shown, Table):
        match shown.kinds[column]:
            case Kind.CATEGORY:
                return shown.labels[column].texts[int(value)]
            case Kind.VECTOR:
                return vector_text(shown.vectors[column].of(np.array(value)))
            case Kind.BOOLEAN:
                return str(bool(value))
            case Kind.DATE if abs(value) < MAX_SECONDS:
                return str(np.datetime_as_string(np.datetime64(round(value * 1e6), "us"), "auto"))
            case Kind.DURATION if abs(value) < MAX_SECONDS:
                return "-" * (value < 0) + str(dt.timedelta(seconds=abs(value)))
    if digits > 15:
        return repr(value).removesuffix(".0")
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.{digits}g}"
