"""The kernel functions: built-in, precomputed, or a user's own."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearkin._jit.compile import aligned_zeros, padded, read_only
from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Compressed, Points, SparseRows, dense
from nearkin.models.svm.kernels import loops
from nearkin.models.svm.kernels.loops import LANES, OuterFunction, Terms
from nearkin.models.svm.kernels.objects import ObjectRows

# fill(queries, ids, out, slots, threads) writes the kernel values between the query
# queries[ids[k]] and a fixed set of rows to out[slots[k]].
BlockFiller = Callable[[Any, Positions, Floats, Positions, int], None]

BUILTIN_KERNELS: dict[str, tuple[Terms, int]] = {
    "linear": (loops.ProductTerms(), loops.IDENTITY),
    "poly": (loops.ProductTerms(), loops.POWER),
    "rbf": (loops.SquaredDiffTerms(), loops.EXP),
    "laplace": (loops.AbsDiffTerms(), loops.EXP),
    "sigmoid": (loops.ProductTerms(), loops.TANH),
}

_TERMS_PER_TASK = 1 << 28
_MIN_TERMS_FOR_THREADS = 1 << 23  # below this, starting a thread costs more than it saves
_TERMS_PER_OUTER = 24  # the time of an outer function, or of one row in an SMO step, in terms
_TERMS_PER_SPARSE_TERM = 4
_DENSE_ENOUGH = 0.2  # sparse rows that store this share of their values are made dense


class SVMKernel(ABC):
    """A kernel function, which computes its values a block at a time.

    Rows and queries first pass through `make_transform`, whose result is called a *table*. The
    *members* are the rows of a table that the queries are compared with.
    """

    is_thread_safe = True

    @property
    def is_linear(self) -> bool:
        return False

    def make_transform(self, rows: Points) -> Callable[[Points], Any]:
        """Return the function that turns these rows, or any queries for them, into a table."""
        return dense

    @abstractmethod
    def block_filler(self, table: Any, members: Positions) -> BlockFiller:
        """Return a function that computes the kernel values between queries and the members."""

    @abstractmethod
    def diagonal(self, table: Any) -> Floats:
        """Return the kernel value of each row with itself."""

    def cost(self, table: Any) -> float:
        """Return roughly how long one value takes, relative to one row in an SMO step."""
        return 4.0


@dataclass(frozen=True)
class PrecomputedKernel(SVMKernel):
    """A kernel for which each row of X already holds its values with all training rows."""

    def block_filler(self, table: Floats, members: Positions) -> BlockFiller:
        def fill(queries: Floats, ids: Positions, out: Floats, slots: Positions, _: int) -> None:
            out[slots, : len(members)] = queries[np.ix_(ids, members)]

        return fill

    def diagonal(self, table: Floats) -> Floats:
        return table.diagonal()


@dataclass(frozen=True)
class CallableKernel(SVMKernel):
    """A user's function from two sets of rows to their kernel values."""

    function: Callable[[Any, Any], Any]

    is_thread_safe = False

    def make_transform(self, rows: Points) -> Callable[[Points], Any]:
        if isinstance(rows, SparseRows):
            return lambda points: sparse.csr_matrix(SparseRows.of(points).matrix)
        return dense

    def block_filler(self, table: Any, members: Positions) -> BlockFiller:
        rows = table[members]

        def fill(queries: Any, ids: Positions, out: Floats, slots: Positions, _: int) -> None:
            out[slots, : len(members)] = self._block(queries[ids], rows)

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
    """Sparse rows in the forms that the compiled loops read."""

    rows: SparseRows
    compressed: Compressed
    totals: Floats  # each row's sum of terms against a row of zeros


@dataclass(frozen=True)
class RowTransform:
    """Makes points all dense or all sparse, and subtracts the `center` if there is one."""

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
class DenseFiller:
    """The `BlockFiller` of a built-in kernel on dense rows, which it holds in panels."""

    terms: Terms
    outer: OuterFunction
    panels: Floats

    @property
    def work_per_query(self) -> int:
        return len(self.panels) * LANES * (self.panels.shape[1] + _TERMS_PER_OUTER)

    def __call__(
        self, queries: Floats, ids: Positions, out: Floats, slots: Positions, threads: int
    ) -> None:
        def fill_part(part: slice) -> None:
            row_arguments = self.terms, self.outer, self.panels, part.start, part.stop
            loops.fill_dense(*row_arguments, queries, ids, out, slots)

        work, count = self.work_per_query * len(ids), len(self.panels)
        if work < _MIN_TERMS_FOR_THREADS:
            fill_part(slice(0, count))
        else:
            run(fill_part, chunk_slices(count, count * _TERMS_PER_TASK // work, threads), threads)


@dataclass(frozen=True)
class BuiltinKernel(SVMKernel):
    """A named kernel, which is an outer function of a sum of terms over the columns."""

    terms: Terms
    outer: OuterFunction

    @property
    def is_linear(self) -> bool:
        return self.outer.shape == loops.IDENTITY

    def make_transform(self, rows: Points) -> RowTransform:
        # Centring changes no difference, nor a linear problem whose coefficients sum to 0.
        is_linear = self.is_linear
        if isinstance(rows, SparseRows) and rows.size < _DENSE_ENOUGH * len(rows) * rows.shape[1]:
            can_center = is_linear or self.outer.shape == loops.EXP
            return RowTransform(self.terms, True, _sparse_center(rows) if can_center else None)
        return RowTransform(self.terms, False, dense(rows).mean(axis=0) if is_linear else None)

    def block_filler(self, table: Floats | SparseTable, members: Positions) -> BlockFiller:
        if isinstance(table, SparseTable):
            return self._against_sparse(table, members)
        panels = aligned_zeros((-(-len(members) // LANES), table.shape[1], LANES), np.float64)
        loops.pack(read_only(table), members, panels)
        return DenseFiller(self.terms, self.outer, panels)

    def _against_sparse(self, table: SparseTable, members: Positions) -> BlockFiller:
        # Only the columns in use are indexed, since hashed words can have billions.
        matrix = table.rows.matrix[members]
        used, inverse = np.unique(matrix.indices, return_inverse=True)
        compact = sparse.csr_array((matrix.data, inverse, matrix.indptr), (len(members), len(used)))
        by_column, totals = Compressed.of(compact.tocsc()), np.zeros(padded(len(members), LANES))
        totals[: len(members)] = table.totals[members]
        row_arguments = self.terms, self.outer, by_column, used.astype(np.int64), totals
        work_per_query = _TERMS_PER_SPARSE_TERM * matrix.nnz + _TERMS_PER_OUTER * len(members)

        def fill(
            queries: SparseTable, ids: Positions, out: Floats, slots: Positions, threads: int
        ) -> None:
            def fill_part(part: slice) -> None:
                query_arguments = queries.compressed, queries.totals, ids[part]
                loops.fill_sparse(*row_arguments, *query_arguments, out, slots[part])

            threads = threads if work_per_query * len(ids) >= _MIN_TERMS_FOR_THREADS else 1
            parts = chunk_slices(len(ids), _TERMS_PER_TASK // work_per_query, threads)
            run(fill_part, parts, threads)

        return fill

    def diagonal(self, table: Floats | SparseTable) -> Floats:
        count = len(table.rows if isinstance(table, SparseTable) else table)
        sums = np.zeros(padded(count, LANES))
        if isinstance(self.terms, loops.ProductTerms):
            if isinstance(table, SparseTable):
                sums[:count] = table.rows.matrix.power(2).sum(axis=1)
            else:
                sums[:count] = np.einsum("ij,ij->i", table, table)
        loops.apply_outer(self.outer, sums)
        return sums[:count]

    def cost(self, table: Floats | SparseTable) -> float:
        if isinstance(table, SparseTable):
            return 1 + _TERMS_PER_SPARSE_TERM * table.rows.size / len(table.rows) / _TERMS_PER_OUTER
        return 1 + table.shape[1] / _TERMS_PER_OUTER


def _sparse_center(rows: SparseRows) -> Any:
    """Return the means of the columns that most rows store, as a sparse row, or None if none.

    Only such columns can be far from the origin.
    """
    used, inverse, counts = np.unique(rows.matrix.indices, return_inverse=True, return_counts=True)
    is_mostly_stored = 2 * counts > len(rows)
    if not is_mostly_stored.any():
        return None
    means = np.bincount(inverse, rows.matrix.data) / counts
    parts = means[is_mostly_stored], used[is_mostly_stored], [0, is_mostly_stored.sum()]
    return sparse.csr_array(parts, shape=(1, rows.shape[1]))


def make_kernel(kind: Any, gamma: float, coef0: float, degree: int) -> SVMKernel:
    """Return the kernel that the arguments of an estimator describe."""
    if callable(kind):
        return CallableKernel(kind)
    if kind == "precomputed":
        return PrecomputedKernel()
    terms, shape = BUILTIN_KERNELS[kind]
    return BuiltinKernel(terms, OuterFunction(shape, float(gamma), float(coef0), int(degree)))


LINEAR = BuiltinKernel(loops.ProductTerms(), OuterFunction())
