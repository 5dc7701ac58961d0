"""The automatic models on raw tables, against scikit-learn's forest and boosting.

    python -m benchmarks.accuracy DATA [errors] [time] [scale] [--seeds 0 1 2]

DATA/tables holds CSV files whose last column is the target. The peers get medians in the gaps and
one-hot text. An error is pooled over five folds: the RMSE, or the wrong rows plus one.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble, neighbors
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.harness import OURS, THREADS, Work, describe_machine, time_alone

GRID = {
    "n_neighbors": [1, 3, 5, 7, 9, 11, 15, 21, 31, 51],
    "p": [1, 2],
    "weights": ["uniform", "distance"],
}


def read_tables(folder):
    for path in sorted((folder / "tables").glob("*.csv")):
        X = pd.read_csv(path)
        y = X.pop(X.columns[-1])
        yield path.stem, X, y.to_numpy(), not pd.api.types.is_numeric_dtype(y)


def encoder():
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_selector(dtype_include="number")
    return make_column_transformer((numbers, columns), remainder=text)


def contenders(is_classification):
    import nearkin

    kind = "Classifier" if is_classification else "Regressor"
    forest = getattr(ensemble, f"RandomForest{kind}")(random_state=0, n_jobs=THREADS)
    boosting = getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0)
    ours = getattr(nearkin, f"Auto{kind}")(n_jobs=THREADS)
    return ours, make_pipeline(encoder(), forest), make_pipeline(encoder(), boosting)


def errors(folder, seed):
    print(f"Folds from seed {seed}: our error, over the forest's and boosting's; 90% coverage")
    ratios, covers = [], []
    for name, X, y, is_classification in read_tables(folder):
        folds = np.random.RandomState(seed).permutation(len(y)) % 5
        models, answers = (
            contenders(is_classification),
            np.empty((3, len(y)), y.dtype if is_classification else float),
        )
        is_covered, unusualness = np.empty(len(y), bool), np.empty(len(y))
        for held in np.equal.outer(range(5), folds):
            for answer, model in zip(answers, models, strict=True):
                answer[held] = model.fit(X[~held], y[~held]).predict(X[held])
            if not is_classification:
                low, high = models[0].predict_interval(X[held]).T
                is_covered[held] = (low <= y[held]) & (y[held] <= high)
                unusualness[held] = models[0].explain(X[held], n=1)["unusualness"]
        error = (
            (answers != y).sum(axis=1) + 1
            if is_classification
            else np.mean((answers - y) ** 2, axis=1) ** 0.5
        )
        ratios.append(error[0] / error[1:])
        line = f"  {name:12}{error[0]:10.5g}{ratios[-1][0]:7.3f}{ratios[-1][1]:7.3f}"
        if not is_classification:
            covers.append((is_covered, is_covered[unusualness >= np.quantile(unusualness, 0.75)]))
            line += "{:8.1%}, {:.1%} in the most unusual quarter".format(*map(np.mean, covers[-1]))
        print(line, flush=True)
    means = np.exp(np.log(ratios).mean(axis=0))
    overall, unusual = (np.concatenate(each).mean() for each in zip(*covers, strict=True))
    print(f"  {'all':22}{means[0]:7.3f}{means[1]:7.3f}{overall:8.1%}, {unusual:.1%}", flush=True)


def times(folder):
    print("One fit on the whole table, in seconds: ours, and a 40-setting grid search of kNN")
    totals = np.zeros(2)
    tables = list(read_tables(folder))
    warm_ups = [next(each for each in tables if each[3] == kind) for kind in (True, False)]
    for at, (name, X, y, is_classification) in enumerate(warm_ups + tables):
        knn = neighbors.KNeighborsClassifier if is_classification else neighbors.KNeighborsRegressor
        search = make_pipeline(encoder(), GridSearchCV(knn(), GRID, n_jobs=THREADS))
        rows, seconds = slice(300 if at < len(warm_ups) else None), []
        for model in (contenders(is_classification)[0], search):
            start = time.perf_counter()
            model.fit(X[rows], y[rows])
            seconds.append(time.perf_counter() - start)
        if at >= len(warm_ups):
            totals += seconds
            print(f"  {name:12}{seconds[0]:7.2f}{seconds[1]:7.2f}", flush=True)
    print(f"  {'all':12}{totals[0]:7.2f}{totals[1]:7.2f}   {totals[0] / totals[1]:.2f}x")


def mixed_table(n_rows):
    """Fourteen numbers, some skewed or with gaps, and six text columns of 2 to 3,000 values."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(n_rows, 14))).add_prefix("number")
    y = np.sin(X.number0) + X.number1 * X.number2 + random.normal(0, 0.3, n_rows)
    X[["number3", "number4"]] = np.exp(2 * X[["number3", "number4"]])
    X[["number5", "number6"]] = X[["number5", "number6"]].mask(random.random((n_rows, 2)) < 0.1)
    for count in (2, 3, 6, 12, 30, 3000):
        codes = random.integers(0, count, n_rows)
        X[f"text{count}"], y = (
            np.char.add("v", codes.astype(str)),
            y + random.normal(0, 0.3, count)[codes],
        )
    return X, y


def fit_ours(X, y):
    return lambda: contenders(is_classification=False)[0].fit(X, y).n_splits_


def scale_works():
    return [
        Work(
            str(n_rows),
            partial(mixed_table, n_rows),
            {OURS: fit_ours},
            lambda X, y: (X[:7000], y[:7000]),
        )
        for n_rows in (100_000, 1_000_000)
    ]


def scale():
    print("One fit on 20 mixed columns: rows, seconds, peak MB beyond the table")
    for work in scale_works():
        timing = time_alone(scale_works, work.name, OURS)
        print(f"  {work.name:>8}{timing.seconds:8.1f}{timing.megabytes:8.0f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["errors", "time", "scale"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of rare classes, and of repeated rows
    describe_machine(["scikit-learn"])
    if "errors" in options.parts:
        for each in options.seeds:
            errors(options.data, each)
    if "time" in options.parts:
        times(options.data)
    if "scale" in options.parts:
        scale()
