"""The vector of parameters behind a `ScaledKernel`. All are logarithms, and start at 0.

A piece's slope and a category's weight are each the product of a factor of its own, one of its
*unit*, and one that all share. A unit is a number, a run of one-hot coordinates or a whole vector.
A column with several units, such as a date, has a factor too. The prior pulls all but the shared
one towards 1. So with little evidence, a number is scaled by a straight line, and all columns count
alike.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Floats
from nearkin.metric_learning.feature_transform import FeatureTransform
from nearkin.metric_learning.scales.kernel import ScaledKernel
from nearkin.metric_learning.scales.loops import N_PIECES, N_RATES, Scales

MIN_ALPHA = 3e-4  # with less, float32's rounding could make a kernel matrix indefinite

_INITIAL_WEIGHT_SUM = {1: 0.5, 2: 0.3}  # by power
_INITIAL_ALPHA, _INITIAL_SHARES = 0.1, np.array([0.6, 0.5, 0.2, 0.02])
_MAX_LOG = 12.0
_ROWS_FOR_QUANTILES = 4096


class _Penalties(NamedTuple):
    """The penalty on a squared logarithm in each part of the vector, worth so many rows."""

    pieces: float
    categories: float
    units: float
    columns: float = 1.0
    overall: float = 0.0
    shares: float = 0.1
    alpha: float = 0.0


_PENALTIES = {1: _Penalties(3.0, 2.0, 3.0), 2: _Penalties(5.0, 2.0, 2.0)}  # by power


class Parameters:
    """Turns a vector of parameters into a kernel, and gradients the other way."""

    def __init__(self, transform: FeatureTransform, coordinates: Array, power: int) -> None:
        sources, is_one_hot = transform.sources, transform.is_one_hot
        varies = np.ptp(coordinates, axis=0) > 0
        self._power, self._numbers = power, np.flatnonzero(varies & ~is_one_hot)
        columns = np.unique(sources[varies & is_one_hot])
        runs = [np.flatnonzero(is_one_hot & (sources == column))[[0, -1]] for column in columns]
        self._runs = np.array(runs, np.int64).reshape(-1, 2)
        self._runs[:, 1] += 1

        is_embedded = transform.is_embedded[self._numbers]
        self._starts = np.full((len(self._numbers), N_PIECES), np.inf, np.float32)
        for starts, number, is_part in zip(self._starts, self._numbers, is_embedded, strict=True):
            own = [0] if is_part else _piece_starts(coordinates[:, number])
            starts[: len(own)] = own
        is_used = self._starts < np.inf
        self._widths = np.diff(np.where(is_used, self._starts, 0), append=0) * np.roll(
            is_used, -1, 1
        )
        self._widths[:, -1] = 0
        self._is_bent = is_used & is_used[:, 1:2]

        groups = transform.weight_groups[self._numbers]
        _, firsts, self._unit_of_number, sizes = np.unique(
            groups, return_index=True, return_inverse=True, return_counts=True
        )
        # A vector is about 1 long, so its parts add up to about the root of their count.
        self._initial_slopes = is_used * sizes[self._unit_of_number, None] ** (power / 2 - 1)
        n_categories = self._runs[:, 1] - self._runs[:, 0] + 1
        self._unit_of_category = len(sizes) + np.repeat(np.arange(len(columns)), n_categories)
        self._n_units = len(sizes) + len(columns)
        unit_sources = np.r_[sources[self._numbers[firsts]], columns]
        self._column_of_unit, counts = np.unique(
            unit_sources, return_inverse=True, return_counts=True
        )[1:]
        self._has_several_units = counts > 1
        total = _INITIAL_WEIGHT_SUM[power] / max(1, len(counts))
        self._initial_weights = total / np.sqrt(counts[self._column_of_unit])

        lengths = [is_used.size, n_categories.sum(), self._n_units, len(counts), 1, N_RATES, 1]
        self._cuts, self.penalties = np.cumsum(lengths)[:-1], np.repeat(_PENALTIES[power], lengths)

    def clip(self, vector: Floats) -> None:
        """Keep the parameters where float32 can represent the kernel."""
        np.clip(vector, -_MAX_LOG, _MAX_LOG, out=vector)
        vector[-1] = max(vector[-1], math.log(MIN_ALPHA / _INITIAL_ALPHA))

    def kernel(self, vector: Floats) -> ScaledKernel:
        pieces, categories, units, columns, overall, shares, alpha = np.split(
            np.exp(vector), self._cuts
        )
        units = units * columns[self._column_of_unit] * overall * self._initial_weights
        slopes = pieces.reshape(-1, N_PIECES) * self._initial_slopes
        slopes *= units[self._unit_of_number, None] ** (1 / self._power)
        rises = slopes * self._widths
        weights = 0.5 * categories * units[self._unit_of_category]
        values, slopes, weights = (
            each.astype(np.float32) for each in (rises.cumsum(axis=1) - rises, slopes, weights)
        )
        shares = shares * _INITIAL_SHARES
        return ScaledKernel(
            Scales(self._numbers, self._starts, values, slopes, self._runs, weights),
            (shares / shares.sum()).astype(np.float32),
            self._power,
            float(alpha[0] * _INITIAL_ALPHA),
        )

    def gradient(
        self,
        kernel: ScaledKernel,
        d_scales: tuple[Floats, Floats, Floats],
        d_shares: Floats,
        d_alpha: float,
    ) -> Floats:
        """Return the gradient in the vector. `d_scales` is from `loops.add_scale_gradient`."""
        (d_values, d_slopes, d_weights), shares = d_scales, kernel.shares
        of_later_pieces = d_values.sum(axis=1, keepdims=True) - d_values.cumsum(axis=1)
        pieces = (d_slopes + of_later_pieces * self._widths) * kernel.scales.slopes
        categories = d_weights * kernel.scales.category_weights
        units = np.bincount(self._unit_of_number, pieces.sum(axis=1) / self._power, self._n_units)
        units = units + np.bincount(self._unit_of_category, categories, self._n_units)
        by_share = shares * (d_shares - shares @ d_shares)
        columns = np.bincount(self._column_of_unit, units) * self._has_several_units
        parts = (
            (pieces * self._is_bent).ravel(),
            categories,
            units,
            columns,
            [units.sum()],
            by_share,
        )
        return np.concatenate([*parts, [d_alpha * kernel.alpha]])


def _piece_starts(values: Array) -> Array:
    """Cut a number at quantiles of its rows and of its distinct values, which suits spikes too."""
    ordered = np.sort(values[:: max(1, len(values) // _ROWS_FOR_QUANTILES)])
    distinct = np.unique(ordered)
    if len(distinct) <= N_PIECES:
        return distinct[: max(1, len(distinct) - 1)]
    levels = np.arange(N_PIECES // 2) / (N_PIECES // 2)
    by_rows, by_values = ordered[(levels * len(ordered)).astype(int)], levels + 1 / N_PIECES
    starts = np.union1d(by_rows, distinct[(by_values * len(distinct)).astype(int)])
    return starts[starts < distinct[-1]]
