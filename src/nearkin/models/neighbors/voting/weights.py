"""The weight of each of the k places around a query.

Only the ratios within a query matter, so weights are scaled to at most 1 and cannot overflow. A row
whose own weight is 0 keeps its place but casts no vote; it is not allowed to silence the others by
being an exact match. A row at an infinite distance has a place of weight 0.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from nearkin._typing import Array, Floats
from nearkin.models.common.window_kernels import KERNELS, kernel_weights
from nearkin.search import TIE_TOLERANCE

Weighting = str | Callable[[Floats], ArrayLike] | None

# From the flattest to the most peaked.
WEIGHTINGS = ("uniform", *KERNELS, "distance", "distance_squared")


def is_kernel(weighting: Weighting) -> bool:
    return isinstance(weighting, str) and weighting in KERNELS


def place_weights(
    weighting: Weighting, distances: Floats, has_vote: Array, k: int, share: bool
) -> Floats:
    """Weigh the first `k` places of `distances` (m, places); later ones give kernels their width.

    `has_vote` (m, places) is false for rows whose own weight is 0.
    """
    places = distances[:, :k]
    is_in_reach = places < np.inf
    if callable(weighting):
        return _by_function(weighting, places, has_vote[:, :k], is_in_reach, share)
    if weighting is None or weighting == "uniform":
        return is_in_reach.astype(np.float64)
    if weighting in KERNELS:
        with_next = distances[:, : k + 1]
        bandwidths = with_next.max(axis=1, keepdims=True, where=with_next < np.inf, initial=0)
        weights = kernel_weights(weighting, places, bandwidths) * is_in_reach
        all_zero = ~((weights > 0) & has_vote[:, :k]).any(axis=1)
        weights[all_zero] = is_in_reach[all_zero]
        return weights
    # nearest / d is 1 / d scaled. When the nearest is an exact match, it is 0 for all other rows.
    nearest = np.where(has_vote, distances, np.inf).min(axis=1, keepdims=True)
    weights = np.divide(nearest, places, out=is_in_reach.astype(np.float64), where=places > nearest)
    return weights * weights if weighting == "distance_squared" else weights


def _by_function(
    function: Callable[[Floats], ArrayLike],
    distances: Floats,
    has_vote: Array,
    is_in_reach: Array,
    share: bool,
) -> Floats:
    returned = np.asarray(function(distances.copy()), dtype=np.float64)
    if returned.shape != distances.shape:
        raise ValueError(
            f"The weights function got distances of shape {distances.shape} and returned shape "
            f"{returned.shape}. It must return one weight for each distance."
        )
    weights = np.where(is_in_reach, returned, 0)
    is_bad = ~(weights >= 0)
    if is_bad.any():
        raise ValueError(
            f"The weights function returned {weights[is_bad][0]} for the distance "
            f"{distances[is_bad][0]}. It must return numbers that are 0 or more."
        )
    is_infinite = weights == np.inf
    has_exact_match = (is_infinite & has_vote).any(axis=1, keepdims=True)
    weights = np.where(has_exact_match | is_infinite, is_infinite, weights)
    largest = weights.max(axis=1, keepdims=True)
    if ((largest == 0) & is_in_reach[:, :1]).any():
        # scikit-learn's wording, which callers match on, and then the remedy.
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function. It must give the nearest "
            "neighbour of each query a weight above 0."
        )
    np.divide(weights, largest, out=weights, where=largest > 0)
    return _even_among_ties(weights, distances) if share else weights


def _even_among_ties(weights: Floats, distances: Floats) -> Floats:
    """A function may weigh by rank, and the rank of equally far rows is only their row order."""
    starts_run = np.ones(distances.shape, dtype=bool)
    starts_run[:, 1:] = distances[:, 1:] * (1 - TIE_TOLERANCE) > distances[:, :-1]
    run = np.cumsum(starts_run) - 1
    means = np.bincount(run, weights.ravel()) / np.bincount(run)
    return means[run].reshape(weights.shape)
