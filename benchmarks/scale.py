"""Size: rows on disk, ten times the rows, rows added bit by bit, and HNSW against the exact scan.

    python -m benchmarks.scale [disk] [growth] [adding] [hnsw] [--folder FOLDER]

`disk` writes 10 GB to a temporary folder, and needs Linux. k is 10.
"""

import argparse
import os
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np

import nearkin
from benchmarks import datasets
from benchmarks.harness import OURS, THREADS, Work, describe_machine, status_megabytes, time_alone
from nearkin import NearestNeighbors

K = 10
SCAN_SIZES, TREE_SIZES = (200_000, 2_000_000), (1_000_000, 10_000_000)


def search(**options):
    return NearestNeighbors(n_neighbors=K, n_jobs=THREADS, **options)


def timed(job, rounds=1):
    best = np.inf
    for _ in range(rounds):
        start = time.perf_counter()
        answer = job()
        best = min(best, time.perf_counter() - start)
    return best, answer


class OwnMemory(threading.Thread):
    """Watches the peak of all that the process holds apart from mapped files."""

    def __init__(self):
        super().__init__(daemon=True)
        self.megabytes = 0.0
        self.start()

    def run(self):
        while True:
            self.megabytes = max(self.megabytes, status_megabytes("RssAnon"))
            time.sleep(0.01)


def plain_nearest(rows, query):
    parts = np.array_split(np.arange(len(rows)), len(rows) // 20_000)
    squares = [np.square(rows[p[0] : p[-1] + 1] - query.astype(float)).sum(axis=1) for p in parts]
    return np.argsort(np.concatenate(squares), kind="stable")[:K]


def forget(path):
    """Drop a file from the page cache, so that it is really read from the disk."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def disk(folder, n_rows=10_000_000, n_columns=128):
    random, path = np.random.default_rng(0), folder / "rows.npy"
    rows = np.lib.format.open_memmap(path, "w+", np.float32, (n_rows, n_columns))
    for start in range(0, n_rows, 100_000):
        random.standard_normal(dtype=np.float32, out=rows[start : start + 100_000])
    queries = random.standard_normal((1000, n_columns), np.float32)
    search(algorithm="scan").fit(rows[:999]).kneighbors(queries)
    del rows
    forget(path)

    memory, rows = OwnMemory(), np.load(path, mmap_mode="r")
    fitting, model = timed(lambda: search(copy=False).fit(rows))
    asking, found = timed(lambda: model.kneighbors(queries)[1])
    saving = timed(lambda: nearkin.save(model, folder / "model"))[0]
    model = None
    forget(folder / "model")
    opening, model = timed(lambda: nearkin.load(folder / "model", mmap=True))
    first = timed(lambda: model.kneighbors(queries[:1]))[0]
    is_same = np.array_equal(model.kneighbors(queries[:50])[1], found[:50])
    print(
        f"{n_rows:,} x {n_columns} float32 on disk: fit {fitting:.1f} s; 1,000 queries "
        f"{asking:.1f} s; save {saving:.1f} s; load {opening:.3f} s; first query after it "
        f"{first:.1f} s; peak memory of its own {memory.megabytes:.0f} MiB"
    )
    is_exact = all(np.array_equal(plain_nearest(rows, queries[i]), found[i]) for i in range(3))
    print(f"  three queries against a plain loop: {'the same' if is_exact else 'DIFFERENT'}")
    return is_exact and is_same


def _scan_job(rows, queries):
    return lambda: search(algorithm="scan").fit(rows).kneighbors(queries)[0]


def _tree_job(rows, queries):
    return partial(search(algorithm="kd_tree").fit(rows).kneighbors, queries)


def growth_works():
    scans = [("scan", _scan_job, ("normal", n, 64, 2000)) for n in SCAN_SIZES]
    trees = [("tree", _tree_job, ("random", n, 3, 1_000_000)) for n in TREE_SIZES]
    return [
        Work(f"{name} {shape[1]}", partial(datasets.drawn, *shape), {OURS: job})
        for name, job, shape in scans + trees
    ]


def growth(_):
    for name, sizes, what in (
        ("scan", SCAN_SIZES, "64 columns, fit and 2,000 queries"),
        ("tree", TREE_SIZES, "3 columns, 1,000,000 queries"),
    ):
        runs = [[time_alone(growth_works, f"{name} {n}", OURS) for _ in range(3)] for n in sizes]
        small, large = (min(each, key=lambda run: run.seconds) for each in runs)
        print(
            f"{name}, {what}, {sizes[0]:,} and {sizes[1]:,} rows: {small.seconds:.2f} and "
            f"{large.seconds:.2f} s ({large.seconds / small.seconds:.1f}x)"
        )
        if name == "scan":  # the tree is built before memory is watched
            ratio = large.megabytes / small.megabytes
            print(f"  {small.megabytes:.0f} and {large.megabytes:.0f} MB ({ratio:.1f}x)")
    return True


def adding(_):
    are_same = True
    for n_columns in (3, 64):
        rows, queries = datasets.drawn("normal", 1_100_000, n_columns, 2000)
        fitting, fresh = timed(partial(search().fit, rows), 2)
        model, batches = search().fit(rows[:1_000_000]), np.split(rows[1_000_000:], 1000)
        growing = sum(timed(partial(model.partial_fit, batch))[0] for batch in batches)
        (ours, found), (whole, expected) = (
            timed(partial(each.kneighbors, queries), 3) for each in (model, fresh)
        )
        are_same &= all(map(np.array_equal, found, expected))
        print(
            f"100 rows at a time onto 1,000,000 x {n_columns}: {growing:.2f} ms a batch, against "
            f"{fitting * 1e3:.0f} ms a fit; queries then take {ours / whole:.2f}x the time"
        )
    return are_same


def hnsw(_, recall=0.95, n_columns=64):
    holds = True
    print(f"HNSW at recall {recall}, {n_columns} clustered columns; times a query are of 10,000")
    warm_up = datasets.clustered(10_000, n_columns, 1)[0].astype(np.float32)
    search(algorithm="hnsw").fit(warm_up)
    for n_rows in (10_000, 30_000, 100_000, 300_000, 1_000_000):
        rows, queries = datasets.clustered(n_rows, n_columns, 10_000)
        rows = rows.astype(np.float32)
        building, graph = timed(partial(search(algorithm="hnsw", recall=recall).fit, rows))
        scan = search(algorithm="scan").fit(rows)
        (quick, found), (exact, truth) = (
            timed(partial(model.kneighbors, queries), 3) for model in (graph, scan)
        )
        fresh = np.mean(found[0] <= truth[0][:, -1:])
        holds &= fresh >= recall - 0.02
        repaid = f"{building / (exact - quick) * len(queries):,.0f}" if quick < exact else "no"
        print(
            f"  {n_rows:>9,} rows: fit {building:.1f} s; recall_ {graph.recall_:.3f}, fresh "
            f"{fresh:.3f}; {quick * 100:.1f} µs against the scan's {exact * 100:.1f}; repaid "
            f"after {repaid} queries",
            flush=True,
        )
    return holds


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (disk, growth, adding, hnsw)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=f"any of {list(PARTS)}")
    parser.add_argument("--folder", help="where to put the temporary files")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    describe_machine(["faiss-cpu"])
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        results = [PARTS[name](Path(scratch)) for name in options.parts or PARTS]
    raise SystemExit(0 if all(results) else 1)
