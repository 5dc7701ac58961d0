"""Inputs on which a program can seem to hang: python -m benchmarks.stalls DATA

Each figure is the best of three runs, after one that loads the compiled code.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import nearkin
from benchmarks.harness import describe_machine

AUTO_FIT = """
import sys, time, nearkin, polars as pl
table = pl.read_csv(sys.argv[1])
X, y = table[:, :-1], table[:, -1]
nearkin.AutoRegressor().fit(X[:100], y[:100])
start = time.perf_counter()
nearkin.AutoRegressor().fit(X, y)
print(time.perf_counter() - start)
"""


def best_seconds(work):
    times = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def auto_fit_on_busy_cores(table):
    def seconds(**variables):
        command, settings = (
            [sys.executable, "-Wignore", "-c", AUTO_FIT, table],
            os.environ | variables,
        )
        return float(subprocess.check_output(command, env=settings))

    spin = [sys.executable, "-c", "while True: pass"]
    spinners = [subprocess.Popen(spin) for _ in range(os.cpu_count())]
    try:
        runs = [(seconds(), seconds(OPENBLAS_NUM_THREADS="1")) for _ in range(3)]
    finally:
        for spinner in spinners:
            spinner.kill()
    usual, single = np.min(runs, axis=0)
    print(f"Automatic fit on busy cores: {usual:.1f} s, {usual / single:.2f}x one BLAS thread's")


def neighbors_of_a_wide_file(folder):
    def seconds(shape):
        table = folder / "table.csv"
        pl.DataFrame(np.random.default_rng(0).normal(size=shape).round(4)).write_csv(table)
        command = [sys.executable, "-m", "nearkin", "neighbors", table, "-o", folder / "out.csv"]
        return best_seconds(lambda: subprocess.run(command, check=True, capture_output=True))

    wide, tall = seconds((200, 5000)), seconds((20_000, 50))
    print(f"neighbors on 200 x 5,000: {wide:.1f} s, {wide / tall:.2f}x that of 20,000 x 50")


def svc_on_unscaled_rows():
    random = np.random.default_rng(0)
    X, y = random.normal(500, 1, (200, 5)), random.integers(2, size=200)
    with warnings.catch_warnings(action="ignore"):
        seconds = best_seconds(lambda: nearkin.SVC(kernel="poly", gamma=1).fit(X, y))
    print(f"Polynomial SVC on values near 500, with random labels: {seconds:.2f} s")


if __name__ == "__main__":
    describe_machine(["numba", "scipy", "polars"])
    auto_fit_on_busy_cores(Path(sys.argv[1], "tables", "concrete.csv"))
    with tempfile.TemporaryDirectory() as temporary:
        neighbors_of_a_wide_file(Path(temporary))
    svc_on_unscaled_rows()
