"""The two forms that rows and queries take: a dense table, or sparse rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin import _sparse as sparse
from nearkin._jit.compile import read_only
from nearkin._typing import Array, Floats, Positions


class Compressed(NamedTuple):
    """A CSR or CSC matrix for kernels: line i has the entries offsets[i] to offsets[i + 1]."""

    offsets: Positions
    indices: Array  # int32, ascending within a line
    values: Floats

    @classmethod
    def of(cls, matrix: Any) -> "Compressed":
        return cls(
            read_only(matrix.indptr.astype(np.int64, copy=False)),
            read_only(matrix.indices.astype(np.int32, copy=False)),
            read_only(matrix.data),
        )


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A float64 CSR matrix in canonical form, which has a length and rows as an array has."""

    matrix: Any

    @classmethod
    def of(cls, table: Any, copy: bool = False) -> "SparseRows":
        """From a dense table or any sparse matrix. Zeros that are stored stay stored."""
        if isinstance(table, SparseRows):
            return cls(table.matrix.copy()) if copy else table
        matrix = sparse.csr_array(table, dtype=np.float64, copy=copy)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return cls(matrix)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def size(self) -> int:
        return self.matrix.nnz

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Array) -> "SparseRows":
        return SparseRows(self.matrix[rows])

    def take(self, rows: Positions, axis: int = 0) -> "SparseRows":
        return self[rows]

    def on_columns(self, columns: Array) -> Floats:
        """As a dense table of these ascending columns, which must include all that are in use."""
        indices = np.searchsorted(columns, self.matrix.indices)
        parts = self.matrix.data, indices, self.matrix.indptr
        return sparse.csr_array(parts, shape=(len(self), len(columns))).toarray()


Points = Array | SparseRows


def dense(points: Points) -> Array:
    return points.matrix.toarray() if isinstance(points, SparseRows) else points


def stacked(parts: list[Any]) -> Points:
    """Concatenate rows, which are all dense or all sparse."""
    if isinstance(parts[0], SparseRows):
        return SparseRows(sparse.vstack([part.matrix for part in parts], format="csr"))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def flat(points: Points) -> tuple[Positions, Array]:
    """Where each row starts, and all stored values end to end."""
    if isinstance(points, SparseRows):
        return points.matrix.indptr.astype(np.int64), points.matrix.data
    return np.arange(len(points) + 1) * points.shape[1], points.reshape(-1)


def first_flagged(points: Points, is_flagged: Array) -> tuple[int, int, float]:
    """The row, column and value of the first flagged value, in the order of `flat`."""
    offsets, values = flat(points)
    entry = int(is_flagged.argmax())
    row = int(np.searchsorted(offsets, entry, side="right")) - 1
    is_sparse = isinstance(points, SparseRows)
    column = points.matrix.indices[entry] if is_sparse else entry - offsets[row]  # type: ignore[union-attr]
    return row, int(column), float(values[entry])
