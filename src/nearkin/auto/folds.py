"""Chooses the cross-validation folds of an automatic model, from its argument `cv`."""

from numbers import Integral
from typing import Any

import numpy as np

from nearkin._typing import Positions
from nearkin.metric_learning.training_set import FitInput
from nearkin.model_selection.folds import (
    Fold,
    check_disjoint_folds,
    held_out_rows,
    make_folds,
    shuffled_folds,
)

_DEFAULT_N_FOLDS = 5
_ENOUGH_HELD_OUT_ROWS, _MAX_ROWS_PER_FOLD = 1500, 10_000
_MAX_ROWS_FOR_ALL_FOLDS = 2500
_ENOUGH_EFFECTIVE_GROUPS = 20  # by Kish's effective sample size of the groups' shares


def validation_folds(cv: Any, X: Any, checked: FitInput, seed: int) -> list[Fold]:
    """Return the folds, as positions among the training rows."""
    training, n_rows = checked.training, len(checked.positions)
    if n_rows < 2 or (training.groups is not None and not training.has_several_groups):
        raise ValueError(
            f"sample_weight is zero for all but one {'row' if n_rows < 2 else 'group'}, "
            "so none is left to validate on."
        )
    labels = training.class_indices if training.is_classification else None
    if isinstance(cv, Integral):
        return list(shuffled_folds(n_rows, int(cv), labels, training.groups, seed))
    if cv is not None:
        return _folds_from_splitter(cv, X, checked, seed)
    folds, n_folds = [], max(_DEFAULT_N_FOLDS, n_rows // _MAX_ROWS_PER_FOLD)
    for fold in shuffled_folds(n_rows, n_folds, labels, training.groups, seed):
        folds.append(fold)
        if n_rows > _MAX_ROWS_FOR_ALL_FOLDS and _hold_out_enough(folds, training.groups):
            break
    return folds


def _folds_from_splitter(cv: Any, X: Any, checked: FitInput, seed: int) -> list[Fold]:
    """Split all the rows of X, as the user's splitter expects, and then drop the unused ones."""
    is_classification = checked.training.is_classification
    given = make_folds(cv, X, checked.given_y, checked.given_groups, is_classification, seed)
    if given is None:
        raise ValueError(
            "cv=LeaveOneOut() would refit everything for each row. Give a number of folds."
        )
    check_disjoint_folds(given)
    position_of = np.full(len(checked.given_y), -1)
    position_of[checked.positions] = np.arange(len(checked.positions))
    folds = [Fold(*(position_of[side][position_of[side] >= 0] for side in fold)) for fold in given]
    if not (folds := [fold for fold in folds if len(fold.train) and len(fold.test)]):
        raise ValueError(
            "sample_weight is zero for all the training rows or all the held-out rows of each "
            "fold. Use other folds."
        )
    return folds


def _hold_out_enough(folds: list[Fold], groups: Positions | None) -> bool:
    """Return whether these folds hold out enough rows and groups to skip the rest."""
    rows = held_out_rows(folds)
    if len(rows) < _ENOUGH_HELD_OUT_ROWS:
        return False
    if groups is None or len(folds) >= _DEFAULT_N_FOLDS:
        return True
    # However many rows it has, a group is only one observation of the error on a new group.
    shares = np.bincount(groups[rows]) / len(rows)
    return bool(1 / (shares @ shares) >= _ENOUGH_EFFECTIVE_GROUPS)
