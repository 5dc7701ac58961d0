"""Predictions from all the rows within a radius.

Rank plays no part here, so a query's whole neighbourhood is held as `extra_ties` (see
`neighborhoods`): groups of identical rows, whose votes are summed beforehand. The search hands them
over in bounded batches, so a radius that holds every row costs time but no memory. Each vote is
multiplied by the weight of its distance, and all are then added up.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.common.window_kernels import KERNELS, kernel_weights
from nearkin.models.neighbors.voting import knn, neighborhoods
from nearkin.models.neighbors.voting.accumulate import NeighborVotes
from nearkin.models.neighbors.voting.knn import PredictionBatch, VoteSpec
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import Weighting, is_uniform, rank_weights
from nearkin.search import Searcher
from nearkin.search.ragged import offsets_of


def predict_within(
    searcher: Searcher,
    all_targets: Sequence[TrainingTargets],
    queries: Points | None,
    radius: float,
    spec: VoteSpec,
    n_jobs: int | None,
) -> Iterator[tuple[PredictionBatch, Array]]:
    """Yield predictions in batches, each with a mask of the queries that got no votes.

    `spec` has one weighting, and no values of k.
    """
    (weighting,) = spec.weightings

    def count(found: Neighborhoods) -> list[tuple[PredictionBatch, Array]]:
        results = []
        for output, targets in enumerate(all_targets):
            votes = targets.extra_votes(found)
            if not is_uniform(weighting):
                votes.amounts[:] *= distance_weights(weighting, votes, radius)[:, None]
            result = knn.count_weighted_votes(targets, votes, spec)
            batch = PredictionBatch(found.queries, output, 0, *result[:2])
            results.append((batch, result.has_no_votes[0]))
        return results

    size = 8 + knn.answer_size(all_targets, spec.wants_probabilities) // 4
    # A user's function need not be thread-safe.
    threads = 1 if callable(weighting) else thread_count(n_jobs)
    for found in rows_within(searcher, queries, radius, size, n_jobs):
        for results in run(count, knn.pieces_to_count(found, all_targets), threads):
            yield from results


def rows_within(
    searcher: Searcher, queries: Points | None, radius: float, size: int, n_jobs: int | None
) -> Iterator[Neighborhoods]:
    """Yield the groups of identical rows within `radius` of each query, in batches.

    `size` is the memory that the caller needs for each query, in the units of `BATCH_SIZE`.
    """
    for positions, values in neighborhoods.query_batches(searcher, queries, size):
        for span, groups in searcher.groups_within(values, radius, n_jobs):
            extra_ties = groups.filter(groups.distances < np.inf) if radius == np.inf else groups
            yield Neighborhoods.without_ranks(positions[span], queries is None, extra_ties)


def distance_weights(weighting: Weighting, votes: NeighborVotes, radius: float) -> Floats:
    """Return each vote's weight by distance, under the rules of `rank_weights`."""
    distances, has_vote = votes.distances, votes.amounts[:, 0] > 0
    if callable(weighting):
        return _call_weights_function(weighting, votes, has_vote)
    if weighting in KERNELS:
        weights = kernel_weights(weighting, distances, np.array(radius, np.float64))
        all_zero = _min_per_query(~(has_vote & (weights > 0)), votes.offsets)
        return np.where(all_zero, 1.0, weights)
    nearest = _min_per_query(np.where(has_vote, distances, np.inf), votes.offsets)
    weights = np.divide(nearest, distances, out=np.ones(len(nearest)), where=distances > nearest)
    return weights * weights if weighting == "distance_squared" else weights


def _min_per_query(values: Array, offsets: Positions) -> Array:
    """Return for each vote the smallest of `values` among the votes of its query."""
    lengths = np.diff(offsets)
    is_filled = lengths > 0
    return np.repeat(np.minimum.reduceat(values, offsets[:-1][is_filled]), lengths[is_filled])


def _call_weights_function(
    function: Callable[[Floats], ArrayLike], votes: NeighborVotes, has_vote: Array
) -> Floats:
    """Call a user's function on 2-D arrays, as kNN does, by grouping queries of equal length."""
    rows_before = offsets_of(votes.counts)
    starts = rows_before[votes.offsets]
    lengths, weights = np.diff(starts), np.zeros(len(has_vote))
    for length in np.unique(lengths[lengths > 0]).tolist():
        first_rows = starts[:-1][lengths == length]
        for span in chunk_slices(len(first_rows), neighborhoods.PIECE_SIZE // length):
            rows = first_rows[span, None] + np.arange(length)
            vote = np.searchsorted(rows_before, rows, side="right") - 1
            distances = votes.distances[vote]
            weights[vote] = rank_weights(function, distances, has_vote[vote], length, share=True)
    return weights
