"""Window kernels: how a weight falls with the distance, measured in bandwidths."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin._jit.compile import inlined
from nearkin._typing import Floats
from nearkin.search.ties import tie_floor


def _gaussian(scaled: Floats) -> Floats:
    return np.exp(-0.5 * scaled * scaled)


def _epanechnikov(scaled: Floats) -> Floats:
    return np.maximum(1 - scaled * scaled, 0)


@inlined
def tricube(scaled: Any) -> Any:
    """Return the weight up to one bandwidth away, for a number, an array or a SIMD vector."""
    root = 1 - scaled * scaled * scaled
    return root * root * root


def _triangular(scaled: Floats) -> Floats:
    return np.maximum(1 - scaled, 0)


# Each is 1 at 0. The flattest come first.
KERNELS: dict[str, Callable[[Floats], Floats]] = {
    "gaussian": _gaussian,
    "epanechnikov": _epanechnikov,
    "tricube": lambda scaled: tricube(np.minimum(scaled, 1)),
    "triangular": _triangular,
}


def kernel_weights(name: str, distances: Floats, bandwidths: Floats) -> Floats:
    """Return the weights of `distances` (m, k), which lie within each query's bandwidth (m, 1).

    A distance that ties with the bandwidth counts as equal to it. Otherwise rounding would decide
    which of several equally far rows gets a tiny weight, and with it the whole vote.
    """
    is_inside = distances < tie_floor(bandwidths)
    scaled = np.divide(distances, bandwidths, out=np.ones(distances.shape), where=is_inside)
    return KERNELS[name](scaled)
