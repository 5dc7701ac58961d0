"""A trained SVC, which gives each query a decision value for each pair of classes.

The layout is LIBSVM's. Support vectors are grouped by class. Each has one coefficient against every
other class, in the order of the classes, so `coefficients` is (classes - 1, support vectors). Pairs
run (0, 1), (0, 2), ... (1, 2), ..., and a positive value is a vote for the first of the two.

A kernel value is computed once, and serves all the pairs of its vector's class.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.svm.kernels.functions import SVMKernel
from nearkin.models.svm.kernels.matrix import KernelExpansion
from nearkin.models.svm.model import SVMModel


@dataclass(frozen=True, eq=False)
class OneVsOneModel(SVMModel):
    """A model with a decision function for each pair of classes."""

    counts: Positions  # support vectors in each class; 0 only if its rows all had a weight of 0
    # Whether a decision value of 0 is a vote for the second class, as in LIBSVM.
    zero_votes_second: bool = True  # False only for a model that 0.1.0 saved

    def store(self) -> State:
        own = {"counts": self.counts, "zero_votes_second": self.zero_votes_second}
        return {**super().store(), **own}

    @classmethod
    def restore(cls, state: Fields, kernel: SVMKernel, n_rows: int, n_classes: int = 2) -> Self:
        shared = cls._restore_fields(state, kernel, n_rows, n_classes)
        counts = state.array("counts", "i", n_classes).astype(np.int64)
        adds_up = 0 <= counts.min() <= counts.max() < len(shared["support"]) == counts.sum()
        require(adds_up, "the classes' counts of support vectors are wrong")
        tie_rule = bool(state.get("zero_votes_second", bool | None))
        return cls(**shared, counts=counts, zero_votes_second=tie_rule)

    @cached_property
    def pairs(self) -> tuple[Positions, ...]:
        """The first and the second class of each pair."""
        return np.triu_indices(len(self.counts), 1)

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

    def influence(self, queries: Points, columns: Positions) -> tuple[Floats, Floats]:
        """Split each query's margin for a class into the support vectors' parts and a constant."""
        query_ids = np.arange(len(queries))
        closest = self.decide(queries, self._against_others, 1)[query_ids, columns].argmin(axis=1)
        numbers = np.arange(1.0, len(self.intercepts) + 1)  # from 1, so that each has a sign
        signed_pairs = self._pairwise(numbers[None])[0, columns, closest]
        signs, pairs = np.sign(signed_pairs), np.abs(signed_pairs).astype(int) - 1
        parts, constants = super().influence(queries, pairs)
        return signs[:, None] * parts, signs * constants

    def _by_function(self) -> Any:
        (first, second), n_classes = self.pairs, len(self.counts)
        pair_of = np.empty((n_classes, n_classes - 1), np.int64)
        pair_of[first, second - 1] = pair_of[second, first] = np.arange(len(first))
        others, vectors = np.nonzero(self.coefficients)
        pairs = pair_of[np.repeat(np.arange(n_classes), self.counts)[vectors], others]
        shape = len(first), len(self.support)
        return sparse.csr_array((self.coefficients[others, vectors], (pairs, vectors)), shape)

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
