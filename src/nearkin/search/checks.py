"""Brings rows and queries into the two forms that kernels are compiled for."""

import numpy as np

from nearkin._base import Array
from nearkin._jit.threads import run, spans

MOST_ROWS = 2**31 - 1
LARGEST_VALUE = 1e300  # so that no gap, nor a sum of millions of them, overflows
_VALUES_A_TASK = 1 << 18


def checked_points(points: Array, what: str, threads: int, copy: bool = False) -> Array:
    """A C-contiguous table of finite float32, where that loses nothing, or else float64."""
    points = np.asarray(points)
    if points.ndim != 2 or points.shape[1] == 0 or points.dtype.kind not in "biuf":
        raise ValueError(
            f"The {what} must be a table of real numbers with at least one column, not an array "
            f"of shape {points.shape} and type {points.dtype}."
        )
    dtype = np.float32 if np.can_cast(points.dtype, np.float32) else np.float64
    is_ready = points.dtype == dtype and points.flags.c_contiguous and points.flags.aligned
    result = points if is_ready and not copy else np.empty(points.shape, dtype)

    def fill_and_check(block: slice) -> bool:
        if result is not points:
            result[block] = points[block]
        return float(result[block].min()) >= -LARGEST_VALUE and (
            float(result[block].max()) <= LARGEST_VALUE
        )

    blocks = spans(len(points), _VALUES_A_TASK // points.shape[1])
    for block, is_fine in zip(blocks, run(fill_and_check, blocks, threads), strict=True):
        if not is_fine:
            raise ValueError(_describe_bad_value(result[block], block.start, what))
    return result


def _describe_bad_value(block: Array, first_row: int, what: str) -> str:
    row, column = np.argwhere(~(np.abs(block.astype(np.float64)) <= LARGEST_VALUE))[0]
    value, place = block[row, column], f"in row {first_row + row}, column {column} of the {what}"
    if np.isnan(value):
        return f"Input X contains NaN, {place}. Drop the row, or fill gaps with TableEncoder."
    if np.isinf(value):
        return f"Input X contains infinity, {place}. Drop the row, or replace the value."
    return f"Input X contains {value:g}, {place}. Rescale it to at most {LARGEST_VALUE:g} in size."
