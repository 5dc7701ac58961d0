"""The weight that each of a query's k neighbours gets for its distance.

Only the ratios within a query matter, so weights are scaled to at most 1 and cannot overflow. A row
whose sample or class weight is 0 keeps its rank but casts no vote, and if it is an exact match it
does not take the weight from the others. A row at an infinite distance has weight 0.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from nearkin._typing import Array, Floats
from nearkin.models.common.window_kernels import KERNELS, kernel_weights
from nearkin.search.ties import tie_floor

Weighting = str | Callable[[Floats], ArrayLike] | None

# From the flattest to the most peaked.
WEIGHTINGS = ("uniform", *KERNELS, "distance", "distance_squared")


def is_uniform(weighting: Weighting) -> bool:
    """Return whether all neighbours count alike, whatever their distance."""
    return weighting is None or weighting == "uniform"


def is_kernel(weighting: Weighting) -> bool:
    """Return whether `weighting` names a window kernel, whose bandwidth is the next distance."""
    return isinstance(weighting, str) and weighting in KERNELS


def rank_weights(
    weighting: Weighting, distances: Floats, has_vote: Array, k: int, share: bool
) -> Floats:
    """Return the weights (m, k) of the first `k` ranks of `distances` (m, k or more).

    The distance after the k-th, if there is one, is a kernel's bandwidth. `has_vote` has the shape
    of `distances`, and is false for rows whose sample or class weight is 0.
    """
    first_k = distances[:, :k]
    is_finite = first_k < np.inf
    if is_uniform(weighting):
        return is_finite.astype(np.float64)
    if callable(weighting):
        return _call_weights_function(weighting, first_k, has_vote[:, :k], is_finite, share)
    if weighting in KERNELS:
        with_next = distances[:, : k + 1]
        bandwidths = with_next.max(axis=1, keepdims=True, where=with_next < np.inf, initial=0)
        weights = kernel_weights(weighting, first_k, bandwidths) * is_finite
        all_zero = ~((weights > 0) & has_vote[:, :k]).any(axis=1)
        weights[all_zero] = is_finite[all_zero]
        return weights
    # nearest / d is 1 / d scaled. When the nearest is an exact match, it is 0 for all other rows.
    nearest = np.where(has_vote, distances, np.inf).min(axis=1, keepdims=True)
    weights = np.divide(nearest, first_k, out=is_finite.astype(np.float64), where=first_k > nearest)
    return weights * weights if weighting == "distance_squared" else weights


def _call_weights_function(
    function: Callable[[Floats], ArrayLike],
    distances: Floats,
    has_vote: Array,
    is_finite: Array,
    share: bool,
) -> Floats:
    """Return the checked and scaled weights from a user's function. Infinite ones take all."""
    returned = np.asarray(function(distances.copy()), dtype=np.float64)
    if returned.shape != distances.shape:
        raise ValueError(
            f"The weights function got distances of shape {distances.shape} and returned shape "
            f"{returned.shape}. It must return one weight for each distance."
        )
    weights = np.where(is_finite, returned, 0)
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
    if ((largest == 0) & is_finite[:, :1]).any():
        # scikit-learn's wording, which callers match on, and then the remedy.
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function. It must give the nearest "
            "neighbour of each query a weight above 0."
        )
    np.divide(weights, largest, out=weights, where=largest > 0)
    return _average_over_ties(weights, distances) if share else weights


def _average_over_ties(weights: Floats, distances: Floats) -> Floats:
    """Give tied rows their mean weight, since a function that uses ranks would see row order."""
    starts_run = np.ones(distances.shape, dtype=bool)
    starts_run[:, 1:] = tie_floor(distances[:, 1:]) > distances[:, :-1]
    run = np.cumsum(starts_run) - 1
    means = np.bincount(run, weights.ravel()) / np.bincount(run)
    return means[run].reshape(weights.shape)
