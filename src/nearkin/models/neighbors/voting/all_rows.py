"""The vote for ``n_neighbors="all"``, in memory that does not grow with the number of rows.

A row's weight depends on the other rows only through two distances: that of the nearest row with a
vote, and that of the farthest row. A first pass over tiles of distances finds these. A second adds
up the weighted votes, which leaves each query with one vote for each class. Rows are added one by
one in a fixed order, so the size of the tiles changes no bit of the result.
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
from nearkin.models.neighbors.voting.weights import Weighting, is_uniform, rank_weights
from nearkin.search import Searcher


def sum_votes_by_class(
    searcher: Searcher,
    all_targets: Sequence[TrainingTargets],
    values: Points,
    found: Neighborhoods,
    weightings: Sequence[Weighting],
) -> list[list[NeighborVotes]]:
    """Return for each output and weighting the votes of all rows, weighted and summed by class."""
    count = len(values)
    max_rows = 2 * neighborhoods.PIECE_SIZE // max(targets.width for targets in all_targets)

    def tiles() -> Iterator[tuple[slice, Positions, Floats]]:
        for batch, rows, distances in searcher.tiles(values, max_rows):
            if found.leave_one_out:  # a row that is infinitely far has no weight
                distances = np.where(rows == found.queries[batch, None], np.inf, distances)
            yield batch, rows, distances

    nearest, farthest = np.full((len(all_targets), count), np.inf), np.zeros(count)
    if not all(map(is_uniform, weightings)):
        for batch, rows, distances in tiles():
            largest = distances.max(axis=1, where=distances < np.inf, initial=0)
            farthest[batch] = np.maximum(farthest[batch], largest)
            for targets, so_far in zip(all_targets, nearest, strict=True):
                smallest = distances.min(axis=1, where=targets.have_vote(rows), initial=np.inf)
                so_far[batch] = np.minimum(so_far[batch], smallest)

    sums = [np.zeros((len(weightings), count, each.n_classes, each.width)) for each in all_targets]
    class_distances = [np.full((count, each.n_classes), np.inf) for each in all_targets]
    for batch, rows, distances in tiles():
        for output, targets in enumerate(all_targets):
            # Padded with the two extremes, a tile gets the weights that the whole list would.
            padded = np.column_stack([nearest[output, batch], distances, farthest[batch]])
            has_vote = np.concatenate([[True], targets.have_vote(rows), [False]])[None]
            votes = targets.labels_of(rows), targets.amounts_of(rows)
            for weighting, total in zip(weightings, sums[output], strict=True):
                weights = rank_weights(weighting, padded, has_vote, len(rows) + 1, share=False)
                _add_tile(padded, weights, *votes, total[batch], class_distances[output][batch])

    return [
        [targets.class_votes(found, distances, total) for total in totals]
        for targets, distances, totals in zip(all_targets, class_distances, sums, strict=True)
    ]


@kernel
def _add_tile(
    padded: Floats,
    weights: Floats,
    labels: Array,
    amounts: Floats,
    sums: Floats,
    class_distances: Floats,
) -> None:
    """Add a tile to each query's sums by class, and track each class's nearest row with a vote."""
    for query in range(len(weights)):
        for row in range(len(labels)):
            label, column_of_row = labels[row], row + 1
            for column in range(amounts.shape[1]):
                sums[query, label, column] += weights[query, column_of_row] * amounts[row, column]
            if padded[query, column_of_row] < class_distances[query, label] and amounts[row, 0] > 0:
                class_distances[query, label] = padded[query, column_of_row]
