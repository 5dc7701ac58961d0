"""Free text as a column: `AutoClassifier` against TF-IDF with logistic regression.

    python -m benchmarks.text FOLDER [--seeds N] [--all-sections]

The folder holds packages.csv.gz, the one-line descriptions in Debian's package index with their
sections. The distinct descriptions are shuffled; three quarters train and the rest test.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.harness import describe_machine, limit_threads
from nearkin import AutoClassifier

SECTIONS = ["admin", "games", "graphics", "net", "science", "sound", "text", "web"]


def ours(train, test):
    return AutoClassifier().fit(train[["description"]], train["section"]).predict(test)


def logistic(train, test):
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10, max_iter=1000))
    return model.fit(train["description"], train["section"]).predict(test["description"])


def measure(contender, table, seed):
    """The share of wrong sections, and the seconds taken."""
    table = table[np.random.default_rng(seed).permutation(len(table))]
    train, test = table[: len(table) * 3 // 4], table[len(table) * 3 // 4 :]
    start = time.perf_counter()
    predictions = contender(train, test)
    return np.mean(predictions != test["section"].to_numpy()), time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--all-sections", action="store_true")
    options = parser.parse_args()
    limit_threads()
    describe_machine(["scikit-learn"])
    table = pl.read_csv(options.folder / "packages.csv.gz")
    if not options.all_sections:
        table = table.filter(pl.col("section").is_in(SECTIONS))
    table = table.unique("description", keep="first", maintain_order=True)
    print(f"{len(table):,} descriptions in {table['section'].n_unique()} sections")
    errors = []
    for name, contender in {"nearkin": ours, "TF-IDF and logistic regression": logistic}.items():
        wrong, seconds = np.transpose([measure(contender, table, n) for n in range(options.seeds)])
        errors.append(wrong.mean())
        print(f"{name:32}{wrong.mean():7.1%} wrong{seconds.min():7.1f} s", flush=True)
    print(f"nearkin makes {errors[0] / errors[1]:.2f}x the mistakes")
