"""Times local regression against R's loess and statsmodels' lowess, fitted at every row.

    python -m benchmarks.local

R needs `Rscript` on the path. It is started, and has read the data, before the clock starts. Both
peers run on one core, as they always do; the line "nearkin, 1 thread" is there to compare with.
"""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import OURS, THREADS, Work, main

ROWS = 20_000

# Skipping the statistics makes R faster, and our side computes none either.
_LOESS = """
arguments <- commandArgs(TRUE)
table <- matrix(readBin(arguments[1], "double", 1e8), ncol = 3, byrow = TRUE)
X <- table[, 1:2]; y <- table[, 3]
control <- loess.control(surface = arguments[2], statistics = "none")
cat("ready\\n"); invisible(readLines(file("stdin"), 1))
fit <- loess(y ~ X, span = 0.05, degree = 2, normalize = FALSE, control = control)
writeBin(as.vector(fit$fitted), arguments[1]); cat("done\\n")
"""


def noisy_waves(columns):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(ROWS, columns))
    return X, np.sin(2 * X).sum(axis=1) + generator.normal(0, 0.3, ROWS)


def ours(X, y, **arguments):
    from nearkin import LocalRegressor

    return lambda: LocalRegressor(**arguments).fit(X, y).predict(X)


def loess(X, y, surface):
    if not shutil.which("Rscript"):
        raise ModuleNotFoundError("Rscript is not on the path")
    folder = tempfile.TemporaryDirectory()
    script, numbers = Path(folder.name, "loess.R"), Path(folder.name, "numbers")
    script.write_text(_LOESS)
    np.column_stack([X, y]).tofile(numbers)
    command = ["Rscript", script, numbers, surface]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    process.stdout.readline()

    def fit():
        with folder:
            if process.communicate("\n")[0] != "done\n":
                raise RuntimeError("R's loess failed")
            return np.fromfile(numbers)

    return fit


def lowess(X, y):
    from statsmodels.nonparametric.smoothers_lowess import lowess

    return lambda: lowess(y, X[:, 0], frac=0.1, it=0, delta=0, return_sorted=False)


def both_of_ours(**arguments):
    return {
        OURS: partial(ours, n_jobs=THREADS, **arguments),
        "nearkin, 1 thread": partial(ours, n_jobs=1, **arguments),
    }


def works():
    surface, quadratic = partial(noisy_waves, 2), both_of_ours(span=0.05, degree=2)
    direct, interpolated = (partial(loess, surface=each) for each in ("direct", "interpolate"))
    line = {**both_of_ours(span=0.1), "statsmodels": lowess}
    return [
        Work("surface", surface, {**quadratic, "R, direct": direct}, tolerance=1e-9),
        # R's default fits at a few vertices and blends between them, so it differs by design.
        Work(
            "surface-approximated",
            surface,
            {OURS: quadratic[OURS], "R, interpolated": interpolated},
            tolerance=np.inf,
        ),
        Work("curve", partial(noisy_waves, 1), line, tolerance=1e-9),
    ]


if __name__ == "__main__":
    main(works, ["nearkin", "numba", "statsmodels"])
