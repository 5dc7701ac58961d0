"""Every distance against its oracle, and every way of searching it against the others."""

from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.neighbors import VALID_METRICS
from sklearn.utils import get_tags

from nearkin import NearestNeighbors, pairwise_distances
from nearkin.metrics.registry import REGISTRY
from nearkin.metrics.transformed import TransformedMetric
from nearkin.search import Searcher
from tests.metrics.cases import CASES, Case, for_cases
from tests.naive_distances import ORACLES
from tests.naive_search import TABLES, assert_nearest, assert_within, table


def matrix_of(case, queries, rows):
    return pairwise_distances(queries, rows, case.name, **case.params)


def assert_searches_agree(searcher, queries, matrix):
    for k in (1, 7, searcher.n_rows):
        assert_nearest(searcher.nearest(queries, k), matrix)
    radii = np.sort(matrix)[:, 5]  # on a row, to try the boundary
    assert_within(searcher.within(queries, radii), matrix, radii)
    assert_array_equal(searcher.distances(queries), matrix)


def test_all_of_scikit_learns_names_are_known_and_each_distance_has_a_case():
    assert {name for names in VALID_METRICS.values() for name in names} <= REGISTRY.keys()
    tried = {REGISTRY[case.name] for case in CASES}
    assert {name for name in REGISTRY if REGISTRY[name] not in tried} == {"precomputed", "pyfunc"}


@for_cases()
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_distance_equals_its_oracle(case, dtype):
    rows, queries = (each.astype(dtype) for each in case.tables(0))
    expected = ORACLES[case.name](queries.astype(float), rows.astype(float), **case.params)
    assert_allclose(matrix_of(case, queries, rows), expected, rtol=1e-12, atol=1e-15)


@for_cases()
def test_a_search_gives_the_bits_of_the_matrix_in_any_batch(case):
    rows, queries = case.tables(1, n_rows=700)
    matrix, searcher = matrix_of(case, queries, rows), Searcher(rows, case.metric)
    assert_searches_agree(searcher, queries, matrix)
    assert_nearest(searcher.nearest(queries[3:4], 4), matrix[3:4])


@for_cases(lambda metric: metric.allows_sparse)
def test_sparse_rows_have_the_distances_of_dense_ones(case):
    rows, queries = case.tables(2, n_rows=150)
    searcher = Searcher(sparse.csr_array(rows), case.metric)
    matrix = searcher.distances(sparse.csr_array(queries))
    # What is fitted comes from other sums.
    tolerance = 1e-13 if searcher.metric.fitted_arrays else 0
    assert_allclose(matrix, matrix_of(case, queries, rows), rtol=tolerance, atol=0)
    assert_searches_agree(searcher, queries, matrix)
    from_dense = Searcher(rows, searcher.metric).nearest(sparse.csr_array(queries), 5)
    assert_nearest(from_dense, matrix)


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, 2.5])
@pytest.mark.parametrize("width", [40, 1 << 30])
def test_all_sparse_distances_have_the_bits_of_dense_ones(p, width):
    random = np.random.default_rng(0)
    points = random.normal(size=(70, 40)) * (random.random((70, 40)) < 0.3)
    points[:8] *= np.c_[[0, 0, 1e-200, 1e-200, 1e200, 1e200, 1, 1]]
    points[::2, [0, 17, 39]] = 0  # columns that only the queries use
    points[7] = points[6]
    entries = sparse.coo_array(points)
    spread = sparse.csr_array(
        (entries.data, (entries.row, entries.col * (width // 40))), (70, width)
    )
    found = pairwise_distances(spread[1::2], spread[::2], "minkowski", p=p)
    assert_array_equal(found, pairwise_distances(points[1::2], points[::2], "minkowski", p=p))


@for_cases()
def test_scikit_learn_is_told_what_a_distance_takes(case):
    tags = get_tags(NearestNeighbors(metric=case.name)).input_tags
    rows = case.tables(0)[0]
    gappy = np.vstack([rows, np.append(np.nan, rows[0, 1:])])
    for points, is_taken in ((sparse.csr_array(rows), tags.sparse), (gappy, tags.allow_nan)):
        with nullcontext() if is_taken else pytest.raises((ValueError, TypeError)):
            matrix_of(case, rows, points)


@pytest.mark.parametrize("metric", ["no such", "pyfunc", ["cosine"], max])
def test_tags_are_given_for_any_metric_argument(metric):
    assert get_tags(NearestNeighbors(metric=metric)) == get_tags(NearestNeighbors())


@for_cases(lambda metric: metric.has_triangle_inequality)
def test_the_axioms_hold_where_a_distance_claims_them(case):
    rows = case.tables(3)[0]
    matrix = matrix_of(case, rows, rows)
    assert_array_equal(matrix, matrix.T)
    assert (matrix >= 0).all()
    assert case.name == "russellrao" or not matrix.diagonal().any()
    by_way_of_another = (matrix[:, :, None] + matrix[None]).min(axis=1)
    assert (matrix <= by_way_of_another * (1 + 1e-12)).all()


TRANSFORMED = [
    Case("cosine", None),
    Case("correlation", None),
    Case("sqeuclidean", None),
    Case("seuclidean", None),
    Case("mahalanobis", None),
]


@pytest.mark.parametrize("case", TRANSFORMED, ids=lambda case: case.name)
@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(("algorithm", "width"), [("kd_tree", 3), ("scan", 40)])
@pytest.mark.filterwarnings("ignore::nearkin._exceptions.ExtremeValueWarning")  # of the outliers
def test_a_transform_loses_no_row_of_an_awkward_table(case, kind, algorithm, width):
    rows, queries = table(kind, 4, 600, width)
    searcher = Searcher(rows, case.metric, algorithm)
    assert searcher.algorithm == algorithm
    assert_searches_agree(searcher, queries, matrix_of(case, queries, rows))


@for_cases(lambda metric: metric.norm is None and not isinstance(metric, TransformedMetric))
@pytest.mark.parametrize("algorithm", ["kd_tree", "scan"])
def test_an_index_that_would_prune_unsoundly_is_refused(case, algorithm):
    model = NearestNeighbors(metric=case.name, p=None, metric_params=case.params)
    if case.name == "geodesic":  # the index serves its steps
        model.set_params(metric_params={"step": "canberra"})
    with pytest.raises(ValueError, match=f"not valid for algorithm='{algorithm}'"):
        model.set_params(algorithm=algorithm).fit(case.tables(0)[0])


SCALE_FREE = "cosine correlation canberra braycurtis kl js jensenshannon hamming jaccard gower"


@for_cases(lambda metric: metric.name not in ("haversine", "sqeuclidean"))
@pytest.mark.parametrize("scale", [2.0**-660, 2.0**660])
def test_extreme_values_have_the_distances_of_ordinary_ones(case, scale):
    rows, queries = case.tables(5)
    is_fitted = case.name in ("seuclidean", "mahalanobis") and not case.params
    is_free = is_fitted or case.name in SCALE_FREE.split() or rows.shape[1] > 100
    growth = 1 if is_free else scale ** min(1, case.params["p"]) if case.name == "lp" else scale
    scaled = matrix_of(case, queries * scale, rows * scale)
    assert_allclose(scaled / growth, matrix_of(case, queries, rows), rtol=1e-12, atol=1e-15)
    assert_searches_agree(Searcher(rows * scale, case.metric), queries * scale, scaled)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_squares_that_leave_float64_are_refused(scale):
    with pytest.raises(ValueError, match="do not fit in float64"):
        pairwise_distances([[scale], [3 * scale]], metric="sqeuclidean")


@pytest.mark.parametrize("name", ["correlation", "seuclidean", "mahalanobis", "sqeuclidean"])
def test_an_offset_changes_nothing(name):
    rows = np.random.default_rng(0).integers(0, 50, (200, 6)).astype(float)
    expected = NearestNeighbors(metric=name).fit(rows).kneighbors(rows[:20])[0]
    found = NearestNeighbors(metric=name).fit(rows + 1.7e9).kneighbors(rows[:20] + 1.7e9)[0]
    assert_allclose(found, expected, rtol=1e-12, atol=0)
    assert not found[:, 0].any()
