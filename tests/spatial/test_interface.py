"""The kd-trees' types, attributes, refusals and pickles."""

import gc
import inspect
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.spatial

import nearkin.spatial
from nearkin.spatial import KDTree, cKDTree

X = np.random.default_rng(0).random((100, 2))
CALLS = [
    lambda tree: tree.query(X[0]),
    lambda tree: tree.query([1, 0], 2.0),
    lambda tree: tree.query(X[0], [1]),
    lambda tree: tree.query(X[:1]),
    lambda tree: tree.query(X[:0], 3),
    lambda tree: tree.query(X.reshape(4, 25, 2).astype(np.float32), 2),
    lambda tree: tree.query(X[:6].reshape(2, 3, 2), 101),
    lambda tree: tree.query_ball_point(X[0], 0.1, return_sorted=True),
    lambda tree: tree.query_ball_point(X[0], np.float32(0.1), return_sorted=True),
    lambda tree: tree.query_ball_point(X[0], 0.1, return_length=True),
    lambda tree: tree.query_ball_point(X[:0], 0.1),
    lambda tree: tree.query_ball_point(X[:6].reshape(2, 3, 2), [0, 0.1, 0.2]),
    lambda tree: tree.query_ball_point(X[:6].reshape(2, 3, 2), 0.1, return_length=True),
    lambda tree: tree.query_ball_tree(tree, 0.1),
    lambda tree: tree.query_pairs(0.1),
    lambda tree: tree.query_pairs(0, output_type="ndarray"),
    lambda tree: tree.count_neighbors(tree, 0.1),
    lambda tree: tree.count_neighbors(tree, []),
    lambda tree: tree.count_neighbors(tree, 0.1, weights=X[:, 0]),
    lambda tree: tree.sparse_distance_matrix(tree, 0.1),
    lambda tree: tree.sparse_distance_matrix(tree, 0.1, output_type="coo_matrix"),
    lambda tree: tree.sparse_distance_matrix(tree, 0.1, output_type="dict"),
    lambda tree: np.sort(tree.sparse_distance_matrix(tree, 0, output_type="ndarray")),
    lambda tree: (tree.data, tree.n, tree.m, tree.mins, tree.maxes, tree.leafsize, tree.boxsize),
]


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, np.ndarray):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert_alike(ours.tolist(), theirs.tolist())
    elif scipy.sparse.issparse(ours):
        assert ours.nnz == theirs.nnz
        assert_alike(ours.toarray(), theirs.toarray())
    elif isinstance(ours, tuple | list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    else:
        assert ours == theirs or ours == pytest.approx(theirs, rel=1e-12)


@pytest.mark.parametrize(("name", "boxsize"), [("KDTree", None), ("cKDTree", [1, 0])])
def test_answers_have_scipys_types_shapes_and_values(name, boxsize):
    ours, theirs = (
        getattr(module, name)(X, boxsize=boxsize) for module in (nearkin.spatial, scipy.spatial)
    )
    for call in CALLS:
        assert_alike(call(ours), call(theirs))


def test_the_signatures_are_scipys():
    def defaults(function):
        return [(key, each.default) for key, each in inspect.signature(function).parameters.items()]

    for name, theirs in inspect.getmembers(scipy.spatial.KDTree, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            assert defaults(getattr(KDTree, name)) == defaults(theirs)


def test_eps_takes_in_what_only_rounding_left_out():
    tree = KDTree([[0.1], [0.4], [0.71]])
    assert (tree.query_pairs(0.3), tree.query_pairs(0.3, eps=0.5)) == (set(), {(0, 1)})


@pytest.mark.parametrize("balanced_tree", [False, True])
def test_the_nodes_divide_the_points(balanced_tree):
    rows = np.vstack([X.round(1), np.ones((9, 2))])
    tree = cKDTree(rows, leafsize=4, balanced_tree=balanced_tree)
    nodes = [tree.tree]
    for node in nodes:
        np.testing.assert_array_equal(node.data_points, rows[node.indices])
        if node.split_dim < 0:
            assert node.children <= 4 or not np.ptp(node.data_points, axis=0).any()
            continue
        lesser, greater = (
            each.data_points[:, node.split_dim] for each in (node.lesser, node.greater)
        )
        assert lesser.max() < node.split <= greater.min()
        nodes += [node.lesser, node.greater]
    assert len(nodes) == tree.size
    assert sorted(tree.indices) == list(range(len(rows)))

    root = KDTree(rows, leafsize=len(rows) - 1).tree
    assert isinstance(root, KDTree.innernode)
    assert isinstance(root.less, KDTree.leafnode)
    assert sorted([*root.less.idx, *root.greater.idx]) == list(range(root.children))


def test_editing_the_data_changes_neither_the_tree_nor_its_pickle():
    rows = X.copy()
    tree = KDTree(rows, boxsize=1)
    before = tree.query(X[:5] + 0.5, 3), tree.query_ball_tree(tree, 0.1)
    assert tree.data is rows
    assert KDTree(rows, copy_data=True).data is not rows
    rows[:] = 0
    for each in (tree, pickle.loads(pickle.dumps(tree))):
        assert_alike((each.query(X[:5] + 0.5, 3), each.query_ball_tree(each, 0.1)), before)
    assert pickle.loads(pickle.dumps(cKDTree(X[:0]))).query([0, 0]) == (np.inf, 0)


def test_threads_can_share_a_tree_for_single_queries():
    tree = cKDTree(X)

    def ask(point):
        return tree.query(point, 3), tree.query_ball_point(point, 0.2)

    with ThreadPoolExecutor(4) as pool:
        assert_alike(list(pool.map(ask, np.tile(X, (5, 1)))), list(map(ask, X)) * 5)


def test_the_garbage_collector_is_left_as_it_was():
    tree = KDTree(X)
    for switch, is_enabled in ((gc.disable, False), (gc.enable, True)):
        switch()
        tree.query_ball_tree(tree, 0.1)
        assert gc.isenabled() == is_enabled


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: KDTree([1, 2]), r"shape \(n, m\)"),
        (lambda _: KDTree([[0, 1], [2, np.nan]]), r"data\[1, 1\] is nan"),
        (lambda _: KDTree(np.ma.masked_less(X, 0.5)), "masked values"),
        (lambda _: KDTree(X * 1j), "complex data"),
        (lambda _: KDTree(X, leafsize=0), "leafsize must be at least 1"),
        (lambda _: KDTree([[0, 1]], boxsize=1), r"data\[0, 1\] is 1.0, outside the periodic box"),
        (lambda _: KDTree(X, boxsize=-1), "boxsize must be"),
        (lambda _: KDTree(X, boxsize=[1, 1, 1]), "boxsize must be"),
        (lambda tree: tree.query([1, 2, 3]), "vectors of length 2"),
        (lambda tree: tree.query([0, np.inf]), r"x\[1\] is inf"),
        (lambda tree: tree.query([0, 1e305]), "at most 1e"),
        (lambda tree: tree.query(X, 0), "k must be"),
        (lambda tree: tree.query(X, [0, 1]), "k must be"),
        (lambda tree: tree.query(X, 1.5), "k must be"),
        (lambda tree: tree.query(X, p=0.5), "p must be"),
        (lambda tree: tree.query(X, p=None), "p must be"),
        (lambda tree: tree.query(X, eps=-1), "eps must be"),
        (lambda tree: tree.query(X, workers=0), "workers must be"),
        (lambda tree: tree.query(X, distance_upper_bound=np.nan), "must not be NaN"),
        (lambda tree: tree.query_ball_point(X, [1, 2]), "r must be one number, or broadcast"),
        (lambda tree: tree.query_pairs([1, 2]), "r must be one number"),
        (lambda tree: tree.query_pairs(1, output_type="list"), "output_type must be"),
        (lambda tree: tree.query_ball_tree(scipy.spatial.KDTree(X), 1), "not scipy.spatial"),
        (lambda tree: tree.query_ball_tree(KDTree([[0]]), 1), "2 axes, but the other's 1"),
        (lambda tree: tree.count_neighbors(tree, [2, 1], cumulative=False), "must not decrease"),
        (lambda tree: tree.count_neighbors(tree, [[1]]), "1-D array"),
        (lambda tree: tree.count_neighbors(tree, 1, weights=[1]), "one number for each"),
        (lambda tree: tree.count_neighbors(KDTree(X), 1, weights=X[:, 0]), "must be a tuple"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(KDTree(X))


def test_it_does_not_import_scikit_learn():
    code = (
        "import sys, nearkin.spatial; tree = nearkin.spatial.KDTree([[0, 1]]); tree.query([0, 0]); "
        "tree.query_pairs(1); sys.exit('sklearn' in sys.modules or 'pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
