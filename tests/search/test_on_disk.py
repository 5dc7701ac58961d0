"""Rows in a memory map are searched where they are."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import nearkin
from nearkin import KNeighborsClassifier, NearestNeighbors
from nearkin.metrics import make_metric
from nearkin.search import Searcher
from nearkin.search.indexes.scan import by_panel
from tests import naive_search as naive
from tests.storage.cases import CASES, FIXTURES, answers
from tests.storage.tampering import change


@pytest.fixture
def mapped(tmp_path):
    def write(rows):
        np.save(tmp_path / "rows.npy", rows)
        return np.load(tmp_path / "rows.npy", mmap_mode="r")

    return write


def memory_of(job, compiles=True):
    """The bytes that a job leaves allocated, its peak, and its result."""
    if compiles:
        job()
    tracemalloc.start()
    try:
        result = job()
        return *tracemalloc.get_traced_memory(), result
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", naive.TABLES)
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("form", ["<f8", ">f8", "by column"])
def test_answers_are_the_plain_loops(mapped, monkeypatch, kind, p, form):
    monkeypatch.setattr(by_panel, "_VALUES_PER_FETCH", 2000)
    rows, queries = naive.table(kind, 3, 900, 11)
    stored = mapped(np.asfortranarray(rows) if form == "by column" else rows.astype(form))
    searcher = Searcher(stored, make_metric("minkowski", p), copy=False)
    matrix = naive.distances(queries, rows, p)
    for k in (1, 70):
        naive.assert_nearest(searcher.nearest(queries, k), matrix)
    radii = np.sort(matrix)[:, 20]
    naive.assert_within(searcher.within(queries, radii), matrix, radii)
    assert_array_equal(searcher.distances(queries), matrix)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
@pytest.mark.parametrize("has_copies", [False, True])
@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "mahalanobis", "sqeuclidean", "canberra", "hamming"]
)
def test_answers_are_those_in_memory(mapped, dtype, has_copies, metric):
    random = np.random.default_rng(0)
    rows, queries = (random.integers(1, 200, (n, 15)).astype(dtype) for n in (700, 20))
    if has_copies:
        rows[::2] = rows[0]
    labels = random.integers(0, 3, 700)
    model = KNeighborsClassifier(7, metric=metric, ties="share", weights="distance", copy=False)
    expected = model.fit(rows, labels).kneighbors(queries), model.predict_proba(None)
    model.fit(mapped(rows), labels)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_equal((each.kneighbors(queries), each.predict_proba(None)), expected)


@pytest.mark.parametrize(
    ("metric", "dtype"),
    [("euclidean", np.float32), ("manhattan", np.float16), ("cosine", np.float32)],
)
@pytest.mark.parametrize("has_copies", [False, True])
def test_only_the_codes_are_held(mapped, metric, dtype, has_copies):
    # The rows vary in two directions, so that in memory a tree would be chosen.
    random = np.random.default_rng(0)
    rows = random.normal(size=(100_000, 2)) @ random.normal(size=(2, 96))
    if has_copies:
        rows[::9] = rows[0]
    rows = mapped(rows.astype(dtype))
    model = NearestNeighbors(metric=metric, copy=False, n_jobs=1)
    held, peak, _ = memory_of(lambda: model.fit(rows))
    assert held < 1.4 * rows.size
    assert peak < 1.4 * rows.size + 12e6


def test_a_few_columns_get_the_tree_which_is_smaller_than_their_codes(mapped):
    rows = mapped(np.random.default_rng(0).random((500, 3)))
    assert NearestNeighbors(copy=False).fit(rows).algorithm_ == "kd_tree"


def test_a_bad_value_is_named(mapped):
    rows = np.ones((40_000, 9), np.float16)
    rows[39_000, 4] = np.nan
    with pytest.raises(ValueError, match="NaN, in row 39000, column 4"):
        NearestNeighbors(copy=False).fit(mapped(rows))


@pytest.mark.parametrize("name", CASES)
def test_every_model_opens_mapped(name):
    path = FIXTURES / f"{name}.nearkin"
    assert_array_equal(answers(nearkin.load(path, mmap=True)), answers(nearkin.load(path)))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_a_large_model_is_saved_and_opened_without_holding_its_rows(mapped, tmp_path, dtype):
    rows = mapped(np.random.default_rng(0).integers(0, 255, (250_000, 64)).astype(dtype))
    model, path = NearestNeighbors(copy=False).fit(rows), tmp_path / "model"
    assert memory_of(lambda: nearkin.save(model, path), compiles=False)[1] < 40e6 < 4 * rows.size
    _, peak, opened = memory_of(lambda: nearkin.load(path, mmap=True))
    assert peak < rows.size / 4
    assert opened.algorithm_ == "scan"
    assert_equal(opened.kneighbors(rows[:9]), model.kneighbors(rows[:9]))
    nearkin.save(opened, path)
    assert_equal(nearkin.load(path).kneighbors(rows[:9]), opened.kneighbors(rows[:9]))


def test_damage_to_mapped_rows_is_found_before_the_first_answer(tmp_path):
    rows, path = np.random.default_rng(0).random((3000, 8)), tmp_path / "model"
    nearkin.save(NearestNeighbors().fit(rows), path)
    content = bytearray(path.read_bytes())
    content[content.index(rows[2000].tobytes())] ^= 1
    path.write_bytes(content)
    opened = nearkin.load(path, mmap=True)
    for use in (lambda: opened.kneighbors(rows[:1]), lambda: nearkin.save(opened, tmp_path / "b")):
        with pytest.raises(ValueError, match="damaged or cut off"):
            use()

    path = tmp_path / "with-nan"
    nearkin.save(NearestNeighbors().fit(rows), path)
    rows[5, 2] = np.nan
    change(path, "model.state.rows", rows)
    with pytest.raises(ValueError, match="NaN, in row 5, column 2"):
        nearkin.load(path, mmap=True).kneighbors(rows[:1])


def test_damage_to_other_tables_is_found_on_opening(tmp_path):
    model, path = (
        nearkin.SVC().fit(np.random.default_rng(0).random((900, 8)), [0, 1] * 450),
        tmp_path / "m",
    )
    nearkin.save(model, path)
    content = bytearray(path.read_bytes())
    content[content.index(model.support_vectors_[400].tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged or cut off"):
        nearkin.load(path, mmap=True)


def test_new_rows_leave_the_mapped_ones_on_disk(mapped):
    rows = np.random.default_rng(0).random((30_000, 64), np.float32)
    stored = mapped(rows[:20_000])
    held, _, model = memory_of(
        lambda: NearestNeighbors(copy=False).fit(stored).partial_fit(rows[20_000:])
    )
    assert held < 1.4 * rows.size + rows[20_000:].nbytes
    assert_equal(model.kneighbors(rows[-9:]), NearestNeighbors().fit(rows).kneighbors(rows[-9:]))
