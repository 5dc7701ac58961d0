"""The kernels. Each prepares some rows of a table, to fill blocks of their values with queries."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearkin._jit.compile import aligned_zeros, read_only
from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Compressed, Points, SparseRows, dense
from nearkin.models.svm.kernels import loops
from nearkin.models.svm.kernels.loops import LANES, Curve, Terms, padded
from nearkin.models.svm.kernels.objects import ObjectRows

# fill(queries, picks, out, slots, threads) puts K(queries[picks[k]], members) in out[slots[k]].
Fill = Callable[[Any, Positions, Floats, Positions, int], None]

FORMULAS: dict[str, tuple[Terms, int]] = {
    "linear": (loops.ProductTerms(), loops.IDENTITY),
    "poly": (loops.ProductTerms(), loops.POWER),
    "rbf": (loops.SquaredDiffTerms(), loops.DECAY),
    "laplace": (loops.AbsDiffTerms(), loops.DECAY),
    "sigmoid": (loops.ProductTerms(), loops.TANH),
}

_TERMS_PER_TASK = 1 << 28
_MIN_SHARED_TERMS = 1 << 23  # below this, starting a thread costs more than it saves
_TERMS_PER_CURVE = 24  # a curve takes as long as this many terms, and so does a step on one row
_TERMS_PER_SPARSE_TERM = 4
_DENSE_ENOUGH = 0.2


class SVMKernel(ABC):
    is_thread_safe = True

    def frame(self, rows: Points) -> Callable[[Points], Any]:
        """What turns these rows, and any queries for them, into the table that `against` reads."""
        return dense

    @abstractmethod
    def against(self, table: Any, members: Positions) -> Fill: ...

    @abstractmethod
    def diagonal(self, table: Any) -> Floats: ...

    def cost(self, table: Any) -> float:
        """Roughly how long one value takes, in units of what a solver's step spends on one row."""
        return 4.0


@dataclass(frozen=True)
class PrecomputedKernel(SVMKernel):
    """A row of the table holds its kernel values with all training rows."""

    def against(self, table: Floats, members: Positions) -> Fill:
        def fill(queries: Floats, picks: Positions, out: Floats, slots: Positions, _: int) -> None:
            out[slots, : len(members)] = queries[np.ix_(picks, members)]

        return fill

    def diagonal(self, table: Floats) -> Floats:
        return table.diagonal()


@dataclass(frozen=True)
class UsersKernel(SVMKernel):
    function: Callable[[Any, Any], Any]

    is_thread_safe = False

    def frame(self, rows: Points) -> Callable[[Points], Any]:
        if isinstance(rows, SparseRows):
            return lambda points: sparse.csr_matrix(SparseRows.of(points).matrix)
        return dense

    def against(self, table: Any, members: Positions) -> Fill:
        rows = table[members]

        def fill(queries: Any, picks: Positions, out: Floats, slots: Positions, _: int) -> None:
            out[slots, : len(members)] = self._block(queries[picks], rows)

        return fill

    def diagonal(self, table: Any) -> Floats:
        parts = (table[part] for part in chunk_slices(table.shape[0], 64))
        return np.concatenate([self._block(part, part).diagonal() for part in parts])

    def cost(self, table: Any) -> float:
        return 20.0

    def _block(self, queries: Any, rows: Any) -> Floats:
        given = (each.items if isinstance(each, ObjectRows) else each for each in (queries, rows))
        answer, shape = self.function(*given), (queries.shape[0], rows.shape[0])
        block = np.asarray(answer.toarray() if sparse.issparse(answer) else answer, np.float64)
        if block.shape != shape:
            raise ValueError(
                f"The kernel function returned shape {block.shape} for tables of {shape[0]} and "
                f"{shape[1]} rows. It must return a value for each pair: shape {shape}."
            )
        if not np.isfinite(block).all():
            raise ValueError("The kernel function returned NaN or infinity. It must be finite.")
        return block


@dataclass(frozen=True)
class SparseTable:
    rows: SparseRows
    compressed: Compressed
    totals: Floats  # each row's sum of terms against a row of zeros


@dataclass(frozen=True)
class KernelCoordinates:
    """Brings points into one layout, and moves the origin if there is a `center`."""

    terms: Terms
    is_sparse: bool
    center: Any  # a dense vector, a sparse row, or None

    def __call__(self, points: Points) -> Floats | SparseTable:
        if not self.is_sparse:
            table = dense(points) if self.center is None else dense(points) - self.center
            return read_only(np.ascontiguousarray(table))
        rows = SparseRows.of(points)
        if self.center is not None:
            rows = SparseRows.of(rows.matrix - self.center[np.zeros(len(rows), int)])
        totals = np.zeros(len(rows))
        if not isinstance(self.terms, loops.ProductTerms):
            power = 2 if isinstance(self.terms, loops.SquaredDiffTerms) else 1
            totals += abs(rows.matrix).power(power).sum(axis=1)
        return SparseTable(rows, Compressed.of(rows.matrix), totals)


@dataclass(frozen=True)
class DenseFill:
    terms: Terms
    curve: Curve
    panels: Floats

    @property
    def work_a_query(self) -> int:
        return len(self.panels) * LANES * (self.panels.shape[1] + _TERMS_PER_CURVE)

    def __call__(
        self, queries: Floats, picks: Positions, out: Floats, slots: Positions, threads: int
    ) -> None:
        def fill_part(part: slice) -> None:
            ours = self.terms, self.curve, self.panels, part.start, part.stop
            loops.fill_dense(*ours, queries, picks, out, slots)

        work, count = self.work_a_query * len(picks), len(self.panels)
        if work < _MIN_SHARED_TERMS:
            fill_part(slice(0, count))
        else:
            run(fill_part, chunk_slices(count, count * _TERMS_PER_TASK // work, threads), threads)


@dataclass(frozen=True)
class Formula(SVMKernel):
    terms: Terms
    curve: Curve

    def frame(self, rows: Points) -> KernelCoordinates:
        # Gaps ignore the origin. So does the linear kernel's problem, whose coefficients sum to 0.
        is_linear = self.curve.shape == loops.IDENTITY
        if isinstance(rows, SparseRows) and rows.size < _DENSE_ENOUGH * len(rows) * rows.shape[1]:
            can_move = is_linear or self.curve.shape == loops.DECAY
            return KernelCoordinates(self.terms, True, _sparse_center(rows) if can_move else None)
        return KernelCoordinates(self.terms, False, dense(rows).mean(axis=0) if is_linear else None)

    def against(self, table: Floats | SparseTable, members: Positions) -> Fill:
        if isinstance(table, SparseTable):
            return self._against_sparse(table, members)
        panels = aligned_zeros((padded(len(members)) // LANES, table.shape[1], LANES), np.float64)
        loops.pack(read_only(table), members, panels)
        return DenseFill(self.terms, self.curve, panels)

    def _against_sparse(self, table: SparseTable, members: Positions) -> Fill:
        # Only the columns in use are indexed, since hashed words can have billions.
        matrix = table.rows.matrix[members]
        used, places = np.unique(matrix.indices, return_inverse=True)
        narrow = sparse.csr_array((matrix.data, places, matrix.indptr), (len(members), len(used)))
        totals = np.zeros(padded(len(members)))
        totals[: len(members)] = table.totals[members]
        ours = self.terms, self.curve, Compressed.of(narrow.tocsc()), used.astype(np.int64), totals
        most_work = _TERMS_PER_SPARSE_TERM * matrix.nnz + _TERMS_PER_CURVE * len(members)

        def fill(
            queries: SparseTable, picks: Positions, out: Floats, slots: Positions, threads: int
        ) -> None:
            def fill_part(part: slice) -> None:
                theirs = queries.compressed, queries.totals, picks[part]
                loops.fill_sparse(*ours, *theirs, out, slots[part])

            threads = threads if most_work * len(picks) >= _MIN_SHARED_TERMS else 1
            run(fill_part, chunk_slices(len(picks), _TERMS_PER_TASK // most_work, threads), threads)

        return fill

    def diagonal(self, table: Floats | SparseTable) -> Floats:
        count = len(table.rows if isinstance(table, SparseTable) else table)
        sums = np.zeros(padded(count))
        if isinstance(self.terms, loops.ProductTerms):
            if isinstance(table, SparseTable):
                sums[:count] = table.rows.matrix.power(2).sum(axis=1)
            else:
                sums[:count] = np.einsum("ij,ij->i", table, table)
        loops.bend_all(self.curve, sums)
        return sums[:count]

    def cost(self, table: Floats | SparseTable) -> float:
        if isinstance(table, SparseTable):
            return 1 + _TERMS_PER_SPARSE_TERM * table.rows.size / len(table.rows) / _TERMS_PER_CURVE
        return 1 + table.shape[1] / _TERMS_PER_CURVE


def _sparse_center(rows: SparseRows) -> Any:
    """The means of the columns that most rows store: only those can be far from the origin."""
    used, places, counts = np.unique(rows.matrix.indices, return_inverse=True, return_counts=True)
    is_full = 2 * counts > len(rows)
    if not is_full.any():
        return None
    means = np.bincount(places, rows.matrix.data) / counts
    parts = means[is_full], used[is_full], [0, is_full.sum()]
    return sparse.csr_array(parts, shape=(1, rows.shape[1]))


def make_kernel(kind: Any, gamma: float, coef0: float, degree: int) -> SVMKernel:
    if callable(kind):
        return UsersKernel(kind)
    if kind == "precomputed":
        return PrecomputedKernel()
    terms, shape = FORMULAS[kind]
    return Formula(terms, Curve(shape, float(gamma), float(coef0), int(degree)))


LINEAR = Formula(loops.ProductTerms(), Curve())


def is_linear(kernel: SVMKernel) -> bool:
    return isinstance(kernel, Formula) and kernel.curve.shape == loops.IDENTITY
