"""From queries to answers: one search serves every k and weighting that is asked for."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nearkin._exceptions import NoNeighborsWarning, warn
from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.neighbors.voting import neighborhoods
from nearkin.models.neighbors.voting.accumulate import (
    NO_WINNER,
    WHOLE_LIST,
    NeighborVotes,
    TieRule,
    class_scratch,
    tally_classes,
    tally_means,
)
from nearkin.models.neighbors.voting.all_rows import summed_ballots
from nearkin.models.neighbors.voting.neighborhoods import Neighborhoods
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import Weighting, is_kernel, place_weights
from nearkin.search import TIE_TOLERANCE, Searcher

_QUERIES_PER_TILE = 64  # enough to pay for fetching a block of rows

_Runs = Iterable[tuple[slice, Floats]]


class VoteSpec(NamedTuple):
    ks: Sequence[int] | None  # ascending; None lets all rows vote
    weightings: Sequence[Weighting]
    share_ties: bool
    wants_probabilities: bool = False


class PredictionBatch(NamedTuple):
    """What one set of voters tells m queries under one weighting, for every k."""

    queries: Positions  # (m,)
    output: int  # position among the voters
    weighting: int  # position in the question
    predictions: Array  # classes (ks, m), or means (ks, m, outputs)
    probabilities: Floats | None  # (ks, m, classes)


class VoteResult(NamedTuple):
    predictions: Array
    probabilities: Floats | None
    has_no_votes: Array  # (ks, m): nobody voted


_Count = tuple[Neighborhoods, int, int, VoteResult]  # with its output and weighting


def predict_batches(
    searcher: Searcher,
    all_voters: Sequence[TrainingTargets],
    queries: Points | None,
    question: VoteSpec,
    n_jobs: int | None,
) -> Iterator[PredictionBatch]:
    """Answer `queries` in batches of any order; None asks each training row about the others."""
    if question.ks is None and any(map(callable, question.weightings)):
        # A function is always shown all its distances, in ascending order.
        question = question._replace(ks=[searcher.n_rows - (queries is None)])
    count = _count_all_rows if question.ks is None else _count_nearest_rows
    unanswered: list[int] = []
    for found, output, weighting, counted in count(searcher, all_voters, queries, question, n_jobs):
        if counted.has_no_votes.any():
            answer_from_all_rows(all_voters[output], found, counted)
            unanswered.append(found.queries[counted.has_no_votes.any(axis=0)][0])
        yield PredictionBatch(found.queries, output, weighting, *counted[:2])
    if unanswered:
        warn(unanswered_warning(min(unanswered)))


def unanswered_warning(first_row: int) -> NoNeighborsWarning:
    return NoNeighborsWarning(
        "No neighbour of some queries has a vote (the first is {row}): each has a "
        "weight of 0 or is infinitely far. They get the average over all training rows. Raise "
        "n_neighbors, or drop the rows of weight 0 before fitting.",
        first_row,
    )


def pieces_to_count(
    found: Neighborhoods, all_voters: Sequence[TrainingTargets]
) -> list[Neighborhoods]:
    """A batch in pieces that threads may count side by side."""
    for voters in all_voters:
        voters.prepare(found)
    # What a ballot costs, in neighbours of about four plain numbers each.
    row_size = group_size = 1 + max(voters.width for voters in all_voters) // 4
    if all_voters[0].group_of is not None:
        group_size *= max(voters.n_classes for voters in all_voters)
    return neighborhoods.pieces(found, row_size, group_size)


def _count_nearest_rows(
    searcher: Searcher,
    all_voters: Sequence[TrainingTargets],
    queries: Points | None,
    question: VoteSpec,
    n_jobs: int | None,
) -> Iterator[_Count]:
    ks, rule = np.array(question.ks, np.int64), TieRule(question.share_ties, question.share_ties)
    wants_shares = question.wants_probabilities

    def count(found: Neighborhoods) -> list[_Count]:
        counts = []
        for output, voters in enumerate(all_voters):
            ballots, has_vote = voters.ballots(found)
            for position, weighting in enumerate(question.weightings):
                runs = weigh(weighting, found, has_vote, ks, rule)
                counted = count_ballots(voters, ballots, runs, ks, rule, wants_shares)
                counts.append((found, output, position, counted))
        return counts

    numbers = sum(each.width + each.n_classes * wants_shares for each in all_voters)
    answer_size = len(ks) * len(question.weightings) * numbers // 4
    k, looks_beyond = int(ks[-1]), question.share_ties or any(map(is_kernel, question.weightings))
    places = min(k + looks_beyond, searcher.n_rows - (queries is None))
    shared_place = k - 1 if question.share_ties else None
    # A user's function need not be safe under threads.
    threads = 1 if any(map(callable, question.weightings)) else thread_count(n_jobs)
    for found in neighborhoods.nearest_rows(
        searcher, queries, places, places + answer_size, n_jobs, shared_place
    ):
        for counts in run(count, pieces_to_count(found, all_voters), threads):
            yield from counts


def _count_all_rows(
    searcher: Searcher,
    all_voters: Sequence[TrainingTargets],
    queries: Points | None,
    question: VoteSpec,
    n_jobs: int | None,
) -> Iterator[_Count]:
    def count(task: tuple[Positions, Points]) -> list[_Count]:
        found = Neighborhoods.unlisted(task[0], leave_one_out=queries is None)
        sums = summed_ballots(searcher, all_voters, task[1], found, question.weightings)
        options = question.share_ties, question.wants_probabilities
        return [
            (found, output, position, count_whole_lists(voters, ballots, *options))
            for output, voters in enumerate(all_voters)
            for position, ballots in enumerate(sums[output])
        ]

    threads = thread_count(n_jobs) if searcher.metric.is_thread_safe else 1
    size = len(question.weightings) * sum(each.n_classes * each.width for each in all_voters)
    longest = max(_QUERIES_PER_TILE, 4 * neighborhoods.PIECE_SIZE // searcher.n_rows)
    for positions, values in neighborhoods.query_batches(searcher, queries, size):
        checked = searcher.checked(values)
        is_large = len(positions) * searcher.n_rows > neighborhoods.PIECE_SIZE
        tasks = chunk_slices(len(positions), longest, threads if is_large else 1)
        for counts in run(count, [(positions[task], checked[task]) for task in tasks], threads):
            yield from counts


def weigh(
    weighting: Weighting, found: Neighborhoods, has_vote: Array, ks: Positions, rule: TieRule
) -> _Runs:
    """Runs of `ks`, each with the weights that serve all of it."""
    depends_on_k = callable(weighting) or is_kernel(weighting)
    for steps in chunk_slices(len(ks), 1 if depends_on_k else len(ks)):
        k = int(ks[steps.stop - 1])
        yield steps, place_weights(weighting, found.distances, has_vote, k, rule.pools)


def count_ballots(
    voters: TrainingTargets,
    ballots: NeighborVotes,
    runs: _Runs,
    ks: Positions,
    rule: TieRule,
    wants_shares: bool,
) -> VoteResult:
    """The winning classes or the mean targets, whichever the voters vote on."""
    if voters.targets is None:
        return _count_classes(ballots, runs, ks, rule, voters.n_classes, wants_shares)
    return _count_targets(ballots, runs, ks, rule)


def count_whole_lists(
    voters: TrainingTargets, ballots: NeighborVotes, nearest_wins: bool, wants_shares: bool
) -> VoteResult:
    """Count ballots that are already weighted by their distance."""
    no_places = [(slice(None), np.empty((len(ballots.offsets) - 1, 0)))]
    ks, rule = np.array([WHOLE_LIST], np.int64), TieRule(False, nearest_wins)
    return count_ballots(voters, ballots, no_places, ks, rule, wants_shares)


def _count_targets(ballots: NeighborVotes, runs: _Runs, ks: Positions, rule: TieRule) -> VoteResult:
    width = ballots.amounts.shape[1]
    sums = np.empty((len(ks), len(ballots.offsets) - 1, width))
    for steps, weights in runs:
        tally_means(ballots, weights, ks[steps], rule, np.empty(width), sums[steps])
    has_weight = sums[..., :1] > 0
    means = np.divide(sums[..., 1:], sums[..., :1], out=sums[..., 1:], where=has_weight)
    return VoteResult(means, None, ~has_weight[..., 0])


def _count_classes(
    ballots: NeighborVotes,
    runs: _Runs,
    ks: Positions,
    rule: TieRule,
    n_classes: int,
    wants_shares: bool,
) -> VoteResult:
    winners = np.empty((len(ks), len(ballots.offsets) - 1), np.int32)
    shares = np.zeros((*winners.shape, n_classes) if wants_shares else (0, 0, 0))
    scratch = class_scratch(n_classes)
    for steps, weights in runs:
        tally_classes(ballots, weights, ks[steps], rule, scratch, winners[steps], shares[steps])
    return VoteResult(winners, shares if wants_shares else None, winners == NO_WINNER)


def answer_from_all_rows(
    voters: TrainingTargets, found: Neighborhoods, counted: VoteResult
) -> None:
    """Give the queries for which nobody voted the weighted average of all training rows."""
    predictions, probabilities, has_no_votes = counted
    for step, is_silent_now in enumerate(has_no_votes):
        silent = np.flatnonzero(is_silent_now)
        for span in chunk_slices(len(silent), neighborhoods.PIECE_SIZE // voters.n_classes):
            chosen = silent[span]
            sums = voters.overall(found.queries[chosen] if found.leave_one_out else None)
            votes = sums[..., 0]
            totals, most = votes.sum(axis=1, keepdims=True), votes.max(axis=1, keepdims=True)
            if not totals.all():
                raise ValueError(
                    "All the rows left to predict from have a weight of zero. Give more rows a "
                    "sample_weight and a class_weight above 0."
                )
            if voters.targets is not None:
                predictions[step, chosen] = sums[:, 0, 1:] / totals
                continue
            votes = np.where(votes >= most * (1 - TIE_TOLERANCE), most, votes)
            predictions[step, chosen] = votes.argmax(axis=1)
            if probabilities is not None:
                probabilities[step, chosen] = votes / totals
