"""Two Dask worker processes of one thread each, against two threads in one process.

    python -m benchmarks.distributed [--rows N] [--queries N] [--shards N]

Then one worker is killed in mid-query. Exits with 1 if any answer differs, or the workers reach
less than 75% of the threads' speed.
"""

import argparse
import os
import signal
import threading
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import nearkin
from benchmarks.harness import THREADS, describe_machine
from nearkin import distributed
from nearkin.distributed.cluster import LOOPBACK_ONLY

COLUMNS, K, TARGET = 64, 10, 0.75


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def are_equal(one, other):
    return all(map(np.array_equal, one, other))


def with_a_kill(client, model, queries, after):
    """The time and answers of a search during which a worker that holds a shard is killed."""
    victim = client.who_has(model._index.shards[:1]).popitem()[1][0]
    timer = threading.Timer(after, os.kill, (client.run(os.getpid)[victim], signal.SIGKILL))
    timer.start()
    seconds, answers = timed(model.kneighbors, queries)
    timer.cancel()
    if victim in client.nthreads():
        raise SystemExit("The search ended before the kill. Use more --queries.")
    return seconds, answers


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--queries", type=int, default=4096)
    parser.add_argument("--shards", type=int, default=4, help="4 is Dask's own choice at 2M rows")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    describe_machine(["dask", "distributed"])

    shape, chunks = (options.rows, COLUMNS), (-(-options.rows // options.shards), COLUMNS)
    X = da.random.default_rng(0).standard_normal(shape, chunks=chunks, dtype=np.float32)
    queries = np.random.default_rng(1).standard_normal((options.queries, COLUMNS), np.float32)
    local = nearkin.NearestNeighbors(n_neighbors=K, n_jobs=THREADS, copy=False).fit(X.compute())
    sharded = distributed.NearestNeighbors(n_neighbors=K)

    with (
        LocalCluster(n_workers=THREADS, threads_per_worker=1, **LOOPBACK_ONLY) as cluster,
        Client(cluster) as client,
    ):
        sharded.fit(X)
        for model in (local, sharded):
            model.kneighbors(queries[:64])  # loads the compiled code
        runs = [
            [timed(model.kneighbors, queries) for model in (local, sharded)]
            for _ in range(options.rounds)
        ]
        threads, workers = (min(seconds for seconds, _ in each) for each in zip(*runs, strict=True))
        expected = runs[0][0][1]
        agrees = all(are_equal(answers, expected) for run in runs for _, answers in run)
        recovery, answers = with_a_kill(client, sharded, queries, workers / 3)
    survives = are_equal(answers, expected)

    print(
        f"{options.rows:,} x {COLUMNS} in {options.shards} shards, {len(queries):,} queries, k={K}"
    )
    print(f"  {THREADS} threads       {threads:7.2f} s")
    print(
        f"  {THREADS} workers       {workers:7.2f} s  {threads / workers:.0%} of their speed",
        end="",
    )
    print(f", answers {'equal' if agrees else 'DIFFER'}")
    print(f"  one killed      {recovery:7.2f} s  answers {'equal' if survives else 'DIFFER'}")
    raise SystemExit(0 if agrees and survives and threads / workers >= TARGET else 1)


if __name__ == "__main__":
    main()
