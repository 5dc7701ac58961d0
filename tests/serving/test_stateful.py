"""`Index` against a dictionary and a plain loop, through random histories."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearkin
from tests.serving.oracle import NaiveIndex

CASES = [
    ("euclidean", 3, np.float32, "integers"),
    ("euclidean", 70, np.float32, "mixed"),
    ("cosine", 5, np.float32, "text"),
    ("cosine", 64, np.float32, "integers"),
    ("inner_product", 4, np.float32, "mixed"),
    ("inner_product", 65, np.float32, "integers"),
    ("manhattan", 3, np.float32, "default"),
    ("manhattan", 64, np.float32, "integers"),
    ("hamming_bits", 3, np.uint8, "integers"),
    ("hamming_bits", 64, np.uint16, "mixed"),
]


class History:
    """Does the same to an index and to the oracle."""

    def __init__(self, metric, width, dtype, id_kind, path):
        self.rng = np.random.default_rng([width, len(metric)])
        self.index, self.naive = nearkin.Index(metric), NaiveIndex(metric)
        self.width, self.dtype, self.id_kind, self.path = width, dtype, id_kind, path
        self.center, self.gone = np.zeros(width), []

    def vectors(self, count):
        """Vectors whose place and length drift, with copies of earlier ones among them."""
        shape, rng = (count, self.width), self.rng
        if self.naive.metric == "hamming_bits":
            vectors = rng.integers(0, np.iinfo(self.dtype).max, shape, self.dtype, endpoint=True)
        else:
            self.center += rng.standard_normal(self.width) / 2
            lengths = np.exp(rng.standard_normal((count, 1)))
            vectors = (self.center + lengths * rng.standard_normal(shape)).astype(self.dtype)
        for row, name in enumerate(self.some_ids(count // 4 + rng.integers(2))[:count]):
            vectors[row] = self.naive.vectors[name]
        return vectors

    def some_ids(self, count):
        known = list(self.naive.vectors)
        return [known[at] for at in self.rng.permutation(len(known))[:count]]

    def new_ids(self, count):
        numbers = self.rng.integers(-(2**63), 2**62, count).tolist()
        share = {"text": 1, "mixed": 0.5 * (len(self.gone) > 50)}.get(self.id_kind, 0)
        return [str(number) if self.rng.random() < share else number for number in numbers]

    def size(self):
        return int(self.rng.choice([1, 1, 2, 9, 60, 300]))

    def add(self, count=None):
        count, ids = count or self.size(), None
        if self.id_kind != "default" and self.rng.random() < 0.7:
            ids = self.new_ids(count)
        self.put(count, ids)

    def replace(self):
        ids = [*self.some_ids(self.size()), *self.gone[-2:], *self.new_ids(1)]
        self.put(len(set(ids)), list(dict.fromkeys(ids)))

    def put(self, count, ids):
        vectors = self.vectors(count)
        assert self.index.add(vectors, ids).tolist() == self.naive.add(vectors, ids)
        vectors[:] = 0

    def remove(self, ids=None):
        if ids is None:
            ids = self.some_ids(self.size())
            ids = list(self.naive.vectors)[-len(ids) :] if self.rng.random() < 0.3 else ids
        self.index.remove(ids)
        self.naive.remove(ids)
        self.gone += ids

    def reopen(self):
        if (way := self.rng.integers(3)) == 2:
            self.index = pickle.loads(pickle.dumps(self.index))
        else:
            nearkin.save(self.index, self.path)
            self.index = nearkin.load(self.path, mmap=way == 1 and sys.platform != "win32")

    def check(self):
        index, naive, rng = self.index, self.naive, self.rng
        assert len(index) == len(naive.vectors)
        assert all((name in index) == (name in naive.vectors) for name in self.gone[-5:])
        if ids := self.some_ids(20):
            assert_array_equal(index.get(ids), [naive.vectors[name] for name in ids])
            assert index.get(ids).dtype == self.dtype

        among = None
        if rng.random() < 0.5:
            among = [*self.some_ids(rng.choice([3, 40, 600])), *self.gone[-3:], *ids[:1], -7]
        queries, k = self.vectors(rng.choice([1, 1, 3])), int(rng.choice([1, 10, 80]))
        true = [naive.distances(query, among) for query in queries]
        for row, answer in enumerate(zip(*index.search(queries, k, among=among), strict=True)):
            naive.check(answer, true[row], k)

        radii = np.array([radius_in_a_gap(each.values(), k) for each in true])
        given = -radii if naive.metric == "inner_product" else radii
        for row, answer in enumerate(zip(*index.within(queries, given, among=among), strict=True)):
            naive.check(answer, true[row], sum(value <= radii[row] for value in true[row].values()))


def radius_in_a_gap(distances, count):
    """A radius that holds about `count` rows, and that rounding moves no row across."""
    ordered = np.sort(list(distances))[count:]
    gaps = np.flatnonzero(np.diff(ordered) > 1e-6)
    return ordered[gaps[0] : gaps[0] + 2].mean() if len(gaps) else np.inf


@pytest.mark.parametrize(("metric", "width", "dtype", "id_kind"), CASES)
def test_a_random_history_matches_the_oracle(tmp_path, metric, width, dtype, id_kind):
    history = History(metric, width, dtype, id_kind, tmp_path / "index")
    steps = [history.add] * 3 + [history.replace, history.remove] * 2 + [history.reopen]
    history.check()
    for n_first in (1200, 5):
        history.add(n_first)
        for _ in range(25):
            history.rng.choice(steps)()
            history.check()
        history.remove(list(history.naive.vectors))
        history.check()
        history.reopen()


def test_a_few_removed_rows_may_wait_in_a_large_index(tmp_path):
    history = History("hamming_bits", 2, np.uint64, "integers", tmp_path / "index")
    history.add(13_000)
    for step in range(12):
        history.put(1, [5 - step % 2])
        if step % 4 == 3:
            history.remove([4])
        history.check()


@pytest.mark.parametrize(("metric", "width"), [("euclidean", 3), ("cosine", 64)])
def test_readers_see_each_change_whole_or_not_at_all(tmp_path, metric, width):
    """Each change puts one vector under all the ids of a group, or removes the whole group."""
    rng, index, size = np.random.default_rng(0), nearkin.Index(metric), 40
    query = rng.standard_normal(width, np.float32)
    index.add(rng.standard_normal((400, width), np.float32), range(10_000, 10_400))

    def write(groups):
        rng = np.random.default_rng(groups[0])
        for group in rng.choice(groups, 60):
            ids = np.arange(size) + group * size
            if ids[0] in index and rng.random() < 0.4:
                index.remove(ids)
            else:
                index.add(np.tile(rng.standard_normal(width, np.float32), (size, 1)), ids)
            index.add(rng.standard_normal(width, np.float32))

    def read(saves):
        while True:
            is_last, seen = all(writer.done() for writer in writers), index
            if saves:
                nearkin.save(index, tmp_path / "index")
                seen = nearkin.load(tmp_path / "index")
            distances, ids = seen.search(query, 2000)
            assert len(set(ids)) == len(ids)
            for group in range(6):
                own = distances[ids // size == group]
                assert len(own) in (0, size)
                assert len(set(own)) <= 1
            if is_last:
                return ids[ids >= 10_000]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as pool:
            writers = [pool.submit(write, groups) for groups in ([0, 1, 2], [3, 4, 5])]
            for reader in [pool.submit(read, saves) for saves in (False, True)]:
                assert sorted(reader.result()) == list(range(10_000, 10_520))  # no write was lost
            for writer in writers:
                writer.result()
    finally:
        sys.setswitchinterval(interval)
