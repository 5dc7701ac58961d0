"""Exact search against its peers: build plus query, k = 10.

    python -m benchmarks.search [WORK ...]

nearkin gets float64; faiss, scikit-learn-intelex and pykdtree get float32, on which they are
faster. Trees run only on few columns and flat scans only on many, since each is far slower on the
other side.
"""

from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.harness import OURS, THREADS, Work, main

K = 10


def _estimator_job(estimator, rows, queries, **options):
    model = estimator(n_neighbors=K, **{"n_jobs": THREADS, **options})
    return lambda: model.fit(rows).kneighbors(queries)[0]


def ours(rows, queries, **options):
    from nearkin import NearestNeighbors

    return _estimator_job(NearestNeighbors, rows, queries, **options)


def scikit_learn(rows, queries, **options):
    from sklearn.neighbors import NearestNeighbors

    return _estimator_job(NearestNeighbors, rows, queries, **options)


def intelex(rows, queries, **options):
    from sklearnex.neighbors import NearestNeighbors

    rows, queries = rows.astype(np.float32), queries.astype(np.float32)
    return _estimator_job(NearestNeighbors, rows, queries, **options)


def faiss_flat(rows, queries, metric):
    import faiss

    rows, queries = rows.astype(np.float32), queries.astype(np.float32)
    kind = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}[metric]

    def job():
        index = faiss.IndexFlat(rows.shape[1], kind)
        index.add(rows)
        distances = index.search(queries, K)[0]
        return np.sqrt(distances) if metric == "euclidean" else distances

    return job


def scipy_tree(rows, queries):
    from scipy.spatial import KDTree

    build = partial(KDTree, rows, leafsize=32, balanced_tree=False)
    return lambda: build().query(queries, K, workers=THREADS)[0]


def pykdtree(rows, queries):
    from pykdtree.kdtree import KDTree

    rows, queries = rows.astype(np.float32), queries.astype(np.float32)
    return lambda: KDTree(rows, leafsize=32).query(queries, K)[0]


def many_columns(name, data, metric="euclidean"):
    contenders = {
        OURS: partial(ours, metric=metric),
        "scikit-learn-intelex": partial(intelex, metric=metric, algorithm="brute"),
        "faiss": partial(faiss_flat, metric=metric),
        "scikit-learn": partial(scikit_learn, metric=metric, algorithm="brute"),
    }
    return Work(name, data, contenders, lambda rows, queries: (rows[:8000], queries[:100]))


def few_columns(name, data):
    contenders = {
        OURS: ours,
        "scikit-learn-intelex": partial(intelex, algorithm="kd_tree"),
        "pykdtree": pykdtree,
        "scipy": scipy_tree,
        "scikit-learn": partial(scikit_learn, algorithm="kd_tree"),
    }
    return Work(name, data, contenders)


def works():
    awkward = 50_000, 48, 10_000
    return [
        many_columns("fashion", partial(datasets.fashion, 10_000)),
        many_columns("fashion-z", partial(datasets.fashion, 10_000, z_scored=True)),
        many_columns("gaussian-128", partial(datasets.drawn, "normal", 100_000, 128, 10_000)),
        many_columns("fashion-manhattan", partial(datasets.fashion, 10_000), "manhattan"),
        few_columns("uniform-3", partial(datasets.drawn, "random", 1_000_000, 3, 1_000_000)),
        few_columns("uniform-8", partial(datasets.drawn, "random", 200_000, 8, 50_000)),
        many_columns("cauchy-48", partial(datasets.drawn, "standard_cauchy", *awkward)),
        many_columns("outlier-48", partial(datasets.with_outlier, *awkward)),
        many_columns("widths-48", partial(datasets.uneven_widths, *awkward)),
    ]


if __name__ == "__main__":
    main(works, ["scikit-learn", "scikit-learn-intelex", "faiss-cpu", "scipy", "pykdtree"])
