"""Every index, norm and type of input, against the plain loop."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearkin.metrics import make_metric
from nearkin.search import Searcher
from tests import naive_search as naive

ALGORITHMS = ["brute", "kd_tree", "scan"]
every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)
every_norm = pytest.mark.parametrize("p", naive.ORDERS.values(), ids=naive.ORDERS)


def searcher(rows, p, algorithm, **options):
    return Searcher(rows, make_metric("minkowski", p), algorithm, **options)


@pytest.mark.parametrize("kind", naive.TABLES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@every_norm
def test_all_indexes_give_the_plain_loops_answer_in_the_same_bits(p, dtype, kind):
    random = np.random.default_rng(list(naive.TABLES).index(kind))
    for n_columns in (1, random.integers(2, 9), random.integers(9, 64), random.integers(65, 150)):
        n_rows = int(random.integers(100, 700))
        rows, queries = naive.table(kind, random.integers(1000), n_rows, n_columns)
        rows = rows.astype(dtype)
        expected = naive.distances(queries, rows, p)
        ours = searcher(rows, p, "brute").distances(queries)
        np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=0)
        if p in (1, 2, np.inf):
            np.testing.assert_array_equal(ours, expected)
        radii = np.sort(ours, axis=1)[:, 7]  # a row lies exactly on each edge
        for algorithm in ALGORITHMS:
            index = searcher(rows, p, algorithm)
            for k in (1, 8, 9, 64, 65, n_rows):
                naive.assert_nearest(index.nearest(queries, k), ours)
            naive.assert_within(index.within(queries, radii), ours, radii)


@every_algorithm
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "uint32", "int64", "float16"])
def test_integers_and_halves_are_measured_as_their_values(algorithm, dtype):
    random = np.random.default_rng(0)
    limits = (0, 2) if dtype in ("bool", "float16") else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    points = random.integers(*limits, (220, 12)).astype(dtype)
    for p in (1, 2):
        answer = searcher(points[:200], p, algorithm).nearest(points[200:], 5)
        naive.assert_nearest(answer, naive.distances(points[200:], points[:200], p))


@every_algorithm
@every_norm
@pytest.mark.parametrize("scale", [1e-300, 1e-200, 1e-160, 1e-40, 1e40, 1e160, 1e200, 1e298])
def test_extreme_scales_give_the_neighbours_of_scale_one(algorithm, p, scale):
    rows, queries = naive.table("gaussian", 0, 300, 10)
    distances, found = searcher(rows * scale, p, algorithm).nearest(queries * scale, 5)
    expected = naive.distances(queries, rows, p)
    naive.assert_nearest((distances / scale, found), expected, bit_for_bit=False)


@every_algorithm
@every_norm
def test_queries_and_rows_of_wildly_different_sizes(algorithm, p):
    random = np.random.default_rng(1)
    points = random.normal(size=(330, 9)) * 10.0 ** random.choice([-290, -9, 0, 45, 290], (330, 1))
    for rows in (points[30:], points[30:] * (np.abs(points[30:]) < 1e-200)):
        diffs = np.abs(points[:30, None] - rows)
        largest = diffs.max(axis=2)
        expected = largest * np.linalg.norm(diffs / largest[..., None], p, axis=2)
        answer = searcher(rows, p, algorithm).nearest(points[:30], 4)
        naive.assert_nearest(answer, expected, bit_for_bit=False)


@every_algorithm
@pytest.mark.parametrize("p", [17, 400.5, 1e6])
def test_large_p_neither_overflows_nor_underflows(algorithm, p):
    rows, queries = naive.table("gaussian", 2, 300, 10)
    diffs = np.abs(queries[5:, None] - rows)
    largest = diffs.max(axis=2)
    expected = largest * np.linalg.norm(diffs / largest[..., None], p, axis=2)
    for scale in (1e-3, 1e7):
        answer = searcher(rows * scale, p, algorithm).nearest(queries[5:] * scale, 5)
        naive.assert_nearest(answer, expected * scale, bit_for_bit=False)


@pytest.mark.parametrize("algorithm", ["auto", "flat", "brute"])
def test_p_below_one_is_searched_without_the_triangle_inequality(algorithm):
    rows, queries = naive.table("gaussian", 3, 2000, 7)
    answer = searcher(rows, 0.5, algorithm).nearest(queries, 5)
    naive.assert_nearest(answer, cdist(queries, rows, "minkowski", p=0.5), bit_for_bit=False)


@every_algorithm
@pytest.mark.parametrize("n_rows", [1, 2, 31, 32, 33, 63, 64, 65, 129])
def test_tables_that_end_at_and_around_a_leaf_or_panel(algorithm, n_rows):
    rows, queries = naive.table("gaussian", n_rows, n_rows, 5, n_queries=7)
    index, expected = searcher(rows, 2, algorithm), naive.distances(queries, rows, 2)
    naive.assert_nearest(index.nearest(queries, n_rows), expected)
    naive.assert_within(index.within(queries, np.inf), expected, np.inf)


@pytest.mark.parametrize("p", [1, 2])
def test_rows_too_wide_for_full_codes_in_int32(p):
    random = np.random.default_rng(4)
    points = random.choice([-1.0, 1.0], (1, 140_000)) * random.uniform(-1, 1, (14, 1))
    answer = searcher(points[:12], p, "scan").nearest(points[12:], 3)
    naive.assert_nearest(answer, cdist(points[12:], points[:12], "minkowski", p=p), False)


def test_a_tree_built_in_several_tasks_and_queried_in_leaf_order():
    rows, queries = naive.table("gaussian", 5, 100_001, 2, n_queries=3000)
    distances, found = searcher(rows, 2, "kd_tree", n_jobs=3).nearest(queries, 3, n_jobs=3)
    naive.assert_nearest((distances[::60], found[::60]), naive.distances(queries[::60], rows, 2))
