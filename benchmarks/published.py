"""Checks nearkin against published figures, and exits non-zero on a miss.

    python benchmarks/published.py DATA

To add a data set, write a function that yields its figures and list it in `CHECKS`.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import polars as pl

from nearkin import KNeighborsClassifier, KNeighborsClassifierCV


class Figure(NamedTuple):
    name: str
    measured: float
    published: float
    tolerance: float

    @property
    def is_met(self):
        return abs(self.measured - self.published) <= self.tolerance


def optdigits(table):
    """Alpaydin and Kaynak's accuracies on their test writers, with unscaled pixels."""
    accuracies = [98.00, 97.38, 97.83, 97.61, 97.89, 97.77, 97.66, 97.66, 97.72, 97.55, 97.89]
    train, test = table[:-1797], table[-1797:]
    # Equal distances can move a row or two, and the published figures are rounded.
    tolerance = 100 * 2 / len(test) + 0.005
    for k, published in enumerate(accuracies, start=1):
        model = KNeighborsClassifier(k).fit(train.drop("digit"), train["digit"])
        accuracy = 100 * model.score(test.drop("digit"), test["digit"])
        yield Figure(f"accuracy in %, K = {k}", accuracy, published, tolerance)


def vowel(table):
    """Robinson's 1-NN result, and how folds that mix speakers flatter it."""
    features = [f"f{number}" for number in range(10)]
    train, test = (table.filter(pl.col("split") == part) for part in ("train", "test"))
    model = KNeighborsClassifier(1).fit(train[features], train["vowel"])
    right = (model.predict(test[features]) == test["vowel"].to_numpy()).sum()
    yield Figure(f"rows right of {len(test)}, K = 1", right, 260, 0)

    def error(groups):
        one = KNeighborsClassifierCV(1, weights="uniform", metric="euclidean", scaling=None, cv=5)
        return 100 * (1 - one.fit(table[features], table["vowel"], groups=groups).best_score_)

    # These two are rough figures, which vary with the folds.
    yield Figure("error in %, shuffled folds", error(None), 2, 1.5)
    yield Figure("error in %, folds by speaker", error(table["speaker"]), 40, 5)


CHECKS = {"optdigits.csv": optdigits, "vowel.csv": vowel}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds published/")
    folder = parser.parse_args().data / "published"
    if absent := [name for name in CHECKS if not (folder / name).is_file()]:
        parser.error(f"{folder} lacks {', '.join(absent)}")
    misses = 0
    for name, check in CHECKS.items():
        print(f"{name:34}{'measured':>12}{'published':>12}")
        for figure in check(pl.read_csv(folder / name)):
            verdict = "ok" if figure.is_met else f"MISS by more than {figure.tolerance:.3g}"
            print(f"  {figure.name:32}{figure.measured:12.6g}{figure.published:12.6g}  {verdict}")
            misses += not figure.is_met
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
