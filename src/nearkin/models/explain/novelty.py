"""A novelty score: how far a query lies from the training rows, on a scale from 0 to 1.

Take each point's mean distance to its five nearest training rows. A query's *unusualness* is the
share of training rows for which that mean is smaller than its own. It is therefore uniformly
distributed for queries that resemble the training rows.
"""

from weakref import WeakKeyDictionary

import numpy as np

from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.neighbors.voting.neighborhoods import query_batches
from nearkin.search import Searcher
from nearkin.search.sampling import repeatable_sample
from nearkin.search.ties import tie_floor

_N_NEIGHBORS = 5
_SAMPLE_SIZE = 2000  # enough to fix a share to within about two points in a hundred

# The sorted mean distances of a sample of rows. Computed on first use, to keep `fit` quick.
_TRAINING_DISTANCES: WeakKeyDictionary[Searcher, Floats] = WeakKeyDictionary()


def unusualness(searcher: Searcher, queries: Points | None, n_jobs: int | None = None) -> Floats:
    """Return each query's unusualness. None scores each training row against the others."""
    if searcher not in _TRAINING_DISTANCES:
        rows = repeatable_sample(searcher.n_rows, _SAMPLE_SIZE)
        sample = _mean_knn_distance(searcher, searcher.take(rows), rows, n_jobs)
        _TRAINING_DISTANCES[searcher] = np.sort(sample)
    training = _TRAINING_DISTANCES[searcher]
    parts = [
        _mean_knn_distance(searcher, values, positions if queries is None else None, n_jobs)
        for positions, values in query_batches(searcher, queries, _N_NEIGHBORS)
    ]
    return np.searchsorted(training, tie_floor(np.concatenate(parts))) / len(training)


def _mean_knn_distance(
    searcher: Searcher, points: Points, exclude: Positions | None, n_jobs: int | None
) -> Floats:
    """Return each point's mean distance to its nearest rows, leaving out its row in `exclude`."""
    if searcher.n_rows == 1 and exclude is not None:
        return np.zeros(len(points))
    k = max(1, min(_N_NEIGHBORS, searcher.n_rows - 1))
    distances = searcher.nearest(points, k, exclude, n_jobs)[0]
    # A sparse graph of distances may hold fewer than k for a row.
    counts = np.count_nonzero(distances < np.inf, axis=1)
    totals = distances.sum(axis=1, where=distances < np.inf)
    return np.divide(totals, counts, out=np.full(len(points), np.inf), where=counts > 0)
