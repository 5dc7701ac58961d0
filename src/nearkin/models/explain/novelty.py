"""How far a query lies from the training rows, on a scale from 0 to 1.

A row's *remoteness* is its mean distance to its five nearest rows. A query's unusualness is the
share of training rows that are less remote than it, so that it is uniform for rows like those.
"""

from weakref import WeakKeyDictionary

import numpy as np

from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.neighbors.voting.neighborhoods import query_batches
from nearkin.search import TIE_TOLERANCE, Searcher
from nearkin.search.sampling import fair_sample

_NEIGHBORS = 5
_ROWS_MEASURED = 2000  # enough to fix a share to within about two points in a hundred

# Found on first use, so that a fit does not pay for it.
_YARDSTICKS: WeakKeyDictionary[Searcher, Floats] = WeakKeyDictionary()


def unusualness(searcher: Searcher, queries: Points | None, n_jobs: int | None = None) -> Floats:
    """One search for five neighbours. None takes each training row against the others."""
    if searcher not in _YARDSTICKS:
        rows = fair_sample(searcher.n_rows, _ROWS_MEASURED)
        _YARDSTICKS[searcher] = np.sort(_remoteness(searcher, searcher.take(rows), rows, n_jobs))
    reference_metric = _YARDSTICKS[searcher]
    parts = [
        _remoteness(searcher, values, positions if queries is None else None, n_jobs)
        for positions, values in query_batches(searcher, queries, _NEIGHBORS)
    ]
    return np.searchsorted(reference_metric, np.concatenate(parts) * (1 - TIE_TOLERANCE)) / len(
        reference_metric
    )


def _remoteness(
    searcher: Searcher, points: Points, skip: Positions | None, n_jobs: int | None
) -> Floats:
    if searcher.n_rows == 1 and skip is not None:
        return np.zeros(len(points))
    k = max(1, min(_NEIGHBORS, searcher.n_rows - 1))
    distances = searcher.nearest(points, k, skip, n_jobs)[0]
    # A sparse graph of distances may hold fewer than k for a row.
    counts = np.count_nonzero(distances < np.inf, axis=1)
    totals = distances.sum(axis=1, where=distances < np.inf)
    return np.divide(totals, counts, out=np.full(len(points), np.inf), where=counts > 0)
