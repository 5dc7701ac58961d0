"""Warns of integers that change when they are read as float64.

Beyond 2^53 a float64 cannot hold every integer, so two hashes or identifiers may become one value.
"""

from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from nearkin._amounts import MAX_EXACT_INTEGER
from nearkin._exceptions import warn
from nearkin._typing import Array

_CELLS_PER_BLOCK = 1 << 16
_WIDE_TYPES = (nw.Int64, nw.UInt64, nw.Int128, nw.UInt128, nw.Object, nw.Categorical)


def warn_of_rounded_integers(values: Any, name: str) -> None:
    """Warn of the first integer in `values` that float64 would round.

    `values` is an array, a list, a sparse matrix, a series or a data frame, as the user gave it.
    `name` is what the message calls it, such as "X" or "column 'id'".
    """
    if isinstance(values, np.ndarray) and not _may_hold_wide_integers(values):
        return
    for title, cells in _integer_arrays(values, name):
        if (integer := _first_rounded(cells)) is not None:
            warn(
                f"{title} holds the integer {integer}, which is beyond 2^53 and is read as "
                f"{int(float(integer))}, so integers that differ may count as equal. Subtract an "
                "offset from a measurement, and give a code or a hash as text or in smaller parts."
            )
            return


def _may_hold_wide_integers(array: Array) -> bool:
    return array.dtype == object or (array.dtype.kind in "iu" and array.itemsize == 8)


def _integer_arrays(values: Any, name: str) -> list[tuple[str, Array]]:
    """Return the arrays that may hold integers beyond 2^53, each with its name for a message."""
    if sparse.issparse(values):
        return [(name, values.tocoo().data)] if values.dtype.kind in "iu" else []
    if isinstance(values, list | tuple):  # NumPy would round integers that stand beside floats
        return [(name, np.array(values, dtype=object))]
    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.DataFrame):
        columns = {f"column {each.name!r} of {name}": each for each in wrapped.iter_columns()}
    elif isinstance(wrapped, nw.Series):
        columns = {name: wrapped}
    else:
        return [(name, np.asarray(values))]
    return [
        (title, _to_array(series.drop_nulls()))
        for title, series in columns.items()
        if series.dtype in _WIDE_TYPES
    ]


def _to_array(series: nw.Series) -> Array:
    if series.dtype in (nw.Int64, nw.UInt64):
        return series.to_numpy()
    return np.fromiter(series.to_list(), object, len(series))


def _first_rounded(cells: Array) -> int | None:
    """Return the first integer that float64 cannot hold exactly, if there is one."""
    if not _may_hold_wide_integers(cells):
        return None
    flags: Any = ["external_loop", "buffered", "refs_ok", "zerosize_ok"]
    block: Any
    for block in np.nditer(cells, flags, buffersize=_CELLS_PER_BLOCK):
        if cells.dtype == object:
            wide = [int(cell) for cell in block if not isinstance(cell, float) and _is_wide(cell)]
        else:
            wide = block[(block > MAX_EXACT_INTEGER) | (block < -MAX_EXACT_INTEGER)].tolist()
        for integer in wide:
            if int(float(integer)) != integer:
                return integer
    return None


def _is_wide(cell: Any) -> bool:
    """Return whether a cell is an integer beyond 2^53, but not one that overflows to infinity."""
    is_integer = isinstance(cell, Integral) and not isinstance(cell, np.timedelta64)
    return is_integer and MAX_EXACT_INTEGER < abs(int(cell)) < 2**1023
