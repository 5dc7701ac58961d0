"""Search under other distances, against scikit-learn and faiss: build plus query, k = 10.

    python -m benchmarks.distances [WORK ...]

scikit-learn runs with each algorithm that it has for a distance, and on float32 where that helps.
"""

from functools import partial

import numba
import numpy as np

from benchmarks import datasets
from benchmarks.harness import OURS, Work, main
from benchmarks.search import K, ours, scikit_learn


def in_float32(contender):
    return lambda rows, queries: contender(rows.astype(np.float32), queries.astype(np.float32))


def faiss_cosine(rows, queries):
    import faiss

    def job():
        faiss.normalize_L2(rows)
        faiss.normalize_L2(queries)
        index = faiss.IndexFlatIP(rows.shape[1])
        index.add(rows)
        return 1 - index.search(queries, K)[0]

    return job


def scikit_learn_mahalanobis(rows, queries, algorithm):
    options = {"metric_params": {"VI": np.linalg.inv(np.cov(rows.T))}, "algorithm": algorithm}
    if algorithm == "ball_tree":  # on two threads it returns NaN and wrong distances
        options["n_jobs"] = 1
    return scikit_learn(rows, queries, metric="mahalanobis", **options)


@numba.njit
def saturating_gaps(query, row):
    total = 0.0
    for column in range(len(query)):
        diff = abs(query[column] - row[column])
        total += diff / (1 + diff)
    return total


def by_algorithm(contender, algorithms=("brute", "ball_tree")):
    return {f"scikit-learn {each}": partial(contender, algorithm=each) for each in algorithms}


def works():
    cosine = partial(scikit_learn, metric="cosine")
    contenders = {
        "cosine": (
            partial(datasets.drawn, "normal", 100_000, 384, 10_000),
            {"faiss": in_float32(faiss_cosine), "scikit-learn": in_float32(cosine)},
        ),
        "mahalanobis": (
            partial(datasets.correlated, 50_000, 30, 2000),
            by_algorithm(scikit_learn_mahalanobis),
        ),
        "hamming": (
            partial(datasets.bits, 200_000, 256, 500),
            by_algorithm(partial(scikit_learn, metric="hamming")),
        ),
        "sparse-cosine": (
            partial(datasets.documents, 50_000, 100_000, 5000),
            {"scikit-learn": cosine, "scikit-learn float32": in_float32(cosine)},
        ),
        "function": (
            partial(datasets.drawn, "normal", 20_000, 16, 500),
            by_algorithm(partial(scikit_learn, metric=saturating_gaps)),
        ),
    }
    metrics = {"sparse-cosine": "cosine", "function": saturating_gaps}
    return [
        Work(
            name,
            data,
            {OURS: partial(ours, metric=metrics.get(name, name)), **peers},
            warm_up=lambda rows, queries: (rows[:8000], queries[:30]),
        )
        for name, (data, peers) in contenders.items()
    ]


if __name__ == "__main__":
    main(works, ["scikit-learn", "faiss-cpu"])
