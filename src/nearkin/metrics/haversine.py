"""The great-circle distance on the unit sphere, between (latitude, longitude) pairs."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin._typing import Array, Floats
from nearkin.metrics.base import InputKind, InvalidRow, Metric
from nearkin.metrics.panels import lanes
from nearkin.metrics.points import Points, dense
from nearkin.metrics.registry import register_metric
from nearkin.metrics.transformed import TransformedMetric

# Longitudes may run from -180 or from 0. A pole in float32 lies a little beyond the true one.
_MAX_DEGREES = np.array([90.0, 360.0]) * (1 + 1e-7)

# The angles, and the differences of angles in the formula, are off by up to 2e-15.
_TRANSFORM_ERROR = 8e-15
# Beyond a pole the cosine of the latitude is negative, down to -1.6e-7, and the formula's two terms
# can cancel. Their sum is then off by up to 1e-21, and the chord by twice the root of that.
_TRANSFORM_ERROR_BEYOND_POLE = 1e-10


class _Haversine(NamedTuple):
    """The haversine formula."""

    to_radians: float

    def measure(self, queries: Floats, rows: Floats) -> Any:
        north = math.sin((lanes(rows, 0) - lanes(queries, 0)) * (self.to_radians / 2))
        east = math.sin((lanes(rows, 1) - lanes(queries, 1)) * (self.to_radians / 2))
        cosines = math.cos(lanes(rows, 0) * self.to_radians) * math.cos(
            lanes(queries, 0) * self.to_radians
        )
        half_chords = math.sqrt(max(north * north + cosines * east * east, 0.0))
        return math.asin(min(half_chords, 1.0)) * 2.0


@register_metric("haversine")
@dataclass(frozen=True)
class HaversineMetric(TransformedMetric):
    """The great-circle distance. Its transform gives points on a sphere in 3-D space."""

    degrees: bool = False

    name = "haversine"
    input_kind = InputKind.UNSCALED
    allows_imputation = False  # an average latitude is no place
    allows_sparse = False
    has_triangle_inequality = True
    roundness = 1.0

    def __post_init__(self) -> None:
        if self.degrees not in (True, False):
            raise ValueError(
                f"degrees in metric_params must be True or False, not {self.degrees!r}."
            )

    @property
    def params(self) -> dict[str, Any]:
        return {"degrees": True} if self.degrees else {}

    @property
    def formula(self) -> _Haversine:
        return _Haversine(math.pi / 180 if self.degrees else 1.0)

    def invalid_row(self, points: Points) -> InvalidRow | None:
        if points.shape[1] != 2:
            raise ValueError(
                "Haversine distance only valid in 2 dimensions, latitude and then longitude, but "
                f"there are {points.shape[1]} columns."
            )
        limits = _MAX_DEGREES if self.degrees else np.radians(_MAX_DEGREES)
        is_beyond = np.abs(dense(points)) > limits
        if not is_beyond.any():
            return None
        row, column = np.argwhere(is_beyond)[0]
        advice = (
            "metric='haversine' takes latitude first, and then longitude."
            if self.degrees
            else "metric='haversine' takes radians, latitude first. For degrees, use "
            "degrees=True in metric_params."
        )
        angle = f"{('latitude', 'longitude')[column]} {dense(points)[row, column]:g}"
        template = f"The {angle} in {{row}}, is beyond {limits[column]:.4g}. {advice}"
        return InvalidRow(row, template, column)

    def fitted(self, rows: Points) -> Metric:
        if 0 < float(np.abs(dense(rows[:])).max()) < 1e-140:
            raise ValueError("The angles are too small for metric='haversine'; use 'euclidean'.")
        return self

    def transform(self, points: Array, origin: Floats) -> tuple[Floats, Floats]:
        latitudes, longitudes = points.T.astype(np.float64) * self.formula.to_radians
        cosines = np.cos(latitudes)
        axes = cosines * np.cos(longitudes), cosines * np.sin(longitudes), np.sin(latitudes)
        return np.column_stack(axes), np.where(
            cosines < 0, _TRANSFORM_ERROR_BEYOND_POLE, _TRANSFORM_ERROR
        )

    def radius_bound(self, distances: Floats) -> Floats:
        return 2 * np.sin(np.minimum(distances, math.pi) / 2)
