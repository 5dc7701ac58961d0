"""`LocalOutlierFactor` beside its peers, and `nearkin outliers` on faults planted in real tables.

    python -m benchmarks.outliers [WORK ...]
    python -m benchmarks.outliers faults DATA [--seeds 3]

The first times `fit` with 20 neighbours, and for "novelty" `score_samples` too. nearkin and
scikit-learn get float64, and scikit-learn-intelex float32, on which it is faster.

The second plants the faults of `planted_faults`, and counts those that are among the 5% of rows
with the highest scores. The peers get the table after median fill, z-scores and one-hot encoding.
"named" is the share of the faults found for which `outlier_column` is the planted column.
"""

import argparse
import io
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks import datasets
from benchmarks.harness import OURS, THREADS, Work, main
from benchmarks.planted_faults import KINDS, found, planted


def _job(module, rows, queries, dtype=np.float64, **options):
    estimator = import_module(module).LocalOutlierFactor
    model = estimator(novelty=len(queries) > 0, n_jobs=THREADS, **options)
    rows, queries = rows.astype(dtype), queries.astype(dtype)
    if len(queries):
        return lambda: model.fit(rows).score_samples(queries)
    return lambda: model.fit(rows).negative_outlier_factor_


def _work(name, data, *algorithms):
    contenders = {OURS: partial(_job, "nearkin")}
    for each in algorithms:
        contenders[f"intelex {each}"] = partial(
            _job, "sklearnex.neighbors", dtype=np.float32, algorithm=each
        )
        contenders[f"scikit-learn {each}"] = partial(_job, "sklearn.neighbors", algorithm=each)
    # A peer that rounds can swap the last neighbour, which moves a score by a few per cent.
    return Work(name, data, contenders, tolerance=0.05)


def _fashion():
    rows, queries = datasets.fashion(0)
    return rows[:20_000], queries


def works():
    return [
        _work("narrow", partial(datasets.drawn, "normal", 300_000, 3, 0), "kd_tree"),
        _work("novelty", partial(datasets.drawn, "normal", 100_000, 3, 200_000), "kd_tree"),
        _work("clusters", partial(datasets.clustered, 50_000, 32, 0), "brute"),
        _work("wide", _fashion, "brute"),
    ]


def _command(table):
    """The scores that the command writes, and the column that it names for each row."""
    from nearkin.cli import main as nearkin

    with TemporaryDirectory() as folder, redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        table.write_parquet(source := Path(folder, "table.parquet"))
        with redirect_stderr(io.StringIO()) as messages:
            status = nearkin(["outliers", str(source), "-o", f"{folder}/scored.parquet"])
        assert status == 0, messages.getvalue()
        scored = pl.read_parquet(f"{folder}/scored.parquet")
    return scored["outlier_score"].to_numpy(), scored["outlier_column"]


def _peer_scores(table):
    from sklearn.ensemble import IsolationForest
    from sklearn.neighbors import LocalOutlierFactor

    numbers = pl.selectors.numeric()
    table = table.with_columns(numbers.fill_null(numbers.median()))
    table = table.with_columns(((numbers - numbers.mean()) / numbers.std()).fill_nan(0))
    X = table.to_dummies(pl.selectors.string()).to_numpy()
    with warnings.catch_warnings(action="ignore"):  # of duplicate rows
        factors = -LocalOutlierFactor().fit(X).negative_outlier_factor_
    return {"LOF": factors, "forest": -IsolationForest(random_state=0).fit(X).score_samples(X)}


def _outcomes(path, seed):
    table, faults = planted(pl.read_csv(path, infer_schema_length=None), seed)
    scores, columns = _command(table)
    is_found = found(scores, faults)
    is_named = [columns[fault.row] == table.columns[fault.column] for fault in faults]
    outcomes = {"kind": [fault.kind for fault in faults], OURS: is_found}
    outcomes |= {name: found(each, faults) for name, each in _peer_scores(table).items()}
    named = pl.when(pl.col(OURS)).then(pl.Series(is_named))
    return pl.DataFrame(outcomes).with_columns(named=named, table=pl.lit(path.stem))


def count_faults():
    parser = argparse.ArgumentParser(prog="outliers faults")
    parser.add_argument("data", type=Path, help="the folder that holds tables/")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args(sys.argv[2:])
    paths = sorted(set(options.data.glob("tables/*.csv")) - {options.data / "tables/baselines.csv"})
    if not paths:
        parser.error(f"{options.data / 'tables'} holds no tables")
    outcomes = pl.concat(_outcomes(path, seed) for path in paths for seed in range(options.seeds))
    shares = outcomes.group_by("kind", "table", maintain_order=True).mean()
    names = [OURS, "named", "LOF", "forest"]
    for kind in KINDS:
        print(f"{kind:14}", *(f"{name:>8}" for name in names))
        tables = shares.filter(kind=kind).select("table", *names)
        for table, *values in [*tables.rows(), ("mean", *tables.drop("table").mean().row(0))]:
            print(f"  {table:12}", *(f"{'' if v is None else f'{v:.0%}':>8}" for v in values))


if __name__ == "__main__":
    if sys.argv[1:2] == ["faults"]:
        count_faults()
    else:
        main(works, ["nearkin", "scikit-learn", "scikit-learn-intelex"])
