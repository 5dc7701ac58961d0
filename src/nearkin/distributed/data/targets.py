"""The targets and sample weights of rows that are spread over a cluster.

They are *encoded* as a matrix of floats with a line for each row. It holds the position of the
row's class in each output, or its numeric targets, and then its sample weight if there are any.
"""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from distributed import Future
from sklearn.base import is_classifier

from nearkin._typing import Array, Floats, Positions
from nearkin.distributed.cluster import gather_map, submit
from nearkin.distributed.data.blocks import Blocks, RowIds, count_rows, errors_in_table_rows
from nearkin.distributed.worker_warnings import forward_warnings
from nearkin.models.common import validation_y
from nearkin.models.neighbors.voting.grouped import LeaveOneOutSums, row_blocks
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.preprocessing.extreme_warnings import in_fold, warn_of_extremes


@dataclass(frozen=True)
class _SubsetTargets(TrainingTargets):
    """The targets of a subset of the rows, with the class totals over all shards."""

    totals: Any = field(default=None, repr=False)

    @property
    def _class_sums(self) -> LeaveOneOutSums:
        return self.totals


@dataclass(frozen=True)
class TargetSummary:
    """What a vote needs to know of all training rows. It is small, and goes with every task."""

    # These hold no rows. There is one for each output of a classifier, and one for a regressor.
    outputs: list[_SubsetTargets]
    classes: list[Array]  # each output's labels; empty for regression
    target_shape: tuple[int, ...]  # of one row of y
    is_weighted: bool

    def decode(self, encoded: Floats, group_of: Positions | None = None) -> list[TrainingTargets]:
        """Return the encoded targets of some rows in the form that the voting code takes."""
        weights = encoded[:, -1].copy() if self.is_weighted else None
        values = encoded[:, : encoded.shape[1] - self.is_weighted]
        by_output: list[dict[str, Any]] = (
            [{"labels": codes.astype(np.int32)} for codes in values.T]
            if self.classes
            else [{"targets": np.ascontiguousarray(values)}]
        )
        return [
            replace(output, n_rows=len(encoded), sample_weight=weights, group_of=group_of, **arrays)
            for output, arrays in zip(self.outputs, by_output, strict=True)
        ]

    def decode_labels(self, codes: list[Array]) -> Array:
        """Return labels in the shape of y, from each output's positions among its classes."""
        columns = [labels[at] for labels, at in zip(self.classes, codes, strict=True)]
        return np.column_stack(columns) if self.target_shape else columns[0]

    def constant_prediction(self) -> Any:
        """Return the commonest class or the mean of the first output, by sample weight."""
        totals = self.outputs[0].totals.of(np.arange(self.outputs[0].n_classes))
        if self.classes:
            return self.classes[0][totals[:, 0].argmax()]
        return totals[0, 1] / totals[0, 0]


@dataclass(frozen=True)
class ShardedTargets:
    """The encoded targets of some rows, in blocks like those of the rows, and their summary."""

    summary: TargetSummary
    encoded: Blocks

    @classmethod
    def with_totals(cls, summary: TargetSummary, encoded: Blocks) -> "ShardedTargets":
        """Return these targets, under a `summary` whose totals are replaced with their own."""
        so_far: Any = replace(
            summary, outputs=[replace(output, totals=None) for output in summary.outputs]
        )
        # The totals pass from block to block, so that they are rounded as on one machine.
        for block in encoded.futures:
            so_far = submit(encoded.client, _add_to_totals, so_far, block)
        return cls(so_far.result(), encoded)

    def take(self, positions: Future) -> "ShardedTargets":
        """Return the targets of a model that is trained on the rows at these positions alone."""
        return self.with_totals(self.summary, self.encoded.take(positions))

    def sample_weight(self) -> Future | None:
        """Return a future of the weights of all rows, or None if there are no weights."""
        if not self.summary.is_weighted:
            return None
        return submit(self.encoded.client, _last_column, *self.encoded.futures)

    def warn_of_extremes(self, sentinels_only: bool = False) -> None:
        """Warn of a regression's extreme targets, or only of codes for a missing value."""
        if not self.summary.classes:
            arguments = self.summary, sentinels_only, self.encoded.all_row_ids()
            submit(
                self.encoded.client, _warn_of_extremes, *arguments, *self.encoded.futures
            ).result()


def scatter_targets(model: Any, rows: Blocks, y: Any, sample_weight: Any = None) -> ShardedTargets:
    """Check and encode the targets for `model` on the workers, in blocks like those of `rows`."""
    if not hasattr(y, "shape") and not isinstance(y, Blocks):
        y = validation_y.check_targets(y, rows.n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.broadcast_to(np.asarray(sample_weight), rows.n_rows)
    client, count = rows.client, len(rows.futures)
    weights = None if sample_weight is None else rows.align("sample_weight", sample_weight)
    read = rows.align("y", y).map(
        _read_block,
        weights.futures if weights else [None] * count,
        rows.row_ids,
        is_classification=is_classifier(model),
    )
    summaries = gather_map(client, _BlockTargets.summary, read)
    shape, outputs = summaries[0].shape, [_SubsetTargets(0)]
    classes: list[Array] = []
    if is_classifier(model):
        seen = np.concatenate([summary.classes for summary in summaries])
        shape = validation_y.flatten_single_output(seen.reshape(-1, *shape)).shape[1:]
        classes, templates = validation_y.class_targets(seen, None, model.class_weight)
        outputs = [
            _SubsetTargets(
                0,
                n_classes=each.n_classes,
                class_weight=each.class_weight,
                is_balanced=each.is_balanced,
            )
            for each in templates
        ]

    max_weight = max(summary.max_weight for summary in summaries)
    validation_y.check_sample_weight([max_weight], 1)
    factors = [
        float(output.class_weight.max()) for output in outputs if output.class_weight is not None
    ]
    max_value = max([1.0, *factors, *(summary.max_value for summary in summaries)])
    if max_value * max_weight * rows.n_rows == np.inf:
        raise ValueError(
            "y, sample_weight or class_weight holds values too large to add up. Divide it by a "
            "constant."
        )
    encoded = rows.with_futures(
        [submit(client, _BlockTargets.encode, each, classes) for each in read]
    )
    overall = TargetSummary(outputs, classes, shape, weights is not None)
    targets = ShardedTargets.with_totals(overall, encoded)
    for output in targets.summary.outputs:
        validation_y.check_weight_is_left(output)
    return targets


@dataclass(frozen=True)
class _BlockSummary:
    """What the client needs to know of one block's targets, to find the classes and check sums."""

    shape: tuple[int, ...]  # of one row's target
    classes: Array  # (rows, outputs): each output's classes, repeated to fill its column
    max_value: float
    max_weight: float


@dataclass(frozen=True)
class _BlockTargets:
    """A block's checked targets, with classes as positions among the block's own."""

    values: Floats  # (n, outputs)
    weights: Floats | None
    classes: list[Array]
    meta: Array  # empty, with the dtype and the row shape of the user's y

    def __sizeof__(self) -> int:
        return self.values.nbytes

    def summary(self) -> _BlockSummary:
        seen = np.empty(
            (max(map(len, self.classes), default=0), len(self.classes)), self.meta.dtype
        )
        for column, classes in zip(seen.T, self.classes, strict=True):
            column[:] = np.resize(classes, len(seen))
        max_value = 1.0 if self.classes else float(np.abs(self.values).max())
        max_weight = 1.0 if self.weights is None else float(self.weights.max())
        return _BlockSummary(self.meta.shape[1:], seen, max_value, max_weight)

    def encode(self, all_classes: list[Array]) -> Floats:
        """Return the encoded targets, with classes as positions among those of all blocks."""
        columns = list(self.values.T)
        for at, (own, whole) in enumerate(zip(self.classes, all_classes, strict=True)):
            columns[at] = np.searchsorted(whole, own)[columns[at].astype(np.intp)]
        weights = [] if self.weights is None else [self.weights]
        return np.column_stack([*columns, *weights]).astype(np.float64, copy=False)


def _read_block(
    y: Any, sample_weight: Any, row_ids: RowIds, is_classification: bool
) -> _BlockTargets:
    with errors_in_table_rows(row_ids):
        given = validation_y.check_targets(y, count_rows(y))
        # Rows in other blocks may have a weight above 0.
        weights = validation_y.check_sample_weight(sample_weight, len(given), may_all_be_zero=True)
        if not is_classification:
            numbers = validation_y.regression_targets(given, None).targets
            assert numbers is not None
            return _BlockTargets(numbers, weights, [], given[:0].copy())
        classes, targets = validation_y.class_targets(given, None, None)
    codes = np.array([each.labels for each in targets], np.float64).T
    return _BlockTargets(codes, weights, classes, given[:0].copy())


def _add_to_totals(summary: TargetSummary, encoded: Floats) -> TargetSummary:
    outputs = []
    for output, targets in zip(summary.outputs, summary.decode(encoded), strict=True):
        totals = copy.deepcopy(output.totals) or LeaveOneOutSums(targets.n_classes, targets.width)
        for rows in row_blocks(len(encoded), targets.width):
            totals.add(targets.labels_of(rows), targets.amounts_of(rows))
        outputs.append(replace(output, totals=totals))
    return replace(summary, outputs=outputs)


def _last_column(*blocks: Floats) -> Floats:
    return np.concatenate([block[:, -1] for block in blocks])


def _warn_of_extremes(
    summary: TargetSummary, sentinels_only: bool, row_ids: Positions, *encoded: Floats
) -> None:
    forward_warnings()
    (rows,) = summary.decode(np.concatenate(encoded))
    assert rows.targets is not None
    for output in rows.targets.T:
        with in_fold(row_ids, set()):
            warn_of_extremes(
                output, sample_weight=rows.sample_weight, sentinels_only=sentinels_only
            )
