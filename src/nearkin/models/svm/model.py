"""A trained SVM, which gives each query a decision value for each pair of classes.

The layout is LIBSVM's. Support vectors are grouped by class. Each has one coefficient against every
other class, in the order of the classes, so `coefficients` is (classes - 1, support vectors). Pairs
run (0, 1), (0, 2), ... (1, 2), ..., and a positive value is a vote for the first of the two.

A kernel value is computed once, and serves all the pairs of its vector's class.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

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

_PAIRWISE_VALUES_PER_BATCH = 1 << 20
_MIN_VALUES_FOR_THREADS = 1 << 17


def by_pair(counts: Positions, coefficients: Floats) -> Any:
    """Return the coefficients as a sparse matrix of shape (pairs, support vectors)."""
    first, second = np.triu_indices(len(counts), 1)
    pair_of = np.empty((len(counts), len(counts) - 1), np.int64)
    pair_of[first, second - 1] = pair_of[second, first] = np.arange(len(first))
    others, vectors = np.nonzero(coefficients)
    pairs = pair_of[np.repeat(np.arange(len(counts)), counts)[vectors], others]
    shape = len(first), coefficients.shape[1]
    return sparse.csr_array((coefficients[others, vectors], (pairs, vectors)), shape)


def linear_weights(vectors: Points, counts: Positions, coefficients: Floats) -> Points:
    """Return each pair's normal vector under the linear kernel.

    A pair's coefficients sum to 0, so centring the vectors changes nothing but reduces rounding.
    """
    table = LINEAR.make_transform(vectors)(vectors)
    if isinstance(table, SparseTable):
        return SparseRows.of(by_pair(counts, coefficients) @ table.rows.matrix)
    return by_pair(counts, coefficients) @ table


def centering_shift(weights: Points, transform: Any) -> Floats:
    """Return how much higher each pair's linear function is at the transform's centre than at 0."""
    assert isinstance(transform, RowTransform)
    if transform.center is None:
        return np.zeros(len(weights))
    shifts = (weights.matrix if isinstance(weights, SparseRows) else weights) @ transform.center.T
    return np.ravel(shifts.toarray() if sparse.issparse(shifts) else shifts)


@dataclass(frozen=True, eq=False)
class SVMModel:
    """The support vectors, coefficients and intercepts of all pairs of classes."""

    kernel: SVMKernel
    support: Positions  # the support vectors' positions among the training rows
    vectors: Points | None  # None for a precomputed kernel
    counts: Positions  # support vectors in each class; 0 only if its rows all had a weight of 0
    coefficients: Floats
    intercepts: Floats
    n_iter: Array  # the steps that each pair took
    has_converged: bool
    # Whether a decision value of 0 is a vote for the second class, as in LIBSVM.
    zero_votes_second: bool = True  # False only for a model that 0.1.0 saved

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields alone, since the cached properties hold closures."""
        return SVMModel, tuple(getattr(self, field.name) for field in fields(self))

    def store(self) -> State:
        """Return the solution for a model file. The kernel is among the estimator's arguments."""
        return {
            **({} if self.vectors is None else store_points(self.vectors)),
            "support": self.support,
            "counts": self.counts,
            "coefficients": self.coefficients,
            "intercepts": self.intercepts,
            "zero_votes_second": self.zero_votes_second,
            "steps": self.n_iter,
            "converged": bool(self.has_converged),
        }

    @classmethod
    def restore(cls, state: Fields, kernel: SVMKernel, n_classes: int, n_rows: int) -> "SVMModel":
        """Rebuild the solution from what `store` returned."""
        n_pairs = n_classes * (n_classes - 1) // 2
        support, vectors = state.array("support", "i", None).astype(np.int64), None
        count = len(support)
        are_rows = 0 <= support.min() <= support.max() < n_rows
        require(are_rows, "a support vector is not a training row")
        counts = state.array("counts", "i", n_classes).astype(np.int64)
        adds_up = 0 <= counts.min() <= counts.max() < count == counts.sum()
        require(adds_up, "the classes' counts of support vectors are wrong")
        if not isinstance(kernel, functions.PrecomputedKernel):
            vectors = as_points(restore_points(state), "support vectors")
            require(len(vectors) == count, f"there are {len(vectors)} support vectors, not {count}")
        coefficients = np.array(state.array("coefficients", "f", n_classes - 1, count), np.float64)
        intercepts = np.array(state.array("intercepts", "f", n_pairs), np.float64)
        progress = state.array("steps", "i", n_pairs), state.get("converged", bool)
        tie_rule = bool(state.get("zero_votes_second", bool | None))
        return cls(kernel, support, vectors, counts, coefficients, intercepts, *progress, tie_rule)

    @cached_property
    def pairs(self) -> tuple[Positions, ...]:
        """The first and the second class of each pair."""
        return np.triu_indices(len(self.counts), 1)

    @cached_property
    def weights(self) -> Points:
        """Each pair's normal vector, for the linear kernel."""
        assert self.vectors is not None
        return linear_weights(self.vectors, self.counts, self.coefficients)

    def decide(self, queries: Points, finish: Callable[[Floats], Array], threads: int) -> Array:
        """Return `finish` of the decision values (queries, pairs), a bounded batch at a time."""
        decision_sums = self._decision_sums
        size = batch_length(queries.size / len(queries))
        size = min(size, 1 + _PAIRWISE_VALUES_PER_BATCH // len(self.counts) ** 2)
        is_large = len(queries) * len(self.support) >= _MIN_VALUES_FOR_THREADS
        threads = threads if is_large and self.kernel.is_thread_safe else 1

        def decide_batch(batch: slice) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                values = decision_sums(queries[batch]) + self.intercepts
            if not np.isfinite(values).all():
                row = batch.start + int(np.isfinite(values).all(axis=1).argmin())
                message = "The kernel overflows for {row}. Scale it as the training rows were."
                raise RowError(message, f"row {row} of the queries", row)
            return finish(values)

        batches = chunk_slices(len(queries), size, threads, min(size, QUERIES_PER_TILE))
        return np.concatenate(run(decide_batch, batches, threads))

    def votes(self, values: Floats) -> Array:
        """Return how many of its pairs each class wins."""
        return self._count_wins(values > 0 if self.zero_votes_second else values >= 0)

    def _count_wins(self, first_wins: Array) -> Array:
        # A class starts with its pairs as second, and each win of a first class moves one vote.
        return np.arange(len(self.counts)) + (self._pair_signs @ first_wins.T).T

    def ovr_scores(self, values: Floats) -> Floats:
        """Return the votes, plus up to a third either way for a class's summed decision values."""
        sums = (self._pair_signs @ values.T).T
        # Here scikit-learn, unlike LIBSVM, gives a value of 0 to the first class.
        return self._count_wins(values >= 0) + sums / (3 * (np.abs(sums) + 1))

    def margins(self, values: Floats) -> Floats:
        """Return each class's lowest decision value against any other class."""
        return self._against_others(values).min(axis=2)

    def influence(self, queries: Points, classes: Positions) -> tuple[Floats, Floats]:
        """Split each query's margin for a class into the support vectors' parts and a constant."""
        query_ids = np.arange(len(queries))
        closest = self.decide(queries, self._against_others, 1)[query_ids, classes].argmin(axis=1)
        numbers = np.arange(1.0, len(self.intercepts) + 1)  # from 1, so that each has a sign
        signed_pairs = self._pairwise(numbers[None])[0, classes, closest]
        signs, pairs = np.sign(signed_pairs), np.abs(signed_pairs).astype(int) - 1

        transform, table, members = self._support_table()
        fill = self.kernel.block_filler(table, members)
        values = kernel_block(fill, len(members), transform(queries), query_ids)
        shift = centering_shift(self.weights, transform) if self.kernel.is_linear else 0
        constants = self.intercepts + shift
        coefficients = by_pair(self.counts, self.coefficients)[pairs].toarray()
        return signs[:, None] * coefficients * values, signs * constants[pairs]

    @cached_property
    def _pair_signs(self) -> Any:
        """A sparse (classes, pairs) matrix: 1 for a pair's first class, and -1 for its second."""
        count = len(self.intercepts)
        entries = np.concatenate(self.pairs), np.tile(np.arange(count), 2)
        return sparse.csr_array((np.repeat([1.0, -1.0], count), entries))

    def _pairwise(self, values: Floats) -> Floats:
        """Return the values as (queries, class, other class), positive where the class wins."""
        (first, second), n_classes = self.pairs, len(self.counts)
        pairwise = np.zeros((len(values), n_classes, n_classes))
        pairwise[:, first, second], pairwise[:, second, first] = values, -values
        return pairwise

    def _against_others(self, values: Floats) -> Floats:
        """Return `_pairwise`, with infinity against the class itself and classes without rows."""
        is_excluded = np.eye(len(self.counts), dtype=bool) | (self.counts == 0)
        return np.where(is_excluded, np.inf, self._pairwise(values))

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
        (transform, table, members), (first, second) = self._support_table(), self.pairs
        ends = np.cumsum(self.counts)
        expansions = [
            KernelExpansion(self.kernel, table, members[group], self.coefficients[:, group])
            for group in map(slice, ends - self.counts, ends)
        ]

        def decision_sums(queries: Points) -> Floats:
            transformed, query_ids = transform(queries), np.arange(len(queries))
            sums = np.stack([expansion(transformed, query_ids) for expansion in expansions], axis=1)
            return sums[:, first, second - 1] + sums[:, second, first]

        return decision_sums
