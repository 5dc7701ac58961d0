"""The training rows as the solver reads them, and the model of one problem over all of them."""

from queue import SimpleQueue

import numpy as np

from nearkin._jit.compile import aligned_zeros, padded
from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.svm.dual import DualProblem
from nearkin.models.svm.kernels.functions import PrecomputedKernel, SparseTable, SVMKernel
from nearkin.models.svm.kernels.loops import LANES
from nearkin.models.svm.kernels.matrix import KernelMatrix
from nearkin.models.svm.model import Model, SVMModel, centering_shift
from nearkin.models.svm.solver import MIN_SLOTS, OVERFLOW, SMOSettings, solve


class TrainingSet:
    """Rows and their kernel matrix, prepared once for any number of problems."""

    def __init__(self, kernel: SVMKernel, rows: Points, cache_bytes: float, threads: int) -> None:
        self.kernel, self.rows = kernel, rows
        self.cache_bytes, self.threads = cache_bytes, threads if kernel.is_thread_safe else 1
        self._transform = kernel.make_transform(rows)
        table = self._transform(rows)
        diagonal = kernel.diagonal(table).copy()  # the solver takes no strided view
        if not np.abs(diagonal).max() < 1e300:
            raise ValueError(OVERFLOW)
        self.matrix = KernelMatrix(kernel, table, np.arange(len(rows)), diagonal, self.threads)

    def train(self, problem: DualProblem, settings: SMOSettings) -> SVMModel:
        """Return the model that solves a problem over all the rows."""
        if self.kernel.is_linear and problem.total:
            # Centring takes total * center out of the normal vector, and this puts its effect back.
            table = self.matrix.table
            centered = table.rows if isinstance(table, SparseTable) else table
            shifts = centering_shift(centered, self._transform)
            problem = problem._replace(linear=problem.linear - problem.total * shifts)
        found = solve(self.matrix, problem, settings, self.cache_buffers(1, len(self.rows)).get())
        # If no row is a support vector, the first stands in, with its coefficient of 0.
        support = np.flatnonzero(found.coefficients) if found.coefficients.any() else np.arange(1)
        model = SVMModel(
            kernel=self.kernel,
            support=support,
            vectors=self.vectors(support),
            coefficients=found.coefficients[None, support],
            intercepts=np.array([found.intercept]),
            n_iter=np.array([found.steps]),
            has_converged=found.has_converged,
        )
        return self.uncentered(model)

    def cache_buffers(self, count: int, max_rows: int) -> SimpleQueue[Floats]:
        """Return a share of the kernel cache for each thread. Reuse saves mapping fresh memory."""
        length = padded(max_rows, LANES)
        slots = int(np.clip(self.cache_bytes / (8 * count * length), MIN_SLOTS, max_rows))
        buffers: SimpleQueue[Floats] = SimpleQueue()
        for _ in range(count):
            buffers.put(aligned_zeros((slots * length,), np.float64))
        return buffers

    def vectors(self, support: Positions) -> Points | None:
        """Return the rows that a model keeps, which is none for a precomputed kernel."""
        return None if isinstance(self.kernel, PrecomputedKernel) else self.rows[support]

    def uncentered(self, model: Model) -> Model:
        """Return the model for the rows as given. The linear kernel is solved around a centre."""
        if not self.kernel.is_linear:
            return model
        return model.shifted(-centering_shift(model.weights, self._transform))
