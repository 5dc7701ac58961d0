"""One query, whose k nearest rows all count alike: the usual request of a server.

The general vote spends as long on its batches and ballots as on the search for one query.
"""

import numpy as np

from nearkin._typing import Array
from nearkin.metrics.points import Points
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.search import Searcher


def plain_vote(
    searcher: Searcher, voters: TrainingTargets, query: Points, k: int, n_jobs: int | None
) -> Array | None:
    """The winning class (1,) or the mean targets (1, outputs); None if the vote is not plain."""
    if voters.sample_weight is not None or voters.class_weight is not None or voters.is_balanced:
        return None
    distances, rows = searcher.nearest(query, k, None, n_jobs)
    if distances[0, -1] == np.inf:
        return None
    if voters.targets is not None:
        return voters.targets[rows].cumsum(axis=1)[:, -1] / k  # in order, as the tally adds
    return np.bincount(voters.labels_of(rows[0])).argmax(0, keepdims=True)
