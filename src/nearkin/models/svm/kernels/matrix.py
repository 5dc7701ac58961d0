"""A kernel matrix that is never held whole: its columns and products are computed on demand."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import dispatch_on_first_arg, padded, read_only
from nearkin._jit.threads import checkpoint, chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.models.svm.kernels.functions import LINEAR, BlockFiller, DenseFiller, SVMKernel
from nearkin.models.svm.kernels.loops import LANES, OuterFunction, Terms, fill_dense

_ROWS_PER_PART = 384  # so that a batch's kernel values stay in the CPU's cache until summed
_FEW_COLUMNS = 48
_NARROW = 32  # values in a row; up to here, reading the rows is not what a column's time goes on
_CHEAP_COLUMN = 3 << 19  # terms; for more, the rows do not stay in the CPU's cache
_QUICK_COLUMN = 1 << 18  # terms; for fewer, returning to Python would add noticeably to the cost


def batch_length(values_per_query: float, n_members: int) -> int:
    """Return enough queries to outweigh the calls from Python, and few enough for the cache."""
    longest = _ROWS_PER_PART**2 // np.clip(n_members, _ROWS_PER_PART // 8, _ROWS_PER_PART)
    return int(np.clip((1 << 16) / (1 + values_per_query), 24, longest))


def kernel_block(fill: BlockFiller, count: int, queries: Any, query_ids: Positions) -> Floats:
    """Return the kernel values between some queries and the `count` members of a filler."""
    out = np.empty((len(query_ids), padded(count, LANES)))
    fill(queries, query_ids, out, np.arange(len(query_ids)), 1)
    return out[:, :count]


class KernelExpansion:
    """Weighted sums of kernel values with some rows, for `weights` of shape (sums, members)."""

    def __init__(self, kernel: SVMKernel, table: Any, members: Positions, weights: Floats) -> None:
        self._n_sums, sum_ids = len(weights), np.arange(len(weights))
        self._parts = [
            (
                part.stop - part.start,
                kernel.block_filler(table, members[part]),
                LINEAR.block_filler(np.ascontiguousarray(weights[:, part]), sum_ids),
            )
            for part in chunk_slices(len(members), _ROWS_PER_PART)
        ]

    def __call__(self, queries: Any, query_ids: Positions) -> Floats:
        """Return the sums at these queries, of shape (queries, sums)."""
        sums, slots = np.zeros((len(query_ids), self._n_sums)), np.arange(len(query_ids))
        for count, fill_values, fill_sums in self._parts:
            checkpoint()
            values = np.empty((len(query_ids), padded(count, LANES)))
            fill_values(queries, query_ids, values, slots, 1)
            sums += kernel_block(fill_sums, self._n_sums, read_only(values), slots)
        return sums


class DenseColumns(NamedTuple):
    """A source of columns that compiled code can fill itself, and does if that is quick."""

    is_quick: bool
    terms: Terms
    outer: OuterFunction
    panels: Floats
    table: Floats
    members: Positions

    def fill_at_once(self, columns: Positions, out: Floats, slots: Positions) -> bool:
        is_quick, terms, outer, panels, table, members = self
        if is_quick:
            for position in range(len(columns)):
                columns[position] = members[columns[position]]
            start: Any = np.int64(0)  # a literal would compile the kernel a second time
            fill_dense(terms, outer, panels, start, len(panels), table, columns, out, slots)
        return is_quick


class DeferredColumns(NamedTuple):
    """A source of columns that only Python can fill."""

    def fill_at_once(self, columns: Positions, out: Floats, slots: Positions) -> bool:
        return False


ColumnSource = DenseColumns | DeferredColumns


@dispatch_on_first_arg
def fill_at_once(source: ColumnSource, columns: Positions, out: Floats, slots: Positions) -> bool:
    """Fill these columns if the source can, and return whether it did.

    If so, `columns` is overwritten. If not, they are left to `KernelMatrix.fill_columns`.
    """
    return source.fill_at_once(columns, out, slots)


@dataclass(frozen=True)
class KernelMatrix:
    """The kernel matrix of some `members` of a table. Its indices count among the members."""

    kernel: SVMKernel
    table: Any
    members: Positions
    diagonal: Floats
    threads: int = 1

    @property
    def cost(self) -> float:
        return self.kernel.cost(self.table)

    @cached_property
    def _filler(self) -> BlockFiller:
        return self.kernel.block_filler(self.table, self.members)

    @cached_property
    def has_cheap_columns(self) -> bool:
        """Whether a block of columns would save less than its wrong guesses waste."""
        fill = self._filler
        if not isinstance(fill, DenseFiller) or self.table.shape[1] > _NARROW:
            return False
        return fill.work_per_query <= _CHEAP_COLUMN

    @cached_property
    def source(self) -> ColumnSource:
        """The matrix in the form that the compiled SMO steps take."""
        fill = self._filler
        if not isinstance(fill, DenseFiller):
            return DeferredColumns()
        is_quick = self.has_cheap_columns or fill.work_per_query <= _QUICK_COLUMN
        return DenseColumns(is_quick, fill.terms, fill.outer, fill.panels, self.table, self.members)

    def fill_columns(self, columns: Positions, out: Floats, slots: Positions) -> None:
        """Write the column ``columns[k]`` to ``out[slots[k]]``."""
        self._filler(self.table, self.members[columns], out, slots, self.threads)

    def to_array(self) -> Floats:
        return kernel_block(self._filler, len(self.members), self.table, self.members)

    def subset(self, kept: Array) -> "KernelMatrix":
        return replace(self, members=self.members[kept], diagonal=self.diagonal[kept])

    def column_sum(self, columns: Positions, weights: Floats) -> Floats:
        """Return a weighted sum of columns. For a few, this is quicker than `matvec`."""
        count = len(self.members)
        if len(columns) > _FEW_COLUMNS:
            vector = np.zeros(count)
            vector[columns] = weights
            return self.matvec(vector, np.arange(count))
        block = kernel_block(self._filler, count, self.table, self.members[columns])
        return np.einsum("i,ij->j", weights, block)

    def matvec(self, vector: Floats, rows: Positions) -> Floats:
        """Return some entries of the product with a vector, whose zeros cost nothing."""
        columns = np.flatnonzero(vector)
        members, table, threads = self.members, self.table, self.threads
        sums = KernelExpansion(self.kernel, table, members[columns], vector[None, columns])
        max_rows = batch_length(
            table.shape[1] if isinstance(table, np.ndarray) else 0, len(columns)
        )
        batches = chunk_slices(len(rows), max_rows, threads)
        parts = run(lambda batch: sums(table, members[rows[batch]]), batches, threads)
        return np.concatenate(parts)[:, 0]
