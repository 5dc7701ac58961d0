"""The first minute on the command line, against the time that importing scikit-learn takes.

Runs the automatic model on the penguins: `fit` with an empty compile cache, then `fit` and
`predict` with a warm one. Python's bytecode is cached throughout, as it is after `pip install`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import describe_machine

EXAMPLES = Path(__file__).parent.parent / "examples"
IMPORT = "import sklearn.neighbors"
TARGETS = {"first fit": 15, "predict": 2}  # at most this many times the import


def seconds(arguments: list, environment: dict[str, str]) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def best_times(folder: Path, rounds: int) -> dict[str, float]:
    model = folder / "penguins.nearkin"
    fit = ["-m", "nearkin", "fit", EXAMPLES / "penguins.csv", "--target", "species", "-o", model]
    predict = ["-m", "nearkin", "predict", model, EXAMPLES / "new-penguins.csv"]
    baseline = ["-c", IMPORT]
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    modules = (
        "nearkin.cli.workflows.fit, nearkin.cli.workflows.predict, nearkin.cli.output.progress"
    )
    registries = "import numba; numba.njit(lambda: 0)()"
    seconds(["-c", f"{IMPORT}, {modules}; {registries}"], environment)  # writes the bytecode

    turns = [
        ("first fit", fit),
        ("later fit", fit),
        *[("predict", predict), (IMPORT, baseline)] * 3,
    ]
    times: dict[str, list[float]] = {}
    for number in range(rounds):
        environment["NUMBA_CACHE_DIR"] = str(folder / f"kernels-{number}")
        for name, arguments in turns:
            times.setdefault(name, []).append(seconds(arguments, environment))
    return {name: min(each) for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    describe_machine(["nearkin", "numba", "scikit-learn"])
    print("Columns: time, time over the import, target")
    with tempfile.TemporaryDirectory() as folder:
        times = best_times(Path(folder), rounds)
    for name, time_taken in times.items():
        target = f"  at most {TARGETS[name]}x" if name in TARGETS else ""
        print(f"  {name:26}{time_taken:7.2f} s{time_taken / times[IMPORT]:7.1f}x{target}")


if __name__ == "__main__":
    main()
