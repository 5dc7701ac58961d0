"""The matrix that is filled by blocks, against SciPy and against the search of one query."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin import pairwise_distances
from nearkin.metrics import make_metric
from nearkin.search import Searcher, all_pairs


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(all_pairs, "_DENSE_TILE", (21, 48))
    monkeypatch.setattr(all_pairs, "_SPARSE_TILE", (21, 48))
    monkeypatch.setattr(all_pairs, "_QUERIES_PER_TASK", 50)


def table(kind):
    """Rows whose cosine distances are all far, all near, or both, with zeros and duplicates."""
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(131, 30)) * (generator.random((131, 30)) < 0.6)
    rows = {"far": rows, "near": rows + 1e6, "mixed": np.abs(rows)}[kind]
    rows[[40, 41, 100]] = 0
    rows[70] = rows[3]
    return rows


@pytest.mark.parametrize("kind", ["far", "near", "mixed"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_matrix_has_the_bits_of_single_queries(kind, metric, form):
    rows = table(kind)
    searcher = Searcher(rows, make_metric(metric, 2, {}), "brute")
    expected = np.vstack([searcher.distances(row[None]) for row in rows])
    oracle = np.nan_to_num(cdist(rows, rows, metric), nan=1)
    assert_allclose(expected, oracle, rtol=1e-12, atol=1e-14)
    for n_jobs in (1, 2):
        assert_array_equal(pairwise_distances(form(rows), None, metric, n_jobs=n_jobs), expected)
    assert_array_equal(pairwise_distances(form(rows[:77]), form(rows), metric), expected[:77])
    assert_array_equal(pairwise_distances(rows[:77], form(rows), metric), expected[:77])
    assert_array_equal(pairwise_distances(form(rows), rows[:20], metric), expected[:, :20])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_extreme_units_are_exact(scale, form):
    rows = table("far")
    assert_allclose(pairwise_distances(form(rows * scale)), cdist(rows, rows) * scale, rtol=1e-12)


def test_rows_may_be_mapped_from_a_file(tmp_path):
    rows = np.abs(table("far") * 50).astype(np.uint8)
    np.save(tmp_path / "rows.npy", rows)
    found = pairwise_distances(rows[:9], np.load(tmp_path / "rows.npy", mmap_mode="r"))
    assert_allclose(found, cdist(rows[:9], rows), rtol=1e-12)
