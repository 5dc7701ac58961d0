"""What a model provides to `explain`: its training rows, the queries and the contributions."""

from typing import Any, NamedTuple

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points
from nearkin.preprocessing import Table
from nearkin.search import Ragged, Searcher


class ReferenceSet(NamedTuple):
    """The training rows that can contribute to a score, and the space that they are compared in."""

    searcher: Searcher | None  # None if the model knows no distances
    targets: Array  # (rows,) or (rows, outputs)
    shown: Table | Points | None = None  # in the user's units; None shows the searcher's rows
    sources: Positions | None = None  # the column of `shown` behind each coordinate
    positions: Positions | None = None  # among all training rows, if these are only some
    typical: Searcher | None = None  # in that case, a sample of all rows, for unusualness


class Queries(NamedTuple):
    """Query rows in two forms: one to measure distances, and one to show to the user."""

    points: Points  # as the searcher reads them
    shown: Table | Points  # in the user's units

    @classmethod
    def plain(cls, model: Any, X: Any, points: Points, metric: Metric) -> "Queries":
        """Return the queries of a model that has no encoder of its own.

        A raw table is read again, since its codes alone would not name an unseen category.
        """
        if metric.codebook:
            return cls(points, metric.codebook.read(X, model))
        return cls(points, points)


class Attributions(NamedTuple):
    """The contributions of training rows to the scores of m queries. Each lists at least one."""

    queries: Positions  # (m,)
    output: int
    listed: Ragged  # by distance, then position
    contributions: Floats  # of the listed rows
    total_abs_contribution: Floats  # (m,): over all rows, listed or not
    base: Floats  # (m,)
    score: Floats  # (m,)

    def strongest(self, n: int | None) -> "Attributions":
        """Return only each query's n largest contributions, the largest first."""
        offsets, distances, rows = self.listed
        query_ids = self.listed.query_ids()
        order = np.lexsort((-np.abs(self.contributions), query_ids))
        is_kept = np.arange(len(rows)) - offsets[query_ids] < (len(rows) if n is None else n)
        listed = Ragged(offsets, distances[order], rows[order]).filter(is_kept)
        return self._replace(listed=listed, contributions=self.contributions[order[is_kept]])
