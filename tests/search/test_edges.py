"""Every index keeps the rows that lie exactly on its bounds.

Brute force is held against a plain formula, and each index against brute force, bit for bit.
"""

import warnings
from functools import partial
from itertools import cycle

import numpy as np
import pytest
from scipy import sparse

from nearkin import NearkinWarning
from nearkin._jit import cpu_dispatch
from nearkin.metrics import make_metric
from nearkin.search import Searcher
from nearkin.search.indexes.scan import by_panel, index, pca_blocks
from nearkin.search.indexes.scan.quantizers import dot, lp
from tests import naive_search as naive
from tests.search.edge_tables import edge_places, edge_table

SEEDS = range(12)
NORMS = [1, 2, np.inf, 3, 1.5, 400.5]
MODERATE_SCALES = [1, 0.1, 1e-30, 1e15]

every_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def lengths(diffs, p):
    """The norms along the last axis, with no overflow or underflow on the way."""
    largest = np.abs(diffs).max(axis=-1, keepdims=True)
    return largest[..., 0] * np.linalg.norm(diffs / np.where(largest > 0, largest, 1), p, axis=-1)


def sized_table(random, dtype, scales=None):
    n_rows, n_columns = random.choice([2, 40, 200, 600]), random.choice([1, 2, 3, 9, 20, 70])
    return edge_table(random, n_rows, n_columns, dtype, scales)


def checked_distances(metric, rows, queries, expected, atol=1e-320):
    matrix = Searcher(rows, metric, "brute").distances(queries)
    np.testing.assert_allclose(matrix, expected, rtol=1e-12, atol=atol)
    return matrix


def minkowski_case(p, random, dtype, table=sized_table):
    metric, (rows, queries) = make_metric("minkowski", p), table(random, dtype)
    expected = lengths(queries[:, None] - rows, p)
    return metric, rows, queries, checked_distances(metric, rows, queries, expected)


def weighted_case(p, random, dtype):
    rows, queries = sized_table(random, dtype)
    weights = random.choice([0, 0.3, 1, 2.5, 1e-6], rows.shape[1])
    metric = make_metric("minkowski", params={"p": p, "w": weights})
    expected = lengths((queries[:, None] - rows) * (weights > 0) * weights ** (1 / p), p)
    return metric, rows, queries, checked_distances(metric, rows, queries, expected)


def squared_case(random, dtype):
    metric, (rows, queries) = make_metric("sqeuclidean"), sized_table(random, dtype, [0.3, 1e15])
    rows[0, 0] = 1  # it refuses a table of nothing but tiny values
    expected = np.square(queries[:, None] - rows).sum(axis=2)
    return metric, rows, queries, checked_distances(metric, rows, queries, expected)


def mahalanobis_case(random, dtype):
    rows, queries = sized_table(random, dtype)
    root = np.eye(rows.shape[1]) + random.random((rows.shape[1],) * 2) / rows.shape[1]
    metric = make_metric("mahalanobis", params={"VI": root @ root.T})
    expected = lengths((queries[:, None] - rows) @ root, 2)
    return metric, rows, queries, checked_distances(metric, rows, queries, expected)


def fitted_case(name, random, dtype):
    """What these learn from such tables is mostly rounding, so only brute force can judge."""
    rows, queries = sized_table(random, dtype, MODERATE_SCALES)
    rows[0] = random.normal(size=rows.shape[1])  # so that no column's spread is subnormal
    brute = Searcher(rows, make_metric(name), "brute")
    return brute.metric, rows, queries, brute.distances(queries)


def angle_case(name, random, dtype):
    def directions(points):
        points = points.astype(np.float64)
        points = np.ldexp(points, -np.frexp(np.abs(points).max(axis=1, keepdims=True))[1])
        if name == "correlation":
            points = points - points[:, :1]
            points -= points.mean(axis=1, keepdims=True)
        sizes = lengths(points, 2)[:, None]
        return points / np.where(sizes > 0, sizes, 1)

    metric, (rows, queries) = make_metric(name), sized_table(random, dtype)
    expected = 1 - directions(queries) @ directions(rows).T
    return metric, rows, queries, checked_distances(metric, rows, queries, expected, atol=1e-12)


def haversine_case(degrees, random, dtype):
    metric = make_metric("haversine", params={"degrees": degrees})
    rows, queries = edge_places(random, 100, dtype, degrees)

    def in_space(points):
        north, east = points.T.astype(np.float64) * (np.pi / 180 if degrees else 1)
        return np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]

    matrix = Searcher(rows, metric, "brute").distances(queries)
    chords = naive.distances(in_space(queries), in_space(rows), 2)
    np.testing.assert_allclose(2 * np.sin(matrix / 2), chords, rtol=0, atol=1e-10)
    return metric, rows, queries, matrix


CASES = {
    **{f"minkowski_{p}": partial(minkowski_case, p) for p in NORMS},
    **{f"weighted_{p}": partial(weighted_case, p) for p in (1, 2, np.inf, 3)},
    "sqeuclidean": squared_case,
    "mahalanobis": mahalanobis_case,
    **{f"fitted_{name}": partial(fitted_case, name) for name in ("mahalanobis", "seuclidean")},
    **{name: partial(angle_case, name) for name in ("cosine", "correlation")},
    "haversine_radians": partial(haversine_case, False),
    "haversine_degrees": partial(haversine_case, True),
}


def assert_exact_at_edges(random, searcher, queries, matrix):
    order = np.argsort(matrix, kind="stable")
    ascending = np.take_along_axis(matrix, order, axis=1)
    for k in (1, 5, 140):
        distances, rows = searcher.nearest(queries, min(k, searcher.n_rows))
        assert np.array_equal(rows, order[:, :k])
        assert np.array_equal(distances, ascending[:, :k])
    ranks = random.integers(0, searcher.n_rows, len(matrix)) // random.choice([1, 30], len(matrix))
    edges = ascending[np.arange(len(matrix)), ranks]
    for radii in (edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)):
        hits, is_within = searcher.within(queries, radii), ascending <= radii[:, None]
        assert np.array_equal(np.diff(hits.offsets), is_within.sum(axis=1))
        assert np.array_equal(hits.rows, order[is_within])
        assert np.array_equal(hits.distances, ascending[is_within])


def generators():
    return map(np.random.default_rng, SEEDS)


@every_dtype
@pytest.mark.parametrize("case", CASES)
def test_the_tree_and_the_scan_on_every_vector_path(case, dtype, monkeypatch):
    for random, backend in zip(generators(), cycle(cpu_dispatch.available_backends())):
        for screen in (dot, lp):
            monkeypatch.setattr(screen, "best_backend", lambda _, backend=backend: backend)
        metric, rows, queries, matrix = CASES[case](random, dtype)
        for algorithm in ("kd_tree", "scan"):
            assert_exact_at_edges(random, Searcher(rows, metric, algorithm), queries, matrix)


@every_dtype
@pytest.mark.parametrize("case", ["minkowski_1", "minkowski_2", "mahalanobis", "cosine"])
def test_rows_added_in_layers_and_rows_on_disk(case, dtype, tmp_path):
    for number, random in enumerate(generators()):
        metric, rows, queries, matrix = CASES[case](random, dtype)
        first = max(1, len(rows) * 5 // 6)
        layered = Searcher(rows[:first], metric, "scan").with_rows(rows[first:], metric, "scan")
        assert_exact_at_edges(random, layered, queries, matrix)
        np.save(tmp_path / f"{number}.npy", rows)
        mapped = np.load(tmp_path / f"{number}.npy", mmap_mode="r")
        assert_exact_at_edges(random, Searcher(mapped, metric, "scan", copy=False), queries, matrix)


@every_dtype
def test_the_boxes_of_the_euclidean_scan(dtype, monkeypatch):
    monkeypatch.setattr(by_panel, "_MIN_CODES_FOR_BOXES", 0)
    monkeypatch.setattr(
        index,
        "fit_pca_blocks",
        lambda rows, center, unit, threads: pca_blocks.PcaBlocks(
            rows, pca_blocks.PcaProjection(rows[:200].astype(np.float64), center, unit), threads
        ),
    )
    for random in generators():
        for case in ("minkowski_2", "weighted_2", "cosine"):
            metric, rows, queries, matrix = CASES[case](random, dtype)
            assert_exact_at_edges(random, Searcher(rows, metric, "scan"), queries, matrix)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_a_scan_that_starts_from_a_guess(p, monkeypatch):
    monkeypatch.setattr(index, "fit_pca_blocks", lambda *_: None)
    for random in generators():
        metric, rows, queries, matrix = minkowski_case(
            p, random, np.float64, lambda random, dtype: edge_table(random, 4200, 5, dtype)
        )
        searcher = Searcher(rows, metric, "scan")
        for k in (64, 200):
            naive.assert_nearest(searcher.nearest(queries, k), matrix)


@every_dtype
@pytest.mark.parametrize("case", [*(p for p in NORMS if p < np.inf), 0.5, "cosine"])
def test_the_inverted_index(case, dtype):
    for random in generators():
        draw = CASES[case] if case == "cosine" else partial(minkowski_case, case)
        metric, rows, queries, matrix = draw(random, dtype)
        searcher = Searcher(sparse.csr_array(rows), metric)
        assert searcher.algorithm == "inverted"
        assert_exact_at_edges(random, searcher, sparse.csr_array(queries), matrix)


@pytest.mark.parametrize("algorithm", ["kd_tree", "scan"])
def test_geodesic_paths(algorithm):
    metric = make_metric("geodesic", params={"n_neighbors": 4})
    for random in generators():
        rows, queries = edge_table(random, 150, 3, np.float64)
        with warnings.catch_warnings(action="ignore", category=NearkinWarning):  # of pieces
            brute, searcher = (Searcher(rows, metric, each) for each in ("brute", algorithm))
        assert_exact_at_edges(random, searcher, queries, brute.distances(queries))
