"""Kernels that add up votes, for many values of k in one pass over each query's neighbours.

With a weight w[j] for each rank and a vote v[j] from each row, a query's total is the sum of
w[j] v[j] over the first k ranks. When ties are shared (see `nearkin.search.ties`), it is

    total = (sum of w[j] v[j] over the ranks before the tie group)
            + tied_weight * (sum of v over the tie group),
    tied_weight = (sum of w[j] over the group's ranks up to k) / (rows in the group).

The first sum only grows with k, so it is carried from one k to the next. Prediction and tuning make
the same additions in the same order, which is why their scores agree.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel, routine
from nearkin._typing import Array, Floats, Positions
from nearkin.search.ties import tie_ceiling, tie_floor

NO_WINNER = -1
ALL_VOTES = 0  # in place of k: every vote counts in full, whatever its rank


class NeighborVotes(NamedTuple):
    """The votes for m queries, end to end. A query's first votes are in the order of rank."""

    offsets: Positions  # (m + 1,)
    distances: Floats  # ascending within a query, wherever there may be a tie group
    counts: Positions  # the number of rows that a vote stands for
    labels: Array  # int32: the class voted for
    amounts: Floats  # (votes, 1 + outputs): the rows' weight, then that times their targets


class TieRule(NamedTuple):
    """Which parts of ``ties="share"`` apply. A radius vote has no k-th neighbour."""

    shares_weight: bool  # the rows that tie with the k-th neighbour share their weight
    nearest_wins: bool  # a tied vote goes to the class with the nearest row


@inlined
def _find_tie_group(
    votes: NeighborVotes, weights: Floats, query: int, k: int, start: int, share: bool
) -> tuple[int, int, float]:
    """Return the tie group's start and stop among the votes, and the weight of each of its rows.

    The group is known to begin at `start` or later.
    """
    first = votes.offsets[query]
    if k == ALL_VOTES:
        return first, votes.offsets[query + 1], 1.0
    if not share:
        return first + k, first + k, 0.0
    kth_distance = votes.distances[first + k - 1]
    while votes.distances[start] < tie_floor(kth_distance):
        start += 1
    stop, size = start, 0
    while stop < votes.offsets[query + 1]:
        if votes.distances[stop] > tie_ceiling(kth_distance):
            break
        size += votes.counts[stop]
        stop += 1
    group_weight = 0.0
    for rank in range(start - first, k):
        group_weight += weights[query, rank]
    return start, stop, group_weight / size


@kernel
def accumulate_means(
    votes: NeighborVotes,
    weights: Floats,
    ks: Positions,
    share: bool,
    running: Floats,
    means: Floats,
    has_no_votes: Array,
) -> None:
    """Fill `means` (ks, m, outputs) and `has_no_votes` (ks, m). `running` is scratch."""
    width = votes.amounts.shape[1]
    for query in range(len(weights)):
        first = done = votes.offsets[query]
        for column in range(width):
            running[column] = 0.0
        for step in range(len(ks)):
            start, stop, tied_weight = _find_tie_group(votes, weights, query, ks[step], done, share)
            total_weight = 0.0
            for column in range(width):
                for vote in range(done, start):
                    running[column] += weights[query, vote - first] * votes.amounts[vote, column]
                tied_sum = 0.0
                for vote in range(start, stop):
                    tied_sum += votes.amounts[vote, column]
                total = running[column] + tied_weight * tied_sum
                if column == 0:
                    total_weight = total
                elif total_weight > 0:
                    means[step, query, column - 1] = total / total_weight
            has_no_votes[step, query] = not total_weight > 0
            done = start


class ClassScratch(NamedTuple):
    """Sums for the classes of a query's neighbours. Each gets a *slot*, so others cost nothing."""

    slot_of: Positions  # by class; -1 for a class without a slot
    label_in: Positions  # by slot, as are the rest
    running: Floats  # the sum of the votes before the tie group
    totals: Floats
    nearest: Floats  # the distance of the class's nearest row


def class_scratch(n_classes: int) -> ClassScratch:
    """Return working space for `accumulate_classes`."""
    slot_of, label_in = np.full(n_classes, -1, np.int64), np.empty(n_classes, np.int64)
    return ClassScratch(slot_of, label_in, *np.empty((3, n_classes)))


@kernel
def accumulate_classes(
    votes: NeighborVotes,
    weights: Floats,
    ks: Positions,
    rule: TieRule,
    scratch: ClassScratch,
    winners: Array,
    probabilities: Floats,
) -> None:
    """Fill `winners` (ks, m) and, unless it is empty, the zeroed `probabilities` (ks, m, classes).

    A query whose votes all have weight 0 gets `NO_WINNER`.
    """
    slot_of, label_in, running, totals, _ = scratch
    for query in range(len(weights)):
        first = done = seen = votes.offsets[query]
        n_slots, running_total = 0, 0.0
        for step in range(len(ks)):
            start, stop, tied_weight = _find_tie_group(
                votes, weights, query, ks[step], done, rule.shares_weight
            )
            for vote in range(seen, stop):
                label = votes.labels[vote]
                if slot_of[label] < 0:
                    slot_of[label], label_in[n_slots], running[n_slots] = n_slots, label, 0.0
                    n_slots += 1
            for vote in range(done, start):
                amount = weights[query, vote - first] * votes.amounts[vote, 0]
                running[slot_of[votes.labels[vote]]] += amount
                running_total += amount
            done, seen = start, stop

            tied_total = 0.0
            for slot in range(n_slots):
                totals[slot] = 0.0
            for vote in range(start, stop):
                totals[slot_of[votes.labels[vote]]] += votes.amounts[vote, 0]
                tied_total += votes.amounts[vote, 0]
            winner, largest, second = NO_WINNER, 0.0, 0.0
            for slot in range(n_slots):
                total = totals[slot] = running[slot] + tied_weight * totals[slot]
                second = max(second, min(total, largest))
                if total > largest:
                    winner, largest = label_in[slot], total

            # Sums that are equal on paper differ by rounding, which depends on the row order.
            threshold = tie_floor(largest)
            is_raised = False
            if largest > 0 and second >= threshold:
                winner, is_raised = _break_tie(
                    votes, first, stop, scratch, n_slots, threshold, rule
                )
            winners[step, query] = winner
            if len(probabilities) and largest > 0:
                grand_total = running_total + tied_weight * tied_total
                for slot in range(n_slots):
                    total = largest if totals[slot] >= threshold else totals[slot]
                    probabilities[step, query, label_in[slot]] = total / grand_total
                if is_raised:
                    probabilities[step, query, winner] = np.nextafter(largest / grand_total, 1.0)
        for slot in range(n_slots):
            slot_of[label_in[slot]] = -1


@routine
def _break_tie(
    votes: NeighborVotes,
    first: int,
    stop: int,
    scratch: ClassScratch,
    n_slots: int,
    threshold: float,
    rule: TieRule,
) -> tuple[int, bool]:
    """Return the winner of a tied vote, and whether nearness ruled out any of the tied classes."""
    slot_of, label_in, _, totals, nearest = scratch
    nearest_of_all = math.inf
    for slot in range(n_slots):
        nearest[slot] = math.inf
    if rule.nearest_wins:
        for vote in range(first, stop):
            slot = slot_of[votes.labels[vote]]
            if totals[slot] >= threshold and votes.amounts[vote, 0] > 0:
                nearest[slot] = min(nearest[slot], votes.distances[vote])
                nearest_of_all = min(nearest_of_all, nearest[slot])
    winner, any_farther = len(slot_of), False
    for slot in range(n_slots):
        if totals[slot] >= threshold:
            if nearest[slot] <= tie_ceiling(nearest_of_all):
                winner = min(winner, label_in[slot])
            else:
                any_farther = True
    return winner, any_farther
