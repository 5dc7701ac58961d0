"""Distances that become a norm after a change of coordinates."""

from abc import abstractmethod

from nearkin._typing import Array, Floats
from nearkin.metrics.norms import Euclidean, Norm
from nearkin.metrics.panels import PanelMetric


class TransformedMetric(PanelMetric):
    """A distance with a *chart*: coordinates in which near points are near under a norm.

    The tree and the scan search the chart, which only has to rule rows out. The formula measures
    the rest from their own values, so the chart's rounding never reaches an answer.
    """

    @property
    def transformed_norm(self) -> Norm:
        return Euclidean()

    @abstractmethod
    def place(self, points: Array, origin: Floats) -> tuple[Floats, Floats | float]:
        """Coordinates, and how far any of a point's may be off beyond a relative 1e-15.

        The errors must also cover any rounding in the formula that is not relative to the
        distance, except underflow. `origin` is a typical row, for a chart that can centre on it
        before anything rounds.
        """

    def reach(self, distances: Floats) -> Floats:
        """How far apart in the chart two points can be, at these distances."""
        return distances
