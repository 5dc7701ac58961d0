"""A kernel matrix that need not be held whole: its columns on demand, and its products."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import dispatch_on_first_arg, read_only
from nearkin._jit.threads import checkpoint, chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.models.svm.kernels.functions import LINEAR, DenseFill, Fill, SVMKernel
from nearkin.models.svm.kernels.loops import Curve, Terms, fill_dense, padded

_ROWS_PER_PART = 384  # a batch's values with these stay near the CPU until they are summed
_QUICK_COLUMN = 1 << 18  # in terms: so short that a return to Python for it would be felt


def batch_length(values_a_query: float) -> int:
    """Enough queries to outweigh the calls from Python, and few enough for the CPU's cache."""
    return int(np.clip((1 << 16) / (1 + values_a_query), 24, 384))


def block(fill: Fill, count: int, queries: Any, picks: Positions) -> Floats:
    """The kernel values of the picked queries with the `count` rows behind `fill`."""
    out = np.empty((len(picks), padded(count)))
    fill(queries, picks, out, np.arange(len(picks)), 1)
    return out[:, :count]


class Expansion:
    """Sums of kernel values with some rows: one for each line of `weights` (sums, members)."""

    def __init__(self, kernel: SVMKernel, table: Any, members: Positions, weights: Floats) -> None:
        self._n_sums, lines = len(weights), np.arange(len(weights))
        self._parts = [
            (
                part.stop - part.start,
                kernel.against(table, members[part]),
                LINEAR.against(np.ascontiguousarray(weights[:, part]), lines),
            )
            for part in chunk_slices(len(members), _ROWS_PER_PART)
        ]

    def __call__(self, queries: Any, picks: Positions) -> Floats:
        sums, lines = np.zeros((len(picks), self._n_sums)), np.arange(len(picks))
        for count, fill_values, fill_sums in self._parts:
            checkpoint()
            values = np.empty((len(picks), padded(count)))
            fill_values(queries, picks, values, lines, 1)
            sums += block(fill_sums, self._n_sums, read_only(values), lines)
        return sums


class DenseColumns(NamedTuple):
    """Columns that compiled code can fill, and does if that is quick."""

    is_quick: bool
    terms: Terms
    curve: Curve
    panels: Floats
    table: Floats
    members: Positions

    def fill_at_once(self, columns: Positions, out: Floats, slots: Positions) -> bool:
        if self.is_quick:
            for position in range(len(columns)):
                columns[position] = self.members[columns[position]]
            panels = self.panels
            start: Any = np.int64(0)  # a literal would compile the kernel a second time
            fill_dense(
                self.terms,
                self.curve,
                panels,
                start,
                len(panels),
                self.table,
                columns,
                out,
                slots,
            )
        return self.is_quick


class DeferredColumns(NamedTuple):
    def fill_at_once(self, columns: Positions, out: Floats, slots: Positions) -> bool:
        return False


ColumnSource = DenseColumns | DeferredColumns


@dispatch_on_first_arg
def fill_at_once(source: ColumnSource, columns: Positions, out: Floats, slots: Positions) -> bool:
    """Fill the columns and use up their list, or return False to leave them to `fill_columns`."""
    return source.fill_at_once(columns, out, slots)


@dataclass(frozen=True)
class KernelMatrix:
    """The kernel values among some `members` of a table. Positions count among the members."""

    kernel: SVMKernel
    table: Any
    members: Positions
    diagonal: Floats
    threads: int = 1

    @property
    def cost(self) -> float:
        return self.kernel.cost(self.table)

    @cached_property
    def _fill(self) -> Fill:
        return self.kernel.against(self.table, self.members)

    @cached_property
    def source(self) -> ColumnSource:
        fill = self._fill
        if not isinstance(fill, DenseFill):
            return DeferredColumns()
        is_quick = fill.work_a_query <= _QUICK_COLUMN
        return DenseColumns(is_quick, fill.terms, fill.curve, fill.panels, self.table, self.members)

    def fill_columns(self, columns: Positions, out: Floats, slots: Positions) -> None:
        self._fill(self.table, self.members[columns], out, slots, self.threads)

    def whole(self) -> Floats:
        return block(self._fill, len(self.members), self.table, self.members)

    def among(self, kept: Array) -> "KernelMatrix":
        return replace(self, members=self.members[kept], diagonal=self.diagonal[kept])

    def times(self, vector: Floats, rows: Positions) -> Floats:
        """Some rows of the product with a vector, whose zeros cost nothing."""
        columns = np.flatnonzero(vector)
        sums = Expansion(self.kernel, self.table, self.members[columns], vector[None, columns])
        longest = batch_length(self.table.shape[1] if isinstance(self.table, np.ndarray) else 0)
        batches = [
            self.members[rows[part]] for part in chunk_slices(len(rows), longest, self.threads)
        ]
        parts = run(lambda picks: sums(self.table, picks), batches, self.threads)
        return np.concatenate(parts)[:, 0]
