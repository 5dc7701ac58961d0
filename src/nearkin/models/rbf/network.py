"""The parts of a network: its centres, its trend, and the weights that join them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin._exceptions import RowError
from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind, Metric, make_metric
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.metrics.transformed import TransformedMetric
from nearkin.models.rbf.kernels import RadialKernel
from nearkin.search import Searcher

VALUES_PER_TILE = 1 << 17  # stays in cache from the distances to the last use of the kernel


class Centers:
    """Points to measure from. `positions` says which training rows they are, if they are any."""

    def __init__(self, points: Points, metric: Metric, positions: Positions | None = None) -> None:
        self.points, self.metric, self.positions = points, metric, positions
        self._searcher = None
        if metric.input_kind is not InputKind.DISTANCES:
            algorithm = "auto" if isinstance(points, SparseRows) else "brute"
            self._searcher = Searcher(points, metric, algorithm, 1, copy=False)

    @classmethod
    def at(cls, rows: Points, positions: Positions, metric: Metric) -> "Centers":
        return cls(rows[positions], metric, positions)

    def __len__(self) -> int:
        return len(self.points)

    def among(self, picks: Positions) -> "Centers":
        positions = None if self.positions is None else self.positions[picks]
        return Centers(self.points[picks], self.metric, positions)

    def visit(
        self, queries: Points, use: Callable[[slice, Floats], object], n_jobs: int | None
    ) -> None:
        """Hand `use` the distances of the queries, a few at a time. It may overwrite them."""

        def measure(span: slice) -> None:
            if self._searcher is None:
                use(span, dense(queries[span])[:, self.positions].astype(np.float64, order="C"))
            else:
                use(span, self._searcher.distances(queries[span], 1))

        threads = thread_count(n_jobs) if self.metric.is_thread_safe else 1
        longest = max(16, VALUES_PER_TILE // len(self))
        run(
            measure,
            chunk_slices(len(queries), longest, threads if len(queries) > longest else 1),
            threads,
        )

    def distances(self, queries: Points, n_jobs: int | None) -> Floats:
        out = np.empty((len(queries), len(self)))
        self.visit(queries, out.__setitem__, n_jobs)
        return out


class Trend(NamedTuple):
    """The part that is not penalised: a constant, and for a spline some linear terms."""

    origin: Floats | None = None
    directions: Floats | None = None  # (terms - 1, columns)

    @classmethod
    def linear(cls, rows: Floats, metric: Metric) -> "Trend":
        """Terms of like size that span the directions which both the rows and the distance have."""
        origin, axes = rows.mean(axis=0, dtype=np.float64), np.eye(rows.shape[1])
        if isinstance(metric, TransformedMetric):
            axes = metric.place(axes, np.zeros(len(axes)))[0]
        whitening = make_metric("mahalanobis").fitted((rows - origin) @ axes).learned["whitening"]
        return cls(origin, whitening @ axes.T)

    def terms(self, points: Points) -> Floats:
        ones = np.ones((len(points), 1))
        if self.directions is None:
            return ones
        return np.hstack([ones, _row_by_row(dense(points) - self.origin, self.directions)])


@dataclass(frozen=True)
class Network:
    centers: Centers
    kernel: RadialKernel
    widths: float | Floats
    trend: Trend
    weights: Floats  # (outputs, centres)
    trend_weights: Floats  # (outputs, terms)

    def answers(self, queries: Points, n_jobs: int | None) -> Floats:
        """(queries, outputs), from checked queries."""
        out = np.empty((len(queries), len(self.weights)))

        def answer(span: slice, distances: Floats) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                values = self.kernel.values(distances, self.widths, out=distances)
                out[span] = _row_by_row(values, self.weights)
                out[span] += _row_by_row(self.trend.terms(queries[span]), self.trend_weights)

        self.centers.visit(queries, answer, n_jobs)
        if not (is_finite := np.isfinite(out).all(axis=1)).all():
            row = int(is_finite.argmin())
            complaint = (
                f"The prediction overflows for {{row}}, which is too far from the centres for "
                f"kernel={self.kernel.name!r}. Correct the row, or use kernel='gaussian'."
            )
            raise RowError(complaint, f"row {row} of the queries", row)
        return out


def _row_by_row(rows: Floats, factors: Floats) -> Floats:
    """``rows @ factors.T`` without BLAS, whose rounding of a row depends on its batch."""
    return np.einsum("ij,kj->ik", np.ascontiguousarray(rows), np.ascontiguousarray(factors))
