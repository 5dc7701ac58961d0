"""Answers from all the rows within a radius.

A query's neighbourhood is all *tail* (see `neighborhoods`): groups of identical rows, which vote
as blocs. The search hands them over a bounded batch at a time, so a radius that holds every row
costs time and no memory. Each ballot is multiplied by the weight of its distance, and the tally
then counts the whole list.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.common.window_kernels import KERNELS, kernel_weights
from nearkin.models.neighbors.voting import neighborhoods
from nearkin.models.neighbors.voting.accumulate import NeighborVotes
from nearkin.models.neighbors.voting.knn import PredictionBatch, count_whole_lists, pieces_to_count
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import Weighting, place_weights
from nearkin.search import Searcher
from nearkin.search.ragged import offsets_of


def ask_within(
    searcher: Searcher,
    all_voters: Sequence[TrainingTargets],
    queries: Points | None,
    radius: float,
    weighting: Weighting,
    *,
    nearest_wins: bool = False,
    wants_probabilities: bool = False,
    n_jobs: int | None = None,
) -> Iterator[tuple[PredictionBatch, Array]]:
    """Answers in batches, each with a mask of the queries for which nobody voted."""

    def count(found: Neighborhoods) -> list[tuple[PredictionBatch, Array]]:
        results = []
        for output, voters in enumerate(all_voters):
            ballots = voters.tail_ballots(found)
            if weighting not in (None, "uniform"):
                ballots.amounts[:] *= ballot_weights(weighting, ballots, radius)[:, None]
            counted = count_whole_lists(voters, ballots, nearest_wins, wants_probabilities)
            results.append(
                (PredictionBatch(found.queries, output, 0, *counted[:2]), counted.has_no_votes[0])
            )
        return results

    numbers = sum(each.width + each.n_classes * wants_probabilities for each in all_voters)
    # A user's function need not be safe under threads.
    threads = 1 if callable(weighting) else thread_count(n_jobs)
    for found in rows_within(searcher, queries, radius, 8 + numbers // 4, n_jobs):
        for results in run(count, pieces_to_count(found, all_voters), threads):
            yield from results


def rows_within(
    searcher: Searcher, queries: Points | None, radius: float, size: int, n_jobs: int | None
) -> Iterator[Neighborhoods]:
    for positions, values in neighborhoods.query_batches(searcher, queries, size):
        for span, groups in searcher.groups_within(values, radius, n_jobs):
            tail = groups.only(groups.distances < np.inf) if radius == np.inf else groups
            yield Neighborhoods.unlisted(positions[span], queries is None, tail)


def ballot_weights(weighting: Weighting, ballots: NeighborVotes, radius: float) -> Floats:
    """Each ballot's weight by distance, under the rules of `place_weights`."""
    distances, has_vote = ballots.distances, ballots.amounts[:, 0] > 0
    if callable(weighting):
        return _by_function(weighting, ballots, has_vote)
    if weighting in KERNELS:
        weights = kernel_weights(weighting, distances, np.array(radius, np.float64))
        all_zero = _least_of_query(~(has_vote & (weights > 0)), ballots.offsets)
        return np.where(all_zero, 1.0, weights)
    nearest = _least_of_query(np.where(has_vote, distances, np.inf), ballots.offsets)
    weights = np.divide(nearest, distances, out=np.ones(len(nearest)), where=distances > nearest)
    return weights * weights if weighting == "distance_squared" else weights


def _least_of_query(values: Array, offsets: Positions) -> Array:
    """For each ballot, the least value among those of its query."""
    lengths = np.diff(offsets)
    is_filled = lengths > 0
    return np.repeat(np.minimum.reduceat(values, offsets[:-1][is_filled]), lengths[is_filled])


def _by_function(
    function: Callable[[Floats], ArrayLike], ballots: NeighborVotes, has_vote: Array
) -> Floats:
    """Show the function tables, as kNN does: a line for each of some equally crowded queries."""
    rows_before = offsets_of(ballots.counts)
    starts = rows_before[ballots.offsets]
    lengths, weights = np.diff(starts), np.zeros(len(has_vote))
    for length in np.unique(lengths[lengths > 0]).tolist():
        first_rows = starts[:-1][lengths == length]
        for span in chunk_slices(len(first_rows), neighborhoods.PIECE_SIZE // length):
            rows = first_rows[span, None] + np.arange(length)
            ballot = np.searchsorted(rows_before, rows, side="right") - 1
            weights[ballot] = place_weights(
                function, ballots.distances[ballot], has_vote[ballot], length, share=True
            )
    return weights
