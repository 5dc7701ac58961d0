"""Sorting each query's hits by (distance, row), against NumPy's `lexsort`."""

import numpy as np
import pytest

from nearkin.search.collector import sort_parts
from nearkin.search.ragged import Ragged, offsets_of

SIZES = np.array([0, 1, 24, 25, 0, 300, 5000, 70_000, 2, 0])
DISTANCES = {
    "even": lambda rng, n: rng.random(n),
    "negative": lambda rng, n: rng.normal(size=n),
    "tied": lambda rng, n: rng.integers(0, 9, n) * 0.1,
    "equal": lambda _, n: np.ones(n),
    "skewed": lambda rng, n: 10 ** rng.uniform(-300, 300, n),
    "subnormal": lambda rng, n: rng.integers(0, 50, n) * 5e-324,
    "widest": lambda rng, n: rng.uniform(-1, 1, n) * 1.7e308,
    "infinite": lambda rng, n: np.where(rng.random(n) < 0.1, np.inf, rng.random(n)),
}


@pytest.mark.parametrize("kind", DISTANCES)
def test_parts_are_sorted_whatever_the_spread_of_their_distances(kind):
    rng, n = np.random.default_rng(0), SIZES.sum()
    hits = Ragged(offsets_of(SIZES), DISTANCES[kind](rng, n), rng.permutation(n))
    order = np.lexsort((hits.rows, hits.distances, hits.query_ids()))
    distances, rows = hits.distances[order], hits.rows[order]
    for batch in hits.batches(200):
        sort_parts(*batch)
    np.testing.assert_array_equal(hits.distances, distances)
    np.testing.assert_array_equal(hits.rows, rows)
