"""The steps of `neighbors` on NumPy's .npy files, which are memory-mapped rather than read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nearkin._amounts import pluralize
from nearkin._exceptions import RowError
from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array
from nearkin.cli.inputs.metric_flags import MetricFlags
from nearkin.cli.output.messages import in_flags, with_location
from nearkin.cli.workflows.neighbors import LINES_PER_BATCH, check_k, neighbor_table, single_metric
from nearkin.io.raw_table import RawTable
from nearkin.models.neighbors.unsupervised import NearestNeighbors
from nearkin.preprocessing import TableEncoder

_VALUES_PER_BATCH = 1 << 23


def neighbor_lines(
    table: Path,
    queries: Path | None,
    k: int,
    distances: MetricFlags,
    scaling: str,
    threads: int | None,
) -> Iterator[RawTable]:
    """Yield the output lines in batches. Rows are numbered from 0, as NumPy numbers them."""
    rows = _open_mapped(table, may_be_one_row=False)
    query_rows = rows if queries is None else _open_mapped(queries, may_be_one_row=True)
    if query_rows.shape[1] != rows.shape[1]:
        raise ValueError(
            f"{queries} has {pluralize(query_rows.shape[1], 'column')}, but {table} has "
            f"{rows.shape[1]:,}. Both must come from the same embedding."
        )
    check_k(k, len(rows) - (queries is None), "row" if queries else "other row", str(table))

    encoder = None
    with _naming_rows(table, rows):
        name, p, _ = single_metric(distances)
        if scaling not in ("auto", "none"):
            encoder = TableEncoder(scaling, keep_gaps=True)
            rows = encoder.fit_transform(rows)
        params = distances.params or None
        index = NearestNeighbors(metric=name, p=p, metric_params=params, n_jobs=threads, copy=False)
        searcher = index.fit(rows)._searcher

    for span in chunk_slices(
        len(query_rows), min(LINES_PER_BATCH // k, _VALUES_PER_BATCH // query_rows.shape[1])
    ):
        positions = np.arange(span.start, span.stop)
        with _naming_rows(queries or table, query_rows, span.start):
            batch = encoder.transform(query_rows[span]) if encoder else query_rows[span]
            found = searcher.nearest(batch, k, None if queries else positions, threads)
        yield neighbor_table(str(table), positions, *found)


def _open_mapped(path: Path, may_be_one_row: bool) -> Array:
    try:
        array = np.lib.format.open_memmap(path, "r")  # unlike np.load, it never unpickles
    except (ValueError, EOFError):
        raise ValueError(
            f"{path} is not a whole .npy file of numbers. Write it with numpy.save, from an array "
            "of floats."
        ) from None
    rows = array[None] if may_be_one_row and array.ndim == 1 else array
    if rows.ndim != 2 or not rows.size or rows.dtype.kind not in "biuf":
        raise ValueError(
            f"{path} holds {array.dtype} of shape {array.shape}. Save real numbers, of shape "
            "(rows, columns)."
        )
    return rows


@contextmanager
def _naming_rows(path: Path, rows: Array, first: int = 0) -> Iterator[None]:
    """Reword the library's errors to name the file and its row. The batch starts at row `first`."""
    try:
        yield
    except RowError as error:
        column = "" if error.column is None else f", column {error.column}"
        location = f"{path}, row {first + error.row}{column} (counting from 0)"
        if error.column is not None and np.isnan(rows[first + error.row, error.column]):
            advice = "Drop the row, or use --metric nan_euclidean."
            raise ValueError(f"There is NaN in {location}. {advice}") from None
        raise ValueError(with_location(error, location)) from None
    except ValueError as error:
        raise ValueError(in_flags(str(error))) from None
