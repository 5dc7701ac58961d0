"""Rows kept, test error and time of the samplers, beside imbalanced-learn's, on the letter data.

    python -m benchmarks.samplers DATA

The error is that of 1-NN on the kept rows, over the last 4,000 rows. imbalanced-learn condenses
each class against the rarest alone, which is not Hart's rule, and refits for each row that it
keeps, so it gets `--subset` rows. Two classes (A to M, and the rest) bring its rule closest to
ours. Drawn rows then show the scale.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from imblearn.under_sampling import CondensedNearestNeighbour, EditedNearestNeighbours
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS
from nearkin import CondensedNeighbors, EditedNeighbors, KNeighborsClassifier

TEST_ROWS = 4000
CONDENSE, EDIT = CondensedNeighbors(n_jobs=THREADS), EditedNeighbors(n_jobs=THREADS)
OURS = {"nearkin, condense": [CONDENSE], "nearkin, edit": [EDIT], "nearkin, both": [EDIT, CONDENSE]}
PEER_CONDENSES = {"imbalanced-learn, condense": [CondensedNearestNeighbour(random_state=0)]}
PEER_EDITS = {
    "imbalanced-learn, edit": [
        EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode", n_jobs=THREADS)
    ]
}


def resampled(samplers, rows, labels):
    for sampler in samplers:
        rows, labels = sampler.fit_resample(rows, labels)
    return rows, labels


def compare(title, X, y, n_rows, contenders):
    print(f"{f'{title}, {n_rows:,} rows':38}{'kept':>8}{'error':>9}{'time':>10}")
    for name, samplers in {"all rows": [], **contenders}.items():
        times = []
        while len(times) < 3 and (name in OURS or sum(times) < 2):  # a first run may compile
            start = time.perf_counter()
            rows, labels = resampled(samplers, X[:n_rows], y[:n_rows])
            times.append(time.perf_counter() - start)
        model = KNeighborsClassifier(1, ties="share").fit(rows, labels)
        error = 1 - model.score(X[-TEST_ROWS:], y[-TEST_ROWS:])
        print(f"  {name:36}{len(rows):8,}{error:9.2%}{min(times):8.3f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds published/")
    parser.add_argument("--subset", type=int, default=2000, help="rows for the peer's condensing")
    parser.add_argument("--drawn", type=int, default=100_000, help="rows of the drawn table")
    options = parser.parse_args()
    if not (path := options.data / "published" / "letter.csv").is_file():
        parser.error(f"{path} is missing")
    table = pl.read_csv(path)
    X = table.drop("lettr").to_numpy().astype(float)
    X = (X - X[:-TEST_ROWS].mean(axis=0)) / X[:-TEST_ROWS].std(axis=0)
    y = np.unique(table["lettr"].to_numpy(), return_inverse=True)[1]
    condensers = {"nearkin, condense": [CONDENSE], **PEER_CONDENSES}
    drawn = make_classification(options.drawn + TEST_ROWS, 16, n_informative=12, random_state=0)
    with threadpool_limits(THREADS):
        compare("letter", X, y, len(X) - TEST_ROWS, OURS | PEER_EDITS)
        compare("letter", X, y, options.subset, condensers)
        compare("letter, two classes", X, y // 13, options.subset, condensers)
        compare("drawn, 16 columns", *drawn, options.drawn, OURS)


if __name__ == "__main__":
    main()
