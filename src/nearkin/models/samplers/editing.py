"""Wilson's editing: a row is dropped if its k nearest other rows vote for another class."""

import numpy as np

from nearkin._typing import Array
from nearkin.models.neighbors.voting import knn
from nearkin.models.neighbors.voting.accumulate import TieRule
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.search import Searcher


def are_outvoted(searcher: Searcher, labels: Array, k: int, n_jobs: int | None) -> Array:
    """Return whether each row's neighbours vote for another class, with ties shared.

    A row that has no neighbour at a finite distance is not outvoted.
    """
    n_rows, n_classes, group_of = searcher.n_rows, int(labels.max()) + 1, searcher.group_of
    targets = TrainingTargets(n_rows, labels=labels, n_classes=n_classes, group_of=group_of)
    is_outvoted = np.empty(n_rows, bool)
    spec = knn.VoteSpec([k], ["uniform"], share_ties=True)
    for found in knn.find_neighbors(searcher, None, spec, n_jobs):
        for batch in knn.pieces_to_count(found, [targets]):
            is_outvoted[batch.queries] = _lose_vote(batch, targets, labels[batch.queries], k)
    return is_outvoted


def _lose_vote(found: Neighborhoods, targets: TrainingTargets, own: Array, k: int) -> Array:
    """Return whether each query's vote goes to a class other than its `own`."""
    votes, has_vote = targets.neighbor_votes(found)
    # A tie that distance cannot settle goes to class 0. Numbering the classes from each row's own
    # gives it to that row, whatever the labels are.
    from_own = (votes.labels - np.repeat(own, np.diff(votes.offsets))) % targets.n_classes
    votes = votes._replace(labels=from_own.astype(np.int32))
    ks, rule = np.array([k], np.int64), TieRule(shares_weight=True, nearest_wins=True)
    weights = knn.weights_for_each_k("uniform", found, has_vote, ks, rule)
    result = knn.count_votes(targets, votes, weights, ks, rule, wants_probabilities=False)
    return (result.predictions[0] != 0) & ~result.has_no_votes[0]
