"""Kernel sums from a full table of distances."""

import numpy as np
from scipy.special import logsumexp

PROFILES = {
    "gaussian": lambda u: np.exp(-u * u / 2),
    "exponential": lambda u: np.exp(-u),
    "tophat": lambda u: 1.0 * (u < 1),
    "epanechnikov": lambda u: (1 - u * u) * (u < 1),
    "linear": lambda u: (1 - u) * (u < 1),
    "cosine": lambda u: np.cos(np.pi / 2 * u) * (u < 1),
}


def log_mean_kernel(distances, bandwidth, kernel, weights=None):
    """The logarithm of each query's weighted mean kernel, which is not normalised."""
    u = distances / bandwidth
    weights = np.ones(u.shape[1]) if weights is None else weights
    with np.errstate(divide="ignore", over="ignore"):
        if kernel in ("gaussian", "exponential"):
            logs = -u * u / 2 if kernel == "gaussian" else -u
        else:
            logs = np.log(np.abs(PROFILES[kernel](u)))
        return logsumexp(logs + np.log(weights / weights.sum()), axis=1)
