"""The scan by row, its first pass, and the cosine and inner-product bounds lose no neighbour."""

import numpy as np
import pytest

from nearkin._jit import cpu_dispatch, int8_tiles
from nearkin._state.fields import Fields
from nearkin.metrics import make_metric
from nearkin.metrics.inner_product import InnerProductMetric
from nearkin.search.collector import NO_ROW, nearest_collector
from nearkin.search.filters.row_filter import RowFilter
from nearkin.search.indexes.brute import BruteForceIndex
from nearkin.search.indexes.scan import by_row, first_pass
from nearkin.search.indexes.scan import index as scan_index
from nearkin.search.indexes.scan.index import ScanIndex
from nearkin.search.nearest import find_nearest
from nearkin.search.planner import build_index
from nearkin.search.radius import hits_within
from nearkin.search.ragged import join
from tests import emulated_vnni
from tests import naive_search as naive
from tests.search.edge_tables import edge_table

METRICS = {
    "euclidean": make_metric("euclidean"),
    "cosine": make_metric("cosine"),
    "inner_product": InnerProductMetric(),
}
every_metric = pytest.mark.parametrize("name", METRICS)


@pytest.fixture
def _always_a_first_pass(monkeypatch):
    for limit, value in {
        "_MIN_DIRECTIONS": 32,
        "_MIN_ROWS_PER_COLUMN": 0,
        "_MIN_ANISOTROPY": 0,
        "_MAX_BYTES_PER_VALUE": 99,
        "_MAX_TAIL_SHARE": 2,
    }.items():
        monkeypatch.setattr(first_pass, limit, value)
    monkeypatch.setattr(by_row, "_PANELS_PER_RUN", 4)
    monkeypatch.setattr(scan_index, "_MAX_CHECKED_SHARE", 1)


def served(rows, name, **options):
    metric, rows = METRICS[name], np.ascontiguousarray(rows)
    return ScanIndex(
        rows, metric if metric.norm is None else metric.norm, 1, is_served=True, **options
    )


def embeddings(n_rows, n_columns=384, seed=0):
    """Rows and queries in clusters, whose spread falls from one direction to the next."""
    random = np.random.default_rng(seed)
    count = n_rows + 30
    points = random.normal(size=(60, n_columns))[random.integers(0, 60, count)]
    points = (points + 0.7 * random.normal(size=points.shape)) * np.arange(3, n_columns + 3) ** -0.8
    turn = np.linalg.qr(random.normal(size=(n_columns, n_columns)))[0]
    points = (points @ turn + 0.01) * random.lognormal(0, 0.1, (count, 1))
    return points[:n_rows].astype(np.float32), points[n_rows:]


def all_distances(name, rows, queries):
    """From brute force, which is first held against NumPy where that does not overflow."""
    rows, metric = np.ascontiguousarray(rows, np.float64), METRICS[name]
    index = BruteForceIndex(rows, metric)
    matrix = index.distance_tile(metric, index.prepare_queries(queries), slice(0, len(rows)))
    if name == "inner_product":
        dots = np.zeros(matrix.shape)
        for column in range(rows.shape[1]):
            dots += queries[:, column, None] * rows[:, column]
        np.testing.assert_array_equal(matrix, -dots)
    return matrix


def assert_exact(index, queries, matrix, random):
    order = np.argsort(matrix, kind="stable")
    edges = matrix[np.arange(len(matrix)), order[:, random.integers(0, min(40, index.shape[0]))]]
    batches = [slice(None), slice(0, 2), *(slice(at, at + 1) for at in range(2, len(queries), 3))]
    for batch in batches:
        for k in (1, 7, 140):
            answer = find_nearest(index, queries[batch], min(k, index.shape[0]), 1)
            naive.assert_nearest(answer, matrix[batch])
        for radii in (edges[batch], np.nextafter(edges[batch], -np.inf)):
            hits = join([hits for _, hits in hits_within(index, queries[batch], radii, 1)])
            naive.assert_within(hits, matrix[batch], radii)


@pytest.mark.usefixtures("_always_a_first_pass")
@every_metric
@pytest.mark.parametrize("kind", naive.TABLES)
def test_awkward_tables(kind, name):
    for width in (64, 181, 470):
        rows, queries = naive.table(kind, width, 450, width, n_queries=13)
        matrix = all_distances(name, rows, queries)
        assert_exact(served(rows, name), queries, matrix, np.random.default_rng(width))


@pytest.mark.usefixtures("_always_a_first_pass")
@every_metric
def test_rows_a_few_ulps_apart_at_every_scale(name):
    scales = [1, 0.3, 7e4, 5e-324, 1e-308, 1e-160, 1e-139, 1e-40, 1e80]
    for random in map(np.random.default_rng, range(40)):
        rows, queries = edge_table(random, random.choice([3, 300]), 181, np.float64, scales)
        rows[random.integers(0, len(rows), random.choice([0, 0, 20]))] = 0
        assert_exact(served(rows, name), queries, all_distances(name, rows, queries), random)


@pytest.mark.parametrize("name", ["cosine", "inner_product"])
def test_narrow_rows_in_panels(name):
    for seed, kind in enumerate(naive.TABLES):
        rows, queries = naive.table(kind, seed, 450, [1, 5, 33][seed % 3], n_queries=13)
        index = build_index(
            rows.copy(), METRICS[name], "auto" if name == "inner_product" else "scan", 1
        )
        assert isinstance(index, ScanIndex)
        assert_exact(
            index, queries, all_distances(name, rows, queries), np.random.default_rng(seed)
        )


@every_metric
def test_the_first_pass_rules_out_most_embeddings(name):
    rows, queries = embeddings(6500)
    index = served(rows, name)
    found = nearest_collector(len(queries), 10)
    n_checked, n_measured = index._row_scan.collect(index.prepare_queries(queries), found)
    assert n_checked < 0.1 * len(rows) * len(queries)
    assert n_measured < 30 * len(queries)
    assert_exact(index, queries, all_distances(name, rows, queries), np.random.default_rng(0))


def test_rows_that_vary_in_every_direction_get_no_first_pass():
    rows, _ = naive.table("gaussian", 0, 6500, 384)
    assert served(rows, "euclidean")._row_scan.first_pass is first_pass.NO_FIRST_PASS


@pytest.mark.parametrize("sign", [1, -1])
def test_uneven_lengths_and_negative_products_measure_few_rows(sign):
    random = np.random.default_rng(0)
    rows = np.abs(random.normal(size=(4000, 96))) * 10.0 ** random.uniform(-4, 4, (4000, 1))
    queries = sign * np.abs(random.normal(size=(20, 96))) * 10.0 ** random.uniform(-9, 9, (20, 1))
    index = served(rows, "inner_product")
    assert index.collect(index.prepare_queries(queries), nearest_collector(20, 10)) < 20 * 20
    assert_exact(index, queries, all_distances("inner_product", rows, queries), random)


@pytest.mark.parametrize("share", [0.001, 0.05, 0.6])
@pytest.mark.parametrize("n_queries", [1, 14])
def test_each_query_gets_only_the_rows_of_its_own_range(share, n_queries):
    (rows, queries), random = embeddings(6500), np.random.default_rng(1)
    queries, allowed = queries[:n_queries], random.permutation(6500)[: int(6500 * share)]
    ranges = np.sort(random.integers(0, len(allowed) + 1, (n_queries, 2)))
    row_filter = RowFilter.of_rows(allowed, len(rows), ranges)
    distances, found = find_nearest(served(rows, "cosine"), queries, 10, 1, row_filter=row_filter)
    for query, line in enumerate(all_distances("cosine", rows, queries)):
        own = np.sort(allowed[slice(*ranges[query])])
        best = own[np.argsort(line[own], kind="stable")[:10]]
        assert found[query].tolist() == [*best, *[NO_ROW] * (10 - len(best))]
        assert np.array_equal(distances[query, : len(best)], line[best])


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
def test_compact_rows_give_the_bits_of_float64_ones(dtype):
    random = np.random.default_rng(0)
    bits = random.integers(0, 256, (1000, 67 * np.dtype(dtype).itemsize), np.uint8)
    rows = np.nan_to_num(bits.view(dtype), posinf=65504, neginf=-0.0)  # subnormal ones too
    queries = rows[:9].astype(np.float64) + 0.5
    index = served(rows, "cosine")
    assert index.take(slice(None)).dtype == dtype
    assert_exact(index, queries, all_distances("cosine", rows, queries), random)


@pytest.mark.usefixtures("_always_a_first_pass")
@pytest.mark.parametrize("backend", ["portable", "vnni"])
def test_other_simd_backends(backend, monkeypatch):
    chosen = emulated_vnni.install(monkeypatch) if backend == "vnni" else int8_tiles.Portable()
    assert cpu_dispatch.dot_and_nibble_tiles_are_right(chosen)
    for kind in ("gaussian", "signs", "sparse"):
        rows, queries = naive.table(kind, 0, 450, 470, n_queries=13)
        answer = find_nearest(served(rows, "euclidean", backend=chosen), queries, 7, 1)
        naive.assert_nearest(answer, naive.distances(queries, rows, 2))


@every_metric
def test_stored_codes_serve_without_encoding_again(name, monkeypatch):
    rows, queries = embeddings(6500)
    codes = served(rows, name).get_codes()
    matrix = all_distances(name, rows, queries)
    for unsuitable in ({"version": 0}, {"is_narrow": not codes["is_narrow"]}):
        index = served(rows, name, stored=Fields(codes | unsuitable | {"words": None}))
        naive.assert_nearest(find_nearest(index, queries, 5, 1), matrix)
    with pytest.raises(ValueError, match="'words' has the wrong shape"):
        served(rows, name, stored=Fields(codes | {"words": codes["words"][:-1]}))

    monkeypatch.delattr(ScanIndex, "_encode_for_dots")
    index = served(rows, name, stored=Fields(codes))
    assert len(index._row_scan.first_pass.words)
    assert_exact(index, queries, matrix, np.random.default_rng(0))


@every_metric
def test_the_index_takes_at_most_one_and_a_half_bytes_for_each_value(name):
    def size(value):
        return (
            sum(map(size, value.values())) if isinstance(value, dict) else np.asarray(value).nbytes
        )

    rows, _ = embeddings(7000)
    assert size(served(rows, name).get_codes()) < 1.5 * rows.size
