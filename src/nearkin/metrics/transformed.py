"""Distances that become a norm after a change of coordinates."""

from abc import abstractmethod

from nearkin._typing import Array, Floats
from nearkin.metrics.norms import Euclidean, Norm
from nearkin.metrics.panels import PanelMetric


class TransformedMetric(PanelMetric):
    """A distance with a transform to coordinates in which near points are near in a norm.

    The tree and the scan search those coordinates, only to rule rows out. The formula measures the
    other rows from their original values, so the transform's rounding never reaches an answer.
    """

    @property
    def transformed_norm(self) -> Norm:
        return Euclidean()

    @abstractmethod
    def transform(self, points: Array, origin: Floats) -> tuple[Floats, Floats | float]:
        """Return coordinates, and a bound on each point's rounding errors.

        The bound need not cover a relative 1e-15 of a coordinate, nor underflow. It must cover any
        other rounding in the formula that is not relative to the distance. `origin` is a typical
        row, which a transform can subtract before anything is rounded.
        """

    def radius_bound(self, distances: Floats) -> Floats:
        """How far apart points at these distances can be after the transform."""
        return distances
