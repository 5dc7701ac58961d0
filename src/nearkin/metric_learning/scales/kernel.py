"""A kernel with learned scales, and its values between rows. `loops` defines it."""

from typing import NamedTuple, Self

import numpy as np

from nearkin._jit.compile import aligned_zeros, read_only
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.learned_metric import LearnedMetric
from nearkin.metric_learning.scales import loops
from nearkin.metric_learning.scales.loops import LANES, N_PIECES, N_RATES, Form, Scales
from nearkin.preprocessing.state import finite_float

_ROWS_TO_AVERAGE = 4096


def as_panels(points: Array, lanes: int = LANES) -> Array:
    """Return points as (panels, values, lanes). The last panel is filled up with zeros."""
    n_whole, width = len(points) // lanes, points.shape[1]
    panels = aligned_zeros((-(-len(points) // lanes), width, lanes), np.float32)
    by_row = panels.swapaxes(1, 2)
    by_row[:n_whole] = points[: n_whole * lanes].reshape(n_whole, lanes, width)
    by_row[n_whole:, : len(points) % lanes] = points[n_whole * lanes :]
    return panels


class ScaledKernel(NamedTuple):
    """A kernel, with the ridge penalty that was learned with it."""

    scales: Scales
    shares: Array  # float32, of the four rates; they sum to 1
    power: int  # 1 for Manhattan, 2 for Euclidean
    alpha: float

    @property
    def form(self) -> Form:
        return Form(len(self.scales.numbers), len(self.scales.runs), self.power == 2, self.shares)

    @property
    def width(self) -> int:
        """The number of values in a point."""
        return len(self.scales.numbers) + 2 * len(self.scales.runs)

    def points(self, coordinates: Array) -> Array:
        """Return the points of rows, from their float32 coordinates."""
        points = np.empty((len(coordinates), self.width), np.float32)
        loops.fill_points(self.scales, read_only(np.ascontiguousarray(coordinates)), points)
        return points

    def distances(self, points: Array, panels: Array) -> Array:
        """Return the distance from each point to each slot of the panels, spare ones included."""
        return self._matrix(points, panels, False)

    def values(self, points: Array, panels: Array) -> Array:
        """As `distances`, but the kernel's values."""
        return self._matrix(points, panels, True)

    def _matrix(self, points: Array, panels: Array, as_values: bool) -> Array:
        out = np.empty((len(points), len(panels) * LANES), np.float32)
        loops.fill_matrix(self.form, read_only(points), panels, as_values, out)
        return out

    def mean_terms(self, points: Array, others: Array) -> Floats:
        """Return what each number and each code adds to the distance of these pairs, on average."""
        n_numbers, n_codes = self.form[:2]
        terms = np.abs(points - others)[:, : n_numbers + n_codes].astype(np.float64)
        terms[:, :n_numbers] **= self.power
        weights = (points + others)[:, n_numbers + n_codes :]
        terms[:, n_numbers:] = (terms[:, n_numbers:] > 0) * weights
        return terms.mean(axis=0)

    def column_weights(self, coordinates: Array, sources: Positions, count: int) -> LearnedMetric:
        """Return a Manhattan distance in which each of `count` columns adds as much as here."""
        pairs = np.random.RandomState(0).randint(len(coordinates), size=(2, _ROWS_TO_AVERAGE))
        first, second = coordinates[pairs]
        own_sources = sources[np.r_[self.scales.numbers, self.scales.runs[:, 0]]]
        wanted = np.bincount(
            own_sources, self.mean_terms(*map(self.points, (first, second))), count
        )
        plain = np.bincount(sources, np.abs(first - second).mean(axis=0, dtype=np.float64), count)
        weights = np.divide(wanted, plain, out=np.zeros(count), where=plain > 0)
        return LearnedMetric(weights, self.alpha, 1)

    def store(self) -> State:
        # A model file's arrays are finite, so a piece that is not in use is marked by its slope.
        starts = np.where(self.scales.starts < np.inf, self.scales.starts, 0)
        scales = self.scales._replace(starts=starts)._asdict()
        return {**scales, "shares": self.shares, "power": self.power, "alpha": self.alpha}

    @classmethod
    def restore(cls, state: Fields, n_coordinates: int) -> Self:
        """Kernels do not check their bounds, so every shape and position is checked here."""

        def floats(name: str, *shape: int) -> Array:
            return np.array(state.array(name, "f", *shape), np.float32, order="C")

        numbers = np.array(state.array("numbers", "i", None, may_be_empty=True), np.int64)
        runs = np.array(state.array("runs", "i", None, 2, may_be_empty=True), np.int64, order="C")
        lengths, power = runs[:, 1] - runs[:, 0], state.get("power", int)
        used = np.r_[numbers, runs[:, 0], runs[:, 1] - 1]
        are_inside = ((used >= 0) & (used < n_coordinates)).all() and (lengths > 0).all()
        require(are_inside and power in (1, 2), "a learned kernel is invalid")
        starts, values, slopes = (
            floats(name, len(numbers), N_PIECES) for name in ("starts", "values", "slopes")
        )
        starts[:, 1:][slopes[:, 1:] == 0] = np.inf
        weights = floats("category_weights", int((lengths + 1).sum()))
        scales = Scales(numbers, starts, values, slopes, runs, weights)
        return cls(scales, floats("shares", N_RATES), power, finite_float(state, "alpha", above=0))
