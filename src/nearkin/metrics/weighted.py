"""Minkowski distances with a weight for each column, and the standardised Euclidean distance."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats
from nearkin.metrics.base import Metric, check_width, checked_weights
from nearkin.metrics.norms import Norm, norm_of_order
from nearkin.metrics.panels import lanes, norm_of_diffs
from nearkin.metrics.points import Points, SparseRows
from nearkin.metrics.registry import register_metric
from nearkin.metrics.transformed import TransformedMetric

_VALUES_PER_BLOCK = 1 << 18


class _WeightedMinkowski(NamedTuple):
    """The formula: a norm of the scaled differences."""

    norm: Norm
    scales: Floats

    def diff(self, queries: Floats, rows: Floats, column: int) -> Any:
        return (lanes(rows, column) - lanes(queries, column)) * self.scales[column]

    def measure(self, queries: Floats, rows: Floats) -> Any:
        return norm_of_diffs(self.norm, self, len(rows), queries, rows)


@dataclass(frozen=True, eq=False)
class WeightedMinkowskiMetric(TransformedMetric):
    """The Minkowski distance after each column is multiplied by its scale."""

    p: float
    scales: Floats  # empty until they are fitted
    weights: Floats | None = None  # None stands for seuclidean

    @property
    def name(self) -> str:
        return "seuclidean" if self.weights is None else "minkowski"

    @property
    def params(self) -> dict[str, Any]:
        if self.weights is not None:
            return {"p": self.p, "w": self.weights.copy()}
        with np.errstate(over="ignore"):
            return {"V": reciprocals(self.scales) ** 2} if len(self.scales) else {}

    @property
    def has_triangle_inequality(self) -> bool:
        return self.p >= 1

    @property
    def roundness(self) -> float:
        return self.p if self.p <= 2 else 0.0

    @property
    def formula(self) -> _WeightedMinkowski:
        return _WeightedMinkowski(norm_of_order(self.p), self.scales)

    @property
    def transformed_norm(self) -> Norm:
        return norm_of_order(self.p)

    def transform(self, points: Array, origin: Floats) -> tuple[Floats, float]:
        # Two roundings, both relative to the coordinate, as the formula's are to the difference.
        return (points - origin) * self.scales, 0.0

    def on_columns(self, columns: Array) -> Metric:
        return replace(self, scales=self.scales[columns])

    def weighted_diffs(self, diffs: Floats, columns: Array) -> Floats:
        return diffs * self.scales[columns]

    def fitted(self, rows: Points) -> Metric:
        if not len(self.scales):
            return replace(self, scales=inverse_deviations(rows))
        check_width("V" if self.weights is None else "w", len(self.scales), rows.shape[1])
        return self

    @property
    def fitted_arrays(self) -> dict[str, Array]:
        return {"scales": self.scales}

    def with_fitted_arrays(self, fitted_arrays: dict[str, Array]) -> Metric:
        return replace(self, scales=checked_weights("scales", fitted_arrays.get("scales")))


def weighted_minkowski(p: float, w: Any) -> Metric:
    """Make the distance (sum of w * |difference| ** p) ** (1 / p).

    At p = infinity, a weight only counts as zero or not zero.
    """
    weights = checked_weights("w", w)
    with np.errstate(over="ignore"):
        scales = np.where(weights > 0, weights ** (1 / p), 0)
    if np.isinf(scales).any() or np.count_nonzero(scales) < np.count_nonzero(weights):
        raise ValueError(
            f"w in metric_params holds weights too far from 1 for p = {p:g}. Rescale them."
        )
    return WeightedMinkowskiMetric(p, scales, weights)


@register_metric("seuclidean")
def _seuclidean(V: Any = None) -> Metric:
    scales = np.empty(0) if V is None else reciprocals(np.sqrt(checked_weights("V", V)))
    return WeightedMinkowskiMetric(2.0, scales)


def inverse_deviations(rows: Points) -> Floats:
    """One over each column's standard deviation (divisor N - 1), and 0 for a constant column."""
    from sklearn.utils.sparsefuncs import mean_variance_axis

    if not isinstance(rows, SparseRows):
        return _dense_inverse_deviations(rows)
    least, most = (ends.toarray().ravel() for ends in (rows.matrix.min(0), rows.matrix.max(0)))
    # So that no square overflows. A power of two rounds nothing, which an offset would magnify.
    to_unit = np.ldexp(1.0, -np.frexp(np.maximum(most, -least))[1].clip(min=-1000))
    variances = mean_variance_axis(rows.matrix.multiply(to_unit).tocsr(), axis=0)[1]
    deviations = np.sqrt(variances * len(rows) / max(1, len(rows) - 1))
    return to_unit * reciprocals(deviations * (least < most))


def _dense_inverse_deviations(rows: Array) -> Floats:
    """Block by block, since the rows may be on disk, and between 0 and 1, so nothing overflows."""
    from nearkin.preprocessing import fit_scaler

    blocks = chunk_slices(len(rows), _VALUES_PER_BLOCK // rows.shape[1])
    ends = np.zeros((2, rows.shape[1])) + rows[:1]
    for block in blocks:
        ends = np.array(
            [extreme(np.vstack([ends, rows[block]]), 0) for extreme in (np.min, np.max)]
        )
    ranges = fit_scaler(ends, "minmax")

    def scaled(block: slice) -> Floats:
        return ranges.apply(rows[block].astype(np.float64, copy=False))

    mean = sum(scaled(block).sum(axis=0) for block in blocks) / len(rows)
    squares: Any = sum(np.square(scaled(block) - mean).sum(axis=0) for block in blocks)
    return ranges.factor / ranges.spread * reciprocals(np.sqrt(squares / max(1, len(rows) - 1)))


def reciprocals(values: Floats) -> Floats:
    """One over each positive value, and 0 for the others."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)
