"""From queries to answers: one search serves every k and weighting that is asked for."""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nearkin._base import Array, Floats, NearkinWarning, Positions
from nearkin._jit.threads import run, spans, thread_count
from nearkin.models import neighbourhoods
from nearkin.models.kernels import KERNELS
from nearkin.models.neighbourhoods import Neighbourhoods
from nearkin.models.tally import NO_WINNER, Rule, class_scratch, tally_classes, tally_means
from nearkin.models.voters import Voters
from nearkin.models.weights import Weighting, depends_on_k, place_weights
from nearkin.search import TIE_TOLERANCE, Searcher

# Below this many ballots, starting threads takes longer than the tally.
_WORTH_THREADS = 30_000


class Question(NamedTuple):
    ks: Sequence[int] | None  # ascending; None lets all rows vote
    weightings: Sequence[Weighting]
    share_ties: bool
    wants_probabilities: bool = False


class Answers(NamedTuple):
    """What one set of voters tells m queries under one weighting, for every k."""

    queries: Positions  # (m,)
    output: int  # position among the voters
    weighting: int  # position in the question
    predictions: Array  # classes (ks, m), or means (ks, m, outputs)
    probabilities: Floats | None  # (ks, m, classes)


def ask(
    searcher: Searcher,
    all_voters: Sequence[Voters],
    queries: Array | None,
    question: Question,
    n_jobs: int | None,
) -> Iterator[Answers]:
    """Answer `queries` in batches of any order; None asks each training row about the others."""
    if question.ks is None and any(map(callable, question.weightings)):
        # A function is always shown its distances in ascending order.
        question = question._replace(ks=[searcher.n_rows - (queries is None)])
    rule = Rule(question.share_ties and question.ks is not None, question.share_ties)
    unanswered = []
    for found in _search(searcher, all_voters, queries, question, n_jobs):
        ks = np.array(question.ks or [found.rows.shape[1]], dtype=np.int64)
        for output, voters in enumerate(all_voters):
            count = _Count(voters, found, ks, rule, question.wants_probabilities, n_jobs)
            for position, weighting in enumerate(question.weightings):
                predictions, probabilities, is_silent = count.under(weighting)
                if is_silent.any():
                    _answer_from_all_rows(voters, found, is_silent, predictions, probabilities)
                    unanswered.append(found.queries[is_silent.any(axis=0)][0])
                yield Answers(found.queries, output, position, predictions, probabilities)
    if unanswered:
        warnings.warn(
            f"No neighbour of some queries has a vote (the first is row {min(unanswered)}): each "
            "has a weight of 0 or is infinitely far. They get the average over all training rows. "
            "Raise n_neighbors, or drop the rows of weight 0 before fitting.",
            NearkinWarning,
            stacklevel=4,
        )


def _search(
    searcher: Searcher,
    all_voters: Sequence[Voters],
    queries: Array | None,
    question: Question,
    n_jobs: int | None,
) -> Iterator[Neighbourhoods]:
    width = max(voters.width for voters in all_voters)
    n_classes = max(voters.n_classes for voters in all_voters)
    # Sizes are in neighbours, each of which takes as much memory as eight plain numbers.
    ballot_size = 1 + width // 4
    answer_size = 1 + (n_classes if question.wants_probabilities else width) // 8
    if question.ks is None:
        size = searcher.n_rows * ballot_size + answer_size
        yield from neighbourhoods.all_rows(searcher, queries, size, n_jobs)
        return

    k = question.ks[-1]
    looks_beyond = question.share_ties or any(
        isinstance(weighting, str) and weighting in KERNELS for weighting in question.weightings
    )
    places = min(k + looks_beyond, searcher.n_rows - (queries is None))
    size = places * ballot_size + len(question.ks) * answer_size
    shared_place = k - 1 if question.share_ties else None
    group_size = ballot_size if searcher.group_of is None else ballot_size * n_classes
    for found in neighbourhoods.nearest_rows(searcher, queries, places, size, n_jobs, shared_place):
        yield from neighbourhoods.split_tails(found, neighbourhoods.BATCH_SIZE // 2 // group_size)


class _Count:
    """A batch's ballots, ready to be counted under any weighting."""

    def __init__(
        self,
        voters: Voters,
        found: Neighbourhoods,
        ks: Positions,
        rule: Rule,
        wants_probabilities: bool,
        n_jobs: int | None,
    ) -> None:
        self.voters, self.distances, self.ks, self.rule = voters, found.distances, ks, rule
        self.wants_probabilities = wants_probabilities
        self.ballots, self.has_vote = voters.ballots(found)
        self.threads = thread_count(n_jobs) if len(self.ballots.counts) > _WORTH_THREADS else 1

    def under(self, weighting: Weighting) -> tuple[Array, Floats | None, Array]:
        """Predictions, probabilities if wanted, and where (ks, m) nobody voted."""
        shape = (len(self.ks), len(self.distances))
        if self.voters.targets is not None:
            sums = np.empty((*shape, self.voters.width))
            for steps, weights in self._weights(weighting):
                self._add_targets(weights, self.ks[steps], sums[steps])
            has_weight = sums[..., :1] > 0
            means = np.divide(sums[..., 1:], sums[..., :1], out=sums[..., 1:], where=has_weight)
            return means, None, ~has_weight[..., 0]
        winners = np.empty(shape, np.int32)
        shares = np.zeros(
            (*shape, self.voters.n_classes) if self.wants_probabilities else (0, 0, 0)
        )
        for steps, weights in self._weights(weighting):
            self._add_votes(weights, self.ks[steps], winners[steps], shares[steps])
        return winners, shares if self.wants_probabilities else None, winners == NO_WINNER

    def _weights(self, weighting: Weighting) -> Iterator[tuple[slice, Floats]]:
        """Runs of ks, each with the weights that serve all of it."""
        for steps in spans(len(self.ks), 1 if depends_on_k(weighting) else len(self.ks)):
            k = int(self.ks[steps][-1])
            yield steps, place_weights(weighting, self.distances, self.has_vote, k, self.rule.pools)

    def _add_targets(self, weights: Floats, ks: Positions, sums: Floats) -> None:
        def add(span: slice) -> None:
            scratch = np.empty(self.voters.width)
            tally_means(self.ballots, weights, ks, self.rule, span.start, span.stop, scratch, sums)

        run(add, spans(len(weights), len(weights), self.threads), self.threads)

    def _add_votes(self, weights: Floats, ks: Positions, winners: Array, shares: Floats) -> None:
        def add(span: slice) -> None:
            scratch, bounds = class_scratch(self.voters.n_classes), (span.start, span.stop)
            tally_classes(self.ballots, weights, ks, self.rule, *bounds, scratch, winners, shares)

        run(add, spans(len(weights), len(weights), self.threads), self.threads)


def _answer_from_all_rows(
    voters: Voters,
    found: Neighbourhoods,
    is_silent: Array,
    predictions: Array,
    probabilities: Floats | None,
) -> None:
    """Give the queries for which nobody voted the weighted average of all training rows."""
    for step, is_silent_now in enumerate(is_silent):
        silent = np.flatnonzero(is_silent_now)
        for span in spans(len(silent), neighbourhoods.BATCH_SIZE // voters.n_classes):
            chosen = silent[span]
            sums = voters.overall(found.queries[chosen] if found.leaves_out else None)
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
