"""The Mahalanobis distance, as the length of a whitened difference: |W (x - y)|, with W'W = VI.

W comes from the eigenvectors of the correlation matrix, so the units of the columns play no part
in which directions count as redundant. Those are left out. For a query that obeys the same
relations as the training rows, that gives the distance without the redundant columns.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.blas import large_blas_call, limit_blas
from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Array, Floats
from nearkin.metrics.base import Metric, check_width, checked_numbers
from nearkin.metrics.norms import Euclidean
from nearkin.metrics.panels import lanes, norm_of_diffs, zero_lanes
from nearkin.metrics.points import Points, dense
from nearkin.metrics.registry import register_metric
from nearkin.metrics.transformed import TransformedMetric
from nearkin.metrics.weighted import inverse_deviations, reciprocals

MAX_COLUMNS = 10_000
_EPSILON = float(np.finfo(np.float64).eps)
_VALUES_PER_BLOCK = 1 << 20
_PRODUCTS_BETWEEN_CHECKPOINTS = 1 << 27
_MAX_ROUNDING = 1e-4  # a direction with more variance is real, however coarse the values are


class _Whitened(NamedTuple):
    """The formula: the length of the whitened difference."""

    norm: Euclidean
    whitening: Floats

    def diff(self, queries: Floats, rows: Floats, direction: int) -> Any:
        total, factors = zero_lanes(), self.whitening[direction]
        for column in range(len(rows)):
            total += (lanes(rows, column) - lanes(queries, column)) * factors[column]
        return total

    def measure(self, queries: Floats, rows: Floats) -> Any:
        return norm_of_diffs(self.norm, self, len(self.whitening), queries, rows)


@dataclass(frozen=True, eq=False)
class MahalanobisMetric(TransformedMetric):
    """The Mahalanobis distance, held as its whitening matrix."""

    whitening: Floats  # (directions, columns); empty until it is fitted

    name = "mahalanobis"
    has_triangle_inequality = True
    roundness = 2.0

    @property
    def params(self) -> dict[str, Any]:
        with np.errstate(over="ignore", invalid="ignore"):
            return {"VI": self.whitening.T @ self.whitening} if self.whitening.size else {}

    @property
    def formula(self) -> _Whitened:
        return _Whitened(Euclidean(), self.whitening)

    def pairwise_into(self, queries: Floats, rows: Array, out: Floats) -> None:
        # Tiles are sized for a cost that grows with the columns. This grows with their square.
        longest = _PRODUCTS_BETWEEN_CHECKPOINTS // (len(rows) * self.whitening.size)
        for batch in chunk_slices(len(queries), longest):
            checkpoint()
            super().pairwise_into(queries[batch], rows, out[batch])

    @limit_blas()  # the search has threads of its own
    def transform(self, points: Array, origin: Floats) -> tuple[Floats, Floats]:
        # In any order of summing, a coordinate is off by at most (columns + 1) * 2**-53 of the sum
        # of its terms' sizes. The formula is off by as much for each of its two points. Four
        # times that also lets BLAS round a row differently when it is placed again.
        centered = points - origin
        sizes = np.abs(centered) @ np.abs(self.whitening).max(axis=0)
        return centered @ self.whitening.T, sizes * (2 * _EPSILON * (len(origin) + 2))

    def weighted_diffs(self, diffs: Floats, columns: Array) -> Floats:
        return diffs * np.hypot.reduce(self.whitening, axis=0)[columns]

    def fitted(self, rows: Points) -> Metric:
        if not self.whitening.size:
            return MahalanobisMetric(_fit_whitening(rows))
        check_width("The matrix", self.whitening.shape[1], rows.shape[1])
        return self

    @property
    def fitted_arrays(self) -> dict[str, Array]:
        return {"whitening": self.whitening}

    def with_fitted_arrays(self, fitted_arrays: dict[str, Array]) -> Metric:
        return MahalanobisMetric(checked_numbers("whitening", fitted_arrays.get("whitening"), 2))


@register_metric("mahalanobis")
def _mahalanobis(V: Any = None, VI: Any = None) -> Metric:
    if VI is not None:  # as in scikit-learn, it prevails over V
        scales, values, vectors = _decompose("VI", VI)
        roots = reciprocals(scales)
        return MahalanobisMetric(_kept(values, values > 0, vectors, 0.5) * roots)
    if V is not None:
        scales, values, vectors = _decompose("V", V)
        return MahalanobisMetric(_kept(values, values > _noise(values), vectors, -0.5) * scales)
    return MahalanobisMetric(np.empty((0, 0)))


@limit_blas()
def _decompose(name: str, given: Any) -> tuple[Floats, Floats, Floats]:
    """The scales that give a matrix a unit diagonal, and its eigenvalues and vectors then."""
    matrix = checked_numbers(name, given, 2)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} in metric_params must be square, not {matrix.shape}.")
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    scales = reciprocals(sizes)
    scaled = matrix * scales * scales[:, None]
    values, vectors = np.linalg.eigh((scaled + scaled.T) / 2)
    if values[0] < -1e-6 * abs(values[-1]):  # allows for a matrix that was inverted in float32
        raise ValueError(
            f"{name} in metric_params is not positive semi-definite, so some squared distances "
            "would be negative. Leave it out to have the covariance fitted."
        )
    return scales, values, vectors


@limit_blas()
def _fit_whitening(rows: Points) -> Floats:
    count, width = rows.shape
    if width > MAX_COLUMNS:
        raise ValueError(
            f"metric='mahalanobis' fits a covariance of up to {MAX_COLUMNS:,} columns, not "
            f"{width:,}. Reduce the columns first, or use metric='seuclidean'."
        )
    scales, first = inverse_deviations(rows), dense(rows[:1]).astype(np.float64)
    blocks = chunk_slices(count, _VALUES_PER_BLOCK // width)
    mean = sum(((dense(rows[block]) - first) * scales).sum(axis=0) for block in blocks) / count
    products = np.zeros((width, width))
    for block in blocks:
        checkpoint()
        centered = (dense(rows[block]) - first) * scales - mean
        with large_blas_call(centered.size * width):
            products += centered.T @ centered
    values, vectors = np.linalg.eigh(products / max(1, count - 1))
    # A redundant column still differs from its relation by the rounding of the values themselves.
    rounding = np.finfo(dense(rows[:1]).dtype).eps * (np.abs(first[0] * scales + mean) + 1)
    is_real = values > _noise(values) + np.minimum(rounding**2 @ vectors**2, _MAX_ROUNDING)
    return _kept(values, is_real, vectors, -0.5) * scales


def _noise(values: Floats) -> float:
    """Eigenvalues up to this are rounding."""
    return 8 * _EPSILON * len(values) * abs(values[-1])


def _kept(values: Floats, is_kept: Array, vectors: Floats, power: float) -> Floats:
    """The kept eigenvectors as rows, each times its eigenvalue to the `power`."""
    if not is_kept.any():
        return np.zeros((1, len(values)))
    return np.ascontiguousarray((vectors[:, is_kept] * values[is_kept] ** power).T)
