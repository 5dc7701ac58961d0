"""Each training row's contribution to a kNN or radius prediction, for `explain`.

A prediction is a mean of the rows' values v (a target, or 1 for the predicted class and 0 for
others) under weights w that add up to 1. Row i contributes w[i] (v[i] - base), where the base is
the mean value of all training rows. The vote itself sums duplicate rows beforehand. Here they are
taken apart again, for a bounded batch of queries at a time.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.explain.types import Attributions
from nearkin.models.neighbors.voting import neighborhoods
from nearkin.models.neighbors.voting.knn import VoteSpec, find_neighbors
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods
from nearkin.models.neighbors.voting.radius import distance_weights, rows_within
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import Weighting, is_uniform, rank_weights
from nearkin.search import Ragged, Searcher
from nearkin.search.ragged import offsets_of
from nearkin.search.ties import tie_ceiling, tie_floor


class NeighborWeights(NamedTuple):
    """The neighbours of m queries, and the weight of each in one output's vote."""

    queries: Positions
    output: int  # position in the list of `TrainingTargets`
    listed: Ragged
    weights: Floats


def knn_weights(
    searcher: Searcher,
    all_targets: Sequence[TrainingTargets],
    queries: Points | None,
    spec: VoteSpec,
    n_jobs: int | None,
) -> Iterator[NeighborWeights]:
    """Yield each neighbour's weight in the kNN vote of `spec`, which has one k and weighting."""
    (k,) = spec.ks or [searcher.n_rows - (queries is None)]
    (weighting,), share_ties = spec.weightings, spec.share_ties
    batches = find_neighbors(searcher, queries, spec._replace(ks=[k]), n_jobs)
    for found, listed in _ungrouped(searcher, batches):
        for position, targets in enumerate(all_targets):
            has_vote = targets.have_vote(found.rows.ravel()).reshape(found.rows.shape)
            by_rank = rank_weights(weighting, found.distances, has_vote, k, share_ties)
            weights = _weights_with_ties(by_rank, listed, found.distances[:, k - 1], share_ties)
            row_weights = targets.row_votes(found, *listed).amounts[:, 0]
            yield NeighborWeights(found.queries, position, listed, weights * row_weights)


def radius_weights(
    searcher: Searcher,
    all_targets: Sequence[TrainingTargets],
    queries: Points | None,
    radius: float,
    weighting: Weighting,
    n_jobs: int | None,
) -> Iterator[NeighborWeights]:
    """Yield each neighbour's weight in the vote within `radius`."""
    batches = rows_within(searcher, queries, radius, 8, n_jobs)
    for found, listed in _ungrouped(searcher, batches):
        for position, targets in enumerate(all_targets):
            votes = targets.row_votes(found, *listed)
            weights = votes.amounts[:, 0]
            if not is_uniform(weighting):
                weights = weights * distance_weights(weighting, votes, radius)
            yield NeighborWeights(found.queries, position, listed, weights)


def _ungrouped(
    searcher: Searcher, batches: Iterator[Neighborhoods]
) -> Iterator[tuple[Neighborhoods, Ragged]]:
    """Yield pieces of each batch, with one list of neighbours in which no rows are grouped."""
    duplicates, group_of = searcher.duplicates, searcher.group_of
    sizes = None if group_of is None else np.bincount(group_of)
    for batch in batches:
        ties = batch.extra_ties
        largest = 1 if sizes is None or ties is None else sizes[ties.rows].max(initial=1)
        for found in neighborhoods.split_batch(batch, 1, largest):
            offsets = np.arange(len(found.queries) + 1) * found.rows.shape[1]
            listed = Ragged(offsets, found.distances.ravel(), found.rows.ravel())
            if found.extra_ties is not None:
                extra = duplicates.all_rows(found.extra_ties) if duplicates else found.extra_ties
                if found.leave_one_out:
                    extra = extra.filter(extra.rows != found.queries[extra.query_ids()])
                is_before_last = found.distances < found.distances[:, -1:]
                listed = _appended(listed.filter(is_before_last.ravel()), extra)
            yield found, listed


def _appended(head: Ragged, rest: Ragged) -> Ragged:
    """Return each query's entries in `head`, followed by its entries in `rest`."""
    before = head.offsets[1:][rest.query_ids()]
    distances = np.insert(head.distances, before, rest.distances)
    return Ragged(head.offsets + rest.offsets, distances, np.insert(head.rows, before, rest.rows))


def _weights_with_ties(
    by_rank: Floats, listed: Ragged, kth_distances: Floats, share_ties: bool
) -> Floats:
    """Return each listed row's weight, from the weights (m, k) by rank and the tie rule."""
    query_ids, (count, k) = listed.query_ids(), by_rank.shape
    ranks = np.arange(len(query_ids)) - listed.offsets[query_ids]
    weights = np.where(ranks < k, by_rank[query_ids, np.minimum(ranks, k - 1)], 0.0)
    if share_ties:
        is_tied = listed.distances >= tie_floor(kth_distances)[query_ids]
        is_tied &= listed.distances <= tie_ceiling(kth_distances)[query_ids]
        groups = query_ids[is_tied]  # each query has one tie group
        means = np.bincount(groups, weights[is_tied], count) / np.bincount(groups, None, count)
        weights[is_tied] = means[groups]
    return weights


def vote_attributions(
    searcher: Searcher,
    all_targets: Sequence[TrainingTargets],
    queries: Points | None,
    batches: Iterator[NeighborWeights],
    scores: Floats,
    winners: Positions | None,
) -> Iterator[Attributions]:
    """Yield the attributions of the model's own `scores` and `winners`, each (queries, outputs)."""
    all_bases = [_base_values(targets) for targets in all_targets]
    for batch in batches:
        targets, listed = all_targets[batch.output], batch.listed.filter(batch.weights > 0)
        weights, count = batch.weights[batch.weights > 0], len(batch.queries)
        totals = np.bincount(listed.query_ids(), weights, count)
        shares = weights / totals[listed.query_ids()]
        # A query without votes lists its nearest row, with a contribution of 0.
        has_no_votes = totals == 0
        if has_no_votes.any():
            shares = np.insert(shares, listed.offsets[:-1][has_no_votes], 0.0)
            listed = _appended(listed, _nearest_row(searcher, queries, batch.queries, has_no_votes))
        query_ids, bases = listed.query_ids(), all_bases[batch.output]
        for output in range(len(bases)) if winners is None else [batch.output]:
            if winners is None:
                assert targets.targets is not None
                values, base = targets.targets[listed.rows, output], np.full(count, bases[output])
            else:
                predicted = winners[batch.queries, output]
                values = targets.labels_of(listed.rows) == predicted[query_ids]
                base = bases[predicted]
            contributions = shares * (values - base[query_ids])
            score = scores[batch.queries, output]
            total_abs = np.bincount(query_ids, np.abs(contributions)).astype(np.float64)
            base = np.where(has_no_votes, score, base)
            yield Attributions(batch.queries, output, listed, contributions, total_abs, base, score)


def _base_values(targets: TrainingTargets) -> Floats:
    """Return each output's mean target, or each class's share of the total weight."""
    sums = targets.overall(None)[0]
    return sums[:, 0] / sums[:, 0].sum() if targets.is_classification else sums[0, 1:] / sums[0, 0]


def _nearest_row(
    searcher: Searcher, queries: Points | None, positions: Positions, is_wanted: Array
) -> Ragged:
    """Return the nearest row of each query that `is_wanted`, and no row for the others."""
    wanted = positions[is_wanted]
    if queries is None:
        distances, rows = searcher.nearest(searcher.take(wanted), 1, wanted, n_jobs=1)
    else:
        distances, rows = searcher.nearest(queries[wanted], 1, n_jobs=1)
    return Ragged(offsets_of(is_wanted), distances.ravel(), rows.ravel())
