"""Adds up ballots, for many values of k in one walk along each query's list.

With weights w for the places and ballots b for the rows, a query's vote is the sum of w[j] b[j]
over the first k places. When ties are shared, the rows that tie with the k-th form a *pool*, and
the places that they hold spend their joint weight on the pool's mean ballot:

    vote = sum of w[j] b[j] over the places before the pool  +  stake * sum of b over the pool,
    stake = (sum of w[j] over the pool's places among the first k) / (rows in the pool).

The first sum only grows with k, so it is carried from one k to the next. Predictions and tuning run
the same additions in the same order, which is why their scores agree.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel, routine
from nearkin._typing import Array, Floats, Positions
from nearkin.search import TIE_TOLERANCE

NO_WINNER = -1
WHOLE_LIST = 0  # in place of k: there are no places, and every ballot counts as it stands


class NeighborVotes(NamedTuple):
    """The ballots of a batch of queries, end to end. A query's first ones are its places'."""

    offsets: Positions  # (m + 1,)
    distances: Floats  # ascending within a query, wherever there may be a pool
    counts: Positions  # the number of rows that a ballot speaks for
    labels: Array  # int32: the class voted for
    amounts: Floats  # (ballots, 1 + outputs): the rows' weight, then that times their targets


class TieRule(NamedTuple):
    pools: bool  # rows that tie with the k-th share its places
    nearest_wins: bool  # a tied vote goes to the class with the nearest row


@inlined
def _find_pool(
    ballots: NeighborVotes, weights: Floats, query: int, k: int, start: int, pools: bool
) -> tuple[int, int, float]:
    """The pool's first and last-plus-one ballot, and its stake. It begins at `start` or later."""
    first = ballots.offsets[query]
    if k == WHOLE_LIST:
        return first, ballots.offsets[query + 1], 1.0
    if not pools:
        return first + k, first + k, 0.0
    edge = ballots.distances[first + k - 1]
    while ballots.distances[start] < edge * (1 - TIE_TOLERANCE):
        start += 1
    stop, size = start, 0
    while stop < ballots.offsets[query + 1]:
        if ballots.distances[stop] > edge * (1 + TIE_TOLERANCE):
            break
        size += ballots.counts[stop]
        stop += 1
    joint_weight = 0.0
    for place in range(start - first, k):
        joint_weight += weights[query, place]
    return start, stop, joint_weight / size


@kernel
def tally_means(
    ballots: NeighborVotes,
    weights: Floats,
    ks: Positions,
    rule: TieRule,
    settled: Floats,
    sums: Floats,
) -> None:
    """Fill `sums` (ks, m, 1 + outputs) with the total weight and the weighted targets."""
    width = ballots.amounts.shape[1]
    for query in range(len(weights)):
        first = counted = ballots.offsets[query]
        for column in range(width):
            settled[column] = 0.0
        for step in range(len(ks)):
            start, stop, stake = _find_pool(ballots, weights, query, ks[step], counted, rule.pools)
            for column in range(width):
                for ballot in range(counted, start):
                    weight = weights[query, ballot - first]
                    settled[column] += weight * ballots.amounts[ballot, column]
                pooled = 0.0
                for ballot in range(start, stop):
                    pooled += ballots.amounts[ballot, column]
                sums[step, query, column] = settled[column] + stake * pooled
            counted = start


class ClassScratch(NamedTuple):
    """Sums for the classes met so far. Each has a *slot*, so that absent classes cost nothing."""

    slot_of: Positions  # by class; -1 between queries
    label_in: Positions  # this and the rest by slot
    settled: Floats
    votes: Floats
    nearest: Floats


def class_scratch(n_classes: int) -> ClassScratch:
    return ClassScratch(
        np.full(n_classes, -1, np.int64), np.empty(n_classes, np.int64), *np.empty((3, n_classes))
    )


@kernel
def tally_classes(
    ballots: NeighborVotes,
    weights: Floats,
    ks: Positions,
    rule: TieRule,
    scratch: ClassScratch,
    winners: Array,
    probabilities: Floats,
) -> None:
    """Fill `winners` (ks, m), and the zeroed `probabilities` (ks, m, classes) unless empty."""
    slot_of, label_in, settled, votes, _ = scratch
    for query in range(len(weights)):
        first = counted = met = ballots.offsets[query]
        n_slots, settled_total = 0, 0.0
        for step in range(len(ks)):
            start, stop, stake = _find_pool(ballots, weights, query, ks[step], counted, rule.pools)
            for ballot in range(met, stop):
                label = ballots.labels[ballot]
                if slot_of[label] < 0:
                    slot_of[label], label_in[n_slots], settled[n_slots] = n_slots, label, 0.0
                    n_slots += 1
            for ballot in range(counted, start):
                vote = weights[query, ballot - first] * ballots.amounts[ballot, 0]
                settled[slot_of[ballots.labels[ballot]]] += vote
                settled_total += vote
            counted, met = start, stop

            pooled_total = 0.0
            for slot in range(n_slots):
                votes[slot] = 0.0
            for ballot in range(start, stop):
                votes[slot_of[ballots.labels[ballot]]] += ballots.amounts[ballot, 0]
                pooled_total += ballots.amounts[ballot, 0]
            winner, most, second = NO_WINNER, 0.0, 0.0
            for slot in range(n_slots):
                vote = votes[slot] = settled[slot] + stake * votes[slot]
                second = max(second, min(vote, most))
                if vote > most:
                    winner, most = label_in[slot], vote

            # Sums that are equal on paper differ by rounding, which depends on the row order.
            enough = most * (1 - TIE_TOLERANCE)
            is_raised = False
            if most > 0 and second >= enough:
                winner, is_raised = _break_tie(ballots, first, stop, scratch, n_slots, enough, rule)
            winners[step, query] = winner
            if len(probabilities) and most > 0:
                total = settled_total + stake * pooled_total
                for slot in range(n_slots):
                    vote = most if votes[slot] >= enough else votes[slot]
                    probabilities[step, query, label_in[slot]] = vote / total
                if is_raised:
                    probabilities[step, query, winner] = np.nextafter(most / total, 1.0)
        for slot in range(n_slots):
            slot_of[label_in[slot]] = -1


@routine
def _break_tie(
    ballots: NeighborVotes,
    first: int,
    stop: int,
    scratch: ClassScratch,
    n_slots: int,
    enough: float,
    rule: TieRule,
) -> tuple[int, bool]:
    """The winner among the classes with `enough` votes, and whether nearness told any apart."""
    slot_of, label_in, _, votes, nearest = scratch
    nearest_of_all = math.inf
    for slot in range(n_slots):
        nearest[slot] = math.inf
    if rule.nearest_wins:
        for ballot in range(first, stop):
            slot = slot_of[ballots.labels[ballot]]
            if votes[slot] >= enough and ballots.amounts[ballot, 0] > 0:
                nearest[slot] = min(nearest[slot], ballots.distances[ballot])
                nearest_of_all = min(nearest_of_all, nearest[slot])
    winner, any_farther = len(slot_of), False
    for slot in range(n_slots):
        if votes[slot] >= enough:
            if nearest[slot] <= nearest_of_all * (1 + TIE_TOLERANCE):
                winner = min(winner, label_in[slot])
            else:
                any_farther = True
    return winner, any_farther
