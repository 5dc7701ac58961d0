"""The oracle for search, a plain float64 loop over columns, and tables that are hard for it."""

import numpy as np

ORDERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "whole_p": 3, "real_p": 1.5}


def distances(queries, rows, p):
    queries, rows = np.asarray(queries, np.float64), np.asarray(rows, np.float64)
    totals = np.zeros((len(queries), len(rows)))
    for column in range(rows.shape[1]):
        gaps = np.abs(queries[:, column, None] - rows[:, column])
        totals = np.maximum(totals, gaps) if p == np.inf else totals + gaps**p
    return totals if p == np.inf else totals ** (1 / p)


def assert_nearest(answer, matrix, bit_for_bit=True):
    """`answer` lists the nearest rows by (distance, position), given all the distances."""
    found, rows = answer
    order = np.argsort(matrix, axis=1, kind="stable")[:, : rows.shape[1]]
    expected = np.take_along_axis(matrix, order, axis=1)
    if bit_for_bit:
        np.testing.assert_array_equal(rows, order)
        np.testing.assert_array_equal(found, expected)
        return
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=0)
    np.testing.assert_allclose(np.take_along_axis(matrix, rows, axis=1), expected, rtol=1e-12)
    assert np.all((np.diff(found) > 0) | ((np.diff(found) == 0) & (np.diff(rows) > 0)))


def assert_within(hits, matrix, radii):
    assert len(hits.offsets) == len(matrix) + 1
    for query, radius in enumerate(np.broadcast_to(radii, len(matrix))):
        order = np.argsort(matrix[query], kind="stable")
        order = order[matrix[query, order] <= radius]
        part = slice(*hits.offsets[query : query + 2])
        np.testing.assert_array_equal(hits.rows[part], order)
        np.testing.assert_array_equal(hits.distances[part], matrix[query, order])


def _with_outliers(random, shape):
    points = random.normal(size=shape)
    for size in (1e6, -1e13, 1e30):
        points[random.integers(0, shape[0], 6), random.integers(0, shape[1], 6)] = size
    points[-1, 0] = 1e6
    return points


def _mostly_copies(random, shape):
    points = random.normal(size=shape)
    is_copy = random.random(shape[0]) < 0.8
    points[is_copy] = points[random.integers(0, 4, is_copy.sum())]
    return points


TABLES = {
    "gaussian": lambda random, shape: random.normal(size=shape),
    "lattice": lambda random, shape: random.integers(0, 3, shape).astype(float),
    "signs": lambda random, shape: random.choice([-1.0, 1.0], (shape[0], 1)) * (
        1 + 0.01 * random.random(shape)
    ),
    "offset": lambda random, shape: 1.7e9 + 300 * random.normal(size=shape),
    "cauchy": lambda random, shape: random.standard_cauchy(shape),
    "widths": lambda random, shape: random.normal(size=shape) * np.logspace(0, 9, shape[1]),
    "row_sizes": lambda random, shape: random.normal(size=shape) * (
        10.0 ** random.integers(-20, 20, (shape[0], 1))
    ),
    "far_clusters": lambda random, shape: random.normal(size=shape) + (
        1e5 * random.integers(0, 3, (shape[0], 1))
    ),
    "sparse": lambda random, shape: random.lognormal(size=shape) * (random.random(shape) < 0.1),
    "sorted": lambda random, shape: np.sort(random.random(shape), axis=0)[::-1],
    "constant": lambda random, shape: np.full(shape, 0.1),
    "outliers": _with_outliers,
    "copies": _mostly_copies,
}  # fmt: skip


def table(kind, seed, n_rows, n_columns, n_queries=25):
    """Rows and queries. Some queries are rows, and some lie outside the rows' range."""
    points = TABLES[kind](np.random.default_rng(seed), (n_rows + n_queries, n_columns))
    rows, queries = points[:n_rows], points[n_rows:].copy()
    queries[:3] = rows[[0, n_rows // 2, -1]]
    queries[3:5] = queries[3:5] * 7 + 1
    return rows, queries
