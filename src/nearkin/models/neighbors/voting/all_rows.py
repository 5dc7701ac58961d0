"""Lets every row vote, in a buffer that does not grow with the rows.

A weight depends on the other rows only through two distances: that of the nearest row with a vote,
and that of the farthest row. A first pass over tiles of distances finds these, and a second adds up
the weighted ballots, which leaves each query one ballot a class for the tally. Rows are added one
by one in a fixed order, so how the tiles are cut changes no bit.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from nearkin._jit.compile import kernel
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.neighbors.voting import neighborhoods
from nearkin.models.neighbors.voting.accumulate import NeighborVotes
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import Weighting, place_weights
from nearkin.search import Searcher


def summed_ballots(
    searcher: Searcher,
    all_voters: Sequence[TrainingTargets],
    values: Points,
    found: Neighborhoods,
    weightings: Sequence[Weighting],
) -> list[list[NeighborVotes]]:
    """For each output and weighting, the ballots of all rows, weighted and summed by class."""
    count = len(values)
    most_rows = 2 * neighborhoods.PIECE_SIZE // max(voters.width for voters in all_voters)

    def tiles() -> Iterator[tuple[slice, Positions, Floats]]:
        for batch, rows, distances in searcher.tiles(values, most_rows):
            if found.leave_one_out:  # a row that is infinitely far has no weight
                distances = np.where(rows == found.queries[batch, None], np.inf, distances)
            yield batch, rows, distances

    nearest, farthest = np.full((len(all_voters), count), np.inf), np.zeros(count)
    if any(weighting not in (None, "uniform") for weighting in weightings):
        for batch, rows, distances in tiles():
            most = distances.max(axis=1, where=distances < np.inf, initial=0)
            farthest[batch] = np.maximum(farthest[batch], most)
            for voters, so_far in zip(all_voters, nearest, strict=True):
                least = distances.min(axis=1, where=voters.have_vote(rows), initial=np.inf)
                so_far[batch] = np.minimum(so_far[batch], least)

    sums = [np.zeros((len(weightings), count, each.n_classes, each.width)) for each in all_voters]
    class_distances = [np.full((count, each.n_classes), np.inf) for each in all_voters]
    for batch, rows, distances in tiles():
        for output, voters in enumerate(all_voters):
            # Between these two columns, a tile is weighed as the whole list would be.
            framed = np.column_stack([nearest[output, batch], distances, farthest[batch]])
            has_vote = np.concatenate([[True], voters.have_vote(rows), [False]])[None]
            ballots = voters.labels_of(rows), voters.amounts_of(rows)
            for weighting, total in zip(weightings, sums[output], strict=True):
                weights = place_weights(weighting, framed, has_vote, len(rows) + 1, share=False)
                _add_tile(framed, weights, *ballots, total[batch], class_distances[output][batch])

    return [
        [voters.class_ballots(found, distances, total) for total in totals]
        for voters, distances, totals in zip(all_voters, class_distances, sums, strict=True)
    ]


@kernel
def _add_tile(
    framed: Floats,
    weights: Floats,
    labels: Array,
    amounts: Floats,
    sums: Floats,
    class_distances: Floats,
) -> None:
    """Add to each query's sums by class, and note how near each class's nearest voter is."""
    for query in range(len(weights)):
        for row in range(len(labels)):
            label, place = labels[row], row + 1
            for column in range(amounts.shape[1]):
                sums[query, label, column] += weights[query, place] * amounts[row, column]
            if framed[query, place] < class_distances[query, label] and amounts[row, 0] > 0:
                class_distances[query, label] = framed[query, place]
