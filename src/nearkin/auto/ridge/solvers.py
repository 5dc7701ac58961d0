"""Solves (K + 1 + diag(ridges)) z = y in float32, where K holds the kernel's values among rows.

Few rows get a Cholesky factor. More get conjugate gradients, which need only about ten products
with K if the preconditioner is close to it. Ours is K's Nyström approximation F'F from a few
hundred rows, which holds what distant rows share, plus the rest of K within each cell of nearby
rows. This is the "partially independent" approximation of Quiñonero-Candela and Rasmussen (2005).
With D for those blocks, Woodbury's identity gives its inverse as

    D^-1 - D^-1 F' (I + F D^-1 F')^-1 F D^-1.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from nearkin._jit.lapack import cholesky, inverse_factor, invert_triangle
from nearkin._jit.threads import checkpoint, chunk_slices, run
from nearkin._typing import Array, Floats
from nearkin.auto.ridge.cells import Cells
from nearkin.metric_learning.scales.kernel import ScaledKernel, as_panels
from nearkin.metric_learning.scales.loops import LANES

MAX_DIRECT_ROWS = 4096

_N_LANDMARKS = _ROWS_PER_BLOCK = 384
_LANDMARK_RIDGE = 1e-3
_ROWS_PER_STRIP = 256
_MAX_ITERATIONS = 60


class System(NamedTuple):
    """The rows of a linear system."""

    kernel: ScaledKernel
    points: Array
    ridges: Array

    def matrix(self) -> Array:
        """Return the system's matrix, which may be followed by spare columns."""
        matrix = self.kernel.values(self.points, as_panels(self.points))
        matrix += 1
        matrix.flat[:: matrix.shape[1] + 1] += self.ridges
        return matrix

    def take(self, rows: Array) -> "System":
        return System(self.kernel, self.points[rows], self.ridges[rows])


class DirectSolver:
    """A Cholesky factor."""

    def __init__(self, system: System) -> None:
        self._factor = cholesky(system.matrix())

    def solve(self, targets: Floats) -> Floats:
        upper = np.asfortranarray(self._factor.T)
        solved = cho_solve((upper, False), targets.astype(np.float32), check_finite=False)
        return solved.astype(np.float64)

    def left_out_residuals(
        self, targets: Floats, count: int, is_same_group: Array | None
    ) -> Floats:
        """Return the leave-one-out residuals of the last `count` rows.

        They are as in `leave_one_out`. The inverse's last block needs only the factor's last block.
        """
        solved = self.solve(targets)[-count:]
        root = invert_triangle(self._factor[-count:, -count:].copy())
        if is_same_group is None:
            return solved / np.einsum("ij,ij->j", root, root)[:, None]
        root = inverse_factor((root.T @ root) * is_same_group)
        return root.T @ (root @ solved)


class IterativeSolver:
    """Preconditioned conjugate gradients. It keeps one triangle of K, in strips of rows."""

    def __init__(self, system: System, tolerance: float, threads: int) -> None:
        """`tolerance` is that of the relative residual, in the preconditioner's norm."""
        self._tolerance = tolerance
        (kernel, points, self._ridges), self._threads = system, threads
        panels = as_panels(points)
        self._spans = chunk_slices(len(points), _ROWS_PER_STRIP, multiple=LANES)

        def strip(span: slice) -> Array:
            return kernel.values(points[span], panels[: -(-span.stop // LANES)])[:, : span.stop]

        self._strips = run(strip, self._spans, threads)
        picks = np.random.default_rng(0).choice(len(points), _N_LANDMARKS, replace=False)
        landmarks = System(kernel, points[picks], np.full(len(picks), _LANDMARK_RIDGE))
        whitening, landmark_panels = inverse_factor(landmarks.matrix()), as_panels(points[picks])

        def block(rows: Array) -> tuple[Array, Array, Array]:
            """Return the root R of a block of D^-1 = R'R, then RF' and its Gram matrix."""
            features = (kernel.values(points[rows], landmark_panels) + 1) @ whitening.T
            rest = system.take(rows).matrix()
            rest[:, : len(rows)] -= features @ features.T
            root = inverse_factor(rest)
            return root, (whitened := root @ features), whitened.T @ whitened

        self._cells = Cells.of(kernel, points, _ROWS_PER_BLOCK).rows()
        self._roots, self._features, grams = zip(*run(block, self._cells, threads), strict=True)
        inner = sum(grams, np.eye(_N_LANDMARKS))
        self._inner_root = inverse_factor(inner)

    def _precondition(self, residuals: Floats) -> Floats:
        single, out = residuals.astype(np.float32), np.empty(residuals.shape)
        parts = [root @ single[rows] for root, rows in zip(self._roots, self._cells, strict=True)]
        shared = sum(each.T @ part for each, part in zip(self._features, parts, strict=True))
        shared = (self._inner_root.T @ (self._inner_root @ shared)).astype(np.float32)
        for rows, root, features, part in zip(
            self._cells, self._roots, self._features, parts, strict=True
        ):
            out[rows] = root.T @ (part - features @ shared)
        return out

    def _multiply(self, vectors: Floats) -> Floats:
        single = vectors.astype(np.float32)

        def products(at: int) -> tuple[Array, Array]:
            strip, span = self._strips[at], self._spans[at]
            return strip @ single[: span.stop], (single[span].T @ strip[:, : span.start]).T

        out = vectors * self._ridges[:, None] + vectors.sum(axis=0)
        for batch in chunk_slices(len(self._spans), max(self._threads, 256 // vectors.shape[1])):
            done = run(products, range(batch.start, batch.stop), self._threads)
            for span, (own, mirrored) in zip(self._spans[batch], done, strict=True):
                out[span] += own
                out[: span.start] += mirrored
        return out

    def solve(self, targets: Floats) -> Floats:
        """Each column is solved by itself, and stops changing once it is close enough."""
        solved, residuals = np.zeros(targets.shape), targets.astype(np.float64)
        directions = self._precondition(residuals)
        sizes = np.einsum("ij,ij->j", residuals, directions)
        enough = self._tolerance**2 * sizes
        for _ in range(_MAX_ITERATIONS):
            if not len(active := np.flatnonzero(sizes > np.maximum(enough, 0))):
                break
            checkpoint()
            own = directions[:, active]
            products = self._multiply(own)
            steps = sizes[active] / np.einsum("ij,ij->j", own, products)
            if not (steps > 0).all():
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            solved[:, active] += steps * own
            residuals[:, active] -= steps * products
            preconditioned = self._precondition(residuals[:, active])
            new_sizes = np.einsum("ij,ij->j", residuals[:, active], preconditioned)
            directions[:, active] = preconditioned + new_sizes / sizes[active] * own
            sizes[active] = new_sizes
        return solved


def solver_for(system: System, tolerance: float, threads: int) -> DirectSolver | IterativeSolver:
    if len(system.points) <= MAX_DIRECT_ROWS:
        return DirectSolver(system)
    return IterativeSolver(system, tolerance, threads)
