"""`comparables` on regression tables: its error, its time and the noise of its adjustments.

    python -m benchmarks.comparables DATA

DATA/tables holds CSV files whose last column is the target. A quarter of each regression table is
held out. The time is CPU time on one thread, for five comparables of each of 1,000 queries.
"""

import argparse
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy import read_tables
from nearkin import AutoRegressor, KNeighborsRegressorCV
from nearkin.models.explain import shapley


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def adjustments(model, queries):
    return model.comparables(queries).filter(like="adjustment_").to_numpy()


def measure(name, model, queries, truth):
    model.comparables(queries[:2])
    repeated = queries.iloc[np.arange(1000) % len(queries)]
    start = time.process_time()
    found = model.comparables(repeated)
    seconds = time.process_time() - start

    found, error = found[: 5 * len(queries)], rms(model.predict(queries) - truth)
    adjusted, targets = (found[key].to_numpy().reshape(-1, 5) for key in ("adjusted", "target"))
    grid = found.filter(like="adjustment_").to_numpy()
    with patch.multiple(shapley, _SAMPLED_MIXTURES=3000, _SAMPLED_VALUES=1 << 30):
        settled = adjustments(model, queries[:20])
    print(
        f"{name:12} {type(model).__name__:22} {seconds:5.1f} s,",
        f"{np.count_nonzero(grid, axis=1).mean():4.1f} of {grid.shape[1]} columns adjusted;",
        f"over the model's RMSE: adjusted {rms(adjusted.mean(axis=1) - truth) / error:.2f},",
        f"unadjusted {rms(targets.mean(axis=1) - truth) / error:.2f},",
        f"spread {rms(adjusted.std(axis=1, ddof=1)) / error:.2f};",
        f"noise {rms(grid[:100] - settled) / rms(settled):.1%}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    warnings.simplefilter("ignore")
    for name, X, y, is_classification in read_tables(parser.parse_args().data):
        if not is_classification:
            order = np.random.RandomState(0).permutation(len(y))
            train, test = np.split(order, [len(y) * 3 // 4])
            for model in (AutoRegressor(n_jobs=1), KNeighborsRegressorCV(n_jobs=1)):
                measure(name, model.fit(X.iloc[train], y[train]), X.iloc[test], y[test])


if __name__ == "__main__":
    main()
