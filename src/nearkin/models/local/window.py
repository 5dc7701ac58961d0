"""Turns distances into weights: finds the radius of each neighbourhood, and applies the kernel.

A distance that ties with the radius counts as equal to it. So neither rounding nor row order
decides which of several equally distant rows take part.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from nearkin._jit.compile import kernel, read_only
from nearkin._typing import Floats
from nearkin.models.common.window_kernels import KERNELS, kernel_weights, tricube
from nearkin.models.local.kth_smallest import kth_smallest
from nearkin.search.ties import tie_ceiling, tie_floor

WeightKernel = str | Callable[[Floats], ArrayLike]
KERNEL_NAMES = ("uniform", *KERNELS)

_GAUSSIAN_CUTOFF = 9  # bandwidths, where its weight is 3e-18


def rows_in_span(span: float, n_rows: int) -> int:
    """Return floor(span * n_rows), allowing for products such as 0.29 * 100 that round down."""
    return math.floor(min(span, 1) * n_rows + 1e-5)


@dataclass(frozen=True)
class Window:
    """A weight kernel, and the rule that sets its width at each query.

    The width is `bandwidth` if that is given. Otherwise it is `inflation` times the query's
    *radius*, the distance to the farthest of its `n_neighbors` nearest rows.
    """

    kernel: WeightKernel
    n_neighbors: int = 1
    inflation: float = 1.0
    bandwidth: float | None = None

    @property
    def is_zero_at_radius(self) -> bool:
        """Whether the kernel gives no weight to rows that lie exactly one width away."""
        return self.kernel in ("tricube", "epanechnikov", "triangular")

    def in_units_of(self, length: float) -> "Window":
        """Return the window for distances that are divided by `length`."""
        if self.bandwidth is None:
            return self
        return replace(self, bandwidth=float(self.bandwidth / length))

    def max_radius(self, kth: float) -> float:
        """Return the greatest distance at which a row can matter, for a radius of up to `kth`."""
        if self.bandwidth is None:
            return kth * self.inflation
        if callable(self.kernel):
            return math.inf
        if self.kernel == "gaussian":
            return kth + _GAUSSIAN_CUTOFF * self.bandwidth
        return max(kth, self.bandwidth)

    def radii(self, distances: Floats) -> Floats:
        """Return each query's radius, of shape (n_queries, 1).

        If too few rows are at a finite distance, it is the distance to the farthest that is.
        """
        if self.n_neighbors == 1:
            kth = distances.min(axis=1)
        elif self.n_neighbors >= distances.shape[1]:
            kth = distances.max(axis=1)
        else:
            kth = kth_smallest(distances, self.n_neighbors)
        if (has_too_few := kth == np.inf).any():
            too_few = distances[has_too_few]
            kth[has_too_few] = too_few.max(axis=1, where=too_few < np.inf, initial=0)
        return kth[:, None]

    def weights(self, distances: Floats, radii: Floats) -> Floats:
        """Return the kernel's weight for each of the distances, given each query's radius."""
        if self.bandwidth is None:
            widths = radii * self.inflation
        elif self.kernel == "gaussian":
            return _relative_gaussian(distances, radii, self.bandwidth)
        else:
            widths = np.full(radii.shape, self.bandwidth)
        if self.kernel == "tricube":
            out = np.empty(distances.shape)
            _fill_tricube(read_only(np.ascontiguousarray(distances)), widths.flatten(), out)
            return out

        is_inside = distances <= tie_ceiling(widths)
        if callable(self.kernel):
            is_inside = is_inside if self.bandwidth is None else distances < np.inf
            scaled = np.zeros(distances.shape)
            np.divide(distances, widths, out=scaled, where=is_inside & (widths > 0))
            return _call_kernel(self.kernel, scaled) * is_inside
        if self.kernel == "uniform":
            return is_inside.astype(np.float64)
        return kernel_weights(self.kernel, distances, widths) * is_inside


def _relative_gaussian(distances: Floats, nearest: Floats, bandwidth: float) -> Floats:
    """Return Gaussian weights over that of the nearest row, so that they cannot all underflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        excess = (distances - nearest) / bandwidth * ((distances + nearest) / bandwidth)
    is_inside = excess < _GAUSSIAN_CUTOFF**2
    return np.exp(-0.5 * excess, out=np.zeros(distances.shape), where=is_inside)


def _call_kernel(function: Callable[[Floats], ArrayLike], scaled: Floats) -> Floats:
    """Return the checked weights that a user's kernel function gives to scaled distances."""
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
def _fill_tricube(distances: Floats, widths: Floats, out: Floats) -> None:
    """Compute the default kernel in one pass, where `kernel_weights` takes nine."""
    for query in range(len(distances)):
        to_rows, weights, width = distances[query], out[query], widths[query]
        inner = tie_floor(width)
        for at in range(len(to_rows)):
            weight = tricube(to_rows[at] / width)
            weights[at] = weight if to_rows[at] < inner else 0.0
