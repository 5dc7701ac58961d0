"""The targets and weights of rows that lie in shards.

A row's *marks* are a line of floats: its class in each output, or its targets, and then its sample
weight if there are any. The little that a vote needs to know of all rows is in `ShardedTargets`.
"""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.distributed.cluster import in_order, submit
from nearkin.distributed.data.blocks import Blocks, Origin, length_of, rows_named
from nearkin.models.common import validation_y
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.neighbors.voting.grouped import Sums, row_blocks
from nearkin.models.neighbors.voting.targets import TrainingTargets


@dataclass(frozen=True)
class _Sample(TrainingTargets):
    """Some of the voters, who know the totals of all."""

    totals: Any = field(default=None, repr=False)

    @property
    def _class_sums(self) -> Sums:
        return self.totals


@dataclass(frozen=True)
class ShardedTargets:
    votes: list[_Sample]  # without rows: one for each output's class, or one for all targets
    classes: list[Array]  # empty for targets
    target_shape: tuple[int, ...]
    is_weighted: bool

    def voters(self, marks: Floats, group_of: Positions | None = None) -> list[TrainingTargets]:
        """The rows with these marks, as voters in each vote."""
        weights = marks[:, -1].copy() if self.is_weighted else None
        values = marks[:, : marks.shape[1] - self.is_weighted]
        said: list[dict[str, Any]] = (
            [{"labels": codes.astype(np.int32)} for codes in values.T]
            if self.classes
            else [{"targets": np.ascontiguousarray(values)}]
        )
        return [
            replace(vote, n_rows=len(marks), sample_weight=weights, group_of=group_of, **arrays)
            for vote, arrays in zip(self.votes, said, strict=True)
        ]

    def spell(self, codes: list[Array]) -> Array:
        """Labels from each output's positions among its classes."""
        columns = [labels[at] for labels, at in zip(self.classes, codes, strict=True)]
        return np.column_stack(columns) if self.target_shape else columns[0]

    def of(self, marks: Blocks) -> "ShardedTargets":
        """With the totals of these rows. They pass from shard to shard, to keep the row order."""
        so_far: Any = replace(self, votes=[replace(vote, totals=None) for vote in self.votes])
        for block in marks.futures:
            so_far = submit(marks.client, _with_rows, so_far, block)
        return so_far.result()


def scatter_targets(
    rows: Blocks,
    y: Any,
    sample_weight: Any,
    is_classification: bool,
    class_weight: ClassWeight = None,
) -> tuple[ShardedTargets, Blocks]:
    """Check the targets and weights where they lie, and return each block's marks."""
    if y is None:
        validation_y.check_targets(y, rows.n_rows)
    if not hasattr(y, "shape") and not isinstance(y, Blocks):
        y = validation_y.check_targets(y, rows.n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.broadcast_to(np.asarray(sample_weight), rows.n_rows)
    client, count = rows.client, len(rows.futures)
    weights = None if sample_weight is None else rows.beside("sample_weight", sample_weight)
    read = rows.beside("y", y).map(
        _read,
        weights.futures if weights else [None] * count,
        rows.origins,
        [is_classification] * count,
    )
    outlines = in_order(client, client.map(_Read.outline, read, pure=False))
    shape, votes = outlines[0].shape, [_Sample(0)]
    classes: list[Array] = []
    if is_classification:
        seen = np.concatenate([outline.classes for outline in outlines])
        shape = validation_y.flatten_single_output(seen.reshape(-1, *shape)).shape[1:]
        classes, all_voters = validation_y.class_targets(seen, None, class_weight)
        votes = [_Sample(0, **_settings(voters)) for voters in all_voters]

    heaviest = max(outline.heaviest for outline in outlines)
    validation_y.check_sample_weight([heaviest], 1)
    factors = [float(vote.class_weight.max()) for vote in votes if vote.class_weight is not None]
    largest = max([1.0, *factors, *(outline.largest for outline in outlines)])
    if largest * heaviest * rows.n_rows == np.inf:
        raise ValueError(
            "y, sample_weight or class_weight holds values too large to add up. Divide it by a "
            "constant."
        )
    marks = rows.holding([submit(client, _Read.marks, each, classes) for each in read])
    electorate = ShardedTargets(votes, classes, shape, weights is not None).of(marks)
    if not all(vote.overall(None).any() for vote in electorate.votes):
        raise ValueError("class_weight leaves all rows a weight of zero. Raise it for a class.")
    return electorate, marks


@dataclass(frozen=True)
class _Outline:
    shape: tuple[int, ...]  # of one row's target
    classes: Array  # (rows, outputs): every class of the block is in its output's column
    largest: float
    heaviest: float


@dataclass(frozen=True)
class _Read:
    """A block's checked targets, with classes as positions among the block's own."""

    values: Floats  # (n, outputs)
    weights: Floats | None
    classes: list[Array]
    like: Array  # no rows, but the type and shape of the user's

    def __sizeof__(self) -> int:
        return self.values.nbytes

    def outline(self) -> _Outline:
        seen = np.empty(
            (max(map(len, self.classes), default=0), len(self.classes)), self.like.dtype
        )
        for column, classes in zip(seen.T, self.classes, strict=True):
            column[:] = np.resize(classes, len(seen))
        largest = 1.0 if self.classes else float(np.abs(self.values).max())
        heaviest = 1.0 if self.weights is None else float(self.weights.max())
        return _Outline(self.like.shape[1:], seen, largest, heaviest)

    def marks(self, all_classes: list[Array]) -> Floats:
        columns = list(self.values.T)
        for at, (own, whole) in enumerate(zip(self.classes, all_classes, strict=True)):
            columns[at] = np.searchsorted(whole, own)[columns[at].astype(np.intp)]
        weights = [] if self.weights is None else [self.weights]
        return np.column_stack([*columns, *weights]).astype(np.float64, copy=False)


def _read(y: Any, sample_weight: Any, origin: Origin, is_classification: bool) -> _Read:
    with rows_named(origin):
        given = validation_y.check_targets(y, length_of(y))
        if sample_weight is not None and _are_all_zero(sample_weight):  # others may have weight
            weights: Floats | None = np.zeros(len(given))
        else:
            weights = validation_y.check_sample_weight(sample_weight, len(given))
        if not is_classification:
            numbers = validation_y.regression_targets(given, None).targets
            assert numbers is not None
            return _Read(numbers, weights, [], given[:0].copy())
        classes, voters = validation_y.class_targets(given, None, None)
    codes = np.array([each.labels for each in voters], np.float64).T
    return _Read(codes, weights, classes, given[:0].copy())


def _are_all_zero(weights: Any) -> bool:
    given = np.asarray(weights)
    is_plain = given.ndim == 1 and given.dtype.kind in "biuf" and not np.ma.is_masked(weights)
    return is_plain and not given.any()


def _settings(voters: TrainingTargets) -> dict[str, Any]:
    return {name: getattr(voters, name) for name in ("n_classes", "class_weight", "is_balanced")}


def _with_rows(electorate: ShardedTargets, marks: Floats) -> ShardedTargets:
    votes = []
    for vote, voters in zip(electorate.votes, electorate.voters(marks), strict=True):
        totals = copy.deepcopy(vote.totals) or Sums(voters.n_classes, voters.width)
        for rows in row_blocks(len(marks), voters.width):
            totals.add(voters.labels_of(rows), voters.amounts_of(rows))
        votes.append(replace(vote, totals=totals))
    return replace(electorate, votes=votes)
