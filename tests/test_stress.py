"""Every kind of model under many threads, after a fork, and over many calls."""

import gc
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearkin
from tests.storage import cases

THREADS = 6
ANSWERING = [name for name, (*_, queries) in cases.CASES.items() if queries is not None]


@pytest.fixture(params=[*ANSWERING, *cases.SHAPES])
def stored(request):
    """A model's file, and a function from the model to its answers."""
    path = cases.FIXTURES / f"{request.param}.nearkin"
    if request.param in cases.SHAPES:
        return path, lambda model: cases.shape_answers(request.param, model)
    return path, cases.answers


@pytest.fixture
def eager_switching():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def all_at_once(job):
    """What ``job(number)`` gives on each of several threads that start together."""
    start = threading.Barrier(THREADS)

    def work(number):
        start.wait()
        return job(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, range(THREADS)))


def large_model(algorithm):
    """Large enough for a search to start threads of its own, and for the scan to use cells."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(5000, 3)) @ random.normal(size=(3, 20))
    model = nearkin.KNeighborsRegressor(weights="distance", algorithm=algorithm, n_jobs=2)
    return model.fit(rows, rows[:, 0]), rows[: 40 * THREADS] + 0.1


@pytest.mark.usefixtures("eager_switching")
@pytest.mark.parametrize("mmap", [False, True])
def test_several_threads_may_be_the_first_to_use_a_model(stored, mmap):
    path, answers = stored
    expected, model = answers(nearkin.load(path)), nearkin.load(path, mmap=mmap)
    for answer in all_at_once(lambda _: answers(model)):
        np.testing.assert_array_equal(answer, expected)


@pytest.mark.usefixtures("eager_switching")
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "scan"])
def test_threads_with_different_queries_get_their_own_answers(algorithm, tmp_path):
    fitted, queries = large_model(algorithm)
    nearkin.save(fitted, tmp_path / "model")
    parts = np.split(queries, THREADS)
    for model in (fitted, nearkin.load(tmp_path / "model", mmap=True)):
        answers = all_at_once(lambda number, model=model: model.predict(parts[number]))
        np.testing.assert_array_equal(np.concatenate(answers), fitted.predict(queries))


def assert_same_after_a_fork(job):
    expected = job()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(job(), expected)
    )
    child.start()
    child.join(300)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
class TestAfterAFork:
    @pytest.mark.parametrize("algorithm", ["kd_tree", "scan"])
    def test_a_child_fits_and_searches_on_threads(self, algorithm):
        def job():
            model, queries = large_model(algorithm)
            return model.predict(queries)

        assert_same_after_a_fork(job)

    def test_a_child_places_centres_by_kmeans_as_its_parent_did(self):
        rows = np.random.default_rng(0).random((1000, 3))
        model = nearkin.RBFNetworkRegressor(centers="kmeans", n_centers=10, width=1.0, alpha=0.1)
        assert_same_after_a_fork(lambda: model.fit(rows, rows[:, 0]).predict(rows[:5]))

    @pytest.mark.parametrize("name", ["SVC", "LocalRegressor", "RBFNetworkRegressor"])
    def test_a_child_uses_its_parents_model(self, name):
        model = nearkin.load(cases.FIXTURES / f"{name}.nearkin", mmap=True)
        assert_same_after_a_fork(lambda: cases.answers(model))


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "scan"])
def test_calls_leave_nothing_behind(algorithm):
    model, queries = large_model(algorithm)

    def blocks_after(calls):
        for call in range(calls):
            model.predict(queries[call % len(queries), None])
        gc.collect()
        return sys.getallocatedblocks()

    # A leak grows in every round, while the interpreter's own caches fill up and stop.
    assert np.diff([blocks_after(300) for _ in range(5)]).min() < 100
