"""Wilson's editing: a row is dropped if its k nearest other rows vote for another class."""

import numpy as np

from nearkin._typing import Array
from nearkin.models.neighbors.voting.accumulate import (
    NO_WINNER,
    TieRule,
    accumulate_classes,
    class_scratch,
)
from nearkin.models.neighbors.voting.knn import pieces_to_count
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods, nearest_rows
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import rank_weights
from nearkin.search import Searcher


def are_outvoted(searcher: Searcher, labels: Array, k: int, n_jobs: int | None) -> Array:
    """Return whether each row's neighbours vote for another class, with ties shared.

    A row that has no neighbour at a finite distance is not outvoted.
    """
    n_rows, n_classes, group_of = searcher.n_rows, int(labels.max()) + 1, searcher.group_of
    targets = TrainingTargets(n_rows, labels=labels, n_classes=n_classes, group_of=group_of)
    is_outvoted = np.empty(n_rows, bool)
    n_ranks = min(k + 1, n_rows - 1)
    for found in nearest_rows(searcher, None, n_ranks, n_ranks, n_jobs, shared_rank=k - 1):
        for batch in pieces_to_count(found, [targets]):
            is_outvoted[batch.queries] = _lose_vote(batch, targets, labels[batch.queries], k)
    return is_outvoted


def _lose_vote(found: Neighborhoods, targets: TrainingTargets, own: Array, k: int) -> Array:
    """Return whether each query's vote goes to a class other than its `own`."""
    votes, has_vote = targets.neighbor_votes(found)
    # A tie that distance cannot settle goes to class 0. Numbering the classes from each row's own
    # gives it to that row, whatever the labels are.
    from_own = (votes.labels - np.repeat(own, np.diff(votes.offsets))) % targets.n_classes
    winners = np.empty((1, len(own)), np.int32)
    accumulate_classes(
        votes._replace(labels=from_own.astype(np.int32)),
        rank_weights("uniform", found.distances, has_vote, k, True),
        np.array([k], np.int64),
        TieRule(shares_weight=True, nearest_wins=True),
        class_scratch(targets.n_classes),
        winners,
        np.zeros((0, 0, 0)),
    )
    return (winners[0] != 0) & (winners[0] != NO_WINNER)
