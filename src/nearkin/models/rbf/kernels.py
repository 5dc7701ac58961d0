"""The radial kernels, and the distances that each is valid for.

A kernel is valid if its matrix is positive definite for all weights that are orthogonal to the
polynomial tail. Each kernel here is a function of some power of the distance. By Schoenberg's
theorem, it is valid if that power of the distance is of negative type. A metric declares the
highest such power as its `roundness`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh

from nearkin._typing import Floats
from nearkin.metrics import Metric
from nearkin.metrics.transformed import TransformedMetric

# Smaller values change no sum, and their products would be subnormal, which slows LAPACK.
_MIN_EXPONENT = -200.0
_ROUNDING = 1e-5  # a user's distances may have passed through float32


def _laplace(scaled: Floats) -> None:
    np.maximum(np.negative(scaled, out=scaled), _MIN_EXPONENT, out=scaled)
    np.exp(scaled, out=scaled)


def _gaussian(scaled: Floats) -> None:
    scaled *= scaled
    scaled *= -0.5
    np.exp(np.maximum(scaled, _MIN_EXPONENT, out=scaled), out=scaled)


def _multiquadric(scaled: Floats) -> None:
    scaled *= scaled
    scaled += 1
    np.negative(np.sqrt(scaled, out=scaled), out=scaled)


def _inverse_multiquadric(scaled: Floats) -> None:
    _multiquadric(scaled)
    np.divide(-1, scaled, out=scaled)


def _thin_plate(scaled: Floats) -> None:
    scaled *= scaled * np.log(np.maximum(scaled, 1e-300))


class RadialKernel(NamedTuple):
    """A function of the distance divided by the width, and what it needs of the distance."""

    name: str
    function: Callable[[Floats], None]  # overwrites distances, given in widths, with the values
    power: int  # of the distance, which must be of negative type
    is_definite: bool = True  # if False, it is only conditionally positive definite
    is_spline: bool = False  # it needs a linear tail, and its width only rescales alpha

    def values(
        self, distances: Floats, widths: float | Floats, out: Floats | None = None
    ) -> Floats:
        """Return the kernel's values at these distances, for one width or one for each centre."""
        with np.errstate(over="ignore"):
            scaled = np.divide(distances, widths, out=out)
            self.function(scaled)
        return scaled

    def magnitude(self, farthest: float, width: float) -> float:
        """Return roughly the largest absolute value up to a distance, as the scale of rounding."""
        largest = float(np.abs(self.values(np.linspace(0, farthest, 9), width)).max())
        if not largest < 1e100:
            raise ValueError(
                f"kernel={self.name!r} overflows at a distance of {farthest:g} with a width of "
                f"{width:g}. Raise the width, or use kernel='gaussian', which falls to 0."
            )
        return largest or 1.0


KERNELS = {
    kernel.name: kernel
    for kernel in (
        RadialKernel("gaussian", _gaussian, 2),
        RadialKernel("laplace", _laplace, 1),
        RadialKernel("multiquadric", _multiquadric, 2, is_definite=False),
        RadialKernel("inverse_multiquadric", _inverse_multiquadric, 2),
        RadialKernel("thin_plate", _thin_plate, 2, is_definite=False, is_spline=True),
    )
}


def check_kernel_is_valid(kernel: RadialKernel, metric: Metric, roundness: float) -> None:
    """Raise ValueError, with advice, unless the kernel is valid for a metric of this roundness."""
    has_coordinates = metric.norm is not None or isinstance(metric, TransformedMetric)
    if roundness >= kernel.power and (has_coordinates or not kernel.is_spline):
        return
    name = getattr(metric.name, "__name__", metric.name)
    order = f" at p={metric.params['p']:g}" if "p" in metric.params else ""
    if roundness >= 2:
        advice = "It has no coordinates for the linear part. Use kernel='multiquadric'."
    elif roundness >= 1:
        advice = "That needs a Euclidean distance. Use kernel='laplace', or metric='euclidean'."
    else:
        advice = (
            "No kernel is, since the distance is not symmetric and of negative type. Use "
            "metric='euclidean', or kernel='laplace' with a distance such as 'manhattan', "
            "'cosine', 'js' or 'gower'."
        )
    raise ValueError(f"kernel={kernel.name!r} is not valid for metric={name!r}{order}. {advice}")


def observed_roundness(distances: Floats) -> float:
    """Return the roundness, 2, 1 or 0, that the distances among some rows are consistent with."""
    is_finite = np.isfinite(distances)
    scaled = distances / (distances[is_finite].max(initial=0) or 1.0)
    if not np.allclose(scaled, scaled.T, rtol=0, atol=_ROUNDING):
        return 0.0
    is_reachable = is_finite[0]
    scaled = np.minimum(scaled[np.ix_(is_reachable, is_reachable)], 1)
    for power in (2.0, 1.0):
        centered = scaled**power
        centered -= centered.mean(axis=0)
        centered -= centered.mean(axis=1, keepdims=True)
        if eigvalsh(centered)[-1] <= _ROUNDING * len(centered) ** 0.5:
            return power
    return 0.0
