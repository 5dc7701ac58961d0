"""BLAS gets one thread in small calls and at most `n_jobs` in large ones. Its setting is kept."""

import threading

import numpy as np
import pytest
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

import nearkin
from nearkin._jit import blas
from nearkin._jit import lapack as own_lapack

LIBRARIES = ThreadpoolController().select(user_api="blas")
pytestmark = pytest.mark.skipif(not LIBRARIES.info(), reason="this BLAS has no setting for threads")

ROWS = np.random.default_rng(0).normal(size=(60, 3))
TARGETS = ROWS[:, 0] + np.sin(ROWS[:, 1])


def blas_threads():
    return max(library["num_threads"] for library in LIBRARIES.info())


@pytest.fixture(autouse=True)
def three_blas_threads():
    with LIBRARIES.limit(limits=3):
        yield
        assert blas_threads() == 3


@pytest.fixture
def seen(monkeypatch):
    """The numbers of threads with which matrices were factored."""
    counts = set()
    for module, name in (lapack, "dpotrf"), (np.linalg, "eigh"), (own_lapack, "_in_place"):

        def spy(*args, real=getattr(module, name), **kwargs):  # noqa: B008
            counts.add(blas_threads())
            return real(*args, **kwargs)

        monkeypatch.setattr(module, name, spy)
    return counts


@pytest.mark.parametrize(
    "model",
    [
        nearkin.AutoRegressor(cv=2),
        nearkin.FeatureWeighter(),
        nearkin.RBFNetworkRegressor(),
        nearkin.KNeighborsRegressor(metric="mahalanobis"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_small_calls_use_one_thread(model, seen):
    model.fit(ROWS, TARGETS)
    if hasattr(model, "explain"):
        model.explain(ROWS[:2])
    assert seen == {1}


@pytest.mark.parametrize(("n_jobs", "expected"), [(1, 1), (2, 2), (8, 3)])
def test_large_calls_heed_n_jobs_and_the_users_limit(n_jobs, expected, seen, monkeypatch):
    monkeypatch.setattr(blas, "MIN_THREADED_FLOPS", 0)
    nearkin.RBFNetworkRegressor(width=1.0, alpha=0.1, n_jobs=n_jobs).fit(ROWS, TARGETS)
    assert seen == {expected}


def test_limits_that_overlap_on_two_threads_leave_the_setting_as_it_was():
    has_begun, may_end = threading.Event(), threading.Event()

    def outlast():
        with blas.limit_blas():
            has_begun.set()
            may_end.wait(60)

    other = threading.Thread(target=outlast)
    with blas.limit_blas():
        other.start()
        assert has_begun.wait(60)
    may_end.set()
    other.join()
    assert blas_threads() == 3
