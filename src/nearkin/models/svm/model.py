"""A fitted machine: from queries to a decision value for each pair of classes, and on to answers.

The layout is LIBSVM's. Support vectors are grouped by class. `coefficients` has a line for each
rival of a vector's class, in the order of the classes. Pairs run (0, 1), (0, 2), ... (1, 2), ...,
and a positive value speaks for the first of the two.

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
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.models.svm.kernels.functions import (
    LINEAR,
    KernelCoordinates,
    SparseTable,
    SVMKernel,
    is_linear,
)
from nearkin.models.svm.kernels.loops import QUERIES_PER_TILE
from nearkin.models.svm.kernels.matrix import Expansion, batch_length, block

_DUELS_PER_BATCH = 1 << 20
_MIN_SHARED_VALUES = 1 << 17


def class_pairs(n_classes: int) -> tuple[Positions, Positions]:
    first, second = np.triu_indices(n_classes, 1)
    return first, second


def by_pair(counts: Positions, coefficients: Floats) -> Any:
    """The coefficients as a sparse matrix (pairs, support vectors)."""
    first, second = class_pairs(len(counts))
    pair_of = np.empty((len(counts), len(counts) - 1), np.int64)
    pair_of[first, second - 1] = pair_of[second, first] = np.arange(len(first))
    lines, vectors = np.nonzero(coefficients)
    pairs = pair_of[np.repeat(np.arange(len(counts)), counts)[vectors], lines]
    shape = len(first), coefficients.shape[1]
    return sparse.csr_array((coefficients[lines, vectors], (pairs, vectors)), shape)


def linear_weights(vectors: Points, counts: Positions, coefficients: Floats) -> Points:
    """Each pair's normal vector. Its coefficients sum to 0, so centring only spares it rounding."""
    table = LINEAR.frame(vectors)(vectors)
    if isinstance(table, SparseTable):
        return SparseRows.of(by_pair(counts, coefficients) @ table.rows.matrix)
    return by_pair(counts, coefficients) @ table


def shift_of(weights: Points, frame: Any) -> Floats:
    """How much higher each pair's linear function is at the frame's centre than at 0."""
    assert isinstance(frame, KernelCoordinates)
    if frame.center is None:
        return np.zeros(len(weights))
    shifts = (weights.matrix if isinstance(weights, SparseRows) else weights) @ frame.center.T
    return np.ravel(shifts.toarray() if sparse.issparse(shifts) else shifts)


@dataclass(frozen=True, eq=False)
class SVMModel:
    kernel: SVMKernel
    support: Positions  # among the training rows
    vectors: Points | None  # None for a precomputed kernel
    counts: Positions  # of each class; 0 only for a class whose rows all had a weight of 0
    coefficients: Floats
    intercepts: Floats
    zero_votes_second: bool = False  # as in LIBSVM; False for a model that 0.1.0 saved

    def __reduce__(self) -> tuple[Any, ...]:
        return SVMModel, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def pairs(self) -> tuple[Positions, Positions]:
        return class_pairs(len(self.counts))

    @cached_property
    def weights(self) -> Points:
        assert self.vectors is not None
        return linear_weights(self.vectors, self.counts, self.coefficients)

    def answer(self, queries: Points, finish: Callable[[Floats], Array], threads: int) -> Array:
        """`finish` of the decision values (queries, pairs), a bounded batch at a time."""
        sum_up = self._sum_up
        longest = batch_length(queries.size / len(queries))
        longest = min(longest, 1 + _DUELS_PER_BATCH // len(self.counts) ** 2)
        is_large = len(queries) * len(self.support) >= _MIN_SHARED_VALUES
        threads = threads if is_large and self.kernel.is_thread_safe else 1

        def answer_batch(batch: slice) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                values = sum_up(queries[batch]) + self.intercepts
            if not np.isfinite(values).all():
                row = batch.start + int(np.isfinite(values).all(axis=1).argmin())
                complaint = "The kernel overflows for {row}. Scale it as the training rows were."
                raise RowError(complaint, f"row {row} of the queries", row)
            return finish(values)

        batches = chunk_slices(len(queries), longest, threads, min(longest, QUERIES_PER_TILE))
        return np.concatenate(run(answer_batch, batches, threads))

    def votes(self, values: Floats) -> Array:
        """How many of its pairs each class wins."""
        return self._count_wins(values > 0 if self.zero_votes_second else values >= 0)

    def _count_wins(self, first_wins: Array) -> Array:
        # A class starts with its pairs as second, and each win of a first class moves one vote.
        return np.arange(len(self.counts)) + (self._sides @ first_wins.T).T

    def ranked_votes(self, values: Floats) -> Floats:
        """The votes, plus up to a third either way for the sum of a class's decision values."""
        sums = (self._sides @ values.T).T
        # Here scikit-learn, unlike LIBSVM, gives a value of 0 to the first class.
        return self._count_wins(values >= 0) + sums / (3 * (np.abs(sums) + 1))

    def margins(self, values: Floats) -> Floats:
        """Each class's decision value against its strongest rival."""
        return self._against_rivals(values).min(axis=2)

    def influence(self, queries: Points, classes: Positions) -> tuple[Floats, Floats]:
        """Split each query's margin for a class into the support vectors' parts and a constant."""
        lines = np.arange(len(queries))
        rivals = self.answer(queries, self._against_rivals, 1)[lines, classes].argmin(axis=1)
        signed_pairs = self._duels(np.ones((1, len(self.intercepts))).cumsum(axis=1))[
            0, classes, rivals
        ]
        signs, pairs = np.sign(signed_pairs), np.abs(signed_pairs).astype(int) - 1

        frame, table, members = self._framed()
        values = block(self.kernel.against(table, members), len(members), frame(queries), lines)
        constants = self.intercepts + (
            shift_of(self.weights, frame) if is_linear(self.kernel) else 0
        )
        coefficients = by_pair(self.counts, self.coefficients)[pairs].toarray()
        return signs[:, None] * coefficients * values, signs * constants[pairs]

    @cached_property
    def _sides(self) -> Any:
        """Sparse (classes, pairs): 1 for a pair's first class, and -1 for its second."""
        count = len(self.intercepts)
        places = np.concatenate(self.pairs), np.tile(np.arange(count), 2)
        return sparse.csr_array((np.repeat([1.0, -1.0], count), places))

    def _duels(self, values: Floats) -> Floats:
        """(queries, class, rival), positive where the class wins."""
        (first, second), n_classes = self.pairs, len(self.counts)
        duels = np.zeros((len(values), n_classes, n_classes))
        duels[:, first, second], duels[:, second, first] = values, -values
        return duels

    def _against_rivals(self, values: Floats) -> Floats:
        is_no_rival = np.eye(len(self.counts), dtype=bool) | (self.counts == 0)
        return np.where(is_no_rival, np.inf, self._duels(values))

    def _framed(self) -> tuple[Callable[[Points], Any], Any, Positions]:
        """What prepares queries, and the table and members that are the support vectors."""
        if self.vectors is None:
            return dense, None, self.support
        frame = self.kernel.frame(self.vectors)
        return frame, frame(self.vectors), np.arange(len(self.support))

    @cached_property
    def _sum_up(self) -> Callable[[Points], Floats]:
        """From a batch of queries to their decision values without the intercepts."""
        return self._by_weights() if is_linear(self.kernel) else self._by_vectors()

    def _by_weights(self) -> Callable[[Points], Floats]:
        frame = KernelCoordinates(LINEAR.terms, isinstance(self.weights, SparseRows), None)
        count = len(self.weights)
        fill = LINEAR.against(frame(self.weights), np.arange(count))
        return lambda queries: block(fill, count, frame(queries), np.arange(len(queries)))

    def _by_vectors(self) -> Callable[[Points], Floats]:
        (frame, table, members), (first, second) = self._framed(), self.pairs
        ends = np.cumsum(self.counts)
        expansions = [
            Expansion(self.kernel, table, members[group], self.coefficients[:, group])
            for group in map(slice, ends - self.counts, ends)
        ]

        def sum_up(queries: Points) -> Floats:
            framed, picks = frame(queries), np.arange(len(queries))
            sums = np.stack([expansion(framed, picks) for expansion in expansions], axis=1)
            return sums[:, first, second - 1] + sums[:, second, first]

        return sum_up
