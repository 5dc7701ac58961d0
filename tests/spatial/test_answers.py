"""Every query of the kd-trees, held to the bit against all distances from a plain loop."""

import itertools

import numpy as np
import pytest

from nearkin.spatial import cKDTree

RNG = np.random.default_rng(0)
LATTICE = RNG.integers(0, 10, (2, 330, 3)) * 0.1
# The points of two trees, and their box.
CASES = {
    "open": (*RNG.normal(size=(2, 330, 3)), None),
    "far from 0": (*(LATTICE + 1e9), None),
    "lattice": (*LATTICE, None),
    "periodic": (*RNG.random((2, 330, 3)), 1.0),
    "periodic lattice": (*LATTICE, 1.0),
    "slab": (*(RNG.random((2, 330, 3)) * [2, -5, 0.3]), [2, 0, 0.3]),
    "duplicates": (*(LATTICE // 0.4), 3.0),
    "ring": (*RNG.random((2, 64, 1)), 1.0),
    "wide": (*RNG.random((2, 70, 20)), None),
    "one point": (np.ones((1, 2)), RNG.random((5, 2)), 2.0),
    "no points": (np.empty((0, 2)), RNG.random((5, 2)), 1.0),
}
each_case = pytest.mark.parametrize(("case", "p"), [(case, 2) for case in CASES])


def all_distances(queries, rows, boxsize, p=2):
    totals = np.zeros((len(queries), len(rows)))
    for axis, size in enumerate(np.broadcast_to(boxsize or 0, rows.shape[1])):
        values = queries[:, axis] % size if size else queries[:, axis]
        diffs = np.abs(rows[:, axis] - values[:, None])
        if size:
            diffs = np.where(diffs > size / 2, size - diffs, diffs)
        totals = np.maximum(totals, diffs) if p == np.inf else totals + diffs**p
    return np.sqrt(totals) if p == 2 else totals


def radii_on_the_boundary(distances, count):
    """Distances of real pairs, from the least to the greatest."""
    shares = np.linspace(0, 1, count) ** 3
    return np.quantile(distances, shares, method="lower") if distances.size else shares


def with_strays(queries):
    """The queries, and many more outside the box."""
    return np.vstack([queries, *(queries * scale - 0.3 for scale in (-1, 2, 3))])


@each_case
def test_query(case, p):
    rows, queries, boxsize = CASES[case]
    tree, queries = cKDTree(rows, boxsize=boxsize), with_strays(queries)
    distances = all_distances(queries, rows, boxsize, p)
    padded = np.pad(distances, ((0, 0), (0, 400)), constant_values=np.inf)
    order = padded.argsort(axis=1, kind="stable")
    bounds = [np.inf, *radii_on_the_boundary(distances, 4)[:2]]
    for k, bound in itertools.product([2, 70, [2, 400, 1]], bounds):
        positions = order[:, np.subtract(k, 1)] if isinstance(k, list) else order[:, :k]
        nearest = np.take_along_axis(padded, positions, axis=1)
        expected = np.where(nearest < bound, [nearest, positions], [[[np.inf]], [[len(rows)]]])
        for some in (slice(None), slice(-9, None), -1):
            found = tree.query(queries[some], k, p=p, distance_upper_bound=bound, workers=2)
            np.testing.assert_array_equal(found, expected[:, some])


@each_case
def test_query_ball_point(case, p):
    rows, queries, boxsize = CASES[case]
    tree, queries = cKDTree(rows, boxsize=boxsize), with_strays(queries)
    distances = all_distances(queries, rows, boxsize, p)
    radii = radii_on_the_boundary(distances, len(queries))
    for radius in (radii, radii[len(radii) // 3], np.inf, -1):
        expected = [np.flatnonzero(each).tolist() for each in (radius >= distances.T).T]
        for some in [slice(None)] + [slice(-60, None), slice(1)] * np.isscalar(radius):
            assert tree.query_ball_point(queries[some], radius, p).tolist() == expected[some]
            lengths = tree.query_ball_point(queries[some], radius, p, return_length=True)
            assert lengths.tolist() == list(map(len, expected[some]))


@each_case
def test_pairs_of_two_trees(case, p):
    rows, others, boxsize = CASES[case]
    trees = cKDTree(rows, boxsize=boxsize), cKDTree(others, boxsize=boxsize)
    distances = all_distances(rows, others, boxsize, p)
    for (one, other), table in ((trees, distances), (trees[::-1], distances.T)):
        for radius in radii_on_the_boundary(table, 4):
            lists = [np.flatnonzero(each).tolist() for each in table <= radius]
            assert one.query_ball_tree(other, radius, p) == lists
            entries = one.sparse_distance_matrix(other, radius, p, "ndarray")
            entries = entries[np.lexsort((entries["j"], entries["i"]))]
            np.testing.assert_array_equal([entries["i"], entries["j"]], np.nonzero(table <= radius))
            np.testing.assert_array_equal(entries["v"], table[table <= radius])


@each_case
def test_query_pairs(case, p):
    rows, _, boxsize = CASES[case]
    tree, distances = cKDTree(rows, boxsize=boxsize), all_distances(rows, rows, boxsize, p)
    for radius in radii_on_the_boundary(distances, 4):
        expected = np.argwhere(np.triu(distances <= radius, 1))
        pairs = tree.query_pairs(radius, p, output_type="ndarray")
        np.testing.assert_array_equal(pairs[np.lexsort(pairs.T[::-1])], expected)
        assert tree.query_pairs(radius, p) == set(map(tuple, expected.tolist()))


@each_case
@pytest.mark.parametrize("is_one_tree", [False, True])
def test_count_neighbors(case, is_one_tree, p):
    rows, others, boxsize = CASES[case]
    tree, others = cKDTree(rows, boxsize=boxsize), rows if is_one_tree else others
    other = tree if is_one_tree else cKDTree(others, boxsize=boxsize)
    distances, rng = all_distances(rows, others, boxsize, p), np.random.default_rng(1)
    # Whole numbers, so that their sums are exact in any order.
    ours, theirs = rng.integers(-2, 9, len(rows)), rng.integers(0, 9, len(others))
    products = {
        "none": (None, np.ones(distances.shape)),
        "both": ((ours, theirs), np.outer(ours, theirs)),
        "theirs": ((None, theirs), np.outer(np.ones(len(rows)), theirs)),
    } | ({"same": (ours, np.outer(ours, ours))} if is_one_tree else {})
    few, many = radii_on_the_boundary(distances, 6), radii_on_the_boundary(distances, 80)
    for radii in (few[2:3], few[:4], [-1], np.r_[-1, many, np.inf]):
        for weights, product in products.values():
            expected = np.array([product[distances <= radius].sum() for radius in radii])
            counts = tree.count_neighbors(other, radii[::-1], p, weights)
            np.testing.assert_array_equal(counts, expected[::-1])
            assert counts.dtype == (np.int64 if weights is None else np.float64)
            in_bins = tree.count_neighbors(other, radii, p, weights, cumulative=False)
            np.testing.assert_array_equal(in_bins.cumsum(), expected)


def test_another_p():
    test_query("slab", p=np.inf)
    test_query_ball_point("periodic lattice", p=np.inf)


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
def test_the_unit_changes_no_answer(unit):
    rows, queries, _ = CASES["periodic"]
    plain, scaled = cKDTree(rows, boxsize=1), cKDTree(rows * unit, boxsize=unit)
    distances, positions = scaled.query(queries * unit, 3)
    np.testing.assert_allclose((distances / unit, positions), plain.query(queries, 3), rtol=1e-12)
    assert scaled.query_pairs(0.2 * unit) == plain.query_pairs(0.2)
    assert scaled.count_neighbors(scaled, 0.2 * unit) == plain.count_neighbors(plain, 0.2)


def test_the_first_trees_box_measures_the_pairs_of_two():
    rows, others, _ = CASES["periodic"]
    periodic, plain = cKDTree(rows, boxsize=1), cKDTree(others * 3 - 1)
    for one, other, boxsize in ((periodic, plain, 1), (plain, periodic, None)):
        expected = np.sum(all_distances(plain.data, rows, boxsize) <= 0.3)
        assert one.count_neighbors(other, 0.3) == expected
        assert sum(map(len, one.query_ball_tree(other, 0.3))) == expected


def test_many_columns_are_scanned_with_the_same_answers():
    rows = np.random.default_rng(2).normal(size=(5000, 110))
    tree, distances = cKDTree(rows), all_distances(rows[:3] + 0.1, rows, None)
    bound = np.sort(distances[0])[2]
    found, positions = tree.query(rows[:3] + 0.1, 3, distance_upper_bound=bound)
    assert tree._points._planned[2].name == "scan"
    nearest = np.sort(distances)[:, :3]
    np.testing.assert_array_equal(found, np.where(nearest < bound, nearest, np.inf))
    np.testing.assert_array_equal(
        positions, np.where(nearest < bound, distances.argsort()[:, :3], tree.n)
    )


def test_pairs_that_outgrow_their_log(monkeypatch):
    monkeypatch.setattr("nearkin.search.indexes.kd_balls._FIRST_LOG", 5)
    test_query_pairs("lattice", p=2)
    test_pairs_of_two_trees("ring", p=2)


def test_a_packet_goes_on_after_a_checkpoint():
    # Of so many columns, a kernel reads only some 260 leaves between checkpoints.
    rows = np.pad(np.random.default_rng(4).random((320, 2)), ((0, 0), (0, 2000)))
    tree, is_near = cKDTree(rows), all_distances(rows[:, :2], rows[:, :2], None) <= 0.5
    assert tree.count_neighbors(tree, 0.5) == is_near.sum() == 2 * len(tree.query_pairs(0.5)) + 320
    for _ in range(2):
        lists = tree.query_ball_point(rows[:64], 0.5).tolist()
        assert lists == [np.flatnonzero(each).tolist() for each in is_near[:64]]


def test_threads_change_no_answer(monkeypatch):
    rng = np.random.default_rng(3)
    rows, weights = rng.random((9000, 2)), rng.random(9000)

    def answers(threads):
        monkeypatch.setattr("nearkin.spatial.point_set.thread_count", lambda _: threads)
        tree = cKDTree(rows, boxsize=1)
        return (
            tree.query_pairs(0.01, output_type="ndarray").tolist(),
            tree.count_neighbors(tree, [0.01, 0.1], weights=weights).tolist(),
            tree.query_ball_point(rows, 0.01, workers=threads, return_sorted=False).tolist(),
        )

    assert answers(1) == answers(3)
