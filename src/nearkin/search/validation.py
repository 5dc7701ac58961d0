"""Checks rows and queries, and brings them into the forms that kernels are compiled for."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin import _sparse as sparse
from nearkin._exceptions import RowError
from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Array
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.points import Points, SparseRows, first_flagged, flat
from nearkin.search.mapped import COMPACT_TYPES, LazyRows, Rows, is_compact

MAX_ROWS = MAX_SPARSE_COLUMNS = 2**31 - 1
MAX_VALUE = 1e300  # so that no difference, nor a sum of millions of them, overflows
_VALUES_PER_TASK, _FEW_VALUES = 1 << 18, 1 << 12


def checked_points(
    points: Any,
    what: str,
    metric: Metric,
    threads: int,
    copy: bool = False,
    first_row: int = 0,
    suggest_metrics: bool = True,
    compact: bool = False,
) -> Points:
    """Check points, and return them as sparse rows or as a C-contiguous array.

    The array is of float32 if that loses nothing, and otherwise of float64. With `compact`, it may
    also stay in one of `COMPACT_TYPES`. Errors call the points `what`, and number them from
    `first_row`. With `suggest_metrics`, they may suggest another distance.
    """
    if not isinstance(points, np.ndarray) and (
        isinstance(points, SparseRows) or sparse.issparse(points)
    ):
        rows = _sparse_rows(points, metric, copy)
        _check_values(rows, what, metric, first_row, suggest_metrics)
        return rows

    points = np.asarray(points)
    dtype = _kernel_type(points, what, compact)
    if (
        0 < points.size <= _FEW_VALUES and not copy and not compact
    ):  # where threads and blocks cost the most
        points = np.require(points, dtype, ["C", "A"]) if not _is_ready(points, dtype) else points
        if math.isfinite(np.vdot(points, points)) and not metric.invalid_row(points):
            return points
    result = points if _is_ready(points, dtype) and not copy else np.empty(points.shape, dtype)

    def fill_and_check(block: slice) -> None:
        if result is not points:
            result[block] = points[block]
        _check_values(result[block], what, metric, first_row + block.start, suggest_metrics)

    _check_blocks(fill_and_check, points.shape, threads)
    return result


def rows_in_place(rows: Array) -> Rows:
    """Return training rows in the form that kernels read, without copying or checking them."""
    dtype = _kernel_type(rows, "training rows", rows.flags.c_contiguous)
    if _is_ready(rows, dtype):
        return rows
    return LazyRows(len(rows), lambda wanted: np.require(rows[wanted], dtype, ["C", "A", "E"]))


def check_in_place(rows: Rows, metric: Metric, threads: int) -> None:
    def check(block: slice) -> None:
        _check_values(rows[block], "training rows", metric, block.start, suggest_metrics=True)

    _check_blocks(check, rows.shape, threads)


def _kernel_type(points: Array, what: str, compact: bool) -> type:
    if points.ndim != 2 or points.shape[1] == 0 or points.dtype.kind not in "biuf":
        raise ValueError(
            f"The {what} must be a table of real numbers with at least one column, not an array "
            f"of shape {points.shape} and type {points.dtype}."
        )
    if compact and points.dtype in COMPACT_TYPES:
        return points.dtype.type
    fits_float32 = points.itemsize <= (4 if points.dtype.kind == "f" else 2)
    return np.float32 if fits_float32 else np.float64


def _is_ready(points: Array, dtype: type) -> bool:
    return points.dtype == dtype and points.flags.c_contiguous and points.flags.aligned


def _check_blocks(check: Callable[[slice], None], shape: tuple[int, ...], threads: int) -> None:
    run(check, chunk_slices(shape[0], _VALUES_PER_TASK // shape[1]), threads)


def _sparse_rows(points: Any, metric: Metric, copy: bool) -> SparseRows:
    if not metric.allows_sparse:
        raise ValueError(
            f"Metric {metric.name!r} not valid for sparse input. Give a dense array: X.toarray()."
        )
    if points.shape[1] > MAX_SPARSE_COLUMNS:
        raise ValueError(f"Sparse rows may have up to {MAX_SPARSE_COLUMNS:,} columns.")
    return SparseRows.of(points, copy)


def _check_values(
    points: Points, what: str, metric: Metric, first_row: int, suggest_metrics: bool
) -> None:
    if is_compact(points):
        points = points.astype(np.float32)
    values = points.matrix.data if isinstance(points, SparseRows) else points
    if not _are_in_range(values):
        is_bad = _are_bad(flat(points)[1].astype(np.float64), metric)
        if is_bad.any():
            row, column, value = first_flagged(points, is_bad)
            location = f"row {first_row + row}, column {column} of the {what}"
            raise RowError(
                _describe_bad_value(value, "in {row}", suggest_metrics),
                location,
                first_row + row,
                column,
            )
    if invalid := metric.invalid_row(points):
        row = first_row + int(invalid.row)
        within = "" if invalid.column is None else f", column {invalid.column}"
        raise RowError(invalid.template, f"row {row} of the {what}{within}", row, invalid.column)


def _are_in_range(values: Array) -> bool:
    if values.dtype == np.float32:  # any finite one is in range, and a sum takes only one pass
        with np.errstate(over="ignore", invalid="ignore"):
            return math.isfinite(np.einsum("i->", values.reshape(-1)))
    return -MAX_VALUE <= float(values.min(initial=0)) <= float(values.max(initial=0)) <= MAX_VALUE


def _are_bad(values: Array, metric: Metric) -> Array:
    if metric.input_kind is InputKind.DISTANCES:
        return np.isnan(values)
    is_large = np.abs(values) > MAX_VALUE
    return is_large if metric.allows_nan else is_large | np.isnan(values)


def _describe_bad_value(value: float, location: str, suggest_metrics: bool) -> str:
    if np.isnan(value):
        advice = "Drop the row, or fill gaps with TableEncoder."
        if suggest_metrics:
            advice += " The kNN estimators also take metric='nan_euclidean'."
        return f"Input X contains NaN, {location}. {advice}"
    if np.isinf(value):
        return f"Input X contains infinity, {location}. Drop the row, or replace the value."
    return f"Input X contains {value:g}, {location}. Rescale it to at most {MAX_VALUE:g} in size."
