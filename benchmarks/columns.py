"""`algorithm="auto"` from 2 to 1,024 columns, against our two indexes and the fastest peer.

    python -m benchmarks.columns [--columns N ...] [--kinds KIND ...] [--no-peers]

Build plus 5,000 queries on 100,000 rows (30,000 beyond 256 columns), k = 10. Each contender is
first tried with a hundred queries, and is not run in full if that puts it far behind another.
"""

import argparse
import time
from functools import partial

import numpy as np

from benchmarks import datasets, search
from benchmarks.harness import describe_machine, limit_threads

KINDS = {
    "uniform": partial(datasets.drawn, "random"),
    "clustered": datasets.clustered,
    "low-rank": datasets.low_rank,
}
COLUMNS = [2, 4, 6, 8, 12, 16, 32, 64, 128, 256, 1024]
N_QUERIES, N_TRIAL_QUERIES, ROUNDS = 5000, 100, 4
OURS = {name: partial(search.ours, algorithm=name) for name in ("scan", "kd_tree")}
TREES = {
    "pykdtree": search.pykdtree,
    "scipy": search.scipy_tree,
    "intelex tree": partial(search.intelex, algorithm="kd_tree"),
}
FLAT = {"intelex flat": partial(search.intelex, algorithm="brute"), "faiss": search.faiss_flat}


def timed(contender, rows, queries, rounds):
    job, best = contender(rows, queries), np.inf
    time.sleep(0.1)  # until another library's threads have stopped spinning
    for _ in range(rounds):
        start = time.perf_counter()
        answer = job()
        best = min(best, time.perf_counter() - start)
    return best, answer


def fastest(contenders, rows, queries, rounds):
    """The best time, its answer and its contender; and those that a trial put far behind."""
    best, behind = (np.inf, None, ""), []
    for name, contender in contenders.items():
        building = timed(contender, rows, queries[:1], 1)[0]
        if building < best[0]:
            trial = timed(contender, rows, queries[:N_TRIAL_QUERIES], 1)[0] - building
            if trial * N_QUERIES / N_TRIAL_QUERIES < 10 * best[0] or trial < 0.01:
                result = *timed(contender, rows, queries, rounds), name
                best = min(best, result, key=lambda each: each[0])
                continue
        behind.append(name)
    return *best, behind


def compare(kind, n_columns, with_peers):
    rows, queries = KINDS[kind](100_000 if n_columns <= 256 else 30_000, n_columns, N_QUERIES)
    from nearkin import NearestNeighbors

    chosen = NearestNeighbors().fit(rows).algorithm_
    best, _, best_name, _ = fastest(OURS, rows, queries, ROUNDS)
    auto, answer = timed(search.ours, rows, queries, ROUNDS)
    line = f"{kind:10}{n_columns:5}  {chosen:8}{auto:7.3f} s{auto / best:6.2f}x our {best_name:8}"
    agrees = True
    if with_peers:
        trees = dict(TREES)
        if n_columns > 127:
            del trees["pykdtree"]  # which takes no more
        peers = {**trees, **FLAT} if n_columns <= 8 else {**FLAT, **trees}
        peer, theirs, name, behind = fastest(peers, rows, queries, ROUNDS)
        agrees = np.max(np.abs(theirs - answer)) <= 1e-2 * answer.max()
        line += f"{peer / auto:6.1f}x ahead of {name}{'' if agrees else ', which DISAGREES'}"
        line += f"; only tried: {', '.join(behind)}" if behind else ""
    print(line, flush=True)
    return agrees


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--columns", nargs="*", type=int, default=COLUMNS)
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=list(KINDS))
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    limit_threads()
    describe_machine(["scikit-learn-intelex", "faiss-cpu", "scipy", "pykdtree"])
    cases = [(kind, n_columns) for kind in options.kinds for n_columns in options.columns]
    raise SystemExit(sum(not compare(*case, not options.no_peers) for case in cases) > 0)
