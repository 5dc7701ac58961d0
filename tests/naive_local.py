"""Local regression as a plain loop of weighted least squares, with loess's statistics."""

import itertools

import numpy as np
from scipy.spatial.distance import cdist

SHAPES = {
    "tricube": lambda u: np.clip(1 - u**3, 0, None) ** 3,
    "epanechnikov": lambda u: np.clip(1 - u**2, 0, None),
    "triangular": lambda u: np.clip(1 - u, 0, None),
    "uniform": lambda u: np.ones(len(u)),
    "gaussian": lambda u: np.exp(-(u**2) / 2),
}


def operators(X, queries, weights, k=None, bandwidth=None, degree=1, kernel="tricube", **distance):
    """For each query, the matrix that turns the targets into the value and then the slopes."""
    found = []
    for query, distances in zip(queries, cdist(queries, X, **distance), strict=True):
        scaled = distances / (bandwidth or np.sort(distances)[k - 1])
        is_endless = bandwidth and kernel == "gaussian"
        roots = np.sqrt(weights * SHAPES[kernel](scaled) * ((scaled <= 1) | bool(is_endless)))
        gaps = list((X - query).T) if degree else []
        products = itertools.combinations_with_replacement(gaps if degree == 2 else [], 2)
        design = np.column_stack([np.ones(len(X)), *gaps, *(a * b for a, b in products)])
        found.append(np.linalg.pinv(design * roots[:, None]) * roots)
    return np.array(found)


def hat(X, queries, weights, **settings):
    return operators(X, queries, weights, **settings)[:, 0]


def loess(X, y, queries, weights, iterations=0, **settings):
    """The fits, their standard errors and the robust weights."""
    robust, plain, noisy = np.ones(len(X)), hat(X, X, weights, **settings), y
    for _ in range(iterations):
        sizes = np.abs(y - hat(X, X, weights * robust, **settings) @ y)
        scaled = sizes / (6 * np.median(sizes))
        robust = np.select([scaled <= 0.001, scaled <= 0.999], [1, (1 - scaled**2) ** 2], 0)
    if iterations:
        fits = hat(X, X, weights * robust, **settings) @ y
        squares = weights * (y - fits) ** 2
        slopes = (1 - 5 * squares / (6 * np.median(np.sqrt(squares))) ** 2) * np.sqrt(robust)
        noisy = fits + robust * (y - fits) / slopes.mean()
    rest = np.eye(len(X)) - plain
    variance = weights @ (rest @ noisy) ** 2 / np.trace(rest @ rest.T)
    lines = hat(X, queries, weights * robust, **settings)
    return lines @ y, np.sqrt(variance * (lines**2 / weights).sum(axis=1)), robust
