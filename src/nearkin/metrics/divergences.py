"""The Kullback-Leibler and Jensen-Shannon divergences, between rows that are scaled to sum 1.

The terms p log(p / q) have both signs and nearly cancel for similar rows. Adding q - p to each
changes nothing on paper, since both rows sum to 1, and leaves terms that are never negative. With
v = (p - q) / (p + q), log(p / q) is 2 (v + v^3 / 3 + ...), and a term is

    (p - q) v  +  2 p (v^3 / 3 + v^5 / 5 + ...),

in which nothing cancels. Where p / q is far from 1, a power of two is split off first. The series
takes the place of the C library's logarithm, which has no vectors and varies with the CPU.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel
from nearkin._jit.simd import not_above, split_exponent, where
from nearkin._typing import Array, Floats
from nearkin.metrics.base import InputKind, InvalidRow, Metric
from nearkin.metrics.panels import LANES, PanelMetric, lanes, zero_lanes
from nearkin.metrics.points import Points, first_flagged, flat
from nearkin.metrics.registry import register_metric

_LOG_2 = math.log(2)
_LIFT = 2.0**100  # makes the smallest probabilities normal numbers
_ROUNDED_SHARE = 2e-14  # rounding leaves the shares of a row's multiples this far apart, relatively


@inlined
def _diff_beyond_rounding(p: Any, q: Any) -> Any:
    """The part of |p - q| that rounding cannot explain.

    If no column has any, the rows are multiples of each other, and must tie.
    """
    return abs(p - q) - (p + q) * (_ROUNDED_SHARE / 2)


@inlined
def _is_shared(p: Any, q: Any) -> bool:
    """Whether any pair has both values above 0. In sparse rows, few columns need the series."""
    return not_above(min(p, q), 0.0) != (1 << LANES) - 1


@inlined
def _term(p: Any, q: Any) -> Any:
    """p log(p / q) - p + q, where both are above 0."""
    p_mantissa, p_exponent = split_exponent(p * _LIFT)
    q_mantissa, q_exponent = split_exponent(q * _LIFT)
    mantissa, exponent = split_exponent(p_mantissa / q_mantissa)
    exponent += p_exponent - q_exponent
    is_near = exponent == 0.0
    v = where(is_near, p - q, mantissa - 1.0) / where(is_near, p + q, mantissa + 1.0)
    series = zero_lanes()
    for odd in range(21, 1, -2):  # |v| is under 0.172, so the next term is lost in rounding
        series = (series + 1 / odd) * (v * v)
    rest = series * v * 2.0
    return where(is_near, (p - q) * v + p * rest, p * (exponent * _LOG_2 + v * 2.0 + rest) - p + q)


class _KullbackLeibler(NamedTuple):
    """The formula of the divergence of the query from the row."""

    def measure(self, queries: Floats, rows: Floats) -> Any:
        totals, widest = zero_lanes(), zero_lanes()
        for column in range(len(rows)):
            p, q = lanes(queries, column), lanes(rows, column)
            terms = _term(p, q) if _is_shared(p, q) else zero_lanes()
            totals += where(p > 0.0, where(q > 0.0, terms, np.inf), q)
            widest = max(widest, _diff_beyond_rounding(p, q))
        return where(widest > 0.0, totals, 0.0)


class _JensenShannon(NamedTuple):
    """The formula of the Jensen-Shannon divergence, or of its root."""

    takes_root: bool

    def measure(self, queries: Floats, rows: Floats) -> Any:
        totals, widest = zero_lanes(), zero_lanes()
        for column in range(len(rows)):
            p, q = lanes(queries, column), lanes(rows, column)
            both = p + q  # twice the mixture, since half of the smallest number is 0
            terms = zero_lanes()
            if _is_shared(p, q):
                terms = _term(p * 2.0, both) + _term(q * 2.0, both)
            totals += where(min(p, q) > 0.0, terms * 0.25, both * (_LOG_2 / 2))
            widest = max(widest, _diff_beyond_rounding(p, q))
        totals = where(widest > 0.0, totals, 0.0)
        return math.sqrt(totals) if self.takes_root else totals


@dataclass(frozen=True)
class DivergenceMetric(PanelMetric):
    """A divergence between rows of counts or shares. `kind` is its name."""

    kind: str

    input_kind = InputKind.UNSCALED

    @property
    def name(self) -> str:
        return self.kind

    @property
    def is_symmetric(self) -> bool:
        return self.kind != "kl"

    @property
    def has_triangle_inequality(self) -> bool:
        return self.kind == "jensenshannon"

    @property
    def roundness(self) -> float:
        return {"kl": 0.0, "js": 1.0, "jensenshannon": 2.0}[self.kind]

    @property
    def formula(self) -> Any:
        if self.kind == "kl":
            return _KullbackLeibler()
        return _JensenShannon(takes_root=self.kind == "jensenshannon")

    def on_columns(self, columns: Array) -> Metric:
        return self

    def invalid_row(self, points: Points) -> InvalidRow | None:
        offsets, values = flat(points)
        need = f"metric={self.name!r} takes counts or shares"
        if (values < 0).any():
            row, column, value = first_flagged(points, values < 0)
            return InvalidRow(row, f"{value:g} in {{row}}, is negative. {need}.", column)
        is_empty = np.diff(np.searchsorted(np.flatnonzero(values), offsets)) == 0
        if is_empty.any():
            template = f"All values in {{row}} are zero. {need}, with a sum above 0; drop the row."
            return InvalidRow(int(is_empty.argmax()), template)
        return None

    def prepare(self, points: Array) -> Floats:
        shares = points.astype(np.float64)
        _scale_to_sum_one(shares)
        return shares


register_metric("kl")(lambda: DivergenceMetric("kl"))
register_metric("js")(lambda: DivergenceMetric("js"))
register_metric("jensenshannon")(lambda: DivergenceMetric("jensenshannon"))


@kernel
def _scale_to_sum_one(points: Floats) -> None:
    for point in range(len(points)):
        values, total = points[point], 0.0
        for value in values:
            total += value
        for column in range(len(values)):
            values[column] /= total
