"""Predictions from the k nearest rows. One search serves every k and weighting."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin._exceptions import NoNeighborsWarning, warn
from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.neighbors.voting import accumulate, neighborhoods
from nearkin.models.neighbors.voting.accumulate import ALL_VOTES, NO_WINNER, NeighborVotes, TieRule
from nearkin.models.neighbors.voting.all_rows import sum_votes_by_class
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods, nearest_rows
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import Weighting, is_kernel, rank_weights
from nearkin.search import Searcher
from nearkin.search.ties import tie_floor

_QUERIES_PER_TILE = 64  # enough to pay for fetching a block of rows

_WeightRuns = Iterable[tuple[slice, Floats]]  # a slice of the ks, and the weights that serve it


class VoteSpec(NamedTuple):
    """Which votes to take: one for each pair of a k and a weighting."""

    ks: Sequence[int] | None  # ascending; None lets all rows vote, or all in a radius
    weightings: Sequence[Weighting]
    share_ties: bool
    wants_probabilities: bool = False

    def list_length(self, n_available: int) -> int:
        """Return how many rows to search for. Shared ties and kernels need one beyond the k-th."""
        assert self.ks is not None
        needs_next = self.share_ties or any(map(is_kernel, self.weightings))
        return min(self.ks[-1] + needs_next, n_available)


class PredictionBatch(NamedTuple):
    """Predictions for m queries, one output and one weighting, at each k."""

    queries: Positions  # (m,)
    output: int  # position in the list of `TrainingTargets`
    weighting: int  # position in the spec's weightings
    predictions: Array  # classes (ks, m), or means (ks, m, outputs)
    probabilities: Floats | None  # (ks, m, classes)


Batches = Iterator[PredictionBatch]


class VoteResult(NamedTuple):
    """The outcome of a vote at each k. Predictions mean nothing where `has_no_votes` is set."""

    predictions: Array
    probabilities: Floats | None
    has_no_votes: Array  # (ks, m): all neighbours have weight 0


_PieceResult = tuple[Neighborhoods, int, int, VoteResult]  # with its output and weighting


def predict_batches(
    searcher: Searcher,
    all_targets: Sequence[TrainingTargets],
    queries: Points | None,
    spec: VoteSpec,
    n_jobs: int | None,
) -> Batches:
    """Yield predictions in batches of any order. None predicts each row from the others."""
    if spec.ks is None and any(map(callable, spec.weightings)):
        # A function is always shown all its distances, in ascending order.
        spec = spec._replace(ks=[searcher.n_rows - (queries is None)])
    vote = _count_all_rows if spec.ks is None else _count_nearest_rows
    unanswered: list[int] = []
    for found, output, weighting, result in vote(searcher, all_targets, queries, spec, n_jobs):
        if np.count_nonzero(result.has_no_votes):
            fill_with_overall_average(all_targets[output], found, result)
            unanswered.append(found.queries[result.has_no_votes.any(axis=0)][0])
        yield PredictionBatch(found.queries, output, weighting, *result[:2])
    if unanswered:
        warn(no_neighbors_warning(min(unanswered)))


def predict_single(
    searcher: Searcher, targets: TrainingTargets, query: Array, k: int, n_jobs: int | None
) -> Array | None:
    """Return one query's class (1,) or means (1, outputs) under uniform weights and "first" ties.

    This is a server's usual request. It gives the answer of `predict_batches`, whose arrays and
    kernel call take longer than a small search. It returns None if the rows' weights differ.
    """
    if targets.sample_weight is not None or targets.class_weight is not None or targets.is_balanced:
        return None
    # One query never uses more than one thread, and counting the free cores takes time.
    distances, rows = searcher.nearest(query, k, None, 1 if n_jobs is None else n_jobs)
    if distances[0, -1] == np.inf:
        return None
    if targets.labels is not None:
        return np.bincount(targets.labels.take(rows[0])).argmax(0, keepdims=True)
    assert targets.targets is not None
    return targets.targets.take(rows, axis=0).cumsum(axis=1)[:, -1] / k  # in the kernel's order


def no_neighbors_warning(first_row: int) -> NoNeighborsWarning:
    """Return the warning for queries whose neighbours all have weight 0."""
    return NoNeighborsWarning(
        "No neighbour of some queries can vote (the first is {row}): each has a weight of 0 or is "
        "infinitely far. These queries get the average over all training rows. Raise n_neighbors, "
        "or drop the rows of weight 0 before fitting.",
        first_row,
    )


def pieces_to_count(
    found: Neighborhoods, all_targets: Sequence[TrainingTargets]
) -> list[Neighborhoods]:
    """Split a batch into pieces whose votes threads can count side by side."""
    if len(found.queries) == 1:
        return [found]
    for targets in all_targets:
        targets.sum_duplicates(found)
    # The cost of a vote, in the units of PIECE_SIZE: neighbours of about four numbers each.
    row_size = group_size = 1 + max(targets.width for targets in all_targets) // 4
    if all_targets[0].group_of is not None:
        group_size *= max(targets.n_classes for targets in all_targets)
    return neighborhoods.split_batch(found, row_size, group_size)


def count_piece(
    all_targets: Sequence[TrainingTargets], spec: VoteSpec, found: Neighborhoods
) -> list[_PieceResult]:
    """Return the result of the vote among these neighbours, for each output and weighting."""
    ks, rule = np.array(spec.ks, np.int64), TieRule(spec.share_ties, spec.share_ties)
    results = []
    for output, targets in enumerate(all_targets):
        votes, has_vote = targets.neighbor_votes(found)
        for position, weighting in enumerate(spec.weightings):
            runs = weights_for_each_k(weighting, found, has_vote, ks, rule)
            result = count_votes(targets, votes, runs, ks, rule, spec.wants_probabilities)
            results.append((found, output, position, result))
    return results


def find_neighbors(
    searcher: Searcher, queries: Points | None, spec: VoteSpec, n_jobs: int | None, extra: int = 0
) -> Iterator[Neighborhoods]:
    """Yield the neighbours that the vote needs. Each query's answer takes `extra` memory too."""
    assert spec.ks is not None
    n_listed = spec.list_length(searcher.n_rows - (queries is None))
    shared_rank = spec.ks[-1] - 1 if spec.share_ties else None
    return nearest_rows(searcher, queries, n_listed, n_listed + extra, n_jobs, shared_rank)


def answer_size(all_targets: Sequence[TrainingTargets], wants_probabilities: bool) -> int:
    """Return how many numbers one query's answer takes, for one k and one weighting."""
    return sum(each.width + each.n_classes * wants_probabilities for each in all_targets)


def _count_nearest_rows(
    searcher: Searcher,
    all_targets: Sequence[TrainingTargets],
    queries: Points | None,
    spec: VoteSpec,
    n_jobs: int | None,
) -> Iterator[_PieceResult]:
    ks, weightings, _, wants_probabilities = spec
    size = len(ks or ()) * len(weightings) * answer_size(all_targets, wants_probabilities) // 4
    for found in find_neighbors(searcher, queries, spec, n_jobs, size):
        pieces = pieces_to_count(found, all_targets)
        # A user's function need not be thread-safe.
        threads = 1 if len(pieces) == 1 or any(map(callable, weightings)) else thread_count(n_jobs)
        for results in run(partial(count_piece, all_targets, spec), pieces, threads):
            yield from results


def _count_all_rows(
    searcher: Searcher,
    all_targets: Sequence[TrainingTargets],
    queries: Points | None,
    spec: VoteSpec,
    n_jobs: int | None,
) -> Iterator[_PieceResult]:
    def count(task: tuple[Positions, Points]) -> list[_PieceResult]:
        found = Neighborhoods.without_ranks(task[0], leave_one_out=queries is None)
        sums = sum_votes_by_class(searcher, all_targets, task[1], found, spec.weightings)
        return [
            (found, output, position, count_weighted_votes(targets, votes, spec))
            for output, targets in enumerate(all_targets)
            for position, votes in enumerate(sums[output])
        ]

    threads = searcher.metric.thread_count(n_jobs)
    size = len(spec.weightings) * sum(each.n_classes * each.width for each in all_targets)
    longest = max(_QUERIES_PER_TILE, 4 * neighborhoods.PIECE_SIZE // searcher.n_rows)
    for positions, values in neighborhoods.query_batches(searcher, queries, size):
        checked = searcher.check_queries(values)
        is_large = len(positions) * searcher.n_rows > neighborhoods.PIECE_SIZE
        tasks = chunk_slices(len(positions), longest, threads if is_large else 1)
        for results in run(count, [(positions[task], checked[task]) for task in tasks], threads):
            yield from results


def weights_for_each_k(
    weighting: Weighting, found: Neighborhoods, has_vote: Array, ks: Positions, rule: TieRule
) -> _WeightRuns:
    """Yield slices of `ks`, each with the weights by rank that serve all of its values of k."""
    depends_on_k = len(ks) > 1 and (callable(weighting) or is_kernel(weighting))
    for steps in chunk_slices(len(ks), 1) if depends_on_k else [slice(0, len(ks))]:
        k = ks.item(steps.stop - 1)
        yield steps, rank_weights(weighting, found.distances, has_vote, k, rule.shares_weight)


def count_votes(
    targets: TrainingTargets,
    votes: NeighborVotes,
    runs: _WeightRuns,
    ks: Positions,
    rule: TieRule,
    wants_probabilities: bool,
) -> VoteResult:
    """Return the winning classes or the mean targets, at each k."""
    shape = len(ks), len(votes.offsets) - 1
    if targets.is_classification:
        winners, scratch = np.empty(shape, np.int32), accumulate.class_scratch(targets.n_classes)
        shares = np.zeros((*shape, targets.n_classes) if wants_probabilities else (0, 0, 0))
        for steps, weights in runs:
            results = winners[steps], shares[steps]
            accumulate.accumulate_classes(votes, weights, ks[steps], rule, scratch, *results)
        return VoteResult(winners, shares if wants_probabilities else None, winners == NO_WINNER)

    means, has_no_votes = np.empty((*shape, targets.width - 1)), np.empty(shape, bool)
    share, running = rule.shares_weight, np.empty(targets.width)
    for steps, weights in runs:
        outputs = means[steps], has_no_votes[steps]
        accumulate.accumulate_means(votes, weights, ks[steps], share, running, *outputs)
    return VoteResult(means, None, has_no_votes)


def count_weighted_votes(
    targets: TrainingTargets, votes: NeighborVotes, spec: VoteSpec
) -> VoteResult:
    """Return the result of votes that are already weighted by their distance."""
    no_ranks = [(slice(None), np.empty((len(votes.offsets) - 1, 0)))]
    ks, rule = np.array([ALL_VOTES], np.int64), TieRule(False, spec.share_ties)
    return count_votes(targets, votes, no_ranks, ks, rule, spec.wants_probabilities)


def fill_with_overall_average(
    targets: TrainingTargets, found: Neighborhoods, result: VoteResult
) -> None:
    """Give each query without votes the weighted average of all training rows, in place."""
    predictions, probabilities, has_no_votes = result
    for step, mask in enumerate(has_no_votes):
        unanswered = np.flatnonzero(mask)
        for span in chunk_slices(len(unanswered), neighborhoods.PIECE_SIZE // targets.n_classes):
            chosen = unanswered[span]
            sums = targets.overall(found.queries[chosen] if found.leave_one_out else None)
            votes = sums[..., 0]
            totals, largest = votes.sum(axis=1, keepdims=True), votes.max(axis=1, keepdims=True)
            if not totals.all():
                raise ValueError(
                    "All the training rows that could predict this query have a weight of zero. "
                    "Give more rows a sample_weight and a class_weight above 0."
                )
            if not targets.is_classification:
                predictions[step, chosen] = sums[:, 0, 1:] / totals
                continue
            votes = np.where(votes >= tie_floor(largest), largest, votes)
            predictions[step, chosen] = votes.argmax(axis=1)
            if probabilities is not None:
                probabilities[step, chosen] = votes / totals
