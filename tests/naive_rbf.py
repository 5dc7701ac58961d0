"""RBF networks by the book: whole matrices and one plain solve."""

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.distance import cdist
from scipy.special import xlogy

SHAPES = {
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "laplace": lambda u: np.exp(-u),
    "multiquadric": lambda u: -np.sqrt(1 + u**2),
    "inverse_multiquadric": lambda u: 1 / np.sqrt(1 + u**2),
    "thin_plate": lambda u: xlogy(u**2, u),
}


def terms(points, kernel):
    ones = np.ones((len(points), 1))
    return np.hstack([ones, points]) if kernel == "thin_plate" else ones


def at_each_row(X, y, queries, kernel, width, alpha, weights=None, distance=cdist):
    weights = np.ones(len(X)) if weights is None else weights
    trend = terms(X, kernel)
    count = trend.shape[1]
    matrix = SHAPES[kernel](distance(X, X) / width) + np.diag(alpha / weights)
    system = np.block([[matrix, trend], [trend.T, np.zeros((count, count))]])
    solution = np.linalg.solve(system, np.concatenate([y, np.zeros((count, *y.shape[1:]))]))
    values = SHAPES[kernel](distance(queries, X) / width)
    return np.hstack([values, terms(queries, kernel)]) @ solution


def at_centers(X, y, queries, centers, kernel, width, alpha, weights=None, distance=cdist):
    """As one least-squares problem, with the penalty's root as further rows."""
    roots = np.sqrt(np.ones(len(X)) if weights is None else weights)
    free = np.eye(len(centers))
    if kernel in ("multiquadric", "thin_plate"):
        free = null_space(terms(centers, kernel).T)

    def design(points):
        values = SHAPES[kernel](distance(points, centers) / width)
        return np.hstack([values @ free, terms(points, kernel)])

    penalty = free.T @ SHAPES[kernel](distance(centers, centers) / np.min(width)) @ free
    sizes, vectors = np.linalg.eigh(penalty)
    root = (vectors * np.sqrt(alpha * np.maximum(sizes, 0))).T
    root = np.pad(root, ((0, 0), (0, terms(X, kernel).shape[1])))
    sides = np.concatenate([(y.T * roots).T, np.zeros((len(root), *y.shape[1:]))])
    solution = np.linalg.lstsq(np.vstack([design(X) * roots[:, None], root]), sides)[0]
    return design(queries) @ solution
