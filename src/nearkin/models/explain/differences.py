"""The columns in which a query and a training row differ most, in the user's words and units.

Columns are ranked by their gap as the distance sees it: after encoding, scaling and weights.
"""

import datetime as dt
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.models.explain.types import Queries, ReferenceSet
from nearkin.preprocessing import Kind, Table
from nearkin.preprocessing.columns import Labels
from nearkin.preprocessing.table import name_text
from nearkin.search import Ragged, Searcher

_COLUMNS_NAMED = 3
_VALUES_PER_BATCH = 1 << 20


def differences(
    cases: ReferenceSet, queries: Queries | None, names: Any, asked: Positions, rows: Positions
) -> Array:
    """A text for each pair of a query ``asked[i]`` and a row ``rows[i]``."""
    searcher, texts = cases.searcher, np.full(len(rows), "", dtype=object)
    if searcher is None or searcher.metric.input_kind is InputKind.DISTANCES:
        return texts
    size = searcher.row_size + (queries.points.size // len(queries.points) if queries else 0)
    for span in chunk_slices(len(rows), _VALUES_PER_BATCH // (1 + size)):
        theirs = _training_rows(cases, searcher, rows[span])
        if queries is None:
            ours = _training_rows(cases, searcher, asked[span])
        else:
            ours = Queries(queries.points[asked[span]], _rows_of(queries.shown, asked[span]))
        gaps = _gaps(ours.points, theirs.points, searcher.metric)
        if cases.sources is not None:
            gaps[_same_category(ours.shown, theirs.shown)[:, cases.sources]] = 0
        widest = _widest(gaps, cases.sources)
        texts[span] = _in_words(ours.shown, theirs.shown, names, widest)
    return texts


def _rows_of(shown: Table | Points, rows: Positions) -> Table | Points:
    return shown.take(rows) if isinstance(shown, Table) else shown[rows]


def _training_rows(cases: ReferenceSet, searcher: Searcher, rows: Positions) -> Queries:
    points, metric = searcher.take(rows), searcher.metric
    if book := metric.codebook:
        labels = {at: Labels(each.texts, each.text_only) for at, each in book.categories.items()}
        return Queries(points, Table(dense(points), book.kinds, labels, book.names))
    return Queries(points, points if cases.shown is None else _rows_of(cases.shown, rows))


def _gaps(ours: Points, theirs: Points, metric: Metric) -> Any:
    """Each coordinate's absolute gap, dense or sparse. A missing value gives 0."""
    if isinstance(ours, SparseRows) or isinstance(theirs, SparseRows):
        gaps = abs(SparseRows.of(ours).matrix - SparseRows.of(theirs).matrix)
        gaps.data = metric.weighted_diffs(gaps.data, gaps.indices)
        return gaps
    gaps = np.nan_to_num(np.abs(np.subtract(ours, theirs, dtype=np.float64)))
    return metric.weighted_diffs(gaps, np.arange(gaps.shape[1]))


def _same_category(ours: Table | Points, theirs: Table | Points) -> Array:
    """Where text stands for a mean target, equal values can still lie apart."""
    is_same = np.zeros(theirs.shape, bool)
    if isinstance(ours, Table) and isinstance(theirs, Table):
        for column in ours.labels.keys() & theirs.labels.keys():
            is_same[:, column] = _categories(ours, column) == _categories(theirs, column)
    return is_same


def _categories(table: Table, column: int) -> Array:
    codes = np.nan_to_num(table.values[:, column], nan=-1).astype(np.intp)
    return np.array([*table.labels[column].texts, None], dtype=object)[codes]


def _widest(gaps: Any, sources: Positions | None) -> Ragged:
    """Each pair's columns with the widest gaps, in that order, in the place of rows."""
    if sources is not None:
        largest = gaps.max(axis=1, keepdims=True)  # so that no square leaves float64
        gaps = np.square(gaps / np.where(largest > 0, largest, 1))
        gaps = gaps @ sparse.csr_array((np.ones(len(sources)), (np.arange(len(sources)), sources)))
    if not sparse.issparse(gaps) and gaps.shape[1] > _COLUMNS_NAMED:
        gaps = gaps * (gaps >= np.partition(gaps, -_COLUMNS_NAMED)[:, [-_COLUMNS_NAMED]])
    gaps = sparse.csr_array(gaps)
    owners = np.repeat(np.arange(gaps.shape[0]), np.diff(gaps.indptr))
    order = np.lexsort((gaps.indices, -gaps.data, owners))
    ranked = Ragged(gaps.indptr, gaps.data[order], gaps.indices[order])
    ranks = np.arange(len(order)) - gaps.indptr[owners]
    return ranked.only((ranks < _COLUMNS_NAMED) & (ranked.distances > 0))


def _in_words(
    ours: Table | Points, theirs: Table | Points, names: Sequence[Any] | None, widest: Ragged
) -> list[str]:
    pairs, columns = widest.query_ids(), widest.rows
    if isinstance(theirs, Table):
        names = theirs.names
    parts = []
    for column, *values in zip(
        columns.tolist(), _cells(ours, pairs, columns), _cells(theirs, pairs, columns), strict=True
    ):
        for digits in (6, 17):  # the second only where the first shows no difference
            one = _text(ours, column, values[0], digits)
            other = _text(theirs, column, values[1], digits)
            if one != other:
                break
        parts.append(
            f"{f'x{column}' if names is None else name_text(names[column])}: {one} vs {other}"
        )
    return ["; ".join(parts[start:stop]) for start, stop in pairwise(widest.offsets.tolist())]


def _cells(shown: Table | Points, rows: Positions, columns: Positions) -> list[float]:
    if not len(rows):
        return []
    values: Floats
    if isinstance(shown, SparseRows):
        values = shown.matrix[rows, columns]
    else:
        values = (shown.values if isinstance(shown, Table) else shown)[rows, columns]
    return np.asarray(values, np.float64).ravel().tolist()


def _text(shown: Table | Points, column: int, value: float, digits: int) -> str:
    if value != value:
        return "missing"
    if isinstance(shown, Table):
        match shown.kinds[column]:
            case Kind.CATEGORY:
                return shown.labels[column].texts[int(value)]
            case Kind.BOOLEAN:
                return str(bool(value))
            case Kind.DATE if abs(value) < 9e12:  # as far as microseconds reach
                return str(np.datetime_as_string(np.datetime64(round(value * 1e6), "us"), "auto"))
            case Kind.DURATION if abs(value) < 9e12:
                return "-" * (value < 0) + str(dt.timedelta(seconds=abs(value)))
    if digits > 15:
        return repr(value).removesuffix(".0")
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.{digits}g}"
