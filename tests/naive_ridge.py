"""Kernel ridge regression under a `ScaledKernel`, in plain float64 loops."""

import numpy as np
import pandas as pd

from nearkin.metric_learning.feature_transform import fit_feature_transform
from nearkin.metric_learning.scales.parameters import Parameters
from nearkin.metric_learning.training_set import check_fit_input
from nearkin.preprocessing import read_table


def problem(n_rows, power, seed=0, groups=None, weights=None):
    """A mixed table's training set, coordinates, parameters and a random vector of those."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "smooth": random.normal(size=n_rows),
            "count": random.poisson(2, n_rows),
            "patchy": np.where(
                random.random(n_rows) < 0.2, np.nan, random.exponential(size=n_rows)
            ),
            "kind": random.choice(list("abcd"), n_rows),
            "flag": random.choice(["no", "yes"], n_rows),
            "vector": list(random.normal(size=(n_rows, 3))),
            "constant": 1.0,
        }
    )
    y = np.sin(2 * X["smooth"]) + (X["kind"] == "a") + random.normal(0, 0.2, n_rows)
    training = check_fit_input(read_table(X), y, weights, groups, False).training
    transform, coordinates = fit_feature_transform(training, np.random.RandomState(0))
    parameters = Parameters(transform, coordinates, power)
    return training, coordinates, parameters, random.normal(0, 0.4, len(parameters.penalties))


def scaled(starts, slopes, values):
    """The integral of the slopes, from the first start to each value."""
    starts = starts[np.isfinite(starts)].astype(float)
    total = slopes[0] * np.minimum(values - starts[0], 0)
    for start, stop, slope in zip(starts, [*starts[1:], np.inf], slopes, strict=False):
        total = total + slope * (np.clip(values, start, stop) - start)
    return total


def values(kernel, queries, rows):
    """The kernel between two tables of coordinates."""
    scales, distances = kernel.scales, np.zeros((len(queries), len(rows)))
    for number, starts, slopes in zip(scales.numbers, scales.starts, scales.slopes, strict=True):
        left, right = (scaled(starts, slopes, x[:, number].astype(float)) for x in (queries, rows))
        distances += np.abs(left[:, None] - right) ** kernel.power
    weights = scales.category_weights.astype(float)
    for start, stop in scales.runs:
        own, weights = weights[: stop - start + 1], weights[stop - start + 1 :]
        left, right = (
            np.column_stack([x[:, start:stop] > 0, np.ones(len(x))]).argmax(axis=1)
            for x in (queries, rows)
        )
        distances += (left[:, None] != right) * (own[left, None] + own[right])
    terms = zip(kernel.shares, (1 / 16, 1 / 4, 1, 4), strict=True)
    return sum(float(share) * np.exp(-rate * distances) for share, rate in terms)


def row_weights(kernel, queries, rows, weights):
    """The weight of each row's centred target in each query's prediction."""
    matrix = values(kernel, rows, rows) + 1 + np.diag(kernel.alpha / weights)
    return np.linalg.solve(matrix, values(kernel, rows, queries) + 1).T


def left_out(kernel, rows, targets, weights, groups):
    """Each row's prediction from a fit without its group."""
    predictions = np.empty(targets.shape)
    for group in np.unique(groups):
        test, train = groups == group, groups != group
        own = row_weights(kernel, rows[test], rows[train], weights[train])
        predictions[test] = own @ targets[train]
    return predictions
