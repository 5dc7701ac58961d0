"""The result of metric learning: a weight for each column."""

from typing import NamedTuple, Self

import numpy as np

from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.preprocessing.state import finite_float


class LearnedMetric(NamedTuple):
    """The distance whose `power`-th power is the sum of ``weight * abs(diff) ** power``.

    A column may give several coordinates, which share its weight. The methods therefore take
    `sources`, the column of each coordinate.
    """

    weights: Floats  # by column; 0 for one that is constant or not selected
    alpha: float  # the ridge penalty that was learned with the weights, for a kernel of width 1
    power: int  # 1 for Manhattan, 2 for Euclidean

    def apply(self, coordinates: Array, sources: Positions) -> Array:
        """Return coordinates in which the plain Manhattan or Euclidean distance is this one."""
        is_kept = self.is_kept(sources)
        return coordinates.compress(is_kept, axis=1) * self._factors(sources)[is_kept]

    def is_kept(self, sources: Positions) -> Array:
        """Return a mask of the coordinates that have weight, or of the first if none has."""
        is_kept = self._factors(sources) > 0
        is_kept[0] |= not is_kept.any()
        return is_kept

    def _factors(self, sources: Positions) -> Array:
        return (self.weights[sources] ** (1 / self.power)).astype(np.float32)

    def with_unit_max(self) -> Self:
        """Return the metric scaled so that its largest weight is 1."""
        return self._replace(weights=self.weights / (self.weights.max() or 1.0))

    def with_unit_sum(self) -> Self:
        """Return the metric scaled so that its weights sum to 1."""
        return self._replace(weights=self.weights / (self.weights.sum() or 1.0))

    def store(self) -> State:
        return {"weights": self.weights, "alpha": self.alpha, "power": self.power}

    @classmethod
    def restore(cls, state: Fields, n_columns: int) -> Self:
        weights, power = state.array("weights", "f", n_columns), state.get("power", int)
        require(weights.min() >= 0 and power in (1, 2), "a learned distance is invalid")
        return cls(weights, finite_float(state, "alpha"), power)
