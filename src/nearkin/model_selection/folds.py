"""Splits rows into the training and test sets of cross-validation."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn import model_selection

from nearkin._typing import Array, Floats, Positions
from nearkin.models.common.validation_y import check_no_missing

# The most folds that are made when groups are given without a `cv`.
_MAX_GROUP_FOLDS = 10


class Fold(NamedTuple):
    """The positions of the training rows and of the test rows in one split."""

    train: Positions
    test: Positions


def make_folds(
    cv: Any,
    X: Any,
    y: Array,
    groups: ArrayLike | None,
    stratify: bool,
    random_state: Any,
    sample_weight: Floats | None = None,
) -> list[Fold] | None:
    """Return the folds that `cv` stands for, or None for leave-one-out.

    Unless the user gives a splitter, only rows with a weight above 0 are divided among the test
    sets. The others never vote, so they join the training rows of every fold.
    """
    if len(y) < 2:
        raise ValueError("Tuning needs at least 2 rows, but X has only 1 sample.")
    splits_here = isinstance(cv, Integral) or (cv is None and groups is not None)
    if splits_here and sample_weight is not None and not sample_weight.all():
        kept = np.flatnonzero(sample_weight)
        groups = None if groups is None else group_codes(groups, len(y))[kept]
        kept_folds = make_folds(cv, kept, y[kept], groups, stratify, random_state) or []
        return [
            Fold(np.delete(np.arange(len(y)), kept[test]), kept[test]) for _, test in kept_folds
        ]
    if groups is not None:
        groups = np.asarray(groups)
        n_groups = int(group_codes(groups, len(y)).max()) + 1
        if cv is None:
            cv = model_selection.GroupKFold(min(_MAX_GROUP_FOLDS, n_groups))
        elif isinstance(cv, model_selection.LeaveOneOut):
            raise ValueError(
                "cv=LeaveOneOut() would predict a row from the rest of its group. Give cv a "
                "number of folds or a splitter for groups, or leave groups out."
            )
    if cv is None or isinstance(cv, model_selection.LeaveOneOut):
        return None
    if isinstance(cv, Integral):
        splitter = _shuffled_splitter(stratify, groups is not None)
        cv = splitter(int(cv), shuffle=True, random_state=random_state)

    positions = np.arange(len(y))
    splits = model_selection.check_cv(cv).split(X, y, groups)
    folds = [Fold(positions[train], positions[test]) for train, test in splits]
    if not folds or not all(len(rows) for fold in folds for rows in fold):
        raise ValueError("cv must give at least one split, each with rows to train and to test on.")
    return folds


def held_out_rows(folds: list[Fold]) -> Positions:
    """Return the test rows of all folds, one fold after another."""
    return np.concatenate([fold.test for fold in folds])


def check_disjoint_folds(folds: list[Fold]) -> None:
    """Raise an error if a fold has a row in both its training set and its test set."""
    for number, (train, test) in enumerate(folds):
        if len(shared := np.intersect1d(train, test)):
            raise ValueError(
                f"Split {number} of cv both trains and tests on row {shared[0]}, which is "
                "leakage and would make the error look too low. Keep the two apart."
            )


def check_test_weights(test_weights: Floats | None) -> None:
    """Raise an error if all the test rows of a fold have a weight of zero."""
    if test_weights is not None and not test_weights.any():
        raise ValueError(
            "sample_weight is zero for all the test rows of a fold, so it has no score. "
            "Drop the rows of weight 0, or use fewer folds."
        )


def shuffled_folds(
    n_rows: int, count: int, labels: Array | None, groups: Positions | None, seed: int
) -> Iterator[Fold]:
    """Yield up to `count` shuffled folds, which keep `groups` whole or else stratify by `labels`.

    Unlike scikit-learn's splitters, it accepts rare classes, and fewer rows or groups than folds.
    """
    if count < 2:
        raise ValueError(f"cv must be 2 folds or more, not {count}.")
    rng = np.random.default_rng(seed)
    if groups is None:
        order = rng.permutation(n_rows)
        if labels is not None:
            order = order[np.argsort(labels[order], kind="stable")]
        fold_of = np.argsort(order) % count
    else:
        order = rng.permutation(groups.max() + 1)
        order = order[np.argsort(-np.bincount(groups)[order], kind="stable")]
        fold_of = (np.argsort(order) % count)[groups]
    for fold in np.unique(fold_of):
        yield Fold(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold))


def _shuffled_splitter(stratify: bool, by_group: bool) -> Any:
    if by_group:
        return model_selection.StratifiedGroupKFold if stratify else model_selection.GroupKFold
    return model_selection.StratifiedKFold if stratify else model_selection.KFold


def group_codes(groups: ArrayLike, n_rows: int) -> Positions:
    """Check `groups`, and return each row's group as a number from 0 up."""
    groups = np.asarray(groups)
    if groups.shape != (n_rows,):
        raise ValueError(
            f"groups has shape {groups.shape}, but X has {n_rows} rows. Give one for each row."
        )
    check_no_missing("groups", groups)
    codes = np.unique(groups, return_inverse=True)[1]
    if not codes.any():
        raise ValueError("groups holds one group only, so none is left to validate on.")
    return codes
