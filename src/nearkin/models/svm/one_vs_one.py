"""One against one: a two-class problem for each pair of classes, side by side on threads."""

import math
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import aligned_zeros
from nearkin._jit.threads import run
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.svm.kernels.functions import PrecomputedKernel, SVMKernel, is_linear
from nearkin.models.svm.kernels.loops import padded
from nearkin.models.svm.kernels.matrix import KernelMatrix
from nearkin.models.svm.model import SVMModel, class_pairs, linear_weights, shift_of
from nearkin.models.svm.solver import MIN_SLOTS, OVERFLOW, SMOSettings, SMOSolution, solve


class Trained(NamedTuple):
    machine: SVMModel
    steps: Array  # for each pair
    has_converged: bool


class Trainer:
    """Fits machines on one table, whose rows' classes are `labels`."""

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
        self._frame = kernel.frame(rows)
        table = self._frame(rows)
        diagonal = kernel.diagonal(table)
        if not np.abs(diagonal).max() < 1e300:
            raise ValueError(OVERFLOW)
        self._matrix = KernelMatrix(kernel, table, np.arange(len(rows)), diagonal, self.threads)

    def train(self, bounds: Floats, settings: SMOSettings) -> Trained:
        """`bounds` are each row's C. A row whose bound is 0 takes no part."""
        groups = [np.flatnonzero((self.labels == c) & (bounds > 0)) for c in range(self.n_classes)]
        pairs = list(zip(*class_pairs(self.n_classes), strict=True))
        n_solved = math.comb(sum(len(group) > 0 for group in groups), 2)
        settings = settings._replace(patience=settings.patience / n_solved)
        # With few pairs, the threads share each block of kernel values instead.
        side_by_side = min(self.threads, len(pairs)) if 2 * len(pairs) > self.threads else 1
        rooms = self._rooms(side_by_side, sum(sorted(map(len, groups))[-2:]))

        def solve_pair(pair: tuple[int, int]) -> tuple[Positions, SMOSolution]:
            first, second = groups[pair[0]], groups[pair[1]]
            if not (len(first) and len(second)):  # a class without rows always loses
                return first[:0], SMOSolution(
                    np.zeros(0), np.sign(len(first) - len(second)), 0, True
                )
            members = np.concatenate([first, second])
            signs = np.repeat([1.0, -1.0], [len(first), len(second)])
            room = rooms.get()
            try:
                found = solve(self._matrix.among(members), signs, bounds[members], settings, room)
            finally:
                rooms.put(room)
            kept = np.flatnonzero(found.coefficients)
            return members[kept], found._replace(coefficients=found.coefficients[kept])

        supports, solutions = zip(*run(solve_pair, pairs, side_by_side), strict=True)
        steps = np.array([solution.steps for solution in solutions])
        has_converged = all(solution.has_converged for solution in solutions)
        return Trained(self._assemble(supports, solutions), steps, has_converged)

    def _rooms(self, count: int, most_rows: int) -> SimpleQueue[Floats]:
        """A share of the cache for each thread. Reusing it saves mapping fresh memory."""
        length = padded(most_rows)
        slots = int(np.clip(self.cache_bytes / (8 * count * length), MIN_SLOTS, most_rows))
        rooms: SimpleQueue[Floats] = SimpleQueue()
        for _ in range(count):
            rooms.put(aligned_zeros((slots * length,), np.float64))
        return rooms

    def _assemble(
        self, supports: tuple[Positions, ...], solutions: tuple[SMOSolution, ...]
    ) -> SVMModel:
        support = np.unique(np.concatenate(supports))
        support = support[np.argsort(self.labels[support], kind="stable")]
        place_of = np.empty(len(self.labels), np.int64)
        place_of[support] = np.arange(len(support))
        coefficients = np.zeros((self.n_classes - 1, len(support)))
        for first, second, rows, solution in zip(
            *class_pairs(self.n_classes), supports, solutions, strict=True
        ):
            lines = np.where(solution.coefficients > 0, second - 1, first)
            coefficients[lines, place_of[rows]] = solution.coefficients

        counts = np.bincount(self.labels[support], minlength=self.n_classes)
        intercepts = np.array([solution.intercept for solution in solutions], np.float64)
        vectors = None if isinstance(self.kernel, PrecomputedKernel) else self.rows[support]
        if vectors is not None and is_linear(self.kernel):  # it was solved around a centre
            intercepts -= shift_of(linear_weights(vectors, counts, coefficients), self._frame)
        return SVMModel(
            self.kernel, support, vectors, counts, coefficients, intercepts, zero_votes_second=True
        )
