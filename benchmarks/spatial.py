"""The queries of `nearkin.spatial` against SciPy's, on 200,000 x 3, in open space and in a box.

The trees are built beforehand. A ball holds about ten points. SciPy's tree has the settings that
were the fastest for these queries, and both use two threads where the method takes `workers`.
"""

from functools import partial

import numpy as np

from benchmarks.harness import OURS, THREADS, Work, main

ROWS, RADIUS, SINGLE_CALLS = 200_000, 0.023, 10_000
BINS = np.linspace(0, 2 * RADIUS, 10)

# Each query, and a quick summary of its answer by which the two libraries are compared.
QUERIES = {
    "nearest": (lambda tree, other: tree.query(other.data, workers=THREADS), lambda both: both[0]),
    "balls": (
        lambda tree, other: tree.query_ball_point(other.data, RADIUS, workers=THREADS),
        lambda lists: [sum(each) for each in lists[:1000]],
    ),
    "ball-tree": (
        lambda tree, other: tree.query_ball_tree(other, RADIUS),
        lambda lists: [sum(each) for each in lists[:1000]],
    ),
    "pairs": (lambda tree, _: tree.query_pairs(RADIUS, output_type="ndarray"), len),
    "pairs-set": (lambda tree, _: tree.query_pairs(RADIUS), len),
    "counts": (lambda tree, other: tree.count_neighbors(other, BINS, cumulative=False), list),
    "matrix": (
        lambda tree, other: tree.sparse_distance_matrix(other, RADIUS, output_type="coo_matrix"),
        lambda matrix: matrix.data.sum(),
    ),
    "one-nearest": (lambda tree, other: [tree.query(x) for x in other.data[:SINGLE_CALLS]], list),
    "one-ball": (
        lambda tree, other: [tree.query_ball_point(x, RADIUS) for x in other.data[:SINGLE_CALLS]],
        lambda lists: [sum(each) for each in lists[:1000]],
    ),
}


def points() -> tuple:
    return tuple(np.random.default_rng(0).random((2, ROWS, 3)))


def job(build, name, tables):
    (query, summary), trees, answers = QUERIES[name], [build(table) for table in tables], []

    def timed():
        answers.append(query(*trees))  # kept, so that freeing it is not timed
        return summary(answers[-1])

    return timed


def ours(name, boxsize, *tables):
    from nearkin.spatial import cKDTree

    return job(partial(cKDTree, boxsize=boxsize), name, tables)


def scipy(name, boxsize, *tables):
    from scipy.spatial import cKDTree

    return job(partial(cKDTree, balanced_tree=False, boxsize=boxsize), name, tables)


def works() -> list[Work]:
    return [
        Work(
            f"{name}-periodic" if boxsize else name,
            points,
            {OURS: partial(ours, name, boxsize), "SciPy": partial(scipy, name, boxsize)},
            tolerance=1e-12,
        )
        for name in QUERIES
        for boxsize in (None, 1.0)
    ]


if __name__ == "__main__":
    main(works, ["nearkin", "scipy"])
