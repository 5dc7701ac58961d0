"""Turns the columns that a fill is made from into coordinates, with no gaps left in them.

Each column gives one or more coordinates, with a total variance of 1. The rows that have a gap in
one column often have others. Such a gap takes its expected value given the rest of its row, as if
the coordinates were jointly normal. With P the inverse of their covariance, M the missing ones and
O the others, that is the solution of P[M, M] x[M] = -P[M, O] x[O]. The column to fill has no part
in P, so a known value cannot come back to its own row through a gap.
"""

from typing import NamedTuple

import numpy as np

from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Array, Floats, Positions

_MAX_CODES = 24  # coordinates for one column of categories
_MAX_DEVIATIONS = 12.0
_COVARIANCE_ROWS, _COVARIANCE_ROUNDS = 1000, 2
_MIN_SHRINKAGE = 0.01
_VALUES_PER_BLOCK = 1 << 20


class _Scale(NamedTuple):
    """The coordinate of a column of numbers."""

    center: float
    spread: float

    def apply(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = (values[:, None] - self.center) / self.spread
        return np.clip(scaled, -_MAX_DEVIATIONS, _MAX_DEVIATIONS)


class _Codes(NamedTuple):
    """The coordinates of a column of categories."""

    levels: Floats  # the categories that were seen, in order
    codes: Floats  # a row for each, and then one of NaN for any other

    def apply(self, values: Floats) -> Floats:
        at = self.levels.searchsorted(values)
        return self.codes[np.where(self.levels.take(at, mode="clip") == values, at, -1)]


def center_and_spread(values: Floats) -> tuple[float, float]:
    """Return the mean and the standard deviation, or 1 if that is 0, at any offset and size."""
    size = 2.0 ** (np.frexp(np.abs(values).max())[1] - 1)  # by which division is exact
    return size * float(np.mean(values / size)), size * float(np.std(values / size)) or 1.0


def _fit_codes(values: Floats, random: np.random.Generator) -> _Codes:
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= _MAX_CODES:
        codes = np.eye(len(levels))[:, : 1 if len(levels) == 2 else None]
    else:  # random directions keep any number of categories about equally far apart
        codes = random.standard_normal((len(levels), _MAX_CODES))
        codes /= np.linalg.norm(codes, axis=1, keepdims=True)
        codes[np.argsort(-counts, kind="stable")[:_MAX_CODES]] = np.eye(_MAX_CODES)
    shares = counts / len(values)
    codes = codes - shares @ codes
    codes /= np.sqrt(shares @ np.square(codes).sum(axis=1)) or 1.0
    return _Codes(levels, np.vstack([codes, np.full(codes.shape[1], np.nan)]))


class Coordinates:
    """The map from a table's rows to coordinates, fitted on rows that come in random order."""

    def __init__(self, values: Floats, is_category: Array, max_width: int) -> None:
        """The first columns are used, as many as give `max_width` coordinates."""
        random, widths = np.random.default_rng(0), list[int]()
        self._parts: list[_Scale | _Codes] = []
        for column, has_codes in zip(values.T, is_category, strict=True):
            known = column[~np.isnan(column)]
            part = _fit_codes(known, random) if has_codes else _Scale(*center_and_spread(known))
            self._parts.append(part)
            widths.append(part.apply(known[:1]).shape[1])
            if sum(widths) >= max_width:
                break
        self.sources: Positions = np.repeat(np.arange(len(widths)), widths)
        self.is_number = ~is_category[self.sources]
        self._precision = _fit_precision(self._encode(values[:_COVARIANCE_ROWS]))

    def apply(self, values: Floats) -> Floats:
        out = np.empty((len(values), len(self.sources)))
        for block in chunk_slices(len(values), _VALUES_PER_BLOCK // len(self.sources)):
            out[block] = _completed(self._encode(values[block]), self._precision)
        return out

    def _encode(self, values: Floats) -> Floats:
        return np.hstack([part.apply(values[:, at]) for at, part in enumerate(self._parts)])


def _fit_precision(points: Floats) -> Floats:
    """Return the inverse of the covariance, which is taken again once the gaps are filled by it."""
    shrinkage = _MIN_SHRINKAGE + points.shape[1] / (2 * len(points))

    def precision_of(complete: Floats) -> Floats:
        covariance = complete.T @ complete / len(complete)
        return np.linalg.inv(covariance + np.diag(shrinkage * (covariance.diagonal() + 0.01)))

    precision = precision_of(np.nan_to_num(points))
    for _ in range(_COVARIANCE_ROUNDS if np.isnan(points).any() else 0):
        precision = precision_of(_completed(points, precision))
    return precision


def _completed(points: Floats, precision: Floats) -> Floats:
    is_missing = np.isnan(points)
    out, counts = np.where(is_missing, 0, points), is_missing.sum(axis=1)
    # Rows with as many gaps have systems of one size, which are solved in one call.
    for count in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == count)
        for span in chunk_slices(len(alike), _VALUES_PER_BLOCK // count**2):
            checkpoint()
            rows = alike[span]
            gaps = np.nonzero(is_missing[rows])[1].reshape(-1, count)
            pulls = np.take_along_axis(out[rows] @ precision, gaps, axis=1)
            systems = precision.take(gaps[:, :, None] * len(precision) + gaps[:, None, :])
            out[rows[:, None], gaps] = np.linalg.solve(systems, -pulls[..., None])[..., 0]
    return out
