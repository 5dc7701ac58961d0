"""Small workloads that reach the kernels which a server or the command line will need.

Numba compiles a kernel for the types of its arguments, and an index picks its kernels by the size
and spread of the rows. So each workload varies those, and no answer is looked at.
"""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name
from numba.core import event

import nearkin
from nearkin._jit.cache import writable_folder
from nearkin._typing import Array

_MAX_WIDTH = 384  # enough for a first pass; wider rows take the same kernels
_MANY_ROWS, _FEW_ROWS, _BATCH = 6500, 100, 60


@contextmanager
def counting_compiles() -> Iterator[list[tuple[str, str]]]:
    """Yield a list, which holds the lines of a summary once the block has ended."""
    if (folder := writable_folder()) is None:
        raise ValueError("No cache folder can be written to. Set NUMBA_CACHE_DIR to one that can.")
    if numba.config.CACHE_DIR and not folder.is_relative_to(numba.config.CACHE_DIR):
        raise ValueError(
            f"NUMBA_CACHE_DIR is {numba.config.CACHE_DIR}, which cannot be written to."
        )
    summary: list[tuple[str, str]] = []
    with event.install_recorder("numba:compile") as recorder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would be about tables that the user never sees
        yield summary
    summary += [
        ("Kernels compiled", str(sum(each.is_end for _, each in recorder.buffer))),
        ("For the CPU", numba.config.CPU_NAME or get_host_cpu_name()),
        ("Cached under", str(folder.parents[folder.name == "__pycache__"])),
    ]


def serve_indexes(metrics: Sequence[str], types: Sequence[str], width: int) -> None:
    """Do all that a server does with an `Index`, for each metric and type."""
    for metric in metrics:  # a wrong name is reported before the wait
        try:
            nearkin.Index(metric)
        except ValueError as error:
            raise ValueError(str(error).replace("metric=", "--metric ")) from None
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for metric in dict.fromkeys(metrics):
            for dtype in ["uint8"] if metric == "hamming_bits" else dict.fromkeys(types):
                for number, rows in enumerate(_tables(metric, np.dtype(dtype), width)):
                    _serve(metric, rows, Path(folder, f"{metric}-{dtype}-{number}"))


def _tables(metric: str, dtype: np.dtype, width: int) -> Iterator[Array]:
    """Few rows, many that vary in all directions, and many that vary in a few."""
    width = 2 if metric == "haversine" else min(width, _MAX_WIDTH)
    random = np.random.default_rng(0)
    for n_rows, rank in ((_FEW_ROWS, width), (_MANY_ROWS, width), (_MANY_ROWS, max(1, width // 8))):
        rows = random.normal(size=(n_rows, rank)) @ random.normal(size=(rank, width))
        rows = 0.5 + rows / (2.5 * np.abs(rows).max())  # in (0, 1), which suits every metric
        yield (rows if dtype.kind == "f" else 127 * rows).astype(dtype)


def _serve(metric: str, rows: Array, path: Path) -> None:
    index = nearkin.Index(metric)
    index.add(rows, 3 * np.arange(len(rows)))  # consecutive ids would need no table
    nearkin.save(index, path)
    for each in (index, nearkin.load(path), nearkin.load(path, mmap=True)):
        _query(each, rows)
        added = each.add(rows[:3])
        each.remove([0, added[0]])
        each.get([3, added[1]])
        _query(each, rows)


def _query(index: Any, rows: Array) -> None:
    for queries in (rows[0], rows[:2], rows[:_BATCH]):
        for among in (None, [3, 6], np.arange(0, 3 * len(rows), 150), np.arange(2 * len(rows))):
            found = index.search(queries, among=among)[0]
            index.within(queries, float(np.median(found)), among=among)
    for k in (1, 100, 1000):
        index.search(rows[0], k)
        index.search(
            rows[:_BATCH].astype(np.float64) if rows.dtype.kind == "f" else rows[:_BATCH], k
        )


def run_models(run_command: Callable[[list[str]], None]) -> None:
    """Fit and use each model of the command line, on a narrow and a wide table."""
    with TemporaryDirectory() as folder, Path(os.devnull).open("w") as nowhere:
        table, model = str(Path(folder, "table.csv")), str(Path(folder, "model"))
        for n_rows, width in ((200, 3), (600, 24)):
            _write_table(table, n_rows, width)
            commands = [[name, table] for name in ("neighbors", "fill", "outliers")]
            for target, other in (("label", "value"), ("value", "label")):
                for name in ("auto", "knn", "local", *["svm"] * (target == "label")):
                    fit = ["fit", table, "--target", target, "--ignore", other, "--model", name]
                    commands += [
                        [*fit, "-o", model],
                        ["predict", model, table, "--explain", "3"],
                        ["evaluate", model, table],
                    ]
            for arguments in commands:
                with redirect_stdout(nowhere), redirect_stderr(nowhere):
                    run_command(arguments)
        _write_table(table, _MANY_ROWS, 2)  # enough rows to interpolate
        with redirect_stdout(nowhere), redirect_stderr(nowhere):
            run_command(["smooth", table, "--target", "value"])


def _write_table(path: str, n_rows: int, width: int) -> None:
    import polars as pl

    random = np.random.default_rng(0)
    numbers = random.normal(size=(n_rows, width))
    value = np.sin(2 * numbers[:, 0]) + numbers.sum(axis=1) + random.normal(size=n_rows) / 4
    numbers[::50, 1] = np.nan
    table = pl.DataFrame(numbers.round(3)).fill_nan(None)
    table.with_columns(
        kind=pl.Series(random.choice(["a", "b", "c"], n_rows)),
        value=pl.Series(value),
        label=pl.Series(np.array(["low", "middle", "high"])[np.digitize(value, [-1, 1])]),
    ).write_csv(path)
