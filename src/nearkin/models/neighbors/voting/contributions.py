"""Each row's part in a vote of the k nearest rows, or of those within a radius.

A vote is a mean of the rows' values v (a target, or 1 for the predicted class and 0 for others)
under weights w that add up to 1. Row i contributes w[i] (v[i] - base), where the base is the mean
value of all training rows. The tally lets identical rows vote as blocs; here they are taken apart
again, for a bounded batch of queries at a time.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.explain.types import Attributions
from nearkin.models.neighbors.voting import neighborhoods
from nearkin.models.neighbors.voting import radius as radius_voting
from nearkin.models.neighbors.voting.accumulate import NeighborVotes
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import Weighting, is_kernel, place_weights
from nearkin.search import TIE_TOLERANCE, Ragged, Searcher
from nearkin.search.ragged import offsets_of


class NeighborWeights(NamedTuple):
    """The rows around m queries, and their weights in the vote of one set of voters."""

    queries: Positions
    voters: int
    listed: Ragged
    weights: Floats


def say_of_nearest(
    searcher: Searcher,
    all_voters: Sequence[TrainingTargets],
    queries: Points | None,
    k: int,
    weighting: Weighting,
    share_ties: bool,
    n_jobs: int | None,
) -> Iterator[NeighborWeights]:
    places = min(k + (share_ties or is_kernel(weighting)), searcher.n_rows - (queries is None))
    shared_place = k - 1 if share_ties else None
    batches = neighborhoods.nearest_rows(searcher, queries, places, places, n_jobs, shared_place)
    for found, listed in _single_rows(searcher, batches):
        for position, voters in enumerate(all_voters):
            has_vote = voters.have_vote(found.rows.ravel()).reshape(found.rows.shape)
            by_place = place_weights(weighting, found.distances, has_vote, k, share_ties)
            weights = _spread(by_place, listed, found.distances[:, k - 1], share_ties)
            own = _ballots(voters, found, listed).amounts[:, 0]
            yield NeighborWeights(found.queries, position, listed, weights * own)


def say_within(
    searcher: Searcher,
    all_voters: Sequence[TrainingTargets],
    queries: Points | None,
    radius: float,
    weighting: Weighting,
    n_jobs: int | None,
) -> Iterator[NeighborWeights]:
    batches = radius_voting.rows_within(searcher, queries, radius, 8, n_jobs)
    for found, listed in _single_rows(searcher, batches):
        for position, voters in enumerate(all_voters):
            ballots = _ballots(voters, found, listed)
            weights = ballots.amounts[:, 0]
            if weighting not in (None, "uniform"):
                weights = weights * radius_voting.ballot_weights(weighting, ballots, radius)
            yield NeighborWeights(found.queries, position, listed, weights)


def _single_rows(
    searcher: Searcher, batches: Iterator[Neighborhoods]
) -> Iterator[tuple[Neighborhoods, Ragged]]:
    """Pieces of each batch, with their lists and tails as one list of rows for each query."""
    copies, group_of = searcher.copies, searcher.group_of
    sizes = None if group_of is None else np.bincount(group_of)
    for batch in batches:
        largest = (
            1 if sizes is None or batch.tail is None else sizes[batch.tail.rows].max(initial=1)
        )
        for found in neighborhoods.pieces(batch, 1, largest):
            count, places = found.rows.shape
            listed = Ragged(
                np.arange(count + 1) * places, found.distances.ravel(), found.rows.ravel()
            )
            if found.tail is not None:
                tail = copies.all_rows(found.tail) if copies else found.tail
                if found.leave_one_out:
                    tail = tail.only(tail.rows != found.queries[tail.query_ids()])
                listed = _appended(
                    listed.only((found.distances < found.distances[:, -1:]).ravel()), tail
                )
            yield found, listed


def _appended(head: Ragged, tail: Ragged) -> Ragged:
    before = head.offsets[1:][tail.query_ids()]
    distances = np.insert(head.distances, before, tail.distances)
    return Ragged(head.offsets + tail.offsets, distances, np.insert(head.rows, before, tail.rows))


def _ballots(voters: TrainingTargets, found: Neighborhoods, listed: Ragged) -> NeighborVotes:
    offsets, distances, rows = listed
    counts, labels = np.ones(len(rows), np.int64), voters.labels_of(rows)
    return voters.weigh_classes(
        found, NeighborVotes(offsets, distances, counts, labels, voters.amounts_of(rows))
    )


def _spread(by_place: Floats, listed: Ragged, edges: Floats, share_ties: bool) -> Floats:
    """From the weights (m, k) of places to those of rows. Rows that tie at the edge may pool."""
    owners, (count, k) = listed.query_ids(), by_place.shape
    places = np.arange(len(owners)) - listed.offsets[owners]
    weights = np.where(places < k, by_place[owners, np.minimum(places, k - 1)], 0.0)
    if share_ties:
        is_pooled = listed.distances >= edges[owners] * (1 - TIE_TOLERANCE)
        is_pooled &= listed.distances <= edges[owners] * (1 + TIE_TOLERANCE)
        pools = owners[is_pooled]
        stakes = np.bincount(pools, weights[is_pooled], count) / np.bincount(pools, None, count)
        weights[is_pooled] = stakes[pools]
    return weights


def accounts_of(
    searcher: Searcher,
    all_voters: Sequence[TrainingTargets],
    queries: Points | None,
    says: Iterator[NeighborWeights],
    scores: Floats,
    winners: Positions | None,
) -> Iterator[Attributions]:
    """`scores` and `winners`, (queries, outputs), are the model's own answers."""
    all_bases = [_bases(voters) for voters in all_voters]
    for say in says:
        voters, listed = all_voters[say.voters], say.listed.only(say.weights > 0)
        weights, count = say.weights[say.weights > 0], len(say.queries)
        totals = np.bincount(listed.query_ids(), weights, count)
        shares = weights / totals[listed.query_ids()]
        # Where nobody voted, the answer is all base, and the nearest row stands in with no share.
        has_no_votes = totals == 0
        if has_no_votes.any():
            shares = np.insert(shares, listed.offsets[:-1][has_no_votes], 0.0)
            listed = _appended(listed, _nearest(searcher, queries, say.queries, has_no_votes))
        owners, bases = listed.query_ids(), all_bases[say.voters]
        for output in range(len(bases)) if winners is None else [say.voters]:
            if winners is None:
                assert voters.targets is not None
                values, base = voters.targets[listed.rows, output], np.full(count, bases[output])
            else:
                predicted = winners[say.queries, output]
                values, base = voters.labels_of(listed.rows) == predicted[owners], bases[predicted]
            parts, score = shares * (values - base[owners]), scores[say.queries, output]
            mass = np.bincount(owners, np.abs(parts)).astype(np.float64)
            base = np.where(has_no_votes, score, base)
            yield Attributions(say.queries, output, listed, parts, mass, base, score)


def _bases(voters: TrainingTargets) -> Floats:
    """Each output's mean target, or each class's share of all the rows' weight."""
    sums = voters.overall(None)[0]
    return sums[:, 0] / sums[:, 0].sum() if voters.targets is None else sums[0, 1:] / sums[0, 0]


def _nearest(
    searcher: Searcher, queries: Points | None, asked: Positions, is_wanted: Array
) -> Ragged:
    wanted = asked[is_wanted]
    if queries is None:
        distances, rows = searcher.nearest(searcher.take(wanted), 1, wanted, n_jobs=1)
    else:
        distances, rows = searcher.nearest(queries[wanted], 1, n_jobs=1)
    return Ragged(offsets_of(is_wanted), distances.ravel(), rows.ravel())
