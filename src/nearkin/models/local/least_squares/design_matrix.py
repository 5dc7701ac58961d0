"""The terms of the local polynomial, and the table of numbers that kernels read them from.

A line of terms is: 1, the columns, the targets, and for degree 2 each product of two columns. The
targets ride along so that one pass gives both sides of the normal equations. The table holds the
line up to the targets, padded to whole vectors. Products are made later, from centred columns.

Each column and target is divided by a power of two, which is exact and keeps products in range.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nearkin._jit.compile import aligned_zeros, read_only
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.points import Points, SparseRows, dense

LANES = 8
MAX_TERMS = 1000  # a query costs their cube
_MAX_CELLS_FROM_SPARSE = 1 << 28
_MAX_SIZE_PER_MEDIAN = 1e3


class Layout(NamedTuple):
    """Where the parts of a line of terms start. The columns start at 1."""

    targets: int
    products: int
    end: int


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


@dataclass(frozen=True, eq=False)
class Terms:
    layout: Layout
    table: Floats
    columns: Positions  # those of X that the polynomial has
    fills: Floats  # what stands in for a gap, in the table's units
    column_units: Floats
    target_units: Floats

    @classmethod
    def of(cls, rows: Points, targets: Floats, degree: int, metric: Metric) -> Self:
        columns = np.arange(rows.shape[1] if degree else 0)
        if metric.codebook:
            columns = np.setdiff1d(columns, np.array(list(metric.codebook.categories), np.int64))
        first_product = 1 + len(columns) + targets.shape[1]
        n_products = len(columns) * (len(columns) + 1) // 2 if degree == 2 else 0
        layout = Layout(1 + len(columns), first_product, first_product + n_products)
        _refuse_too_large(rows, layout, degree, metric)

        table = aligned_zeros((len(rows), padded(first_product)), np.float64)
        table[:, 0] = 1
        values = table[:, 1 : layout.targets]
        values[:] = _picked(rows, columns)
        is_gap = np.isnan(values)
        values[is_gap] = 0
        column_units, target_units = _units(values), _units(targets)
        values /= column_units
        fills = values.sum(axis=0) / np.maximum(len(rows) - is_gap.sum(axis=0), 1)
        np.copyto(values, fills, where=is_gap)
        table[:, layout.targets : first_product] = targets / target_units
        return cls(layout, read_only(table), columns, fills, column_units, target_units)

    @property
    def count(self) -> int:
        """The number of coefficients, for one target."""
        return self.layout.end - len(self.target_units)

    @property
    def targets(self) -> Floats:
        """In the table's units, in which their squares cannot overflow."""
        return self.table[:, self.layout.targets : self.layout.products]

    @cached_property
    def target_size(self) -> float:
        """The size to which rounding is relative: 1, unless one fill value dwarfs the targets."""
        sizes = np.abs(self.targets[self.targets != 0])
        return min(1.0, _MAX_SIZE_PER_MEDIAN * float(np.median(sizes))) if len(sizes) else 1.0

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The least and the greatest of each entry of the table's lines."""
        lines = self.table[:, : self.layout.products]
        return lines.min(axis=0), lines.max(axis=0)

    def with_targets(self, targets: Floats) -> Self:
        """With other targets, given in the table's units."""
        table = aligned_zeros(self.table.shape, np.float64)
        table[:] = self.table
        table[:, self.layout.targets : self.layout.products] = targets
        return replace(self, table=read_only(table))

    def places(self, queries: Points) -> Floats:
        """The queries' columns, as the table would hold them."""
        with np.errstate(over="ignore"):
            values = np.divide(_picked(queries, self.columns), self.column_units, order="C")
        return np.where(np.isnan(values), self.fills, values)


def _picked(points: Points, columns: Positions) -> Array:
    if len(columns) == 0:
        return np.empty((len(points), 0))
    return dense(points) if len(columns) == points.shape[1] else dense(points)[:, columns]


def _units(values: Floats) -> Floats:
    largest = np.maximum(values.max(axis=0), -values.min(axis=0))
    return np.ldexp(1.0, np.frexp(largest)[1] - 1)


def _refuse_too_large(rows: Points, layout: Layout, degree: int, metric: Metric) -> None:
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
