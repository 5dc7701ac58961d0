"""Column scaling that stays accurate at any offset and magnitude.

A value becomes ``(value * factor - center) / spread``. The factor is 1 for an ordinary column. For
one near the ends of float64 it is a power of two, which is exact and keeps sums and squares in
range. For a constant column it is 0: such a column distinguishes no training rows, and would only
swamp the other columns when a query differs in it.
"""

from dataclasses import dataclass

import numpy as np

from nearkin._typing import Array, Floats

SCALINGS = ("standard", "minmax", "robust", "none")

# A column whose range is below this share of its magnitude differs by rounding alone.
_ROUNDING = 8 * np.finfo(np.float64).eps
_SAFE_EXPONENT = 300
_CELLS_IN_CACHE = 1 << 16
# The fields of a `Scaler` for a constant or empty column, which is sent to 0.
_IGNORED = np.array([[0.0], [0.0], [1.0], [0.0]])


@dataclass(frozen=True, eq=False)
class Scaler:
    """The fitted scales of a matrix. Each array has one entry for each column."""

    factor: Floats
    center: Floats
    spread: Floats
    imputed: Floats  # scaled: the mean, or under robust scaling the median

    def apply(self, values: Floats) -> Floats:
        """Return a scaled, C-contiguous copy. NaN stays NaN, and an overflow gives infinity."""
        with np.errstate(over="ignore"):
            if (self.factor == 1).all():
                scaled = np.subtract(values, self.center, order="C")
            else:
                scaled = np.multiply(values, self.factor, order="C")
                scaled -= self.center
            scaled /= self.spread
        return scaled


def check_scaling(scaling: object) -> str:
    """Check the name of a scaling and return it, with None as "none"."""
    if scaling is None:
        return "none"
    if not isinstance(scaling, str) or scaling not in SCALINGS:
        raise ValueError(f"scaling must be 'standard', 'minmax', 'robust' or None, not {scaling!r}")
    return scaling


def fit_scaler(values: Floats, scaling: str | None) -> Scaler:
    """Fit the scales of a matrix of finite numbers, leaving out NaN."""
    scaling = check_scaling(scaling)
    n_rows, n_columns = values.shape
    fields = np.empty((4, n_columns))
    # Copying a few columns at a time bounds memory, and fixes the order of sums for any layout.
    step = max(8, _CELLS_IN_CACHE // n_rows)
    for start in range(0, n_columns, step):
        columns = np.array(values[:, start : start + step].T, dtype=np.float64, order="C")
        is_missing = np.isnan(columns)
        has_missing = is_missing.any(axis=1)
        block = fields[:, start : start + step]
        complete = columns[~has_missing] if has_missing.any() else columns
        block[:, ~has_missing] = _fit_columns(complete, scaling)
        for column in np.flatnonzero(has_missing):
            present = columns[column][~is_missing[column]]
            block[:, [column]] = _fit_columns(present[None], scaling) if len(present) else _IGNORED
    return Scaler(*fields)


def _fit_columns(columns: Floats, scaling: str) -> Floats:
    """Return the four fields of a `Scaler`. Each row of `columns` is a column without NaN.

    `columns` is overwritten.
    """
    low, high = columns.min(axis=1), columns.max(axis=1)
    exponent = np.frexp(np.maximum(-low, high))[1]
    factor = np.ones_like(low)
    extreme = np.abs(exponent) > _SAFE_EXPONENT
    if extreme.any():
        factor[extreme] = np.ldexp(1.0, -np.clip(exponent[extreme], -1000, 1000))
        columns *= factor[:, None]
        low, high = low * factor, high * factor

    if scaling == "robust":
        center, spread = _median_and_spread(columns, low)
        imputed = center
    else:
        imputed = _subtract_mean(columns, low)
        if scaling == "none":
            ones = np.ones_like(low)
            return np.array([ones, np.zeros_like(low), ones, imputed / factor])
        center, spread = (low, high - low) if scaling == "minmax" else (imputed, _std(columns))

    constant = _is_constant(low, high)
    spread[constant] = 1
    return np.where(constant, _IGNORED, [factor, center, spread, (imputed - center) / spread])


def _is_constant(low: Floats, high: Floats) -> Array:
    return high - low <= _ROUNDING * np.maximum(-low, high)


def _subtract_mean(columns: Floats, low: Floats) -> Floats:
    """Centre the columns in place and return their means. A large offset is taken out first."""
    columns -= low[:, None]
    above_low = columns.mean(axis=1)
    columns -= above_low[:, None]
    return low + above_low


def _std(centered: Floats) -> Floats:
    """Return standard deviations with divisor N - 1. Overwrites its argument."""
    squares = np.square(centered, out=centered).sum(axis=1)
    return np.sqrt(squares / max(centered.shape[1] - 1, 1))


def _median_and_spread(columns: Floats, low: Floats) -> tuple[Floats, Floats]:
    """Return medians and interquartile ranges, or the standard deviation where a range is 0."""
    columns.sort(axis=1)  # vectorised, and so faster than selecting three ranks
    ranks = np.array([0.25, 0.5, 0.75]) * (columns.shape[1] - 1)
    below, above = columns[:, np.floor(ranks).astype(int)], columns[:, np.ceil(ranks).astype(int)]
    between = (above - below) * (ranks % 1)
    median = below[:, 1] + between[:, 1]
    spread = (below[:, 2] - below[:, 0]) + (between[:, 2] - between[:, 0])
    flat = _is_constant(below[:, 0], below[:, 0] + spread)
    if flat.any():
        flat_columns = columns[flat]
        _subtract_mean(flat_columns, low[flat])
        spread[flat] = _std(flat_columns)
    return median, spread
