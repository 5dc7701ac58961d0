"""Exact search against its peers: build plus query, k = 10 unless a work's name says otherwise.

    python -m benchmarks.search [WORK ...] [--path avx2|portable]

nearkin gets float64; faiss, scikit-learn-intelex and pykdtree get float32, on which they are
faster. Trees run on few columns and flat scans on many. Both run on columns of uneven width, of
which only a few count.
"""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import datasets
from benchmarks.harness import OURS, THREADS, Work, main

K = 10


def _estimator_job(estimator, rows, queries, k=K, radius=None, **options):
    """No queries stand for all rows against the others. Radius searches are compared by counts."""
    model = estimator(n_neighbors=k, **{"n_jobs": THREADS, **options})
    if radius:
        return lambda: [len(hits) for hits in model.fit(rows).radius_neighbors(queries, radius)[0]]
    return lambda: model.fit(rows).kneighbors(queries if queries.shape[0] else None)[0]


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


def faiss_flat(rows, queries, metric="euclidean", k=K, radius=None):
    import faiss

    rows, queries = rows.astype(np.float32), queries.astype(np.float32)
    kind = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}[metric]

    def job():
        index = faiss.IndexFlat(rows.shape[1], kind)
        index.add(rows)
        if radius:
            return np.diff(index.range_search(queries, radius**2)[0])
        distances = (
            index.search(queries, k)[0] if len(queries) else index.search(rows, k + 1)[0][:, 1:]
        )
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


def plain_loop(rows, queries, metric="euclidean", k=K, radius=None, count=20):
    asked = queries if len(queries) else rows
    distances = np.sort(cdist(asked[:count], rows, metric.replace("manhattan", "cityblock")))
    if radius:
        return np.sum(distances <= radius, axis=1)
    return distances[:, :k] if len(queries) else distances[:, 1 : k + 1]


def many_columns(name, data, tolerance=1e-3, **question):
    contenders = {
        OURS: partial(ours, **question),
        "scikit-learn-intelex": partial(intelex, algorithm="brute", **question),
        "faiss": partial(faiss_flat, **question),
        "scikit-learn": partial(scikit_learn, algorithm="brute", **question),
    }
    if "radius" in question:  # which it hands on to scikit-learn
        del contenders["scikit-learn-intelex"]
    if name == "widths":
        contenders |= {"pykdtree": pykdtree, "scipy": scipy_tree}
    return Work(
        name,
        data,
        contenders,
        lambda rows, queries: (rows if len(queries) else rows[:9000], queries[:200]),
        tolerance,
        partial(plain_loop, **question),
    )


def few_columns(name, data):
    contenders = {
        OURS: ours,
        "scikit-learn-intelex": partial(intelex, algorithm="kd_tree"),
        "pykdtree": pykdtree,
        "scipy": scipy_tree,
        "scikit-learn": partial(scikit_learn, algorithm="kd_tree"),
    }
    return Work(name, data, contenders, plain_loop=plain_loop)


def works():
    fashion, z_scored = (partial(datasets.fashion, 10_000, z) for z in (False, True))
    gaussian = partial(datasets.drawn, "normal", 100_000, 128, 10_000)
    awkward = {
        "cauchy": partial(datasets.drawn, "standard_cauchy"),
        "outlier": datasets.with_outlier,
        "widths": datasets.uneven_widths,
        "copies": datasets.mostly_copies,
    }
    return [
        many_columns("fashion", fashion),
        many_columns("fashion-z", z_scored),
        many_columns("gaussian-128", gaussian),
        few_columns("uniform-3", partial(datasets.drawn, "random", 1_000_000, 3, 1_000_000)),
        few_columns("uniform-8", partial(datasets.drawn, "random", 200_000, 8, 50_000)),
        *(many_columns(f"fashion-k{k}", fashion, k=k) for k in (1, 100, 1000)),
        *(many_columns(f"gaussian-k{k}", gaussian, k=k) for k in (1, 100, 1000)),
        # Some hundred rows a query. float32 puts a row at the edge on either side.
        many_columns("fashion-radius", fashion, 0.01, radius=4.3),
        many_columns("gaussian-radius", gaussian, 0.01, radius=13.0),
        many_columns("fashion-self", partial(datasets.fashion, 0)),
        many_columns("gaussian-self", partial(datasets.drawn, "normal", 50_000, 128, 0)),
        many_columns("fashion-manhattan", fashion, metric="manhattan"),
        many_columns(
            "fashion-z-manhattan", partial(datasets.fashion, 1000, True), metric="manhattan"
        ),
        *(
            many_columns(name + suffix, partial(data, 50_000, 48, 10_000), metric=metric)
            for suffix, metric in (("", "euclidean"), ("-manhattan", "manhattan"))
            for name, data in awkward.items()
        ),
    ]


if __name__ == "__main__":
    main(works, ["scikit-learn", "scikit-learn-intelex", "faiss-cpu", "scipy", "pykdtree"])
