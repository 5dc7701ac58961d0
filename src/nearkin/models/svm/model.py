"""A trained SVM, whose decision value is a weighted sum of kernel values plus an intercept."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from nearkin._exceptions import RowError
from nearkin._jit.threads import chunk_slices, run
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.models.common.stored_rows import restore_points, store_points
from nearkin.models.svm.inputs import as_points
from nearkin.models.svm.kernels import functions
from nearkin.models.svm.kernels.functions import LINEAR, RowTransform, SparseTable, SVMKernel
from nearkin.models.svm.kernels.loops import QUERIES_PER_TILE
from nearkin.models.svm.kernels.matrix import KernelExpansion, batch_length, kernel_block

_VALUES_PER_BATCH = 1 << 20
_MIN_VALUES_FOR_THREADS = 1 << 17

Model = TypeVar("Model", bound="SVMModel")


def centering_shift(weights: Points, transform: Any) -> Floats:
    """Return how much higher each linear function is at the transform's centre than at 0."""
    assert isinstance(transform, RowTransform)
    if transform.center is None:
        return np.zeros(len(weights))
    shifts = (weights.matrix if isinstance(weights, SparseRows) else weights) @ transform.center.T
    return np.ravel(shifts.toarray() if sparse.issparse(shifts) else shifts)


@dataclass(frozen=True, eq=False)
class SVMModel:
    """The support vectors, coefficients and intercept of a decision function.

    Its arrays have an axis for the functions, since `OneVsOneModel` has several.
    """

    kernel: SVMKernel
    support: Positions  # the support vectors' positions among the training rows; never empty
    vectors: Points | None  # None for a precomputed kernel
    coefficients: Floats
    intercepts: Floats
    n_iter: Array  # the steps that each function took
    has_converged: bool

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields alone, since the cached properties hold closures."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def store(self) -> State:
        """Return the solution for a model file. The kernel is among the estimator's arguments."""
        return {
            **({} if self.vectors is None else store_points(self.vectors)),
            "support": self.support,
            "coefficients": self.coefficients,
            "intercepts": self.intercepts,
            "steps": self.n_iter,
            "converged": bool(self.has_converged),
        }

    @classmethod
    def restore(cls, state: Fields, kernel: SVMKernel, n_rows: int) -> Self:
        """Rebuild the solution from what `store` returned."""
        return cls(**cls._restore_fields(state, kernel, n_rows, 2))

    @staticmethod
    def _restore_fields(
        state: Fields, kernel: SVMKernel, n_rows: int, n_classes: int
    ) -> dict[str, Any]:
        """Return the checked fields. A single function is laid out as for two classes."""
        n_functions = n_classes * (n_classes - 1) // 2
        support, vectors = state.array("support", "i", None).astype(np.int64), None
        count = len(support)
        are_rows = 0 <= support.min() <= support.max() < n_rows
        require(are_rows, "a support vector is not a training row")
        if not isinstance(kernel, functions.PrecomputedKernel):
            vectors = as_points(restore_points(state), "support vectors")
            require(len(vectors) == count, f"there are {len(vectors)} support vectors, not {count}")
        coefficients = state.array("coefficients", "f", n_classes - 1, count)
        return {
            "kernel": kernel,
            "support": support,
            "vectors": vectors,
            "coefficients": np.array(coefficients, np.float64),
            "intercepts": np.array(state.array("intercepts", "f", n_functions), np.float64),
            "n_iter": state.array("steps", "i", n_functions),
            "has_converged": state.get("converged", bool),
        }

    def shifted(self, shifts: Floats | float) -> Self:
        """Return the model whose decision values are higher by `shifts`."""
        return replace(self, intercepts=self.intercepts + shifts)

    @cached_property
    def weights(self) -> Points:
        """Each function's normal vector, for the linear kernel.

        If the coefficients sum to 0, centring the vectors changes nothing but reduces rounding.
        """
        assert self.vectors is not None
        transform, coefficients = LINEAR.make_transform(self.vectors), self._by_function()
        if coefficients.min() >= 0:  # as for one class, where they cannot
            transform = replace(transform, center=None)
        table = transform(self.vectors)
        if isinstance(table, SparseTable):
            return SparseRows.of(coefficients @ table.rows.matrix)
        return coefficients @ table

    def decide(self, queries: Points, finish: Callable[[Floats], Array], threads: int) -> Array:
        """Return `finish` of the decision values (queries, functions), a batch at a time."""
        return self._in_batches(queries, self.intercepts, finish, threads)

    def kernel_sums(self, queries: Points, threads: int) -> Floats:
        """Return the decision values without their intercepts."""
        return self._in_batches(queries, 0.0, np.asarray, threads)

    def _in_batches(
        self,
        queries: Points,
        intercepts: Floats | float,
        finish: Callable[[Floats], Array],
        threads: int,
    ) -> Array:
        decision_sums = self._decision_sums
        size = batch_length(queries.size / len(queries), len(self.support))
        size = min(size, 1 + _VALUES_PER_BATCH // (1 + len(self.coefficients)) ** 2)
        is_large = len(queries) * len(self.support) >= _MIN_VALUES_FOR_THREADS
        threads = threads if is_large and self.kernel.is_thread_safe else 1

        def decide_batch(batch: slice) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                values = decision_sums(queries[batch]) + intercepts
            if not np.isfinite(values).all():
                row = batch.start + int(np.isfinite(values).all(axis=1).argmin())
                message = "The kernel overflows for {row}. Scale it as the training rows were."
                raise RowError(message, f"row {row} of the queries", row)
            return finish(values)

        batches = chunk_slices(len(queries), size, threads, min(size, QUERIES_PER_TILE))
        return np.concatenate(run(decide_batch, batches, threads))

    def influence(self, queries: Points, columns: Positions) -> tuple[Floats, Floats]:
        """Split one decision value of each query into the support vectors' parts and a constant."""
        transform, table, members = self._support_table()
        fill = self.kernel.block_filler(table, members)
        values = kernel_block(fill, len(members), transform(queries), np.arange(len(queries)))
        shift = centering_shift(self.weights, transform) if self.kernel.is_linear else 0
        return self._by_function()[columns].toarray() * values, (self.intercepts + shift)[columns]

    def _by_function(self) -> Any:
        """Return the coefficients as a sparse matrix of shape (functions, support vectors)."""
        return sparse.csr_array(self.coefficients)

    def _support_table(self) -> tuple[Callable[[Points], Any], Any, Positions]:
        """Return the transform for queries, and the table and members of the support vectors."""
        if self.vectors is None:
            return dense, None, self.support
        transform = self.kernel.make_transform(self.vectors)
        return transform, transform(self.vectors), np.arange(len(self.support))

    @cached_property
    def _decision_sums(self) -> Callable[[Points], Floats]:
        """The function from a batch of queries to their decision values without the intercepts."""
        return self._sums_by_weights() if self.kernel.is_linear else self._sums_by_vectors()

    def _sums_by_weights(self) -> Callable[[Points], Floats]:
        transform = RowTransform(LINEAR.terms, isinstance(self.weights, SparseRows), None)
        count = len(self.weights)
        fill = LINEAR.block_filler(transform(self.weights), np.arange(count))
        return lambda batch: kernel_block(fill, count, transform(batch), np.arange(len(batch)))

    def _sums_by_vectors(self) -> Callable[[Points], Floats]:
        transform, table, members = self._support_table()
        expansion = KernelExpansion(self.kernel, table, members, self.coefficients)
        return lambda batch: expansion(transform(batch), np.arange(len(batch)))
