"""What search asks of a distance."""

from abc import ABC, abstractmethod
from typing import Any, Self

from nearkin._base import Array, Floats
from nearkin.metrics.norms import Norm


class Metric(ABC):
    """A distance with its settings. It never changes: fitting returns another."""

    name: str

    @property
    def params(self) -> dict[str, Any]:
        """The settings that, with the name, make this distance again."""
        return {}

    @property
    def norm(self) -> Norm | None:
        """The norm of the gaps between columns that this distance is, if it is one.

        Only such a distance can use the kd-tree.
        """
        return None

    @property
    def allows_screen(self) -> bool:
        """Whether it is a norm with the triangle inequality, on which the screens' bounds rest."""
        return False

    def fitted(self, rows: Array) -> Self:
        """This distance with whatever it learns from the training rows."""
        return self

    @abstractmethod
    def fill(self, queries: Floats, rows: Array, out: Floats) -> None:
        """Write the distance from each query to each row. All three are C-contiguous."""
