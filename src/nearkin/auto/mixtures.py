"""A blend's scores for mixtures of two rows, which the adjustments of `comparables` need in bulk.

Any member can score the mixtures as it does queries. An RBF network over many coordinates has a
quicker way. A power of its distance is a sum over the coordinates, so a mixture's distances to the
centres are the start row's, plus a change for each coordinate that has the end row's value. The
changes are computed once for a pair, and only in the few coordinates that differ.
"""

from functools import cache

import numpy as np

from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Floats
from nearkin.auto.blending import Blend
from nearkin.auto.members import Member, RBFMember
from nearkin.metrics.points import dense
from nearkin.models.explain.shapley import Mixtures
from nearkin.models.rbf.network import VALUES_PER_TILE

_MIN_COORDINATES = 48  # with fewer, plain distances are as quick


def mixture_scores(blend: Blend, mixtures: Mixtures, n_jobs: int | None) -> Floats:
    """Return ``blend.scores(mixtures.rows())``, up to rounding."""
    rows = cache(mixtures.rows)

    def scores(member: Member) -> Floats:
        if type(member) is RBFMember and len(member.sources) >= _MIN_COORDINATES:
            return _network_scores(member, mixtures, n_jobs)
        return member.scores(rows())

    return np.sum([share * scores(blend.members[name]) for name, share in blend.shares.items()], 0)


def _network_scores(member: RBFMember, mixtures: Mixtures, n_jobs: int | None) -> Floats:
    metric, sources, network = member.metric, member.sources, member.estimators[0]._fit.network
    starts, ends = metric.apply(mixtures.starts, sources), metric.apply(mixtures.ends, sources)
    slots = mixtures.slots.compress(metric.is_kept(sources), axis=1)
    from_starts = network.centers.distances(starts, n_jobs) ** metric.power
    # In float64, since a network's weights are large and nearly cancel.
    centers = np.ascontiguousarray(dense(network.centers.points).T, np.float64)
    magnitude = np.abs if metric.power == 1 else np.square

    def pair_scores(pair: int) -> Floats:
        differing = np.flatnonzero(starts[pair] != ends[pair])
        start, end = (each[pair, differing, None] for each in (starts, ends))
        is_changed = mixtures.is_changed[:, slots[pair, differing]].astype(np.float64)
        scores = np.tile(network.tail_weights[:, 0], (len(is_changed), 1))
        for tile in chunk_slices(centers.shape[1], VALUES_PER_TILE // len(is_changed)):
            block = centers[differing, tile]
            distances = is_changed @ (magnitude(block - end) - magnitude(block - start))
            distances += from_starts[pair, tile]
            if metric.power == 2:
                np.sqrt(np.maximum(distances, 0, out=distances), out=distances)
            values = network.kernel.values(distances, network.widths, out=distances)
            scores += values @ network.weights[:, tile].T
        return scores

    return np.concatenate(run(pair_scores, range(len(starts)), thread_count(n_jobs)))
