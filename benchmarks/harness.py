"""Times nearkin and its peers side by side, and prints the ratios.

Each run has a process of its own, so that no thread pool or heap of one library is left to
another, and so that peak memory means something. Runs take turns, and the best of each counts.
A peer far behind runs only once, and is then held against our first run.
"""

import argparse
import multiprocessing
import os
import platform
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

THREADS = 2
OURS = "nearkin"

# A peer this many times slower than the fastest one is not run again.
_OUT_OF_THE_RUNNING = 1.7

# The CPU that Numba compiles for. Peers are not held back, and use all that the real one has.
_LESSER_CPUS = {
    "avx2": ("haswell", "+avx2,+avx,+fma,+bmi,+bmi2,+popcnt,+lzcnt,+sse4.2"),
    "portable": ("x86-64-v2", "+sse4.2,+popcnt"),
}


@dataclass(frozen=True)
class Work:
    """One row of a benchmark.

    `data` returns a tuple of tables. A contender takes them, does untimed set-up (imports, casts to
    its best type), and returns the function to time, whose result is compared with ours. It is
    first run on what `warm_up` makes of the tables, to load libraries and compiled code. Peers
    round, so `plain_loop` may give the exact answers to the first few queries.
    """

    name: str
    data: Callable[[], tuple]
    contenders: dict[str, Callable[..., Callable[[], Any]]]
    warm_up: Callable[..., tuple] = lambda *tables: tuple(table[:4000] for table in tables)
    tolerance: float = 1e-3
    plain_loop: Callable[..., np.ndarray] | None = None


@dataclass
class Timing:
    seconds: float
    megabytes: float
    answer: np.ndarray


def status_megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _time_once(works: Callable[[], list[Work]], name: str, contender: str) -> Timing:
    work = next(work for work in works() if work.name == name)
    tables, prepare = work.data(), work.contenders[contender]
    prepare(*work.warm_up(*tables))()
    job = prepare(*tables)
    # A virtual machine may hand idle memory back to its host, and is then slow to touch it again.
    np.ones(1 << 30, np.uint8)
    is_linux = platform.system() == "Linux"
    if is_linux:
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = status_megabytes("VmRSS")
    start = time.perf_counter()
    answer = job()
    seconds = time.perf_counter() - start
    peak = status_megabytes("VmHWM") - before if is_linux else np.nan
    return Timing(seconds, peak, np.array(answer, np.float64, ndmin=1))


def time_alone(works: Callable[[], list[Work]], name: str, contender: str) -> Timing:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_time_once, works, name, contender).result()


def _best(runs: list[Timing]) -> Timing:
    return min(runs, key=lambda run: run.seconds)


def _race(
    works: Callable[[], list[Work]], work: Work, names: list[str], rounds: int
) -> dict[str, list[Timing]]:
    runs: dict[str, list[Timing]] = {}
    for _ in range(rounds):
        for name in names:
            try:
                timing = time_alone(works, work.name, name)
            except ModuleNotFoundError as missing:
                print(f"  {name} not run: {missing}")
            else:
                runs.setdefault(name, []).append(timing)
        peers = {name: _best(runs[name]).seconds for name in runs if name != OURS}
        limit = _OUT_OF_THE_RUNNING * min(peers.values(), default=np.inf)
        names = [OURS, *(name for name in peers if peers[name] < limit)]
    return runs


def _compare(work: Work, ours: np.ndarray, theirs: np.ndarray) -> tuple[bool, str]:
    diffs, sizes = (np.abs(each).reshape(len(ours), -1).max(1) for each in (theirs - ours, ours))
    diff, n_off = diffs.max() / sizes.max(), np.sum(diffs > work.tolerance * sizes)
    agrees = diff <= work.tolerance
    return agrees, f"{'agrees' if agrees else 'DISAGREES'} ({diff:.0e}; {n_off} answers are off)"


def _check(work: Work, ours: np.ndarray) -> tuple[bool, str]:
    if work.plain_loop is None:
        return True, ""
    exact = work.plain_loop(*work.data())
    is_exact = np.allclose(ours[: len(exact)], exact, rtol=1e-12, atol=0)
    return is_exact, f"{'as' if is_exact else 'NOT AS'} a plain loop, on {len(exact)} queries"


def _report(work: Work, runs: dict[str, list[Timing]]) -> bool:
    answer, all_agree = runs[OURS][0].answer, True
    for name in sorted(runs, key=lambda name: _best(runs[name]).seconds):
        timing, ours = _best(runs[name]), _best(runs[OURS][: len(runs[name])])
        agrees, verdict = (
            _check(work, answer) if name == OURS else _compare(work, answer, timing.answer)
        )
        all_agree &= agrees
        print(
            f"  {name:22}{timing.seconds:9.3f} s{timing.seconds / ours.seconds:8.1f}x"
            f"{timing.megabytes:8.0f} MB  {verdict}",
            flush=True,
        )
    return all_agree


def limit_threads(threads: int = THREADS) -> None:
    for library in ("OMP", "OPENBLAS", "MKL", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)


def add_path_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--path", choices=_LESSER_CPUS, help="make nearkin take this vector path")


def take_path(path: str | None) -> None:
    if path:
        os.environ["NUMBA_CPU_NAME"], os.environ["NUMBA_CPU_FEATURES"] = _LESSER_CPUS[path]


def vector_path() -> str:
    from nearkin._jit.cpu_dispatch import available_backends

    return type(available_backends()[0]).__name__


def describe_machine(packages: list[str], threads: int = THREADS) -> None:
    from llvmlite.binding import get_host_cpu_name

    print(f"CPU {get_host_cpu_name()}, vector path {vector_path()}, threads {threads}")
    for package in packages:
        try:
            print(f"{package} {version(package)}", end="; ")
        except PackageNotFoundError:
            print(f"{package} missing", end="; ")
    print()


def main(works: Callable[[], list[Work]], packages: list[str]) -> None:
    """Run a benchmark from the command line; exit with 1 if any answer disagrees."""
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", help=f"any of {[work.name for work in works()]}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", nargs="*", help="run only these peers")
    add_path_flag(parser)
    options = parser.parse_args()
    take_path(options.path)
    if unknown := set(options.names) - {work.name for work in works()}:
        parser.error(f"unknown work: {', '.join(sorted(unknown))}")
    limit_threads()
    describe_machine(packages)
    print("Columns: time, time over ours, peak memory beyond the input, differences from ours")
    all_agree = True
    for work in works():
        if work.name in options.names or not options.names:
            print(work.name, flush=True)
            wanted = work.contenders if options.peers is None else [OURS, *options.peers]
            names = [name for name in work.contenders if name in wanted]
            all_agree &= _report(work, _race(works, work, names, options.rounds))
    raise SystemExit(0 if all_agree else 1)
