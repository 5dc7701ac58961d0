"""The design matrix of the local polynomial, laid out for compiled code.

The *terms* of one training row are, in order: the constant 1, the columns, the targets, and for
degree 2 the product of each pair of columns. The targets are included so that one pass gives both
sides of the normal equations. The stored table ends after the targets, and is padded to whole SIMD
vectors. The products are made for each query, from centred columns.

Each column and target is divided by a power of two, which is exact and keeps products in range.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nearkin._jit.compile import aligned_zeros, padded, read_only
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.preprocessing.extreme_detection import column_bounds

LANES = 8
MAX_TERMS = 1000  # a query costs their cube
_MAX_CELLS_FROM_SPARSE = 1 << 28
_MAX_SIZE_PER_MEDIAN = 1e3


class Layout(NamedTuple):
    """The positions at which the targets and the products start among the terms, and their end.

    The constant is at 0, and the columns start at 1.
    """

    targets: int
    products: int
    end: int


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """The scaled columns and targets of the training rows, and the scales that restore them."""

    layout: Layout
    table: Floats
    columns: Positions  # the columns of X that enter the polynomial
    fill_values: Floats  # the column means that replace missing values, in the table's units
    column_scales: Floats
    target_scales: Floats

    @classmethod
    def of(cls, rows: Points, targets: Floats, degree: int, metric: Metric) -> Self:
        """Build the matrix for a polynomial of this degree. Categorical columns are left out."""
        columns = np.arange(rows.shape[1] if degree else 0)
        if metric.codebook:
            columns = np.setdiff1d(columns, np.array(list(metric.codebook.categories), np.int64))
        first_product = 1 + len(columns) + targets.shape[1]
        n_products = len(columns) * (len(columns) + 1) // 2 if degree == 2 else 0
        layout = Layout(1 + len(columns), first_product, first_product + n_products)
        _check_size(rows, layout, degree, metric)

        table = aligned_zeros((len(rows), padded(first_product, LANES)), np.float64)
        table[:, 0] = 1
        values = table[:, 1 : layout.targets]
        given = _take_columns(rows, columns)
        column_scales, target_scales = _power_of_two_scales(given), _power_of_two_scales(targets)
        np.divide(given, column_scales, out=values)
        fill_values = np.zeros(len(columns))
        if metric.allows_nan:
            is_missing = np.isnan(values)
            values[is_missing] = 0
            fill_values = values.sum(axis=0) / np.maximum(len(rows) - is_missing.sum(axis=0), 1)
            np.copyto(values, fill_values, where=is_missing)
        table[:, layout.targets : first_product] = targets / target_scales
        return cls(layout, read_only(table), columns, fill_values, column_scales, target_scales)

    @property
    def n_coefficients(self) -> int:
        """The number of coefficients of the polynomial, for one target."""
        return self.layout.end - len(self.target_scales)

    @property
    def targets(self) -> Floats:
        """The targets in the table's units, in which their squares cannot overflow."""
        return self.table[:, self.layout.targets : self.layout.products]

    @cached_property
    def target_size(self) -> float:
        """The size that rounding errors are relative to: 1, unless a fill value dwarfs the rest."""
        sizes = np.abs(self.targets[self.targets != 0])
        return min(1.0, _MAX_SIZE_PER_MEDIAN * float(np.median(sizes))) if len(sizes) else 1.0

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The minimum and the maximum of the constant, of each column and of each target."""
        low, high = column_bounds(self.table)
        return low[: self.layout.products], high[: self.layout.products]

    def with_targets(self, targets: Floats) -> Self:
        """Return a copy with other targets, which are given in the table's units."""
        table = aligned_zeros(self.table.shape, np.float64)
        table[:] = self.table
        table[:, self.layout.targets : self.layout.products] = targets
        return replace(self, table=read_only(table))

    def query_columns(self, queries: Points) -> Floats:
        """Return the queries' columns, scaled and filled in as those of the table are."""
        with np.errstate(over="ignore"):
            values = np.divide(_take_columns(queries, self.columns), self.column_scales, order="C")
        return np.where(np.isnan(values), self.fill_values, values)


def _take_columns(points: Points, columns: Positions) -> Array:
    if len(columns) == 0:
        return np.empty((len(points), 0))
    return dense(points) if len(columns) == points.shape[1] else dense(points)[:, columns]


def _power_of_two_scales(values: Floats) -> Floats:
    """Return the largest power of two that is at most each column's largest absolute value."""
    low, high = column_bounds(values)
    return np.ldexp(1.0, np.frexp(np.fmax(np.maximum(high, -low), 0))[1] - 1)


def _check_size(rows: Points, layout: Layout, degree: int, metric: Metric) -> None:
    """Raise ValueError if the polynomial cannot be fitted, or needs too much time or memory."""
    if degree and metric.input_kind is InputKind.DISTANCES:
        raise ValueError(
            f"degree={degree} needs columns to fit a polynomial on, and metric='precomputed' gives "
            "only distances. Use degree=0, or pass the columns with a function as the metric."
        )
    n_targets = layout.products - layout.targets
    if n_targets > MAX_TERMS:
        raise ValueError(
            f"y has {n_targets:,} outputs, and the limit is {MAX_TERMS:,}. Fit them in groups."
        )
    if (count := layout.end - n_targets) > MAX_TERMS:
        lower = 1 if layout.targets <= MAX_TERMS else 0
        raise ValueError(
            f"degree={degree} on {layout.targets - 1:,} columns has {count:,} coefficients to "
            f"solve for at each query, and the limit is {MAX_TERMS:,}. Use degree={lower}, or "
            "fewer columns."
        )
    cells = len(rows) * (layout.targets - 1)
    if isinstance(rows, SparseRows) and cells > _MAX_CELLS_FROM_SPARSE:
        raise ValueError(
            f"degree={degree} needs a dense copy of the sparse rows, which would take "
            f"{8 * cells / 2**30:,.1f} GiB of memory. Use degree=0, fewer columns, or X.toarray()."
        )
