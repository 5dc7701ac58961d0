"""Times local regression against R's loess and statsmodels' lowess, fitted at every row.

    python -m benchmarks.local

R needs `Rscript` on the path. It is started, and has read the data, before the clock starts. Both
peers run on one core, as they always do; the line "nearkin, 1 thread" is there to compare with.

The works "interpolated-COLUMNS-SPAN-ROWS" set surface="interpolate" against R's default surface.
Both differ from the exact fit by design, so their answers are not held against each other.
R's default statistics take time as the square of the rows, so they run only in "r-defaults".
"""

import shutil
import subprocess
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.harness import OURS, THREADS, Work, main

ROWS = 20_000

_LOESS = """
arguments <- commandArgs(TRUE)
columns <- as.integer(arguments[2])
table <- matrix(readBin(arguments[1], "double", 1e6), ncol = columns + 1, byrow = TRUE)
X <- table[, 1:columns]; y <- table[, columns + 1]; span <- as.numeric(arguments[3])
control <- eval(str2lang(paste0("loess.control(", arguments[4], ")")))
cat("ready\\n"); invisible(readLines(file("stdin"), 1))
fit <- loess(y ~ X, span = span, degree = 2, normalize = FALSE, control = control)
writeBin(as.vector(fit$fitted), arguments[1]); cat("done\\n"); flush(stdout())
"""
# Skipping the statistics makes R faster, and our side computes none either.
_NO_STATISTICS, _ROUGH_TRACE = 'statistics = "none"', 'trace.hat = "approximate"'


def noisy_waves(columns, rows=ROWS):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(rows, columns))
    return X, np.sin(2 * X).sum(axis=1) + generator.normal(0, 0.3, rows)


def ours(X, y, **arguments):
    from nearkin import LocalRegressor

    return lambda: LocalRegressor(**arguments).fit(X, y).predict(X)


def loess(X, y, span, control):
    if not shutil.which("Rscript"):
        raise ModuleNotFoundError("Rscript is not on the path")
    folder = tempfile.TemporaryDirectory()
    script, numbers = Path(folder.name, "loess.R"), Path(folder.name, "numbers")
    script.write_text(_LOESS)
    np.column_stack([X, y]).tofile(numbers)
    command = ["Rscript", script, numbers, str(X.shape[1]), str(span), control]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    process.stdout.readline()

    def fit():
        with folder:
            print(file=process.stdin, flush=True)
            if process.stdout.readline() != "done\n":  # R's own exit is not timed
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


def interpolated(name, columns, span, rows, controls):
    contenders = {OURS: partial(ours, n_jobs=THREADS, span=span, degree=2, surface="interpolate")}
    for label, control in controls.items():
        contenders[f"R, {label}"] = partial(loess, span=span, control=control)
    return Work(name, partial(noisy_waves, columns, rows), contenders, tolerance=np.inf)


def works():
    direct = partial(loess, span=0.05, control=f'surface = "direct", {_NO_STATISTICS}')
    quadratic = {**both_of_ours(span=0.05, degree=2), "R, direct": direct}
    line = {**both_of_ours(span=0.1), "statsmodels": lowess}
    quick = {"no statistics": _NO_STATISTICS, "rough trace": _ROUGH_TRACE}
    return [
        Work("surface", partial(noisy_waves, 2), quadratic, tolerance=1e-9),
        Work("curve", partial(noisy_waves, 1), line, tolerance=1e-9),
        interpolated("r-defaults", 2, 0.05, ROWS, {"defaults": ""}),
        *(
            interpolated(f"interpolated-{columns}-{span}-{rows}", columns, span, rows, quick)
            for rows, columns, span in product((ROWS, 10 * ROWS), (1, 2), (0.05, 0.75))
        ),
    ]


if __name__ == "__main__":
    main(works, ["nearkin", "numba", "statsmodels"])
