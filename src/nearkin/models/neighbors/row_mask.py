"""Checks `where`, the mask of the training rows that a search may return."""

from typing import Any

import numpy as np

from nearkin._typing import Array


def check_where(where: Any, n_rows: int) -> Array:
    """Return `where` as a boolean array of its own. A Series is read by position."""
    mask = np.array(where)
    if mask.dtype.kind in "iu":
        raise TypeError(
            "where must be a boolean mask, but holds integers. For row numbers, give "
            f"np.isin(np.arange({n_rows}), rows). For zeros and ones, give where != 0."
        )
    if mask.shape != (n_rows,):
        raise ValueError(
            f"where must have one entry for each of the {n_rows} training rows, but has shape "
            f"{mask.shape}. It selects training rows, and not queries."
        )
    is_bad = np.ma.getmaskarray(where) if np.ma.isMaskedArray(where) else np.zeros(n_rows, bool)
    if mask.dtype.kind == "O":
        is_bad = is_bad | [not isinstance(value, bool | np.bool_) for value in mask]
    elif mask.dtype.kind == "f" and np.isnan(mask).any():
        is_bad = is_bad | np.isnan(mask)
    elif mask.dtype.kind != "b":
        raise TypeError(
            f"where must be a boolean mask, but holds values of type {mask.dtype}. Give a "
            "comparison, such as prices > 0."
        )
    if is_bad.any():
        raise ValueError(
            f"where is missing, or neither True nor False, for training row {is_bad.argmax()}. "
            "Fill missing values with False to exclude those rows."
        )
    return mask.astype(bool, copy=False)


def check_enough_allowed(k: int, n_allowed: int, leave_one_out: bool) -> None:
    if k > n_allowed - leave_one_out:
        raise ValueError(
            f"n_neighbors = {k}, but where allows only {n_allowed} of the training rows"
            f"{', and a row is not its own neighbour' * leave_one_out}. "
            "Lower n_neighbors, or allow more rows."
        )
