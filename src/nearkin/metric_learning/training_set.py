"""Checks the input of a fit, and turns any kind of target into columns of numbers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.cleaning import clean_training_table, find_fill_targets
from nearkin.metric_learning.target_transform import TargetTransform, candidate_transforms
from nearkin.metric_learning.text.terms import TermCounts
from nearkin.model_selection.folds import group_codes
from nearkin.models.common import validation_y
from nearkin.preprocessing import Table
from nearkin.preprocessing.text_columns import find_text_columns
from nearkin.preprocessing.value_ranges import ValueRanges

_MAX_ONE_HOT_VALUES = 100_000_000  # rows x classes


class TrainingSet(NamedTuple):
    """Rows to learn from, all with a weight above 0."""

    table: Table
    y: Array  # (n,): the labels or numbers, in the user's terms
    targets: Floats  # a column for each class, one-hot; or for each candidate target transform
    is_classification: bool
    weights: Floats
    groups: Positions | None  # numbered from 0
    texts: Mapping[int, TermCounts] = {}  # by column of free text: the terms of all its labels

    @property
    def class_indices(self) -> Positions:
        """Each row's class, as a position among the classes."""
        return self.targets.argmax(axis=1)

    @property
    def has_several_groups(self) -> bool:
        return self.groups is not None and bool(np.ptp(self.groups))

    def take(self, rows: Positions) -> "TrainingSet":
        """Return some of the rows."""
        groups = None if self.groups is None else self.groups[rows]
        table, y, weights = self.table.take(rows), self.y[rows], self.weights[rows]
        return self._replace(
            table=table, y=y, targets=self.targets[rows], weights=weights, groups=groups
        )

    def with_transform(self, index: int) -> "TrainingSet":
        """Return the rows with only one transform of a numeric target. Classes stay as they are."""
        return self if self.is_classification else self._replace(targets=self.targets[:, [index]])

    def for_metric_learning(self) -> "TrainingSet":
        """Return the rows with the least skewed transform, since a long tail would sway weights."""
        return self.with_transform(0)


class FitInput(NamedTuple):
    """The checked input of a fit."""

    training: TrainingSet  # without the rows whose weight is 0 or whose target is a fill value
    positions: Positions  # of the training rows, among all that were given
    classes: Array | None
    target_transforms: list[TargetTransform]  # one for each column of targets; empty for classes
    ranges: ValueRanges
    given_y: Array  # of all the rows that were given
    given_groups: Positions | None


def check_fit_input(
    table: Table,
    y: Any,
    sample_weight: Any,
    groups: Any,
    is_classification: bool,
    class_weight: Any = None,
    text: Any = (),
    *,
    is_plain: bool = False,
) -> FitInput:
    """Check and clean the arguments of `fit`.

    The class weights become part of the rows' weights, which are scaled to a mean of 1. `text`
    says which columns are free text, as in `find_text_columns`.
    """
    n_rows = len(table)
    if n_rows < 2:
        raise ValueError("Learning needs at least 2 rows, but X has only 1 sample.")
    y = validation_y.flatten_single_output(validation_y.check_targets(y, n_rows))
    if y.ndim > 1:
        raise ValueError(f"y has {y.shape[1]} columns. Fit a model for each, on y of shape (n,).")
    sample_weight = validation_y.check_sample_weight(sample_weight, n_rows)
    weights = np.ones(n_rows) if sample_weight is None else sample_weight / sample_weight.max()

    classes, transforms = None, []
    if is_classification:
        (classes,), (encoded,) = validation_y.class_targets(y, sample_weight, class_weight)
        if n_rows * len(classes) > _MAX_ONE_HOT_VALUES:
            raise ValueError(
                f"{n_rows:,} rows x {len(classes):,} classes is over the limit of "
                f"{_MAX_ONE_HOT_VALUES:,}. Use KNeighborsClassifierCV, or a regressor if y is a "
                "numeric quantity."
            )
        assert encoded.labels is not None
        weights *= validation_y.class_multipliers(encoded)[encoded.labels]
        kept = np.flatnonzero(weights)
        targets = np.equal.outer(encoded.labels[kept], np.arange(len(classes))).astype(np.float64)
    else:
        y = np.ravel(validation_y.regression_targets(y, sample_weight).targets)  # type: ignore[arg-type]
        weights[find_fill_targets(y, weights)] = 0
        kept = np.flatnonzero(weights)
        transforms = candidate_transforms(y[kept])
        targets = np.column_stack([transform.apply(y[kept]) for transform in transforms])
    table, ranges = clean_training_table(table, weights, has_places=not is_plain)
    if len(kept) < n_rows:
        table, weights = table.take(kept), weights[kept]
    given_groups = None if groups is None else group_codes(groups, n_rows)
    groups = None if given_groups is None else np.unique(given_groups[kept], return_inverse=True)[1]
    weights = weights / weights.mean()
    texts = {j: TermCounts.of(table.labels[j].texts) for j in find_text_columns(table, text)}
    training = TrainingSet(table, y[kept], targets, is_classification, weights, groups, texts)
    return FitInput(training, kept, classes, transforms, ranges, y, given_groups)
