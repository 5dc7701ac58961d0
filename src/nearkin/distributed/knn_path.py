"""Scores a grid over shards, with one search for each fold, scaling and metric."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np
from distributed import Future

from nearkin._typing import Floats, Positions
from nearkin.distributed.cluster import submit
from nearkin.distributed.data.block_reader import Reader
from nearkin.distributed.data.blocks import Blocks, joined
from nearkin.distributed.data.encoding import fit_encoder
from nearkin.distributed.data.targets import ShardedTargets
from nearkin.distributed.scoring import ShardTrial
from nearkin.distributed.search.index import ShardedIndex
from nearkin.distributed.worker_warnings import forward_warnings
from nearkin.metrics import Metric, make_metric
from nearkin.model_selection import metric_inputs
from nearkin.model_selection.folds import make_folds
from nearkin.model_selection.grid import Grid
from nearkin.model_selection.vectorized_scores import Scores
from nearkin.models.neighbors.voting.knn import VoteSpec
from nearkin.preprocessing import Table, TableEncoder
from nearkin.preprocessing.extremes import in_fold, warn_of_extremes

_ANY_TABLE = Table(np.empty((0, 0)), (), {}, None)


def resolve_scaling(scaling: Any, metric: Metric) -> str | None:
    return metric_inputs.resolve_scaling(scaling, metric, _ANY_TABLE)


class Encoders:
    """The encoders of some rows. Distances that want the same one share it."""

    def __init__(
        self, rows: Blocks, width: int, weighted_marks: Blocks | None = None, is_fold: bool = False
    ) -> None:
        """Marks that end in a weight keep rows of weight 0 out. A fold repeats no warnings."""
        self.rows, self.width = rows, width
        self._weighted_marks, self._is_fold = weighted_marks, is_fold
        self._fitted: dict[tuple[str | None, bool], TableEncoder] = {}

    def suiting(self, metric: Metric, scaling: Any) -> TableEncoder:
        wanted = metric_inputs.new_encoder(_ANY_TABLE, metric, resolve_scaling(scaling, metric))
        assert wanted is not None
        if (key := (wanted.scaling, wanted.keep_gaps)) not in self._fitted:
            self._fitted[key] = fit_encoder(
                self.rows, self.width, wanted, self._weighted_marks, warns=not self._is_fold
            )
        return self._fitted[key]


@dataclass(frozen=True)
class Folds:
    """The positions of each fold's rows, which stay on a worker."""

    positions: Future
    count: int  # 0 for leave-one-out
    fewest_rows: int

    @classmethod
    def of(
        cls, cv: Any, electorate: ShardedTargets, marks: Blocks, groups: Blocks | None, seed: Any
    ) -> "Folds":
        client = marks.client
        every_group = groups and submit(client, joined, *groups.futures)
        positions = submit(client, _folds, cv, electorate, every_group, seed, *marks.futures)
        sizes = submit(client, _training_sizes, positions).result()
        return cls(positions, len(sizes), min(sizes, default=marks.n_rows - 1))

    def cut(self, *tables: Blocks) -> Iterator[list[Blocks]]:
        """For each fold, the training rows of each table and then their test rows."""
        client = tables[0].client
        for at in range(0, 2 * self.count, 2):
            sides = [submit(client, getitem, self.positions, at + side) for side in range(2)]
            yield [table.among(side) for side in sides for table in tables]


@dataclass(frozen=True)
class ShardedKnnPath:
    """All that the folds of one tuning run have in common."""

    grid: Grid
    metrics: list[Metric]
    share_ties: bool
    p: float
    metric_params: dict[str, Any] | None

    def score(
        self, encoders: Encoders, electorate: ShardedTargets, marks: Blocks, trial: ShardTrial
    ) -> Scores:
        """Each setting's score, in the order of `Grid.settings`."""
        grid = self.grid
        ks, places = np.unique(grid.n_neighbors, return_inverse=True)
        question = VoteSpec(ks.tolist(), grid.weights, self.share_ties)
        results = np.empty((2, *grid.shape))
        for scaling_at, scaling in enumerate(grid.scaling):
            for metric_at, (name, metric) in enumerate(zip(grid.metric, self.metrics, strict=True)):
                encoder = encoders.suiting(metric, scaling)
                params = metric_inputs.encoded_params(name, self.metric_params, encoder)
                reader = Reader(encoder, make_metric(name, self.p, params))
                index = ShardedIndex(encoders.rows, reader, "auto", marks)
                scores = np.array(trial.scores(index, electorate, question))
                results[:, metric_at, :, scaling_at] = scores[:, places]
        return Scores(*results.reshape(2, -1))


def warn_of_extreme_targets(electorate: ShardedTargets, marks: Blocks) -> None:
    if not electorate.classes:
        known = electorate, marks.positions()
        submit(marks.client, _warn_of_extreme_targets, *known, *marks.futures).result()


def _warn_of_extreme_targets(
    electorate: ShardedTargets, positions: Positions, *marks: Floats
) -> None:
    forward_warnings()
    (voters,) = electorate.voters(np.concatenate(marks))
    assert voters.targets is not None
    for output in voters.targets.T:
        with in_fold(positions, set()):
            warn_of_extremes(output, sample_weight=voters.sample_weight)


def _folds(
    cv: Any, electorate: ShardedTargets, groups: Any, random_state: Any, *marks: Floats
) -> list[Positions]:
    first_column = np.concatenate([block[:, 0] for block in marks])
    stratify = bool(electorate.classes) and not electorate.target_shape
    y = first_column.astype(np.int64) if electorate.classes else first_column
    weights = np.concatenate([block[:, -1] for block in marks]) if electorate.is_weighted else None
    folds = make_folds(cv, np.empty((len(y), 0)), y, groups, stratify, random_state, weights)
    return [np.sort(side) for fold in folds or () for side in fold]


def _training_sizes(positions: list[Positions]) -> list[int]:
    return [len(train) for train in positions[::2]]
