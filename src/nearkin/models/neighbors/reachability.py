"""The arithmetic of the local outlier factor (Breunig, Kriegel, Ng and Sander, 2000).

A row's *k-distance* is its distance to its k-th neighbour. A point *reaches* a row at their
distance, or at the row's k-distance if that is larger. The point's *mean reach* over its k
neighbours is the inverse of its local density, and its factor is the mean, over those neighbours,
of its mean reach divided by theirs. Only ratios of distances occur, so the units do not matter.

More than k coinciding rows, a *pile*, have a k-distance of 0 and an infinite density. The paper
suggests the distance to the k-th distinct place instead. But a table of a few distinct rows has no
k-th place, and its farthest one is the very outlier that is sought. So a pile's k-distance is that
to the k-th *row* outside the pile. Among distinct rows this is the paper's, and among other piles
it is the step to the next one. If only m < k rows lie outside, it is m / (k + 1) of the distance to
the farthest, so that one row beside a pile has the factor k + 1. Other rows keep their k-distance.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin._exceptions import warn
from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Floats, Positions
from nearkin.search import Searcher

_PAIRS_IN_CACHE = 1 << 16
_PAIRS_PER_SEARCH = 1 << 22
# Rows that point the same way are scaled to length 1 with different rounding. This is the cosine
# distance at an angle of about 1e-12.
_SAME_DIRECTION = 1e-24


class Densities(NamedTuple):
    """What the factor of a point needs from each training row."""

    k_distances: Floats  # 0 only if all rows coincide
    mean_reaches: Floats

    def factors(
        self, searcher: Searcher, distances: Floats, rows: Positions, n_jobs: int | None
    ) -> Floats:
        """Return the local outlier factors of the points that have these neighbours."""
        if not self.k_distances.any():  # nothing gives a scale, so score as one row beside a pile
            return np.where(distances[:, 0] > _zero_distance(searcher), rows.shape[1] + 1.0, 1.0)
        own = _mean_reaches(self.k_distances, distances, rows, n_jobs)
        return _mean_ratios(own, self.mean_reaches, rows, n_jobs)


def fit_densities(
    searcher: Searcher, distances: Floats, rows: Positions, n_jobs: int | None
) -> tuple[Densities, Floats]:
    """Return the densities and the factors of the training rows, given their neighbours."""
    k, k_distances = rows.shape[1], distances[:, -1].copy()
    if np.isinf(k_distances).any():
        raise ValueError(
            f"Row {k_distances.argmax()} has fewer than {k} other rows at a finite distance, so it "
            "has no density. Lower n_neighbors, leave out such rows, or use another metric."
        )
    piled = np.flatnonzero(k_distances <= _zero_distance(searcher))
    if len(piled):
        # Neighbours come in order of position, so this names a pile by its first row.
        firsts, pile_of, sizes = np.unique(
            np.minimum(piled, rows[piled, 0]), return_inverse=True, return_counts=True
        )
        k_distances[piled] = _pile_k_distances(searcher, firsts, sizes, k, n_jobs)[pile_of]
        _fill_unknown(k_distances, piled)
    if not k_distances.all():
        return Densities(np.zeros(len(rows)), np.zeros(len(rows))), np.ones(len(rows))
    reaches = _mean_reaches(k_distances, distances, rows, n_jobs)
    return Densities(k_distances, reaches), _mean_ratios(reaches, reaches, rows, n_jobs)


def _zero_distance(searcher: Searcher) -> float:
    """Return the largest distance at which rows coincide."""
    return _SAME_DIRECTION if searcher.metric.name in ("cosine", "correlation") else 0.0


def _pile_k_distances(
    searcher: Searcher, firsts: Positions, sizes: Positions, k: int, n_jobs: int | None
) -> Floats:
    """Return each pile's k-distance: 0 if no row is outside it, and NaN if too few are known.

    A search must get past the pile. Piles of a like size are searched together, and again with
    twice as many neighbours if more rows coincide with the first than `sizes` says.
    """
    found, pending = np.empty(len(firsts)), np.ones(len(firsts), bool)
    widths = 2 ** np.ceil(np.log2(sizes + k)).astype(np.int64)
    while pending.any():
        piles = np.flatnonzero(pending & (widths == widths[pending].min()))
        width = min(int(widths[piles[0]]), searcher.n_rows)
        for span in chunk_slices(len(piles), _PAIRS_PER_SEARCH // (width + searcher.row_size)):
            batch = piles[span]
            distances = searcher.nearest(searcher.take(firsts[batch]), width, None, n_jobs)[0]
            n_inside = np.count_nonzero(distances <= _zero_distance(searcher), axis=1)
            n_outside = np.minimum(width - n_inside, k)
            last = distances[np.arange(len(batch)), n_inside + n_outside - 1]
            last[np.isinf(last)] = np.nan
            found[batch] = np.where(n_outside < k, last * (n_outside / (k + 1)), last)
            pending[batch] = (n_outside < k) & (width < searcher.n_rows)
        widths[piles] *= 2
    return found


def _fill_unknown(k_distances: Floats, piled: Positions) -> None:
    """Give the median k-distance to the piles whose own is unknown, as in a sparse graph."""
    known = k_distances[k_distances > 0]
    unknown = piled[~(k_distances[piled] > 0)]
    if np.isnan(k_distances[unknown]).any():
        warn(
            f"Row {unknown[0]} coincides with more than n_neighbors rows, and too few of its "
            "distances to other rows are known, so scores near it are rough. If X is a sparse "
            "graph, compute it with more neighbours, or pass the rows themselves."
        )
    k_distances[unknown] = np.median(known) if len(known) else 0.0


def _mean_reaches(
    k_distances: Floats, distances: Floats, rows: Positions, n_jobs: int | None
) -> Floats:
    return _means(
        lambda span: np.maximum(k_distances.take(rows[span]), distances[span]), rows, n_jobs
    )


def _mean_ratios(own: Floats, mean_reaches: Floats, rows: Positions, n_jobs: int | None) -> Floats:
    return _means(lambda span: own[span, None] / mean_reaches.take(rows[span]), rows, n_jobs)


def _means(terms: Callable[[slice], Floats], rows: Positions, n_jobs: int | None) -> Floats:
    """Return each point's mean of the terms of its neighbours, a block of points at a time."""
    n_points, k = rows.shape

    def block_means(span: slice) -> Floats:
        with np.errstate(over="ignore"):
            return terms(span).sum(axis=1) / k

    spans = chunk_slices(n_points, _PAIRS_IN_CACHE // k)
    return np.concatenate(run(block_means, spans, thread_count(n_jobs)))
