"""The rows to learn from, with every kind of target as columns of numbers."""

from typing import Any, NamedTuple

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.cleaning import clean_table, mark_filled_targets
from nearkin.metric_learning.target_transform import Scale, candidate_scales
from nearkin.model_selection.folds import group_codes
from nearkin.models.common import validation_y
from nearkin.preprocessing import Table
from nearkin.preprocessing.value_ranges import Ranges

_MAX_INTEGER_CLASSES = 12
_MAX_MARKS = 100_000_000  # rows x classes


class Examples(NamedTuple):
    table: Table
    targets: Floats  # a column for each class, one-hot; or for each scale of a number
    is_classification: bool
    weights: Floats
    groups: Positions | None

    def take(self, rows: Positions) -> "Examples":
        groups = None if self.groups is None else self.groups[rows]
        table, weights = self.table.take(rows), self.weights[rows]
        return Examples(table, self.targets[rows], self.is_classification, weights, groups)

    def on_scale(self, scale: int) -> "Examples":
        return self if self.is_classification else self._replace(targets=self.targets[:, [scale]])

    def teaching(self) -> "Examples":
        """For learning weights, which a long tail would sway: on the least skewed scale."""
        return self.on_scale(0)


class Reading(NamedTuple):
    """The rows that count: those with a weight above 0 and a target that is no fill value."""

    examples: Examples
    y: Array  # (n,), checked
    classes: Array | None
    scales: list[Scale]
    positions: Positions  # of these rows among all that were given
    given_y: Array  # of all that were given
    given_groups: Positions | None
    ranges: Ranges


def reads_as_classes(y: Any, n_rows: int) -> bool:
    values = validation_y.check_targets(y, n_rows)
    if values.dtype == object:
        values = np.array(values.tolist())
    if values.dtype.kind in "iu":
        return len(np.unique(values)) <= _MAX_INTEGER_CLASSES
    return values.dtype.kind != "f"


def read_examples(
    table: Table,
    y: Any,
    sample_weight: Any,
    groups: Any,
    is_classification: bool,
    class_weight: Any = None,
) -> Reading:
    """Class weights become part of the rows' weights, whose mean is 1."""
    count = len(table)
    if count < 2:
        raise ValueError("Learning needs at least 2 rows, but X has only 1 sample.")
    y = validation_y.flatten_single_output(validation_y.check_targets(y, count))
    if y.ndim > 1:
        raise ValueError(f"y has {y.shape[1]} columns. Fit a model for each, on y of shape (n,).")
    given = validation_y.check_sample_weight(sample_weight, count)
    weights = np.ones(count) if given is None else given / given.max()

    classes, scales = None, []
    if is_classification:
        (classes,), (voters,) = validation_y.class_targets(y, given, class_weight)
        if count * len(classes) > _MAX_MARKS:
            raise ValueError(
                f"{count:,} rows x {len(classes):,} classes is over the limit of {_MAX_MARKS:,}. "
                "Use KNeighborsClassifierCV, or a regressor if y holds amounts."
            )
        assert voters.labels is not None
        weights *= validation_y.class_multipliers(voters)[voters.labels]
        kept = np.flatnonzero(weights)
        columns = np.equal.outer(voters.labels[kept], np.arange(len(classes))).astype(np.float64)
    else:
        y = np.ravel(validation_y.regression_targets(y, given).targets)  # type: ignore[arg-type]
        weights[mark_filled_targets(y, weights)] = 0
        kept = np.flatnonzero(weights)
        scales = candidate_scales(y[kept])
        columns = np.column_stack([scale.scores(y[kept]) for scale in scales])
    table, ranges = clean_table(table, weights)
    if len(kept) < count:
        table, weights = table.take(kept), weights[kept]
    all_codes = None if groups is None else group_codes(groups, count)
    codes = None if all_codes is None else np.unique(all_codes[kept], return_inverse=True)[1]
    examples = Examples(table, columns, is_classification, weights / weights.mean(), codes)
    return Reading(examples, y[kept], classes, scales, kept, y, all_codes, ranges)
