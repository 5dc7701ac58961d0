"""Search over real embeddings on one thread, against exact and approximate peers.

The rows are 28,000 x 384 and of length 1, the distance is cosine and k is 10, unless a benchmark
says otherwise. Only searching is timed. Contenders take turns in one process, and the best round of
each counts. A peer with a setting for accuracy gets the fastest one that reaches `--recall`.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

import nearkin
from benchmarks import datasets, embedding_peers, harness
from benchmarks.embedding_peers import FAST_SCAN, FLAT, faiss_flat
from benchmarks.harness import OURS

K = 10
_CHECKED_QUERIES = _SINGLE_QUERIES = 500
_OUT_OF_THE_RUNNING = 3  # a peer this many times slower than us, and no yardstick, runs only once
_PACKAGES = ["nearkin", "faiss-cpu", "scann", "turbovec", "pynndescent"]


def plain_loop(rows, queries, metric="cosine"):
    """Every distance, in float64. For the inner product, it is minus the product."""
    distances = np.empty((len(queries), len(rows)))
    for start in range(0, len(rows), 256):
        block = rows[start : start + 256].astype(np.float64)
        lengths = np.linalg.norm(block, axis=1)
        for query, found in zip(queries.astype(np.float64), distances[:, start:], strict=True):
            if metric == "cosine":
                found[:256] = 1 - block @ query / (lengths * np.sqrt(query @ query))
            elif metric == "inner_product":
                found[:256] = -(block @ query)
            else:
                found[:256] = np.linalg.norm(block - query, axis=1)
    return distances


class Truth:
    """The right answers to the first queries, from all their distances."""

    def __init__(self, distances, k=K):
        self._all, self._nearest = distances, np.sort(np.partition(distances, k - 1)[:, :k])

    def __len__(self):
        return len(self._all)

    def _distances_to(self, ids):
        ids = np.asarray(ids[: len(self)], np.int64)
        return np.where(ids < 0, np.inf, np.take_along_axis(self._all, ids, axis=1))

    def recall(self, ids):
        """A row counts if it ties with the k-th within the rounding of float32."""
        last = self._nearest[:, -1:]
        return np.mean(self._distances_to(ids) <= last + 1e-6 * np.maximum(1, np.abs(last)))

    def is_met_by(self, distances, ids):
        is_close = partial(np.allclose, b=self._nearest, rtol=1e-12, atol=1e-12)
        are_distinct = np.diff(np.sort(ids[: len(self)])).all()
        return (
            are_distinct and is_close(distances[: len(self)]) and is_close(self._distances_to(ids))
        )


@dataclass
class Contender:
    """`run` is timed. It returns ids, or for an exact answer of ours (distances, ids)."""

    run: Callable
    truth: Truth
    setting: object = ""
    reset: Callable = lambda: None  # called before each run
    times: list = field(default_factory=list)


def one_by_one(search, queries):
    """Make a run with a call for each query. Joining the answers is left until after the clock."""
    singles = [queries[at : at + 1] for at in range(min(len(queries), _SINGLE_QUERIES))]
    return lambda: [search(query) for query in singles]


def _joined(answer):
    if not isinstance(answer, list):
        return answer
    if isinstance(answer[0], tuple):
        return tuple(map(np.vstack, zip(*answer, strict=True)))
    return np.vstack(answer)


def our_index(rows, metric="cosine"):
    index = nearkin.Index(metric, n_jobs=1)
    index.add(rows)
    return index


def _arrays_under(state, name):
    """All arrays in the parts of a saved state that have this name, or anywhere if it is None."""
    if isinstance(state, np.ndarray):
        return [state] if name is None else []
    items = state.items() if isinstance(state, dict) else ()
    items = enumerate(state) if isinstance(state, list) else items
    return [
        each for key, part in items for each in _arrays_under(part, None if key == name else name)
    ]


class Benchmarks:
    """Each method in `NAMES` runs one benchmark, whose title is its docstring."""

    NAMES = (
        *("single", "batch", "large_k", "inner_product", "among", "add", "small", "hamming"),
        *("start", "graph", "cosine", "bandwidth", "memory"),
    )

    def __init__(self, options):
        self.options, self.are_exact = options, True
        rows, queries = datasets.embeddings(options.data)
        self.raw = rows[: self.scaled(len(rows))], queries[: self.scaled(len(queries))]
        self.rows, self.queries = map(datasets.unit_length, self.raw)
        self.checked = self.queries[:_CHECKED_QUERIES]
        self.n_singles = min(len(self.queries), _SINGLE_QUERIES)

    def scaled(self, count):
        return round(count * self.options.share)

    @cached_property
    def distances(self):
        return plain_loop(self.rows, self.checked)

    @cached_property
    def truth(self):
        return Truth(self.distances)

    @cached_property
    def index(self):
        return our_index(self.rows)

    @cached_property
    def flat(self):
        return faiss_flat(self.rows)

    @cached_property
    def peers(self):
        """Each peer's search, and the setting that it was given."""
        tuned = {}
        for name, make in embedding_peers.PEERS.items():
            wanted = self.options.peers
            if wanted is not None and name != FAST_SCAN and not any(w in name for w in wanted):
                continue
            try:
                at, settings = make(self.rows)
            except ModuleNotFoundError as missing:
                print(f"  {name} not run: {missing}")
                continue
            for setting in settings:
                tuned[name] = partial(at(setting), k=K), setting
                is_last = setting is settings[-1]
                if (
                    is_last
                    or self.truth.recall(tuned[name][0](self.checked)) >= self.options.recall
                ):
                    break
        return tuned

    def race(self, contenders, yardstick=None, target=None, calls=1, rounds=None):
        """Time the contenders and print their lines. The first is the one that all are held to."""
        first, verdicts = next(iter(contenders.values())), {}
        for name, contender in contenders.items():
            if name.startswith(OURS):  # loads or compiles the kernels
                contender.reset()
                contender.run()
        for _ in range(rounds or self.options.rounds):
            for name, contender in contenders.items():
                may_leave = contender.times and name != yardstick and not name.startswith(OURS)
                if may_leave and min(contender.times) > _OUT_OF_THE_RUNNING * min(first.times):
                    continue
                contender.reset()
                start = time.perf_counter()
                answer = contender.run()
                contender.times.append(time.perf_counter() - start)
                if name not in verdicts:
                    verdicts[name] = self._verdict(contender.truth, _joined(answer))
        for name, contender in sorted(contenders.items(), key=lambda item: min(item[1].times)):
            ratio = min(contender.times) / min(first.times)
            aim = ""
            if name == yardstick and target:
                goal = target * (2 / 3 if harness.vector_path() == "Avx2" else 1)
                aim = f"target {goal:.2g}x {'met' if ratio >= goal else 'MISSED'}  "
            print(
                f"  {name:30}{1000 * min(contender.times) / calls:10.3f} ms{ratio:8.2f}x  "
                f"{verdicts[name]:21}{aim}{contender.setting}".rstrip(),
                flush=True,
            )

    def _verdict(self, truth, answer):
        if not isinstance(answer, tuple):
            return f"recall {truth.recall(answer):.4f}"
        is_exact = truth.is_met_by(*answer)
        self.are_exact &= bool(is_exact)
        return "as a plain loop" if is_exact else "NOT AS A PLAIN LOOP"

    def _race_all(self, make_run, target, calls=1):
        searches = {OURS: (self.index.search, ""), **self.peers}
        contenders = {
            name: Contender(make_run(search, self.queries), self.truth, setting)
            for name, (search, setting) in searches.items()
        }
        self.race(contenders, FAST_SCAN, target, calls)

    def _race_singles(self, ours, flat, queries, truth, target):
        runs = {OURS: ours, FLAT: flat}
        contenders = {name: Contender(one_by_one(runs[name], queries), truth) for name in runs}
        self.race(contenders, FLAT, target, self.n_singles)

    def single(self):
        """One query a call"""
        self._race_all(one_by_one, 0.8, self.n_singles)

    def batch(self):
        """2,000 queries at once"""
        self._race_all(partial, 2)

    def large_k(self):
        """2,000 queries at once, k = 1,000"""
        truth = Truth(self.distances, 1000)
        model = nearkin.NearestNeighbors(metric="cosine", n_jobs=1).fit(self.rows)
        flat = partial(Contender, lambda: self.flat.search(self.queries, 1000)[1], truth)
        for name, search in (("Index", self.index.search), ("NearestNeighbors", model.kneighbors)):
            ours = Contender(partial(search, self.queries, 1000), truth)
            self.race({f"{OURS} {name}": ours, FLAT: flat()}, FLAT, 1.5)

    def inner_product(self):
        """2,000 queries at once, by the inner product of vectors that are not scaled"""
        rows, queries = self.raw
        index, flat = our_index(rows, "inner_product"), faiss_flat(rows)
        truth = Truth(plain_loop(rows, queries[:100], "inner_product"))

        def ours():
            products, ids = index.search(queries)
            return -products, ids

        theirs = Contender(lambda: flat.search(queries, K)[1], truth)
        self.race({OURS: Contender(ours, truth), FLAT: theirs}, FLAT, 4)

    def among(self):
        """One query a call, among 7% of the ids. faiss's selector is made once, and is not timed"""
        import faiss

        is_allowed = np.random.default_rng(0).random(len(self.rows)) < 0.07
        ids, bits = np.flatnonzero(is_allowed), np.packbits(is_allowed, bitorder="little")
        selector = faiss.IDSelectorBitmap(bits)
        settings = faiss.SearchParameters(sel=selector)
        self._race_singles(
            partial(self.index.search, among=ids),
            lambda query: self.flat.search(query, K, params=settings)[1],
            self.queries,
            Truth(np.where(is_allowed, self.distances, np.inf)),
            target=2,
        )

    def add(self):
        """500 rounds of one query and one add, in all"""
        n_old, indexes = len(self.rows) - self.n_singles, {}
        is_added = np.arange(len(self.rows)) < n_old + np.arange(len(self.checked))[:, None]
        truth = Truth(np.where(is_added, self.distances, np.inf))

        def contender(build, part):
            def reset():
                indexes[build] = build(self.rows[:n_old])

            def run():
                index, answers = indexes[build], []
                for at in range(self.n_singles):
                    answers.append(index.search(self.queries[at : at + 1], K)[part])
                    index.add(self.rows[n_old + at : n_old + at + 1])
                return answers

            return Contender(run, truth, reset=reset)

        self.race({OURS: contender(our_index, slice(2)), FLAT: contender(faiss_flat, 1)}, FLAT, 2)

    def small(self):
        """One query a call, 1,000 rows"""
        index, flat = our_index(self.rows[:1000]), faiss_flat(self.rows[:1000])
        truth = Truth(self.distances[:, :1000])
        self._race_singles(
            index.search, lambda query: flat.search(query, K)[1], self.queries, truth, 0.7
        )

    def hamming(self):
        """One query a call, by the Hamming distance of 384 bits"""
        import faiss

        rows, queries = (np.packbits(each > 0, axis=1) for each in (self.rows, self.queries))
        index, flat = our_index(rows, "hamming_bits"), faiss.IndexBinaryFlat(8 * rows.shape[1])
        flat.add(rows)
        truth = Truth(
            np.array([np.bitwise_count(rows ^ each).sum(1, float) for each in queries[:100]])
        )
        self._race_singles(
            index.search, lambda query: flat.search(query, K)[1], queries, truth, 0.7
        )

    def start(self):
        """A new process opens 400,000 rows and answers once. The files are in the page cache"""
        import faiss

        rows = datasets.enlarged(self.rows, self.scaled(400_000))
        truth = Truth(plain_loop(rows, self.queries[:1]))
        ours = "import nearkin; found = nearkin.load('ours', {}).search(query, 10)"
        theirs = "import faiss; found = faiss.read_index('theirs', {}).search(query, 10)[1:]"
        scripts = {
            OURS: ours.format("mmap=False"),
            f"{OURS}, mapped": ours.format("mmap=True"),
            FLAT: theirs.format(0),
            f"{FLAT}, mapped": theirs.format("faiss.IO_FLAG_MMAP_IFC"),
        }
        with tempfile.TemporaryDirectory() as folder:
            nearkin.save(our_index(rows), Path(folder, "ours"))
            faiss.write_index(faiss_flat(rows), str(Path(folder, "theirs")))
            del rows
            # Python's bytecode is cached, as it is after `pip install`.
            environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(Path(folder, "bytecode"))}
            environment.pop("PYTHONDONTWRITEBYTECODE", None)

            def run(script):
                query = f"import numpy; query = numpy.float32({self.queries[:1].tolist()})"
                code = f"{query}; {script}; print([part.tolist() for part in found])"
                printed = subprocess.check_output(
                    [sys.executable, "-c", code], cwd=folder, env=environment
                )
                parts = tuple(map(np.array, json.loads(printed)))
                return parts if len(parts) == 2 else parts[0]

            run(scripts[FLAT])
            self.race(
                {name: Contender(partial(run, scripts[name]), truth) for name in scripts}, FLAT, 1
            )

    def graph(self):
        """The graph of each row's 16 nearest, with building, against pynndescent at recall 0.95"""
        picks = np.random.default_rng(0).permutation(len(self.rows))[:_CHECKED_QUERIES]
        distances = plain_loop(self.rows, self.rows[picks])
        distances[np.arange(len(picks)), picks] = np.inf
        truth = Truth(distances, 16)

        def ours():
            model = nearkin.NearestNeighbors(n_neighbors=16, metric="cosine", n_jobs=1)
            return tuple(part[picks] for part in model.fit(self.rows).kneighbors())

        def theirs(setting):
            return embedding_peers.descent_graph(self.rows, 16, *setting)[picks]

        if not (path := embedding_peers.cache_path("pynndescent", self.rows)).exists():
            settings = embedding_peers.DESCENT_SETTINGS
            enough = (each for each in settings if truth.recall(theirs(each)) >= 0.95)
            path.write_text(json.dumps(next(enough, settings[-1])))
        setting = json.loads(path.read_text())
        embedding_peers.descent_graph(self.rows[:1000], 16, *setting)  # compiles it
        peer = Contender(
            partial(theirs, setting), truth, "n_neighbors={}, n_iters={}".format(*setting)
        )
        self.race({OURS: Contender(ours, truth), "pynndescent": peer}, "pynndescent", 1, rounds=2)

    def cosine(self):
        """2,000 queries at once, cosine beside Euclidean"""
        euclidean = our_index(self.rows, "euclidean")
        distances = plain_loop(self.rows, self.queries[:20], "euclidean")
        for k in (K, 1000):
            cases = {"cosine": (self.index, self.distances), "Euclidean": (euclidean, distances)}
            self.race(
                {
                    f"{OURS} {name}, k = {k}": Contender(
                        partial(index.search, self.queries, k), Truth(each, k)
                    )
                    for name, (index, each) in cases.items()
                }
            )

    def bandwidth(self):
        """One query a call, 1,000,000 rows"""
        rows = datasets.enlarged(self.rows, self.scaled(1_000_000))
        index, queries = our_index(rows), self.queries[:50]
        ours = Contender(one_by_one(index.search, queries), Truth(plain_loop(rows, queries[:3])))
        self.race({OURS: ours}, calls=len(queries))

        fastest = np.inf
        for read in [rows.view(np.int32).max, partial(rows.dot, queries[0])] * self.options.rounds:
            start = time.perf_counter()
            read()
            fastest = min(fastest, time.perf_counter() - start)
        state = index._get_state()
        codes = _arrays_under(state, "first_pass") or _arrays_under(state, "codes")
        size = sum(each.nbytes for each in codes)
        speed, limit = size * len(queries) / min(ours.times), rows.nbytes / fastest
        print(
            f"  Every query reads at least {size / len(rows):.0f} bytes a row, at "
            f"{speed / 1e9:.1f} GB/s: {speed / limit:.0%} of the {limit / 1e9:.1f} GB/s at which "
            "one thread reads the rows with NumPy or BLAS."
        )

    def memory(self):
        """Bytes for each value beyond the rows themselves; the target is at most 1.5"""
        as_bytes = np.round(self.rows * (127 / np.abs(self.rows).max())).astype(np.int8)
        for rows in (self.rows, self.rows.astype(np.float16), as_bytes):
            our_index(rows).search(rows[0])  # so that loading kernels is not counted
            tracemalloc.start()
            index = our_index(rows)
            index.search(rows[0])
            in_memory = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
            with tempfile.TemporaryDirectory() as folder:
                nearkin.save(index, path := Path(folder, "index"))
                sizes = (np.array([in_memory, path.stat().st_size]) - rows.nbytes) / rows.size
            print(
                f"  {rows.dtype!s:10}{sizes[0]:6.2f} in memory{sizes[1]:6.2f} in the file  "
                f"target {'met' if sizes.max() <= 1.5 else 'MISSED'}"
            )


def _run(options) -> bool:
    harness.describe_machine(_PACKAGES, threads=1)
    benchmarks = Benchmarks(options)
    print("{:,} x {} rows, {:,} queries".format(*benchmarks.rows.shape, len(benchmarks.queries)))
    print("Columns: time, time over ours, recall or exactness, target, setting")
    for name in options.names or Benchmarks.NAMES:
        benchmark = getattr(benchmarks, name)
        print(f"{name}: {benchmark.__doc__}", flush=True)
        try:
            benchmark()
        except ModuleNotFoundError as missing:
            print(f"  not run: {missing}")
    return benchmarks.are_exact


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder with packages.csv.gz")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(Benchmarks.NAMES)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--recall", type=float, default=0.99, help="that peers are tuned to")
    parser.add_argument("--peers", nargs="*", help="only those with such a word in their names")
    parser.add_argument("--share", type=float, default=1, help="of the rows and queries, from 0.05")
    harness.add_path_flag(parser)
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - set(Benchmarks.NAMES):
        parser.error(f"unknown benchmark: {', '.join(sorted(unknown))}")
    harness.take_path(options.path)
    harness.limit_threads(1)
    # Libraries read those settings when they load, so the work needs a new process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        raise SystemExit(0 if process.submit(_run, options).result() else 1)


if __name__ == "__main__":
    main()
