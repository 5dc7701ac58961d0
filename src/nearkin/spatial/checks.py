"""Checks the arguments of the kd-trees' methods."""

import math
import numbers
from typing import Any

import numpy as np

from nearkin._jit.threads import thread_count
from nearkin._typing import Floats, Positions
from nearkin.search.validation import MAX_ROWS, MAX_VALUE

_FEW_VALUES = 1 << 12  # for which one call of NumPy, in place of two, counts


def _real(values: Any, name: str) -> Floats:
    if hasattr(values, "_mask") and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Drop them, or fill them in.")
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must be real: a kd-tree cannot take complex data.")
    return array.astype(np.float64, order="C", copy=False)


def _check_finite(values: Floats, name: str) -> None:
    if values.size <= _FEW_VALUES and math.isfinite(np.vdot(values, values)):
        return
    if not -MAX_VALUE <= values.min(initial=0) <= values.max(initial=0) <= MAX_VALUE:
        at = np.argwhere(~(np.abs(values) <= MAX_VALUE))[0].tolist()
        raise ValueError(
            f"{name} must be finite, and at most {MAX_VALUE:g} in size, but {name}{at} is "
            f"{values[tuple(at)]}."
        )


def checked_data(data: Any) -> Floats:
    rows = _real(data, "data")
    if rows.ndim != 2 or rows.shape[1] == 0 or len(rows) > MAX_ROWS:
        raise ValueError(
            f"data must be of shape (n, m), with n points (up to {MAX_ROWS:,}) of m coordinates "
            f"(at least 1), not {rows.shape}."
        )
    _check_finite(rows, "data")
    return rows


def checked_boxsize(boxsize: Any, rows: Floats) -> Floats:
    """The length of each axis. The rows must lie in the box."""
    sizes = _real(boxsize, "boxsize")
    if sizes.shape not in ((), (1,), rows.shape[1:]) or not np.all(sizes >= 0):
        raise ValueError(
            f"boxsize must be one length, or one for each of the {rows.shape[1]} axes, with 0 for "
            f"an open axis, not {boxsize!r}."
        )
    sizes = np.full(rows.shape[1], sizes)
    for axis in np.flatnonzero((sizes > 0) & (sizes < math.inf)):
        values = rows[:, axis]
        if (is_outside := (values < 0) | (values >= sizes[axis])).any():
            row = is_outside.argmax()
            raise ValueError(
                f"data[{row}, {axis}] is {values[row]}, outside the periodic box, which is from 0 "
                f"to below {sizes[axis]}. Wrap the data into it."
            )
    return sizes


def checked_queries(x: Any, n_columns: int) -> tuple[Floats, tuple[int, ...]]:
    """The queries as a table, and the shape that they came in, without its last axis."""
    queries = _real(x, "x")
    if (queries.shape[-1] if queries.ndim else 1) != n_columns:
        raise ValueError(
            f"x must consist of vectors of length {n_columns}, but has the shape {queries.shape}."
        )
    _check_finite(queries, "x")
    return queries.reshape(-1, n_columns), queries.shape[:-1]


def checked_ranks(k: Any) -> int | Positions:
    if type(k) is int and 1 <= k <= MAX_ROWS:
        return k
    ranks = np.asarray(k)
    if (
        ranks.dtype.kind not in "iuf"
        or ranks.ndim > 1
        or ranks.size == 0
        or not np.all((ranks >= 1) & (ranks <= MAX_ROWS) & (ranks == np.floor(ranks)))
    ):
        raise ValueError(f"k must be an integer or a sequence of integers, from 1 up, not {k!r}.")
    return ranks.astype(np.int64) if ranks.ndim else int(ranks)


def _radii(radii: Any, name: str) -> Floats:
    array = _real(radii, name)
    if np.isnan(array).any():
        raise ValueError(f"{name} must not be NaN or None. Use np.inf for no limit.")
    return array


def checked_radius(radius: Any, name: str) -> float:
    if isinstance(radius, (float, int)) and not math.isnan(radius):
        return float(radius)
    array = _radii(radius, name)
    if array.size != 1:
        raise ValueError(f"{name} must be one number, not an array of shape {array.shape}.")
    return array.item()


def radius_of_each(r: Any, shape: tuple[int, ...]) -> Floats:
    """One radius for each query, where the queries came in this shape."""
    radii = _radii(r, "r")
    try:
        return np.full(shape, radii).ravel()
    except ValueError:
        raise ValueError(
            f"r must be one number, or broadcast to the queries' shape {shape}, but has the shape "
            f"{radii.shape}."
        ) from None


def checked_edges(r: Any, cumulative: bool) -> Floats:
    """The radii for which pairs are counted."""
    radii = _radii(r, "r")
    if radii.ndim > 1:
        raise ValueError(f"r must be one number or a 1-D array, not of shape {radii.shape}.")
    if not cumulative and radii.ndim and np.any(radii[1:] < radii[:-1]):
        raise ValueError("With cumulative=False, r holds the edges of bins, and must not decrease.")
    return radii


def check_p_and_eps(p: Any, eps: Any = 0.0) -> None:
    if p is None or not p >= 1:
        raise ValueError(f"p must be from 1 to infinity, not {p!r}.")
    if eps is None or not eps >= 0:
        raise ValueError(f"eps must be 0 or more, not {eps!r}.")


def threads_of(workers: Any) -> int:
    if workers is None or workers == 1:
        return 1
    if not isinstance(workers, numbers.Integral) or not (workers == -1 or int(workers) > 0):
        raise ValueError(f"workers must be -1, for all cores, or at least 1, not {workers!r}.")
    return thread_count(int(workers))


def weights_of_pairs(
    weights: Any, n_rows: int, n_others: int, is_one_tree: bool
) -> tuple[Floats, Floats] | None:
    """The weights of both trees' points, or None if there are none."""
    if not isinstance(weights, tuple):
        if weights is not None and not is_one_tree:
            raise ValueError("For two trees, weights must be a tuple with the weights of each.")
        weights = weights, weights
    if len(weights) != 2:
        raise ValueError(f"A tuple of weights must have 2 items, one a tree, not {len(weights)}.")
    if weights[0] is None and weights[1] is None:
        return None
    return _weights(weights[0], n_rows), _weights(weights[1], n_others)


def _weights(weights: Any, n_rows: int) -> Floats:
    if weights is None:
        return np.ones(n_rows)
    array = _real(weights, "weights")
    if array.shape != (n_rows,):
        raise ValueError(
            f"weights must have one number for each of its tree's {n_rows} points, not the shape "
            f"{array.shape}."
        )
    _check_finite(array, "weights")
    return array


def check_output_type(output_type: Any, *allowed: str) -> None:
    if output_type not in allowed:
        raise ValueError(f"output_type must be one of {allowed}, not {output_type!r}.")
