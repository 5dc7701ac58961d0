"""One query a call, on a fitted model: python -m benchmarks.latency [WORK ...]"""

from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.harness import OURS, THREADS, Work, main


def one_by_one(answer, queries):
    return lambda: [answer(query[None]) for query in queries]


def classifier(package, rows, queries, **options):
    module = __import__(package, fromlist=["KNeighborsClassifier"])
    model = module.KNeighborsClassifier(**options).fit(rows, np.argmax(rows[:, :3], axis=1))
    return one_by_one(model.predict, queries)


def ours(rows, queries):
    from nearkin import NearestNeighbors

    model = NearestNeighbors(n_neighbors=10, n_jobs=THREADS).fit(rows)
    return one_by_one(lambda query: model.kneighbors(query)[0], queries)


def faiss_flat(rows, queries):
    import faiss

    index = faiss.IndexFlatL2(rows.shape[1])
    index.add(rows.astype(np.float32))
    return one_by_one(lambda query: index.search(query, 10)[0] ** 0.5, queries.astype(np.float32))


def works():
    theirs = partial(classifier, "sklearn.neighbors")
    predictors = {
        OURS: partial(classifier, "nearkin"),
        "scikit-learn": theirs,
        "scikit-learn, tree": partial(theirs, algorithm="kd_tree"),
    }
    small = partial(datasets.drawn, "normal", 10_000, 16, 1000)
    large = partial(datasets.drawn, "normal", 1_000_000, 128, 50)
    return [
        Work("predict-16", small, predictors, lambda rows, queries: (rows, queries[:20])),
        Work("search-128", large, {OURS: ours, "faiss": faiss_flat}),
    ]


if __name__ == "__main__":
    main(works, ["scikit-learn", "faiss-cpu"])
