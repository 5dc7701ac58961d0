"""The automatic models on larger tables, against default CatBoost, LightGBM and a random forest.

    python -m benchmarks.boosting DATA [tables] [budget] [--only NAME ...]

DATA/large holds compressed CSV files of shuffled rows, whose last column is the target. The first
three quarters train and the rest test. The loss is the RMSE, or for classes the log loss after
probabilities are raised to 0.001 and normalised. The boosters are told which columns are
categories, and the forest gets them one-hot. All contenders use the same number of threads.
"""

import argparse
import time
import warnings
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd

import nearkin
from benchmarks.accuracy import contenders, mixed_table
from benchmarks.harness import OURS, THREADS, describe_machine

NAMES = OURS, "CatBoost", "LightGBM", "forest"
SLOW_FOR_CATBOOST = "splice"  # left out of the mean of the fit times


def read_tables(folder, only):
    for path in sorted((folder / "large").glob("*.csv.gz")):
        if not only or path.name.split(".")[0] in only:
            X = pd.read_csv(path)
            yield path.name.split(".")[0], X.iloc[:, :-1], X.iloc[:, -1]


def models_and_tables(X, is_classification):
    """Each contender, with the table in the form that it takes."""
    kind, text = (
        "Classifier" if is_classification else "Regressor",
        X.select_dtypes(exclude="number"),
    )
    ours, forest, _ = contenders(is_classification)
    cat = getattr(catboost, f"CatBoost{kind}")(
        cat_features=list(text), thread_count=THREADS, verbose=0, allow_writing_files=False
    )
    light = getattr(lightgbm, f"LGBM{kind}")(n_jobs=THREADS, verbose=-1)
    filled, as_categories = dict.fromkeys(text, "?"), dict.fromkeys(text, "category")
    return (ours, X), (cat, X.fillna(filled)), (light, X.astype(as_categories)), (forest, X)


def measure(model, X, y):
    """Return the loss, and the seconds to fit and to predict."""
    n_train, is_classification = len(y) * 3 // 4, not pd.api.types.is_numeric_dtype(y)
    start = time.perf_counter()
    model.fit(X[:n_train], y[:n_train].to_numpy())
    fit_seconds, predict_seconds = time.perf_counter() - start, np.inf
    for _ in range(3):
        start = time.perf_counter()
        answers = (model.predict_proba if is_classification else model.predict)(X[n_train:])
        predict_seconds = min(predict_seconds, time.perf_counter() - start)
    truth = y[n_train:].to_numpy()
    if not is_classification:
        return np.sqrt(np.mean((answers - truth) ** 2)), fit_seconds, predict_seconds
    answers = np.maximum(answers, 0.001)
    right = answers[np.asarray(model.classes_) == truth[:, None]] / answers.sum(axis=1)
    return -np.log(right).mean(), fit_seconds, predict_seconds


def warm_up():
    X, y = mixed_table(5000)
    nearkin.AutoRegressor().fit(X, y).predict(X)
    nearkin.AutoClassifier().fit(X[:500], y[:500] > 0)


def tables(folder, only):
    print(f"For {', '.join(NAMES)}: loss over CatBoost's | seconds to fit | ms to predict")
    results = {}
    for name, X, y in read_tables(folder, only):
        pairs = models_and_tables(X, not pd.api.types.is_numeric_dtype(y))
        results[name] = losses, fits, predicts = np.array([measure(*pair, y) for pair in pairs]).T
        parts = zip(
            (losses / losses[1], fits, 1000 * predicts), ("7.3f", "7.2f", "6.0f"), strict=True
        )
        line = " |".join("".join(format(each, form) for each in part) for part, form in parts)
        print(f"  {name:13}{line}", flush=True)
    means = np.exp(np.mean(np.log(list(results.values())), axis=0))
    timed = [each[1] for name, each in results.items() if name != SLOW_FOR_CATBOOST]
    fits = np.exp(np.mean(np.log(timed), axis=0))
    print("Geometric means")
    print("  loss over CatBoost's     ", (means[0] / means[0, 1]).round(3))
    print("  fit time over CatBoost's ", (fits / fits[1]).round(2))
    print("  predict over the forest's", (means[2] / means[2, 3]).round(2))


def budget(folder):
    print("Seconds that a fit takes, under a time_budget of 2, 3 and 10 seconds")
    cases = [(name, X, y) for name, X, y in read_tables(folder, ["adult", "hotel_rates", "splice"])]
    for name, X, y in [*cases, ("200,000 x 20", *mixed_table(200_000))]:
        model, seconds = contenders(not pd.api.types.is_numeric_dtype(y))[0], []
        for allowed in (2, 3, 10):
            start = time.perf_counter()
            model.set_params(time_budget=allowed).fit(X, y)
            seconds.append(time.perf_counter() - start)
        print(f"  {name:13}", "".join(f"{each:7.2f}" for each in seconds), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["tables", "budget"])
    parser.add_argument("--only", nargs="+", help="the names of some tables")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of repeated rows, and of the budget's sample
    describe_machine(["catboost", "lightgbm", "scikit-learn"])
    warm_up()
    if "tables" in options.parts:
        tables(options.data, options.only)
    if "budget" in options.parts:
        budget(options.data)
