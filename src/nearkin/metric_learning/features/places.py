"""A latitude and a longitude as one place, on a map with one scale in both directions.

A degree of longitude is shortened by the cosine of the rows' median latitude. Each row's own would
be exact, but a coordinate may depend on only one cell. The map is cut on the meridian furthest
from the rows, wherever the date line is. If they go round the globe, it is rolled into a cylinder.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats
from nearkin.metric_learning.features.base import ColumnFeatures, FittedColumn
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.preprocessing import Kind, Table
from nearkin.preprocessing.codebook import Codebook
from nearkin.preprocessing.places import (
    Place,
    central_meridian,
    find_places,
    longitude_score,
    unwrapped,
)
from nearkin.preprocessing.state import finite_float

_AXES = {"north": ["north"], "east": ["east"], "around": ["east_cos", "east_sin"]}
_MAX_FLAT_ARC = 270  # degrees of longitude; across a narrower gap, rows would be near each other
_TRIMMED_QUANTILE = 0.95  # of the distances from the centre; a few stray rows do not set the scale


@dataclass(frozen=True, eq=False)
class PlaceAxis(ColumnFeatures):
    """One of the two columns of a place. A missing value lies at the centre, and is marked."""

    kind = "place"

    axis: str  # a key of `_AXES`
    partner: int  # the other column
    center: float  # in degrees
    meridian: float  # opposite the cut
    scale: float  # for each degree
    marks_missing: bool

    @property
    def suffixes(self) -> list[str]:
        return _AXES[self.axis] + ["missing"] * self.marks_missing

    @property
    def is_embedded(self) -> Array:
        return np.arange(self.width) < len(_AXES[self.axis])

    def embedding(self, column: int) -> int:
        return min(column, self.partner)

    def apply(self, table: Table, column: int) -> Floats:
        degrees = table.values[:, column]
        if self.axis == "around":
            angles = np.radians(degrees - self.center)
            steps = np.degrees([np.cos(angles) - 1, np.sin(angles)])
        elif self.axis == "east":
            steps = unwrapped(degrees, self.meridian)[None] - self.center
        else:
            steps = np.clip(degrees, -360, 360)[None] - self.center
        marks = [np.isnan(degrees)] * self.marks_missing
        return np.column_stack([*np.nan_to_num(steps * self.scale), *marks])

    def store(self) -> State:
        return dict(vars(self))

    @classmethod
    def restore(cls, state: Fields, codebook: Codebook, column: int) -> Self:
        axis, partner = state.get("axis", str), state.get("partner", int)
        is_valid = axis in _AXES and 0 <= partner < len(codebook.kinds)
        require(is_valid and codebook.kinds[column] is Kind.NUMBER, "a place is invalid")
        center, meridian, scale = (finite_float(state, k) for k in ("center", "meridian", "scale"))
        return cls(axis, partner, center, meridian, scale, state.get("marks_missing", bool))


def fit_place(
    training: TrainingSet, column: int, random: np.random.RandomState
) -> FittedColumn | None:
    """Fit a column's axis of the map, if it is half of a place."""
    table = training.table
    name = table.names[column] if table.names else None
    if not isinstance(name, str | tuple) or not longitude_score(str(name)):
        return None
    for place in find_places(table):
        if column in place and (axes := _fit_axes(table, place)):
            return FittedColumn(axes[column], axes[column].apply(table, column))
    return None


def _fit_axes(table: Table, place: Place) -> dict[int, PlaceAxis] | None:
    pairs = table.values[:, list(place)]
    lacks_north, lacks_east = (bool(np.isnan(each).any()) for each in pairs.T)
    north, east = pairs[~np.isnan(pairs).any(axis=1)].T
    if not len(north):
        return None
    meridian, arc = central_meridian(east)
    east = unwrapped(east, meridian)
    shortening = float(np.median(np.cos(np.radians(north))))
    latitude, longitude = float(np.median(north)), float(np.median(east))
    distances = np.hypot(north - latitude, (east - longitude) * shortening)
    if distances.max() < 1e-9:
        return None
    cap = np.quantile(distances[distances > 0], _TRIMMED_QUANTILE)
    scale = float(np.sqrt(2 / np.mean(np.minimum(distances, cap) ** 2)))
    axis = "east" if arc <= _MAX_FLAT_ARC else "around"
    return {
        place.latitude: PlaceAxis("north", place.longitude, latitude, 0.0, scale, lacks_north),
        place.longitude: PlaceAxis(
            axis, place.latitude, longitude, meridian, scale * shortening, lacks_east
        ),
    }
