"""Wilson's editing: a row goes if the vote of its k nearest other rows is for another class."""

import numpy as np

from nearkin._typing import Array
from nearkin.models.neighbors.voting.accumulate import (
    NO_WINNER,
    TieRule,
    class_scratch,
    tally_classes,
)
from nearkin.models.neighbors.voting.knn import pieces_to_count
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods, nearest_rows
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import place_weights
from nearkin.search import Searcher


def are_outvoted(searcher: Searcher, labels: Array, k: int, n_jobs: int | None) -> Array:
    """Whether each row loses the vote, with ties shared. A row that nobody can reach does not."""
    n_rows, n_classes = searcher.n_rows, int(labels.max()) + 1
    voters = TrainingTargets(n_rows, labels=labels, n_classes=n_classes, group_of=searcher.group_of)
    is_outvoted = np.empty(n_rows, bool)
    places = min(k + 1, n_rows - 1)
    for found in nearest_rows(searcher, None, places, places, n_jobs, shared_place=k - 1):
        for piece in pieces_to_count(found, [voters]):
            is_outvoted[piece.queries] = _lose(piece, voters, labels[piece.queries], k)
    return is_outvoted


def _lose(found: Neighborhoods, voters: TrainingTargets, own: Array, k: int) -> Array:
    ballots, has_vote = voters.ballots(found)
    # A tie that nearness cannot settle goes to class 0. Numbering the classes from each row's own
    # gives it to that row, however the labels are spelt.
    from_own = (ballots.labels - np.repeat(own, np.diff(ballots.offsets))) % voters.n_classes
    winners = np.empty((1, len(own)), np.int32)
    tally_classes(
        ballots._replace(labels=from_own.astype(np.int32)),
        place_weights("uniform", found.distances, has_vote, k, True),
        np.array([k], np.int64),
        TieRule(pools=True, nearest_wins=True),
        class_scratch(voters.n_classes),
        winners,
        np.zeros((0, 0, 0)),
    )
    return (winners[0] != 0) & (winners[0] != NO_WINNER)
