"""The whole matrix of Euclidean and cosine distances, against scikit-learn.

    python -m benchmarks.pairwise [WORK ...]

scikit-learn multiplies matrices, which loses the digits of near pairs. It runs on BLAS's threads
for dense rows, and with and without its own for sparse ones. It is also given float32.
"""

from functools import partial

import numpy as np
from scipy import sparse

from benchmarks import datasets
from benchmarks.harness import OURS, THREADS, Work, main

_COMPARED = np.s_[:200, -200:]  # off the diagonal, where scikit-learn's rounding is largest


def ours(rows, queries, metric):
    from nearkin import pairwise_distances

    return lambda: pairwise_distances(queries, rows, metric)[_COMPARED]


def scikit_learn(rows, queries, metric, dtype=np.float64, n_jobs=None):
    from sklearn.metrics import pairwise_distances

    rows, queries = rows.astype(dtype), queries.astype(dtype)
    return lambda: pairwise_distances(queries, rows, metric, n_jobs=n_jobs)[_COMPARED]


def images():
    rows, queries = datasets.fashion(4000)
    return rows[:8000], queries


def scattered():
    """Sparse rows that have next to no columns in common, which suits a matrix product best."""
    rows = sparse.random_array((12_000, 20_000), density=0.0025, format="csr", rng=0)
    return rows[:8000], rows[8000:]


def works():
    tables = {
        "16": partial(datasets.drawn, "normal", 8000, 16, 4000),
        "128": partial(datasets.drawn, "normal", 8000, 128, 4000),
        "768": partial(datasets.drawn, "normal", 8000, 768, 4000),
        "fashion": images,
        "documents": partial(datasets.documents, 8000, 100_000, 4000),
        "scattered": scattered,
    }
    peers = {
        "scikit-learn": scikit_learn,
        "scikit-learn threads": partial(scikit_learn, n_jobs=THREADS),
        "scikit-learn float32": partial(scikit_learn, dtype=np.float32),
    }
    return [
        Work(
            f"{metric}-{name}",
            data,
            {key: partial(each, metric=metric) for key, each in {OURS: ours, **peers}.items()},
            warm_up=lambda rows, queries: (rows[:600], queries[:300]),
        )
        for name, data in tables.items()
        for metric in ("euclidean", "cosine")
    ]


if __name__ == "__main__":
    main(works, ["scikit-learn"])
