"""An RBF network on random centres, against scikit-learn's Nystroem and Ridge.

Both get the same centres, and so fit the same model. The time is that of the fit and of a few
predictions, by which the two are compared.
"""

import numpy as np

from benchmarks.harness import OURS, THREADS, Work, main

ROWS, COLUMNS, CENTERS = 100_000, 20, 1000
WIDTH, ALPHA = 4.0, 1.0


def table() -> tuple:
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, COLUMNS))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + random.normal(size=ROWS) / 10
    return X, y, random.normal(size=(200, COLUMNS))


def ours(X, y, queries):
    from nearkin import RBFNetworkRegressor

    model = RBFNetworkRegressor("random", CENTERS, width=WIDTH, alpha=ALPHA, n_jobs=THREADS)
    return lambda: model.fit(X, y).predict(queries)


def nystroem_and_ridge(X, y, queries):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    # The same seed draws the same rows.
    features = Nystroem(gamma=1 / (2 * WIDTH**2), n_components=CENTERS, random_state=0)
    model = make_pipeline(features, Ridge(ALPHA, solver="cholesky", copy_X=False))
    return lambda: model.fit(X, y).predict(queries)


def works() -> list[Work]:
    contenders = {OURS: ours, "Nystroem + Ridge": nystroem_and_ridge}
    return [Work("random-centres", table, contenders, tolerance=1e-6)]


if __name__ == "__main__":
    main(works, ["nearkin", "scikit-learn", "scipy"])
