"""Times one-pass tuning against `GridSearchCV` on the letter data.

    python -m benchmarks.tuning DATA

Both sides z-score in each of five folds, try K from 1 to 50 with two weightings on two cores, and
refit. The peer takes minutes; `--largest-k` gives a shorter run, with a smaller ratio.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from nearkin import KNeighborsClassifier, KNeighborsClassifierCV, TableEncoder

CORES = 2
TARGET = 200
WEIGHTS = ["uniform", "distance"]
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)

# The letters' columns are small integers, so many distances are equal, and which of the equally
# far rows scikit-learn keeps depends on its rounding. That moves a few of the 20,000 predictions.
PEER_TOLERANCE = 0.001


def seconds_to_fit(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def grid_search(scaler, model, ks, n_jobs):
    pipeline = Pipeline([("scale", scaler), ("knn", model)])
    grid = {"knn__n_neighbors": ks, "knn__weights": WEIGHTS}
    return GridSearchCV(pipeline, grid, cv=FOLDS, n_jobs=n_jobs)


def fastest_peer_algorithm(X, y, k):
    """scikit-learn's best index for one fold on one core, which is how its workers run."""
    train, test = next(FOLDS.split(X, y))
    X = StandardScaler().fit_transform(X)

    def seconds(algorithm):
        start = time.perf_counter()
        model = neighbors.KNeighborsClassifier(k, algorithm=algorithm)
        model.fit(X[train], y[train]).predict(X[test])
        return time.perf_counter() - start

    with threadpool_limits(1):
        return min(["brute", "kd_tree", "ball_tree"], key=seconds)


def gap_to_plain_loop(tuned, X, y):
    """The largest difference from fitting our own classifier for each of a few settings."""
    ks = sorted({*tuned.n_neighbors[:2], tuned.n_neighbors[-1]})
    loop = grid_search(TableEncoder(), KNeighborsClassifier(ties=tuned.ties), ks, None).fit(X, y)
    results = tuned.cv_results_
    scores = results["mean_test_score"][np.isin(results["param_n_neighbors"], ks)]
    return np.abs(scores - loop.cv_results_["mean_test_score"]).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds published/letter.csv")
    parser.add_argument("--largest-k", type=int, default=50)
    arguments = parser.parse_args()
    table = pl.read_csv(arguments.data / "published" / "letter.csv")
    X = np.ascontiguousarray(table.drop("lettr").to_numpy(), dtype=np.float64)
    y = np.unique(table["lettr"].to_numpy(), return_inverse=True)[1]  # the peer is slower on text
    ks = list(range(1, arguments.largest_k + 1))

    algorithm = fastest_peer_algorithm(X, y, ks[len(ks) // 2])
    model = neighbors.KNeighborsClassifier(algorithm=algorithm)
    grid_search(StandardScaler(), model, [1], CORES).fit(X[:1000], y[:1000])  # starts its workers
    peer = grid_search(StandardScaler(), model, ks, CORES)
    peer_seconds = seconds_to_fit(peer, X, y)
    print(f"letter, {X.shape[0]:,} x {X.shape[1]}: {len(ks) * len(WEIGHTS)} settings, 5 folds")
    print(f"{f'GridSearchCV, {algorithm}':24}{peer_seconds:8.2f} s")

    agree = True
    for ties in ("first", "share"):
        tuned = KNeighborsClassifierCV(
            ks, weights=WEIGHTS, metric="euclidean", cv=FOLDS, ties=ties, n_jobs=CORES
        )
        tuned.fit(X, y)  # compiles, or loads the cache
        seconds = np.median([seconds_to_fit(tuned, X, y) for _ in range(9)])
        print(f"{f'nearkin, ties={ties}':24}{seconds:8.2f} s  {peer_seconds / seconds:5.0f}x")
        diffs = {"a plain loop": (gap_to_plain_loop(tuned, X, y), 1e-12)}
        if ties == "first":  # the peer's rule for tied votes
            diff = tuned.cv_results_["mean_test_score"] - peer.cv_results_["mean_test_score"]
            diffs["the peer"] = (np.abs(diff).max(), PEER_TOLERANCE)
        for other, (diff, tolerance) in diffs.items():
            print(
                f"  largest score gap to {other}: {diff:.5f}{'' if diff <= tolerance else '  MISS'}"
            )
            agree &= diff <= tolerance
    print(f"The target is {TARGET}x for K from 1 to 50.")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
