"""The error of `nearkin fill` on tables with a tenth of their cells hidden, beside scikit-learn's.

    python -m benchmarks.fill DATA [TABLE ...] [--draws 1]

The peers get z-scores and one-hot categories, and a category is their largest one-hot value. The
error in numbers is the RMSE, and then the mean absolute error, each in standard deviations and
averaged over the columns. In categories it is the share that is wrong.

For each table and error, `KNNImputer` gets the k and weights that do best on the hidden cells
themselves. Our faster one, which gives the same answers but for ties, finds those settings.
"""

import argparse
import io
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import nearkin
from nearkin.cli import main as command_line

SETTINGS = list(product((1, 3, 5, 10, 20, 40), ("uniform", "distance")))
ERRORS = ("RMSE", "absolute", "wrong")
MAX_PREDICTORS = 60  # of IterativeImputer, which would take minutes on all of a wide table's


def read(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def by_nearkin(path, is_hidden):
    cells = pd.read_csv(path, dtype=str, keep_default_na=False)
    with TemporaryDirectory() as folder:
        given, filled = Path(folder, "given.csv"), Path(folder, "filled.csv")
        cells.mask(is_hidden, "").to_csv(given, index_label="id")  # so that no row is blank
        with (
            redirect_stdout(io.TextIOWrapper(io.BytesIO())),
            redirect_stderr(io.StringIO()) as said,
        ):
            assert not command_line(["fill", str(given), "-o", str(filled)]), said.getvalue()
        return read(filled)


def by_peer(imputer, table):
    numbers = table.select_dtypes("number")
    center, spread = numbers.mean(), numbers.std().replace(0, 1)
    one_hot = {
        name: pd.get_dummies(table[name], dtype=float).mask(table[name].isna(), axis=0)
        for name in table.columns.difference(numbers.columns)
    }
    blocks = [(numbers - center) / spread, *one_hot.values()]
    ends = np.cumsum([block.shape[1] for block in blocks])
    first, *others = np.split(imputer.fit_transform(np.hstack(blocks)), ends[:-1], axis=1)
    filled = pd.DataFrame(first, columns=numbers.columns) * spread + center
    for (name, block), votes in zip(one_hot.items(), others, strict=True):
        filled[name] = block.columns[votes.argmax(axis=1)]
    return filled


def errors(table, is_hidden, filled):
    numbers = table.select_dtypes("number").columns
    varying, words = numbers[table[numbers].std() > 0], table.columns.difference(numbers)
    misses = ((filled[varying] - table[varying]) / table[varying].std())[is_hidden]
    n_wrong = ((filled[words] != table[words]) & is_hidden[words]).to_numpy().sum()
    wrong = n_wrong / is_hidden[words].to_numpy().sum() if len(words) else np.nan
    return np.array([np.sqrt((misses**2).mean()).mean(), misses.abs().mean().mean(), wrong])


def compare(path, n_draws):
    """Return each contender's errors, averaged over the draws, and our time for one."""
    table = read(path)
    draws = [np.random.default_rng(seed).random(table.shape) < 0.1 for seed in range(n_draws)]
    draws = [table.notna() & draw for draw in draws]

    def mean_errors(fill):
        return np.mean([errors(table, draw, fill(draw)) for draw in draws], axis=0)

    @cache
    def of_knn(imputer, k, weights):
        knn = imputer(n_neighbors=k, weights=weights)
        return mean_errors(lambda draw: by_peer(knn, table.mask(draw)))

    start = time.perf_counter()
    ours = mean_errors(lambda draw: by_nearkin(path, draw))
    seconds = (time.perf_counter() - start) / n_draws
    best = np.argmin([of_knn(nearkin.KNNImputer, *each) for each in SETTINGS], axis=0)
    knn = [of_knn(KNNImputer, *SETTINGS[at])[error] for error, at in enumerate(best)]
    iterative = IterativeImputer(max_iter=3, n_nearest_features=MAX_PREDICTORS, random_state=0)
    return ours, knn, mean_errors(lambda draw: by_peer(iterative, table.mask(draw))), seconds


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--draws", type=int, default=1, help="of the hidden cells")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    paths = sorted((options.data / "tables").glob("*.csv"))
    print("For each error: nearkin, KNNImputer at its best, IterativeImputer")
    print(f"{'':12}" + "".join(f"{name:>21}" for name in ERRORS) + f"{'our time':>11}")
    ratios = []
    for path in paths:
        if path.stem in options.tables or (not options.tables and path.stem != "baselines"):
            *results, seconds = compare(path, options.draws)
            cells = ("".join(f"{each:6.3f}" for each in own) for own in np.transpose(results))
            line = "".join(f"{cell:>21}" for cell in cells).replace("nan", "  -")
            print(f"{path.stem:12}{line}{seconds:9.1f} s", flush=True)
            ratios.append(results[0] / np.array(results[1:]))
    for peer, means in zip(("KNNImputer", "IterativeImputer"), np.nanmean(ratios, 0), strict=True):
        shown = (f"{name} {ratio:.2f}" for name, ratio in zip(ERRORS, means, strict=True))
        print(f"Ours over {peer}'s, mean of the tables: {', '.join(shown)}")


if __name__ == "__main__":
    main()
