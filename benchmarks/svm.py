"""Times `SVC(C=10)` against scikit-learn and scikit-learn-intelex.

    DATA=path/to/data python -m benchmarks.svm

The targets: fit 3x scikit-learn and ahead of intelex; predict 10x scikit-learn. Fits are compared
by their number of support vectors, and predictions by their accuracy.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import datasets, harness


def letter():
    """Letter recognition (Frey and Slate, UCI), z-scored: 16,000 rows and 4,000 queries."""
    if "DATA" not in os.environ:
        raise SystemExit("Set DATA to the folder of data sets, which holds published/letter.csv.")
    path = Path(os.environ["DATA"]) / "published" / "letter.csv"
    cells = np.loadtxt(path, str, delimiter=",", skiprows=1)
    rows, labels = cells[:, :-1].astype(float), np.unique(cells[:, -1], return_inverse=True)[1]
    rows = (rows - rows[:16_000].mean(axis=0)) / rows[:16_000].std(axis=0)
    return rows[:16_000], labels[:16_000], rows[16_000:], labels[16_000:]


def fashion():
    """The first 10,000 images as rows, and the next 4,000 as queries."""
    rows, labels = datasets.fashion(0)[0][:14_000].copy(), datasets.fashion_labels()[:14_000]
    return rows[:10_000], labels[:10_000], rows[10_000:], labels[10_000:]


def ours():
    from nearkin import SVC

    return SVC(C=10, n_jobs=harness.THREADS), np.float64


def scikit_learn():
    from sklearn.svm import SVC

    return SVC(C=10, cache_size=1000), np.float64


def intelex():
    from sklearnex.svm import SVC

    return SVC(C=10, cache_size=1000), np.float32


def fitting(make, rows, labels, queries, answers):
    model, dtype = make()
    rows = rows.astype(dtype)
    # A long fit also uses the code that predicts, which a short warm-up would leave unloaded.
    model.fit(rows[:500], labels[:500]).predict(rows[:10])
    return lambda: len(model.fit(rows, labels).support_)


def predicting(make, rows, labels, queries, answers):
    model, dtype = make()
    model.fit(rows.astype(dtype), labels)
    queries = queries.astype(dtype)
    return lambda: np.mean(model.predict(queries) == answers)


def works():
    makers = {harness.OURS: ours, "scikit-learn": scikit_learn, "intelex": intelex}
    # Which rows on the margin end as support vectors depends on a solver's path.
    stages = {"fit": (fitting, 0.02), "predict": (predicting, 0.002)}
    return [
        harness.Work(
            f"{data.__name__}-{stage}",
            data,
            {name: partial(job, make) for name, make in makers.items()},
            warm_up=lambda *tables: tuple(table[:500] for table in tables),
            tolerance=tolerance,
        )
        for data in (letter, fashion)
        for stage, (job, tolerance) in stages.items()
    ]


if __name__ == "__main__":
    harness.main(works, ["nearkin", "scikit-learn", "scikit-learn-intelex"])
