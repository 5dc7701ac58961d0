"""`KNNImputer` against scikit-learn's, with few and many columns and few and many missing cells.

    python -m benchmarks.imputer [WORK ...]

Each fits on a table and fills it. scikit-learn has no setting for threads, and is fastest in
float32 with a small working memory, so it runs that way too. The answers compared are the columns'
mean fills, since its rounding changes a few donors.
"""

from functools import partial

import numpy as np

from benchmarks.harness import OURS, Work, main

# Rows, columns, and the share of cells that are missing.
SHAPES = {
    "narrow-few": (30_000, 4, 0.01),
    "narrow-many": (8000, 8, 0.3),
    "medium-few": (20_000, 50, 0.001),
    "medium-many": (5000, 50, 0.2),
    "wide-few": (6000, 500, 0.0002),
    "wide-many": (2000, 500, 0.05),
}


def table(n_rows, width, share):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 4)) @ random.normal(size=(4, width))
    X += random.normal(size=X.shape)
    X[random.random(X.shape) < share] = np.nan
    return (X.astype(np.float32).astype(np.float64),)


def ours(X):
    from nearkin import KNNImputer

    return lambda: np.abs(KNNImputer().fit_transform(X)).mean(axis=0)


def scikit_learn(dtype, megabytes, X):
    from sklearn import set_config
    from sklearn.impute import KNNImputer

    set_config(working_memory=megabytes)
    X = X.astype(dtype)
    return lambda: np.abs(KNNImputer().fit_transform(X)).mean(axis=0, dtype=np.float64)


def works():
    contenders = {
        OURS: ours,
        "scikit-learn": partial(scikit_learn, np.float64, 1024),
        "scikit-learn, tuned": partial(scikit_learn, np.float32, 16),
    }
    return [
        Work(name, partial(table, *shape), contenders, warm_up=lambda X: (X[:300],))
        for name, shape in SHAPES.items()
    ]


if __name__ == "__main__":
    main(works, ["nearkin", "scikit-learn"])
