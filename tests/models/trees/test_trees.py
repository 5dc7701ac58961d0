"""`KDTree` and `BallTree` against full tables of distances, and against scikit-learn."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.metrics import DistanceMetric

import nearkin
from nearkin import BallTree, KDTree, NearestNeighbors, pairwise_distances
from nearkin.cli import main
from tests.storage.cases import FIXTURES, NEW_ROWS, ROWS, WEIGHTS

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.uniform(-1.5, 1.5, (430, 2))
# Many pairs on a grid are equally far apart, or would be but for rounding.
GRID = np.indices((21, 21)).reshape(2, -1).T[RANDOM.permutation(441)] / 20
METRICS = {
    "euclidean": {},
    "minkowski": {"p": 2, "w": np.array([0.3, 2])},
    "seuclidean": {"V": np.array([0.3, 2])},
    "mahalanobis": {"VI": np.array([[2.0, 1], [1, 3]])},
    "haversine": {},
    "canberra": {},
}
# The trees of the frozen model files.
FROZEN = {
    "KDTree": lambda: KDTree(ROWS, 7, sample_weight=WEIGHTS, p=1),
    "BallTree": lambda: BallTree(ROWS, metric="mahalanobis"),
}


def test_the_names_of_the_distances_are_scikit_learns():
    assert KDTree.valid_metrics == neighbors.KDTree.valid_metrics
    assert BallTree.valid_metrics == neighbors.BallTree.valid_metrics
    for metric in BallTree.valid_metrics[:-1]:
        assert len(BallTree(np.eye(2), metric=metric).data) == 2


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "rows", [POINTS, GRID, GRID[np.arange(441) % 40]], ids=["scattered", "grid", "duplicates"]
)
def test_radius_queries_agree_with_the_distances_to_the_last_bit(metric, rows):
    tree, queries = BallTree(rows, metric=metric, **METRICS[metric]), rows[:25]
    distances = pairwise_distances(queries, rows, metric, **METRICS[metric])
    on_a_row = distances[:, 77]
    for r in (0, 0.4321, on_a_row, np.nextafter(on_a_row, 0), np.inf):
        is_within = distances <= np.reshape(r, (-1, 1))
        assert_array_equal(tree.query_radius(queries, r, count_only=True), is_within.sum(axis=1))
        alone = tree.query_radius(queries, r)
        unsorted = tree.query_radius(queries, r, return_distance=True)
        in_order = tree.query_radius(queries, r, return_distance=True, sort_results=True)
        for at, line in enumerate(distances):
            wanted = np.flatnonzero(is_within[at])
            assert sorted(alone[at]) == sorted(unsorted[0][at]) == wanted.tolist()
            assert_array_equal(unsorted[1][at], line[unsorted[0][at]])
            assert_array_equal(in_order[0][at], wanted[line[wanted].argsort(kind="stable")])
    radii = [0.9123, 0, *on_a_row[:3], np.nextafter(on_a_row[0], 0), np.inf, 0.1234]
    counts = [np.sum(distances <= radius) for radius in radii]
    assert_array_equal(tree.two_point_correlation(queries, radii), counts)


@pytest.mark.parametrize("metric", list(METRICS)[:-1])
def test_a_distance_object_is_indexed_and_gives_scikit_learns_answers(metric):
    given, weights = DistanceMetric.get_metric(metric, **METRICS[metric]), RANDOM.random(400)
    ours, theirs = (
        each.BallTree(POINTS[30:], metric=given, sample_weight=weights)
        for each in (nearkin, neighbors)
    )
    assert (ours.metric, ours._searcher.algorithm) == (metric, "kd_tree")
    assert ours.sum_weight == pytest.approx(weights.sum())
    assert_allclose(ours.query(POINTS[:30], 4), theirs.query(POINTS[:30], 4), rtol=1e-12)
    assert_allclose(*(each.kernel_density(POINTS[:30], 0.4) for each in (ours, theirs)), rtol=1e-7)


def test_a_function_is_a_distance():
    def largest(one, other, scale):
        return scale * np.abs(one - other).max()

    for tree in (
        BallTree([[0, 0], [1, 3]], metric=largest, scale=2),
        BallTree([[0, 0], [1, 3]], metric="pyfunc", func=largest, scale=2),
        BallTree([[0, 0], [1, 3]], metric=DistanceMetric.get_metric(largest, scale=2)),
    ):
        assert_array_equal(tree.query([[0, 0]], 2)[0], [[0, 6]])
    with pytest.raises(TypeError, match="must accept two vectors"):
        BallTree([[0, 0]], metric=largest)


def test_a_tree_keeps_its_own_copies():
    rows, weights, variances = POINTS.copy(), np.ones(430), np.array([1.0, 2.0])
    tree = BallTree(rows, metric="seuclidean", sample_weight=weights, V=variances)
    before = tree.kernel_density(POINTS[:5], 0.5)
    rows[:], weights[:9], variances[0] = 0, 7, 9
    assert_array_equal(pickle.loads(pickle.dumps(tree)).kernel_density(POINTS[:5], 0.5), before)
    assert_array_equal(tree.data, POINTS)
    assert not tree.data.flags.writeable


def test_an_estimator_takes_a_tree_for_its_rows():
    search, tree = NearestNeighbors(n_neighbors=3), KDTree(POINTS)
    assert_array_equal(search.fit(tree).kneighbors(GRID), tree.query(GRID, 3))


@pytest.mark.parametrize("name", FROZEN)
def test_a_tree_is_saved_and_loaded(tmp_path, capsys, name):
    tree, path = FROZEN[name](), tmp_path / "tree.nearkin"
    nearkin.save(tree, path)
    for loaded in (nearkin.load(path, mmap=True), nearkin.load(FIXTURES / f"{name}.nearkin")):
        assert type(loaded) is type(tree)
        assert_allclose(loaded.query(NEW_ROWS, 3), tree.query(NEW_ROWS, 3), rtol=1e-12)
        assert_allclose(loaded.kernel_density(NEW_ROWS, 2), tree.kernel_density(NEW_ROWS, 2))
    assert main(["info", str(path)]) == 0
    assert "10 rows" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: KDTree(POINTS, leaf_size=0), "leaf_size must be"),
        (lambda _: KDTree(POINTS, metric="haversine"), "invalid metric for KDTree"),
        (lambda _: KDTree(POINTS, q=3), "does not take 'q'"),
        (lambda _: KDTree([1.0, 2.0]), "Expected 2D array"),
        (lambda _: KDTree(np.empty((0, 2))), "0 sample"),
        (lambda _: KDTree([[1.0, np.nan]]), "NaN, in row 0, column 1 .* The kNN estimators also"),
        (lambda _: KDTree(POINTS, sample_weight=[1]), "one weight for each row"),
        (lambda tree: tree.query([[1, 2, 3]]), "X has 3 features"),
        (lambda tree: tree.query(np.ma.masked_equal([[1, 2]], 2)), "NaN"),
        (lambda tree: tree.query([[1, 2]], k=431), "number of training points, 430"),
        (lambda tree: tree.query([[1, 2]], k=1.5), "an integer"),
        (lambda tree: tree.query_radius([[1, 2]], [1, 2]), "one for each of the 1 queries"),
        (lambda tree: tree.query_radius([[1, 2]], np.nan), "must be 0 or more"),
        (lambda tree: tree.query_radius([[1, 2]], 1, True, True), "cannot both be true"),
        (lambda tree: tree.query_radius([[1, 2]], 1, sort_results=True), "must be True"),
        (lambda tree: tree.kernel_density([[1, 2]], 0), "above 0"),
        (lambda tree: tree.kernel_density([[1, 2]], 1, "normal"), "not recognized"),
        (lambda tree: tree.kernel_density([[1, 2]], 1, rtol=-1), "0 or more"),
        (lambda tree: tree.two_point_correlation([[1, 2]], [[1]]), "1-dimensional"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(KDTree(POINTS))


def test_sparse_rows_are_refused():
    with pytest.raises(TypeError, match="dense data is required"):
        KDTree(sparse.csr_array(POINTS))
