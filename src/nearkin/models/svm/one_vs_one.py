"""One-vs-one training: a two-class problem for each pair of classes, solved on threads."""

import math
from collections.abc import Sequence
from itertools import combinations
from queue import SimpleQueue

import numpy as np

from nearkin._jit.compile import aligned_zeros
from nearkin._jit.threads import run
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.svm.kernels.functions import PrecomputedKernel, SVMKernel
from nearkin.models.svm.kernels.loops import padded
from nearkin.models.svm.kernels.matrix import KernelMatrix
from nearkin.models.svm.model import SVMModel, centering_shift, linear_weights
from nearkin.models.svm.solver import MIN_SLOTS, OVERFLOW, SMOSettings, SMOSolution, solve

_Pair = tuple[int, int]


class Trainer:
    """Trains models on one set of rows, which it prepares once. `labels` are class positions."""

    def __init__(
        self,
        kernel: SVMKernel,
        rows: Points,
        labels: Array,
        n_classes: int,
        cache_bytes: float,
        threads: int,
    ) -> None:
        self.kernel, self.rows, self.labels, self.n_classes = kernel, rows, labels, n_classes
        self.cache_bytes, self.threads = cache_bytes, threads if kernel.is_thread_safe else 1
        self._transform = kernel.make_transform(rows)
        table = self._transform(rows)
        diagonal = kernel.diagonal(table)
        if not np.abs(diagonal).max() < 1e300:
            raise ValueError(OVERFLOW)
        self._matrix = KernelMatrix(kernel, table, np.arange(len(rows)), diagonal, self.threads)

    def train(self, C_per_sample: Floats, settings: SMOSettings) -> SVMModel:
        """Return the model for each row's C. A row whose C is 0 takes no part."""
        takes_part = C_per_sample > 0
        groups = [np.flatnonzero((self.labels == c) & takes_part) for c in range(self.n_classes)]
        pairs = list(combinations(range(self.n_classes), 2))
        n_solved = math.comb(sum(len(group) > 0 for group in groups), 2)
        settings = settings._replace(max_work=settings.max_work / n_solved)
        # With few pairs, the threads share each block of kernel values instead.
        n_parallel = min(self.threads, len(pairs)) if 2 * len(pairs) > self.threads else 1
        buffers = self._cache_buffers(n_parallel, sum(sorted(map(len, groups))[-2:]))

        def solve_pair(pair: _Pair) -> tuple[Positions, SMOSolution]:
            first, second = groups[pair[0]], groups[pair[1]]
            if not (len(first) and len(second)):  # a class without rows always loses
                intercept = np.sign(len(first) - len(second))
                return first[:0], SMOSolution(np.zeros(0), intercept, 0, True)
            members = np.concatenate([first, second])
            signs = np.repeat([1.0, -1.0], [len(first), len(second)])
            matrix, buffer = self._matrix.subset(members), buffers.get()
            try:
                found = solve(matrix, signs, C_per_sample[members], settings, buffer)
            finally:
                buffers.put(buffer)
            kept = np.flatnonzero(found.coefficients)
            return members[kept], found._replace(coefficients=found.coefficients[kept])

        supports, solutions = zip(*run(solve_pair, pairs, n_parallel), strict=True)
        return self._assemble(pairs, supports, solutions)

    def _cache_buffers(self, count: int, max_rows: int) -> SimpleQueue[Floats]:
        """Return a share of the kernel cache for each thread. Reuse saves mapping fresh memory."""
        length = padded(max_rows)
        slots = int(np.clip(self.cache_bytes / (8 * count * length), MIN_SLOTS, max_rows))
        buffers: SimpleQueue[Floats] = SimpleQueue()
        for _ in range(count):
            buffers.put(aligned_zeros((slots * length,), np.float64))
        return buffers

    def _assemble(
        self, pairs: list[_Pair], supports: Sequence[Positions], solutions: Sequence[SMOSolution]
    ) -> SVMModel:
        """Join the pairs' solutions into one model, in LIBSVM's layout."""
        support = np.unique(np.concatenate(supports))
        support = support[np.argsort(self.labels[support], kind="stable")]
        index_of = np.empty(len(self.labels), np.int64)
        index_of[support] = np.arange(len(support))
        coefficients = np.zeros((self.n_classes - 1, len(support)))
        for (first, second), rows, solution in zip(pairs, supports, solutions, strict=True):
            others = np.where(solution.coefficients > 0, second - 1, first)
            coefficients[others, index_of[rows]] = solution.coefficients

        counts = np.bincount(self.labels[support], minlength=self.n_classes)
        intercepts = np.array([solution.intercept for solution in solutions], np.float64)
        vectors = None if isinstance(self.kernel, PrecomputedKernel) else self.rows[support]
        if vectors is not None and self.kernel.is_linear:  # it was solved around a centre
            weights = linear_weights(vectors, counts, coefficients)
            intercepts -= centering_shift(weights, self._transform)
        n_iter = np.array([solution.steps for solution in solutions])
        converged = all(solution.has_converged for solution in solutions)
        return SVMModel(
            self.kernel, support, vectors, counts, coefficients, intercepts, n_iter, converged
        )
