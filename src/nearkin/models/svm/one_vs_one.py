"""One-vs-one training: a two-class problem for each pair of classes, solved on threads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from nearkin._jit.threads import run
from nearkin._typing import Array, Floats, Positions
from nearkin.models.svm.dual import two_class_problem
from nearkin.models.svm.one_vs_one_model import OneVsOneModel
from nearkin.models.svm.solver import SMOSettings, SMOSolution, solve
from nearkin.models.svm.training import TrainingSet

_Pair = tuple[int, int]


@dataclass(frozen=True)
class Trainer:
    """Trains classifiers on one training set. `labels` are class positions."""

    training: TrainingSet
    labels: Array
    n_classes: int

    def train(self, C_per_sample: Floats, settings: SMOSettings) -> OneVsOneModel:
        """Return the model for each row's C. A row whose C is 0 takes no part."""
        training, takes_part = self.training, C_per_sample > 0
        groups = [np.flatnonzero((self.labels == c) & takes_part) for c in range(self.n_classes)]
        pairs = list(combinations(range(self.n_classes), 2))
        n_solved = math.comb(sum(len(group) > 0 for group in groups), 2)
        settings = settings._replace(max_work=settings.max_work / n_solved)
        # With few pairs, the threads share each block of kernel values instead.
        n_parallel = min(training.threads, len(pairs)) if 2 * len(pairs) > training.threads else 1
        buffers = training.cache_buffers(n_parallel, sum(sorted(map(len, groups))[-2:]))

        def solve_pair(pair: _Pair) -> tuple[Positions, SMOSolution]:
            first, second = groups[pair[0]], groups[pair[1]]
            if not (len(first) and len(second)):  # a class without rows always loses
                intercept = np.sign(len(first) - len(second))
                return first[:0], SMOSolution(np.zeros(0), intercept, 0, True)
            members = np.concatenate([first, second])
            signs = np.repeat([1.0, -1.0], [len(first), len(second)])
            problem = two_class_problem(signs, C_per_sample[members])
            matrix, buffer = training.matrix.subset(members), buffers.get()
            try:
                found = solve(matrix, problem, settings, buffer)
            finally:
                buffers.put(buffer)
            kept = np.flatnonzero(found.coefficients)
            return members[kept], found._replace(coefficients=found.coefficients[kept])

        supports, solutions = zip(*run(solve_pair, pairs, n_parallel), strict=True)
        return self._assemble(pairs, supports, solutions)

    def _assemble(
        self, pairs: list[_Pair], supports: Sequence[Positions], solutions: Sequence[SMOSolution]
    ) -> OneVsOneModel:
        """Join the pairs' solutions into one model, in LIBSVM's layout."""
        support = np.unique(np.concatenate(supports))
        support = support[np.argsort(self.labels[support], kind="stable")]
        index_of = np.empty(len(self.labels), np.int64)
        index_of[support] = np.arange(len(support))
        coefficients = np.zeros((self.n_classes - 1, len(support)))
        for (first, second), rows, solution in zip(pairs, supports, solutions, strict=True):
            others = np.where(solution.coefficients > 0, second - 1, first)
            coefficients[others, index_of[rows]] = solution.coefficients

        model = OneVsOneModel(
            kernel=self.training.kernel,
            support=support,
            vectors=self.training.vectors(support),
            coefficients=coefficients,
            intercepts=np.array([solution.intercept for solution in solutions], np.float64),
            n_iter=np.array([solution.steps for solution in solutions]),
            has_converged=all(solution.has_converged for solution in solutions),
            counts=np.bincount(self.labels[support], minlength=self.n_classes),
        )
        return self.training.uncentered(model)
