"""Checks nearkin against published figures, and exits non-zero on a miss.

    python benchmarks/published.py DATA

To add a data set, write a function that yields its figures and list it in `CHECKS`.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import polars as pl

from nearkin import KNeighborsClassifier, LocalRegressor, estimate_error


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
        return 100 * estimate_error(model, table[features], table["vowel"], groups=groups).error

    # These two are rough figures, which vary with the folds.
    yield Figure("error in %, shuffled folds", error(None), 2, 1.5)
    yield Figure("error in %, folds by speaker", error(table["speaker"]), 40, 5)


def nist_loess(table):
    """The worked example of the NIST handbook: seven neighbours, a line, tricube weights."""
    x = table.select("x")
    fits = LocalRegressor(n_neighbors=7).fit(x, table["y"]).predict(x)
    for at, fit, published in zip(table["x"], fits, table["fit"], strict=True):
        yield Figure(f"fit at x = {at:.4f}", fit, published, 1e-6)


def cars(table):
    """R's loess(dist ~ speed, surface = "direct", statistics = "exact") on Ezekiel's cars."""
    published = {
        5: (7.74100583, 7.559714268),
        10: (21.86531537, 4.115913322),
        15: (41.20522620, 4.710557243),
        20: (56.44526335, 4.058494791),
        25: (95.30052251, 8.300008789),
    }
    model = LocalRegressor(0.75, degree=2).fit(table.select("speed"), table["dist"])
    for speed, (fit, error) in published.items():
        fits, errors = model.predict(pl.DataFrame({"speed": [speed]}), return_std=True)
        yield Figure(f"fit at speed {speed}", fits[0], fit, 1e-6)
        yield Figure(f"standard error at speed {speed}", errors[0], error, 1e-6)


CHECKS = {
    "optdigits.csv": optdigits,
    "vowel.csv": vowel,
    "nist_loess.csv": nist_loess,
    "cars.csv": cars,
}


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
