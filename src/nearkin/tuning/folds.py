"""Which rows train and which rows judge."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn import model_selection

from nearkin._base import Array, Positions
from nearkin.models.targets import refuse_gaps

# The folds used when groups are given without a `cv`.
_MOST_GROUP_FOLDS = 10


class Fold(NamedTuple):
    train: Positions
    test: Positions


def make_folds(
    cv: Any, X: Any, y: Array, groups: ArrayLike | None, stratify: bool, random_state: Any
) -> list[Fold] | None:
    """The folds that `cv` stands for, or None for leave-one-out."""
    if len(y) < 2:
        raise ValueError("Tuning needs at least 2 rows, but X has only 1 sample.")
    if groups is not None:
        groups = np.asarray(groups)
        n_groups = _count_groups(groups, len(y))
        if cv is None:
            cv = model_selection.GroupKFold(min(_MOST_GROUP_FOLDS, n_groups))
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


def _shuffled_splitter(stratify: bool, by_group: bool) -> Any:
    if by_group:
        return model_selection.StratifiedGroupKFold if stratify else model_selection.GroupKFold
    return model_selection.StratifiedKFold if stratify else model_selection.KFold


def _count_groups(groups: Array, n_rows: int) -> int:
    if groups.shape != (n_rows,):
        raise ValueError(
            f"groups has shape {groups.shape}, but X has {n_rows} rows. Give one for each row."
        )
    refuse_gaps("groups", groups)
    count = len(np.unique(groups))
    if count < 2:
        raise ValueError("groups holds one group only, so none is left to validate on.")
    return count
