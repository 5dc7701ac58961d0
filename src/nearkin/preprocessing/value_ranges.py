"""The range of each column's training values, by which fill values are recognised.

A fill value is a number that can only stand for a missing value, as 1e20 does among temperatures.
The test is stricter than that of `extreme_detection`, which finds what is worth a warning. A fill
value lies absurdly far outside the range of the others, or far outside it and is a common sentinel.
A negative sentinel is one at any distance from values that are never negative.
"""

from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Floats
from nearkin.preprocessing.extreme_detection import Extremes, is_common_sentinel
from nearkin.preprocessing.places import MAX_LONGITUDE, MIN_LONGITUDE, central_meridian, unwrapped

# Distances from the range of the other values, as multiples of that range.
_MIN_JUMP_TO_SENTINEL, _MIN_JUMP_TO_ANY_VALUE = 10.0, 1e4
_MAX_DISTINCT_FILL_VALUES = 10  # more are measurements, which differ for a reason


class ValueRanges(NamedTuple):
    """The ends of each column, fill values aside. Where they are equal, any value is accepted."""

    low: Floats
    high: Floats

    def is_fill_value(self, values: Floats) -> Array:
        """Return a mask of the fill values in a matrix."""
        with np.errstate(all="ignore"):
            jumps = np.maximum(self.low - values, values - self.high) / (self.high - self.low)
        is_fill = (jumps >= _MIN_JUMP_TO_SENTINEL) | ((self.low >= 0) & (values < 0))
        is_fill &= self.high > self.low
        if is_fill.any():
            is_absurd = jumps[is_fill] >= _MIN_JUMP_TO_ANY_VALUE
            sizes = np.broadcast_to(np.maximum(-self.low, self.high), values.shape)[is_fill]
            is_fill[is_fill] = is_absurd | is_common_sentinel(values[is_fill], usual_size=sizes)
        return is_fill


class RangesWithLongitudes(ValueRanges):
    """Ranges in which some columns go round, so that -170 lies within 170 to 200."""

    longitudes: list[int]

    @staticmethod
    def of(ranges: ValueRanges, longitudes: list[int]) -> ValueRanges:
        if not longitudes:
            return ValueRanges(*ranges)
        ranges = RangesWithLongitudes(*ranges)
        ranges.longitudes = longitudes
        return ranges

    def is_fill_value(self, values: Floats) -> Array:
        meridians = (self.low + self.high)[self.longitudes] / 2
        return super().is_fill_value(with_unwrapped(values, self.longitudes, meridians))


def with_unwrapped(values: Floats, longitudes: list[int], meridians: Floats) -> Floats:
    """Return a matrix with the valid longitudes of these columns moved near their meridians."""
    values, degrees = values.copy(), values[:, longitudes]
    values[:, longitudes] = np.where(_is_valid(degrees), unwrapped(degrees, meridians), degrees)
    return values


def meridians_of(values: Floats, longitudes: list[int]) -> Floats:
    """Return the central meridian of the valid longitudes in each of these columns."""
    valid = (degrees[_is_valid(degrees)] for degrees in values[:, longitudes].T)
    return np.array([central_meridian(each)[0] if len(each) else 0.0 for each in valid])


def _is_valid(degrees: Floats) -> Array:
    return (degrees >= MIN_LONGITUDE) & (degrees <= MAX_LONGITUDE)


def fit_ranges(values: Floats, found: list[Extremes], skip: list[int]) -> ValueRanges:
    """Return the ranges of a matrix, given its extremes. The columns in `skip` accept any value."""
    low, high = (np.nan_to_num(end.reduce(values)) for end in (np.fmin, np.fmax))
    for extremes in found:
        column = values[:, extremes.column]
        far = np.unique(column[extremes.matches(column)])
        is_fill = ValueRanges(*np.array([[extremes.low], [extremes.high]])).is_fill_value(far)
        if np.count_nonzero(~is_common_sentinel(far[is_fill])) <= _MAX_DISTINCT_FILL_VALUES:
            others = np.r_[extremes.low, extremes.high, far[~is_fill]]
            low[extremes.column], high[extremes.column] = others.min(), others.max()
    low[skip] = high[skip] = 0
    return ValueRanges(low, high)
