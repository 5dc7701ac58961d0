"""What a model hands over to be explained: its rows, the queries, and who contributed what."""

from typing import Any, NamedTuple

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points
from nearkin.preprocessing import Table
from nearkin.search import Ragged, Searcher


class ReferenceSet(NamedTuple):
    """The training rows that can have a say, and the space in which they are compared."""

    searcher: Searcher | None  # None if the model knows no distances
    targets: Array  # (rows,) or (rows, outputs)
    shown: Table | Points | None = None  # in the user's units; None if the searcher's rows are
    sources: Positions | None = None  # the shown column of each coordinate; None is one to one
    positions: Positions | None = None  # among all training rows, if these are only some
    typical: Searcher | None = None  # and then a fair sample of all, for unusualness


class Queries(NamedTuple):
    points: Points  # as the searcher reads them
    shown: Table | Points  # in the user's units

    @classmethod
    def plain(cls, model: Any, X: Any, points: Points, metric: Metric) -> "Queries":
        """For a model that takes X as it is. Codes alone would not name an unseen category."""
        if metric.codebook:
            return cls(points, metric.codebook.read(X, model))
        return cls(points, points)


class Attributions(NamedTuple):
    """Where the scores of m queries come from. Each query lists at least one row."""

    queries: Positions  # (m,)
    output: int
    listed: Ragged  # by distance, then position
    contributions: Floats  # of the listed rows
    mass: Floats  # (m,): the sum of all absolute contributions, listed or not
    base: Floats  # (m,)
    score: Floats  # (m,)

    def strongest(self, n: int | None) -> "Attributions":
        """With only each query's n largest contributions, in that order."""
        offsets, distances, rows = self.listed
        owners = self.listed.query_ids()
        order = np.lexsort((-np.abs(self.contributions), owners))
        is_kept = np.arange(len(rows)) - offsets[owners] < (len(rows) if n is None else n)
        listed = Ragged(offsets, distances[order], rows[order]).only(is_kept)
        return self._replace(listed=listed, contributions=self.contributions[order[is_kept]])
