"""Times `SVC`, `SVR` and `OneClassSVM` against scikit-learn and scikit-learn-intelex.

    DATA=path/to/data python -m benchmarks.svm

The targets: fit 3x scikit-learn, and for `SVC` ahead of intelex; predict 10x scikit-learn. A row
adds up the times of its settings. Fits are compared by their numbers of support vectors, and
predictions by their scores. intelex has no `OneClassSVM`.
"""

import os
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy.stats import zscore

from benchmarks import datasets, harness


def table(name, n_rows):
    """The first rows of a table and up to 4,000 more as queries, z-scored, with targets."""
    if "DATA" not in os.environ:
        raise SystemExit(f"Set DATA to the folder of data sets, which holds {name}.")
    cells = np.loadtxt(Path(os.environ["DATA"]) / name, str, delimiter=",", skiprows=1)
    rows, targets = cells[:, :-1].astype(float), cells[:, -1]
    rows = (rows - rows[:n_rows].mean(axis=0)) / rows[:n_rows].std(axis=0)
    if targets[0].isalpha():
        targets = np.unique(targets, return_inverse=True)[1]
    else:
        targets = zscore(targets.astype(float))
    queries = slice(n_rows, n_rows + 4000)
    return rows[:n_rows], targets[:n_rows], rows[queries], targets[queries]


def letter():
    """Letter recognition (Frey and Slate, UCI): 16,000 rows of 16 columns."""
    return table("published/letter.csv", 16_000)


def protein():
    """Protein structure (Rana, UCI): 10,000 rows of 9 columns."""
    return table("large/protein.csv.gz", 10_000)


def cpu_activity():
    """Computer activity (Delve): 6,000 rows of 21 columns."""
    return table("large/cpu_activity.csv.gz", 6000)


def fashion():
    """The first 10,000 images as rows, and the next 4,000 as queries."""
    rows, labels = datasets.fashion(0)[0][:14_000].copy(), datasets.fashion_labels()[:14_000]
    return rows[:10_000], labels[:10_000], rows[10_000:], labels[10_000:]


# Each contender's module, own arguments and best type. The peers' cache holds a whole matrix.
CONTENDERS = {
    harness.OURS: ("nearkin", {"n_jobs": harness.THREADS}, np.float64),
    "scikit-learn": ("sklearn.svm", {"cache_size": 1000}, np.float64),
    "no-shrinking": ("sklearn.svm", {"cache_size": 1000, "shrinking": False}, np.float64),
    "intelex": ("sklearnex.svm", {"cache_size": 1000}, np.float32),
}
SETTINGS = {
    "SVC": [{"C": 10}],
    "SVR": [{"C": 1, "epsilon": 0.5}, {"C": 10, "epsilon": 0.1}],
    "OneClassSVM": [{"nu": 0.05}, {"nu": 0.3}],
}


def models(contender, estimator):
    module, own, dtype = CONTENDERS[contender]
    make = getattr(import_module(module), estimator)
    return [make(**own, **settings) for settings in SETTINGS[estimator]], dtype


def fitting(contender, estimator, rows, targets, queries, answers):
    chosen, dtype = models(contender, estimator)
    rows = rows.astype(dtype)
    # A long fit also uses the code that predicts, which a short warm-up would leave unloaded.
    chosen[0].fit(rows[:500], targets[:500]).predict(rows[:10])
    return lambda: [len(model.fit(rows, targets).support_) for model in chosen]


def predicting(contender, estimator, rows, targets, queries, answers):
    (model, *_), dtype = models(contender, estimator)
    model.fit(rows.astype(dtype), targets)
    queries = queries.astype(dtype)
    if estimator == "OneClassSVM":
        return lambda: np.mean(model.predict(queries) == 1)
    if estimator == "SVR":
        return lambda: np.mean(np.abs(model.predict(queries) - answers))
    return lambda: np.mean(model.predict(queries) == answers)


def work(estimator, data, stage):
    # Which rows on the margin end as support vectors depends on a solver's path.
    job, tolerance = {"fit": (fitting, 0.02), "predict": (predicting, 0.002)}[stage]
    names = [harness.OURS, "scikit-learn"]
    names += ["no-shrinking"] * (stage == "fit" and estimator != "SVC")
    names += ["intelex"] * (estimator != "OneClassSVM")
    prefix = {"SVC": "", "SVR": "svr-", "OneClassSVM": "one-class-"}[estimator]
    return harness.Work(
        f"{prefix}{data.__name__}-{stage}",
        data,
        {name: partial(job, name, estimator) for name in names},
        warm_up=lambda *tables: tuple(table[:500] for table in tables),
        tolerance=tolerance,
    )


def works():
    stages = ("fit", "predict")
    return [
        *(work("SVC", data, stage) for data in (letter, fashion) for stage in stages),
        *(work("SVR", protein, stage) for stage in stages),
        work("SVR", cpu_activity, "fit"),
        *(work("OneClassSVM", letter, stage) for stage in stages),
        work("OneClassSVM", cpu_activity, "fit"),
    ]


if __name__ == "__main__":
    harness.main(works, ["nearkin", "scikit-learn", "scikit-learn-intelex"])
