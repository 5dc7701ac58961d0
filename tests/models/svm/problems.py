"""Small problems, and the dual's objective and optimality conditions written out plainly."""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

KERNELS = ["linear", "poly", "rbf", "laplace", "sigmoid"]


def blobs(n_rows=150, n_classes=3, n_columns=5, seed=0, spread=1.0):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(n_rows) % n_classes)
    centers = random.normal(size=(n_classes, n_columns)) * spread
    return centers[labels] + random.normal(size=(n_rows, n_columns)), labels


def mostly_zeros(n_rows=120, n_classes=3):
    rows, labels = blobs(n_rows, n_classes, 60)
    rows[np.random.default_rng(1).random(rows.shape) > 0.1] = 0
    rows[3] = 0
    return rows, labels


def gram(kernel, left, right, gamma, coef0=0.0, degree=3):
    return {
        "linear": lambda: left @ right.T,
        "poly": lambda: (gamma * left @ right.T + coef0) ** degree,
        "rbf": lambda: np.exp(-gamma * cdist(left, right, "sqeuclidean")),
        "laplace": lambda: np.exp(-gamma * cdist(left, right, "cityblock")),
        "sigmoid": lambda: np.tanh(gamma * left @ right.T + coef0),
    }[kernel]()


def dense(table):
    return table.toarray() if sparse.issparse(table) else table


def duals(model, labels):
    """From public attributes: each pair's rows, their signs and alphas, and its intercept."""
    n_classes = len(model.classes_)
    turn = -1 if n_classes == 2 else 1
    coefficients = np.zeros((n_classes - 1, len(labels)))
    coefficients[:, model.support_] = turn * dense(model.dual_coef_)
    for pair, (first, second) in enumerate(combinations(range(n_classes), 2)):
        rows = np.flatnonzero((labels == first) | (labels == second))
        signs = np.where(labels[rows] == first, 1, -1)
        signed = np.where(signs > 0, coefficients[second - 1, rows], coefficients[first, rows])
        yield rows, signs, signs * signed, turn * model.intercept_[pair]


def objectives(model, matrix, labels):
    return [
        alphas.sum() - (signs * alphas) @ matrix[np.ix_(rows, rows)] @ (signs * alphas) / 2
        for rows, signs, alphas, _ in duals(model, labels)
    ]


def assert_optimal(model, matrix, labels, weights=1.0):
    """The KKT conditions, within the model's tolerance."""
    all_bounds, slack = model.C * weights * np.ones(len(labels)), model.tol + 1e-8
    for rows, signs, alphas, intercept in duals(model, labels):
        bounds = all_bounds[rows]
        assert np.all((alphas >= 0) & (alphas <= bounds * (1 + 1e-14)))
        assert abs(signs @ alphas) <= 1e-10 * alphas.sum()
        margins = signs * (matrix[np.ix_(rows, rows)] @ (signs * alphas) + intercept)
        assert np.all(margins[alphas < bounds * (1 - 1e-14)] >= 1 - slack)
        assert np.all(margins[alphas > 0] <= 1 + slack)


def noisy_curve(n_rows=150, n_columns=3, seed=0):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(n_rows, n_columns))
    return rows, np.sin(2 * rows[:, 0]) + rows[:, -1] + random.normal(0, 0.3, n_rows)


def all_coefficients(model):
    coefficients = np.zeros(model.shape_fit_[0])
    coefficients[model.support_] = dense(model.dual_coef_)[0]
    return coefficients


def assert_optimal_regression(model, matrix, targets, weights=1.0):
    """A row lies outside the tube only at its bound, and inside only with a coefficient of 0."""
    signed, bounds = all_coefficients(model), model.C * weights * np.ones(len(targets))
    assert np.all(abs(signed) <= bounds)
    assert abs(signed.sum()) <= 1e-10 * abs(signed).sum()
    errors, slack = targets - matrix @ signed - model.intercept_, model.tol * 1.01
    for side in (1, -1):
        assert np.all(side * errors[side * signed < bounds] <= model.epsilon + slack)
        assert np.all(side * errors[side * signed > 0] >= model.epsilon - slack)


def assert_optimal_boundary(model, matrix, weights=1.0):
    """A row lies outside only at its bound, and inside only with a coefficient of 0."""
    alphas, bounds = all_coefficients(model), weights * np.ones(len(matrix))
    assert np.all((alphas >= 0) & (alphas <= bounds))
    assert abs(alphas.sum() / bounds.sum() - model.nu) < 1e-12
    values, slack = matrix @ alphas + model.intercept_, model.tol * 1.01
    assert np.all(values[alphas < bounds] >= -slack)
    assert np.all(values[alphas > 0] <= slack)
