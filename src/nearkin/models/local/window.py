"""From distances to weights: how wide a query's neighbourhood is, and the kernel within it.

A distance that ties with the width counts as equal to it, so neither rounding nor row order decides
which of several equally far rows take part.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin._jit.compile import kernel, read_only
from nearkin._typing import Floats
from nearkin.models.common.window_kernels import KERNELS, kernel_weights
from nearkin.models.local.kth_smallest import kth_smallest
from nearkin.search import TIE_TOLERANCE

Kernel = str | Callable[[Floats], ArrayLike]
KERNEL_NAMES = ("uniform", *KERNELS)

_GAUSSIAN_REACH = 9  # bandwidths, where its weight is 3e-18


def rows_in_span(span: float, n_rows: int) -> int:
    """floor(span * n_rows), with room for products such as 0.29 * 100 that fall just short."""
    return math.floor(min(span, 1) * n_rows + 1e-5)


@dataclass(frozen=True)
class Window:
    """The width is `bandwidth`, or else `stretch` times the distance to the row number `count`."""

    kernel: Kernel
    count: int = 1
    stretch: float = 1.0
    bandwidth: float | None = None

    @classmethod
    def of_span(cls, kernel: Kernel, span: float, n_rows: int) -> Self:
        return cls(kernel, max(1, rows_in_span(span, n_rows)), math.sqrt(max(span, 1)))

    @property
    def ends_at_zero(self) -> bool:
        """Whether rows at the very edge have no weight."""
        return self.kernel in ("tricube", "epanechnikov", "triangular")

    def reach(self, last: float) -> float:
        """How far rows can matter, if the row number `count` is at most `last` away."""
        if self.bandwidth is None:
            return last * self.stretch
        if callable(self.kernel):
            return math.inf
        if self.kernel == "gaussian":
            return last + _GAUSSIAN_REACH * self.bandwidth
        return max(last, self.bandwidth)

    def edges(self, distances: Floats) -> Floats:
        """Each query's distance to the row number `count`, or to the last in reach, as (m, 1)."""
        if self.count == 1:
            last = distances.min(axis=1)
        elif self.count >= distances.shape[1]:
            last = distances.max(axis=1)
        else:
            last = kth_smallest(distances, self.count)
        if (is_short := last == np.inf).any():
            short = distances[is_short]
            last[is_short] = short.max(axis=1, where=short < np.inf, initial=0)
        return last[:, None]

    def weights(self, distances: Floats, edges: Floats) -> Floats:
        if self.bandwidth is None:
            widths = edges * self.stretch
        elif self.kernel == "gaussian":
            return _gaussian_beyond(distances, edges, self.bandwidth)
        else:
            widths = np.full(edges.shape, self.bandwidth)
        if self.kernel == "tricube":
            out = np.empty(distances.shape)
            _tricube(read_only(np.ascontiguousarray(distances)), widths.flatten(), out)
            return out

        is_inside = distances <= widths * (1 + TIE_TOLERANCE)
        if callable(self.kernel):
            is_inside = is_inside if self.bandwidth is None else distances < np.inf
            scaled = np.zeros(distances.shape)
            np.divide(distances, widths, out=scaled, where=is_inside & (widths > 0))
            return _checked_call(self.kernel, scaled) * is_inside
        if self.kernel == "uniform":
            return is_inside.astype(np.float64)
        return kernel_weights(self.kernel, distances, widths) * is_inside


def _gaussian_beyond(distances: Floats, nearest: Floats, bandwidth: float) -> Floats:
    """Relative to the nearest row's weight, which for a far query would underflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        excess = (distances - nearest) / bandwidth * ((distances + nearest) / bandwidth)
    is_inside = excess < _GAUSSIAN_REACH**2
    return np.exp(-0.5 * excess, out=np.zeros(distances.shape), where=is_inside)


def _checked_call(function: Callable[[Floats], ArrayLike], scaled: Floats) -> Floats:
    weights = np.asarray(function(scaled), dtype=np.float64)
    if weights.shape != scaled.shape:
        raise ValueError(
            f"The kernel function got distances of shape {scaled.shape} and returned shape "
            f"{weights.shape}. It must return one weight for each distance."
        )
    if (is_bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise ValueError(
            f"The kernel function returned {weights[is_bad][0]} for the scaled distance "
            f"{scaled[is_bad][0]}. It must return finite numbers that are 0 or more."
        )
    return weights


@kernel
def _tricube(distances: Floats, widths: Floats, out: Floats) -> None:
    """The default kernel, in one pass where `kernel_weights` takes nine."""
    for query in range(len(distances)):
        line, weights, width = distances[query], out[query], widths[query]
        inner = width * (1 - TIE_TOLERANCE)
        for place in range(len(line)):
            scaled = line[place] / width
            root = 1 - scaled * scaled * scaled
            weights[place] = root * root * root if line[place] < inner else 0.0
