"""Counts and unsorted lists within a radius, held against all distances."""

import numpy as np
import pytest

from nearkin.metrics import make_metric
from nearkin.search import Searcher

RNG = np.random.default_rng(0)
TABLES = {
    "normal": RNG.normal(size=(700, 3)),
    "lattice": RNG.integers(0, 12, (700, 3)) * 0.1,
    "duplicates": RNG.integers(0, 3, (700, 3)) * 0.1,
    "tiny": RNG.normal(size=(200, 3)) * 1e-200,
    "huge": RNG.normal(size=(200, 3)) * 1e200,
    "one row": np.ones((1, 3)),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    ("metric", "algorithm"),
    [("euclidean", "kd_tree"), ("euclidean", "brute"), ("cosine", "kd_tree")],
)
def test_counts_and_lists_agree_with_all_distances(table, metric, algorithm):
    rows, rng = TABLES[table], np.random.default_rng(1)
    searcher = Searcher(rows, make_metric(metric), algorithm)
    queries = rows[rng.integers(len(rows), size=1100)] * rng.choice([1, 1, 2], (1100, 1))
    distances = searcher.distances(queries)
    # Each radius is some pair's distance, so that rows lie on the boundary.
    radii = distances[np.arange(len(queries)), rng.integers(len(rows), size=len(queries))]
    radii[:2] = 0, np.inf
    is_within = distances <= radii[:, None]

    np.testing.assert_array_equal(searcher.count_within(queries, radii), is_within.sum(axis=1))
    for with_distances in (False, True):
        hits = searcher.unsorted_within(queries, radii, with_distances=with_distances)
        listed = np.zeros_like(is_within)
        listed[hits.query_ids(), hits.rows] = True
        assert len(hits.rows) == is_within.sum()
        assert np.array_equal(listed, is_within)
    np.testing.assert_array_equal(hits.distances, distances[hits.query_ids(), hits.rows])
    ascending = np.sort(distances, axis=None)
    for some in (radii[:0], radii[2:3], radii[:9], radii[:300]):
        np.testing.assert_array_equal(
            searcher.count_pairs(queries, some), ascending.searchsorted(some, side="right")
        )


def test_a_negative_radius_is_refused():
    searcher = Searcher(TABLES["normal"], make_metric("euclidean"))
    for method in (searcher.count_within, searcher.count_pairs, searcher.unsorted_within):
        with pytest.raises(ValueError, match="must be 0 or more"):
            method(np.zeros((1, 3)), np.array([-1.0]))
