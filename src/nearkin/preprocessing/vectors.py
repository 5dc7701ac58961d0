"""A column whose cells are vectors, such as embeddings.

A table has one float for each cell. For a vector that is its *key*, a hash of its parts, so equal
cells have equal values in any two tables, as numbers do. The size of a key means nothing.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from nearkin._exceptions import RowError
from nearkin._typing import Array, Floats

_KEY_BITS = 52  # a float holds such an integer exactly
_MAX_PART = 1e100  # so that no sum of squares overflows


class Vectors(NamedTuple):
    """The distinct vectors of a column."""

    keys: Floats  # in rising order
    matrix: Array  # a row for each key; float32 if that loses nothing

    @property
    def length(self) -> int:
        return self.matrix.shape[1]

    def of(self, keys: Floats) -> Array:
        """Return the vectors with these keys, none of which may be missing."""
        return self.matrix[np.searchsorted(self.keys, keys)]


def read_vectors(cells: Sequence[Any], title: str) -> tuple[Floats, Vectors | None] | None:
    """Return each cell's key and the vectors, or None if a cell is no list of numbers.

    None is a missing vector. So is an empty one, and one whose parts are all missing.
    """
    arrays = {}
    for row, cell in enumerate(cells):
        if cell is not None:
            if (array := _as_numbers(cell)) is None:
                return None
            if len(array):
                arrays[row] = array
    keys, rows = np.full(len(cells), np.nan), np.fromiter(arrays, np.intp)
    if not arrays:
        return keys, None
    lengths = np.array(list(map(len, arrays.values())))
    if (is_odd := lengths != (usual := np.bincount(lengths).argmax())).any():
        problem = f"has length {lengths[is_odd][0]}, but others have length {usual}"
        advice = "Give all vectors of a column one length, or make this one a missing value."
        raise _cell_error(title, rows[is_odd][0], problem, advice)

    matrix = np.array(list(arrays.values()))
    is_present = ~np.isnan(matrix).all(axis=1)
    matrix, rows = matrix[is_present], rows[is_present]
    if not len(rows):
        return keys, None
    sizes = np.abs(matrix).max(axis=1).astype(np.float64)
    if (is_bad := ~(sizes <= _MAX_PART)).any():
        problem = f"has a part that is missing, infinite or beyond {_MAX_PART:g}"
        advice = "Correct that part, or make the whole vector a missing value."
        raise _cell_error(title, rows[is_bad][0], problem, advice)
    keys[rows], vectors = _with_keys(matrix)
    return keys, vectors


def _as_numbers(cell: Any) -> Array | None:
    """Return a list or array of numbers as floats, and None for anything else."""
    if not isinstance(cell, list | np.ndarray):
        return None
    try:
        array = np.asarray(cell)
        if array.dtype.kind == "O" and not any(isinstance(part, str) for part in array.flat):
            array = array.astype(np.float64)  # it may hold None or decimals
    except (TypeError, ValueError, OverflowError):
        return None
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        return None
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def _with_keys(matrix: Array) -> tuple[Floats, Vectors]:
    """Return the key of each row of a matrix, and its distinct rows."""
    with np.errstate(over="ignore"):
        narrow = matrix.astype(np.float32, copy=False)
    matrix = narrow if np.array_equal(narrow, matrix) else matrix
    keys, first_rows = np.empty(len(matrix)), dict[int, int]()
    for row, vector in enumerate(matrix):
        content = (vector.astype("<f8") + 0.0).tobytes()  # -0.0 becomes 0.0
        key = int.from_bytes(blake2b(content, digest_size=8).digest()) >> (64 - _KEY_BITS)
        # Two vectors with one hash still get two keys.
        while (first := first_rows.setdefault(key, row)) != row and (matrix[first] != vector).any():
            key += 1
        keys[row] = key
    distinct, firsts = np.unique(keys, return_index=True)
    return keys, Vectors(distinct, matrix[firsts])


def _cell_error(title: str, row: int, problem: str, advice: str) -> RowError:
    cell = f"{title}, row {row} (counting from 0)"
    return RowError(f"The vector in {{row}} {problem}. {advice}", cell, int(row), None)


def mean_and_spread(vectors: Array) -> tuple[Floats, float]:
    """Return the mean vector, and the root of the mean squared distance from it."""
    variances = vectors.var(axis=0, dtype=np.float64)
    is_constant = bool((vectors == vectors[0]).all())  # rounding would give it a tiny variance
    return vectors.mean(axis=0, dtype=np.float64), float(np.sqrt(variances.sum())) * (
        not is_constant
    )
