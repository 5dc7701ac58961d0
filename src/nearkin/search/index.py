"""What the searcher asks of an index."""

from abc import ABC, abstractmethod

from nearkin._base import Array, Floats, Positions
from nearkin.search.collector import Collector


class Index(ABC):
    """Training rows, arranged for search. An index is the only holder of its rows."""

    name: str
    queries_a_task: int

    @abstractmethod
    def take(self, positions: slice | Positions) -> Array:
        """The rows at these positions."""

    @abstractmethod
    def collect(self, queries: Floats, found: Collector) -> int:
        """Offer every row that may matter, on one thread. Returns how many pairs were measured."""

    def query_order(self, queries: Array, threads: int) -> Positions | None:
        """An order in which these queries are answered faster, if there is one."""
        return None
