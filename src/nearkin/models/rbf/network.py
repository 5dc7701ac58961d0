"""An RBF network: its centres, its polynomial tail, and the weights of both."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin._exceptions import RowError
from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind, Metric, make_metric
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.metrics.transformed import TransformedMetric
from nearkin.models.common.stored_rows import restore_points, store_points
from nearkin.models.rbf.kernels import RadialKernel
from nearkin.search import Searcher
from nearkin.search.validation import checked_points

VALUES_PER_TILE = 1 << 17  # so that a tile stays in the CPU's cache until its last use


class Centers:
    """The points at which the kernels sit, and a way to measure distances to them.

    If they are training rows, `positions` says which.
    """

    def __init__(self, points: Points, metric: Metric, positions: Positions | None = None) -> None:
        self.points, self.metric, self.positions = points, metric, positions
        self._searcher = None
        if metric.input_kind is not InputKind.DISTANCES:
            algorithm = "auto" if isinstance(points, SparseRows) else "brute"
            self._searcher = Searcher(points, metric, algorithm, 1, copy=False)

    @classmethod
    def at(cls, rows: Points, positions: Positions, metric: Metric) -> "Centers":
        """Return centres at the training rows with these positions."""
        return cls(rows[positions], metric, positions)

    def __len__(self) -> int:
        return len(self.points)

    def subset(self, indices: Positions) -> "Centers":
        positions = None if self.positions is None else self.positions[indices]
        return Centers(self.points[indices], self.metric, positions)

    def visit(
        self, queries: Points, callback: Callable[[slice, Floats], object], n_jobs: int | None
    ) -> None:
        """Call `callback` with each chunk of queries and its distances, which it may overwrite."""

        def measure(chunk: slice) -> None:
            if self._searcher is None:
                given = dense(queries[chunk])[:, self.positions]
                callback(chunk, given.astype(np.float64, order="C"))
            else:
                callback(chunk, self._searcher.distances(queries[chunk], 1))

        threads = self.metric.thread_count(n_jobs)
        max_queries = max(16, VALUES_PER_TILE // len(self))
        n_chunks = threads if len(queries) > max_queries else 1
        run(measure, chunk_slices(len(queries), max_queries, n_chunks), threads)

    def distances(self, queries: Points, n_jobs: int | None) -> Floats:
        """Return the distance from each query to each centre."""
        out = np.empty((len(queries), len(self)))
        self.visit(queries, out.__setitem__, n_jobs)
        return out

    def store(self) -> State:
        """Return the centres for a model file: their positions if they are training rows."""
        if self.positions is None:
            return store_points(self.points)
        return {"positions": self.positions}

    @classmethod
    def restore(cls, state: Fields, rows: Points, metric: Metric, n_jobs: int | None) -> "Centers":
        """Rebuild the centres from what `store` returned, with the checks that a user's get."""
        if state.has("positions") or metric.input_kind is InputKind.DISTANCES:
            positions = state.array("positions", "i", None).astype(np.int64)
            require(positions.min() >= 0 and positions.max() < len(rows), "a centre is not a row")
            return cls.at(rows, positions, metric)
        points = restore_points(state)
        require(points.shape[1] == rows.shape[1], "the centres and rows differ in their columns")
        points = points if isinstance(points, np.ndarray) else SparseRows.of(points)
        return cls(checked_points(points, "centers", metric, thread_count(n_jobs)), metric)


class PolynomialTail(NamedTuple):
    """The part of a network that is not penalised: a constant, and for a spline linear terms."""

    origin: Floats | None = None
    directions: Floats | None = None  # (terms - 1, columns)

    @classmethod
    def linear(cls, rows: Floats, metric: Metric) -> "PolynomialTail":
        """Return a tail with whitened linear terms.

        They span the directions in which the rows vary and which the metric does not ignore.
        """
        origin, axes = rows.mean(axis=0, dtype=np.float64), np.eye(rows.shape[1])
        if isinstance(metric, TransformedMetric):
            axes = metric.transform(axes, np.zeros(len(axes)))[0]
        whitening = (
            make_metric("mahalanobis").fitted((rows - origin) @ axes).fitted_arrays["whitening"]
        )
        return cls(origin, whitening @ axes.T)

    def terms(self, points: Points) -> Floats:
        """Return the value of each term at each point. The first term is the constant 1."""
        ones = np.ones((len(points), 1))
        if self.directions is None:
            return ones
        return np.hstack([ones, _row_by_row(dense(points) - self.origin, self.directions)])


@dataclass(frozen=True)
class Network:
    """All that is needed to predict, with weights in the units of the user's targets."""

    centers: Centers
    kernel: RadialKernel
    widths: float | Floats
    tail: PolynomialTail
    weights: Floats  # (outputs, centres)
    tail_weights: Floats  # (outputs, terms)

    def predict(self, queries: Points, n_jobs: int | None) -> Floats:
        """Return the outputs at checked queries, of shape (queries, outputs)."""
        out = np.empty((len(queries), len(self.weights)))

        def predict_chunk(chunk: slice, distances: Floats) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                values = self.kernel.values(distances, self.widths, out=distances)
                out[chunk] = _row_by_row(values, self.weights)
                out[chunk] += _row_by_row(self.tail.terms(queries[chunk]), self.tail_weights)

        self.centers.visit(queries, predict_chunk, n_jobs)
        if not (is_finite := np.isfinite(out).all(axis=1)).all():
            row = int(is_finite.argmin())
            message = (
                f"The prediction overflows for {{row}}, which is too far from the centres for "
                f"kernel={self.kernel.name!r}. Correct the row, or use kernel='gaussian'."
            )
            raise RowError(message, f"row {row} of the queries", row)
        return out

    def store(self) -> State:
        """Return the network for a model file. The kernel is among the estimator's arguments."""
        return {
            "centers": self.centers.store(),
            "width": self.widths,
            "weights": self.weights,
            "trend": {**self.tail._asdict(), "weights": self.tail_weights},
        }

    @classmethod
    def restore(
        cls, state: Fields, centers: Centers, kernel: RadialKernel, n_outputs: int
    ) -> "Network":
        """Rebuild the network from what `store` returned, around its restored centres."""
        widths = state.get("width", float | np.ndarray)
        if isinstance(widths, np.ndarray):
            widths = stored_floats(state, "width", len(centers))
        require(np.all((widths > 0) & (widths < np.inf)), "a width is not positive")
        part, tail, n_terms = state.part("trend"), PolynomialTail(), 1
        if kernel.is_spline:
            origin = stored_floats(part, "origin", centers.points.shape[1])
            directions = stored_floats(part, "directions", None, len(origin))
            tail, n_terms = PolynomialTail(origin, directions), 1 + len(directions)
        weights = stored_floats(state, "weights", n_outputs, len(centers))
        tail_weights = stored_floats(part, "weights", n_outputs, n_terms)
        return cls(centers, kernel, widths, tail, weights, tail_weights)


def stored_floats(state: Fields, name: str, *shape: int | None) -> Floats:
    """Return a field of a model file as a contiguous float64 array of the given shape."""
    return np.ascontiguousarray(state.array(name, "f", *shape), np.float64)


def _row_by_row(rows: Floats, factors: Floats) -> Floats:
    """Return ``rows @ factors.T`` without BLAS, whose rounding of a row depends on its batch."""
    return np.einsum("ij,kj->ik", np.ascontiguousarray(rows), np.ascontiguousarray(factors))
