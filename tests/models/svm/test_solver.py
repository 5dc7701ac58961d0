"""The solution is optimal, by the KKT conditions and beside LIBSVM's, however it is reached."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from nearkin import SVC, NearkinWarning
from nearkin.models.svm import base, solver
from nearkin.models.svm.kernels.matrix import KernelMatrix
from tests.models.svm.problems import KERNELS, assert_optimal, blobs, gram, mostly_zeros, objectives


@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_dual_objective_is_libsvms(kernel, n_classes, C):
    rows, labels = blobs(n_classes=n_classes)
    gamma = 0.01 if kernel == "sigmoid" else 0.2  # where the sigmoid has one optimum
    matrix = gram(kernel, rows, rows, gamma, -0.5 if kernel == "sigmoid" else 1.0)
    ours = SVC(C=C, kernel=kernel, gamma=gamma, coef0=-0.5 if kernel == "sigmoid" else 1.0)
    theirs = svm.SVC(C=C, kernel="precomputed").fit(matrix, labels)
    assert_optimal(ours.fit(rows, labels), matrix, labels)
    assert_allclose(objectives(ours, matrix, labels), objectives(theirs, matrix, labels), rtol=1e-3)


@pytest.mark.parametrize("seed", range(60))
def test_random_problems_meet_the_kkt_conditions(seed):
    random = np.random.default_rng(seed)
    n_classes = random.integers(2, 5)
    rows, labels = blobs(random.integers(n_classes, 120), n_classes, random.integers(1, 9), seed)
    if seed % 3 == 0:  # equal rows, some with different labels
        rows = rows.round()
    weights = random.choice([0, 0.3, 1, 4], len(rows))
    weights[np.unique(labels, return_index=True)[1]] = 1
    model = SVC(
        C=10 ** random.uniform(-2, 1.5),
        kernel=KERNELS[seed % 5],
        gamma=10 ** random.uniform(-2, -0.5),
        coef0=random.normal(),
        tol=10 ** random.uniform(-6, -2),
        cache_size=random.choice([1e-9, 0.005, 0.02, 200]),
    ).fit(rows, labels, weights)
    assert_optimal(model, gram(model.kernel, rows, rows, model.gamma, model.coef0), labels, weights)


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_shrinking_saves_work_and_keeps_the_optimum(monkeypatch, form):
    rows, labels = blobs(900, 2, 4, spread=0.4)
    matrix = gram("rbf", rows, rows, 0.3)
    padded = sparse.csr_array(np.hstack([rows, np.zeros((900, 40))]))
    X = {"dense": rows, "sparse": padded, "precomputed": matrix}[form]
    visits, take_steps = {True: 0, False: 0}, solver.take_steps

    def counted(state, *others):
        result = take_steps(state, *others)
        visits[model.shrinking] += result[0] * len(state.gradient)
        return result

    monkeypatch.setattr(solver, "take_steps", counted)
    for shrinking in visits:
        kernel = "precomputed" if form == "precomputed" else "rbf"
        model = SVC(C=100, kernel=kernel, gamma=0.3, shrinking=shrinking)
        assert_optimal(model.fit(X, labels), matrix, labels)
    assert visits[True] < visits[False] / 2


@pytest.mark.parametrize(("n_classes", "n_columns"), [(2, 4), (4, 4), (2, 600)])
def test_threads_and_cache_change_no_bit(n_classes, n_columns):
    rows, labels = blobs(700, n_classes, n_columns, spread=0.05)
    first, *others = (
        SVC(C=30, n_jobs=n_jobs, cache_size=size).fit(rows, labels)
        for n_jobs, size in [(1, 200), (3, 200), (2, 0.3)]
    )
    values = first.decision_function(rows)
    for model in others:
        assert_array_equal(model.dual_coef_, first.dual_coef_)
        assert_array_equal(model.decision_function(rows), values)
    assert_array_equal(first.decision_function(rows[5:6]), values[5:6])


def test_fits_and_predictions_from_several_threads_at_once():
    rows, labels = blobs()
    expected, shared = SVC().fit(rows, labels).decision_function(rows), SVC().fit(rows, labels)
    with ThreadPoolExecutor(4) as pool:
        models = [*pool.map(lambda _: SVC().fit(rows, labels), range(4)), *[shared] * 4]
        for values in pool.map(lambda model: model.decision_function(rows), models):
            assert_array_equal(values, expected)


def test_memory_stays_near_the_cache_size():
    rows, labels = blobs(6000, 3, 4)  # a pair's whole matrix would take 128 MB
    SVC().fit(rows[:50], labels[:50]).predict(rows[:5])
    tracemalloc.start()
    SVC(cache_size=4, n_jobs=2).fit(rows, labels).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 9 * 2**20


def test_an_easy_problem_computes_few_columns_and_none_twice(monkeypatch):
    rows, labels = blobs(2000, 2, 200, spread=0.5)
    fetched, fill = [], KernelMatrix.fill_columns

    def noted(matrix, columns, *others):
        fetched.extend(matrix.members[columns])
        fill(matrix, columns, *others)

    monkeypatch.setattr(KernelMatrix, "fill_columns", noted)
    model = SVC().fit(rows, labels)
    assert len(model.support_) <= len(fetched) == len(set(fetched)) < 600


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "laplace", "linear"])
def test_a_large_offset_does_no_harm(kernel, is_sparse):
    rows, labels = mostly_zeros()
    rows[:, 0] = np.arange(len(rows)) % 4 + labels
    moved = rows + np.eye(rows.shape[1])[0] * 1.7e9
    moved = sparse.csr_array(moved) if is_sparse else moved
    near, far = (
        SVC(kernel=kernel, gamma=0.05, tol=1e-8, decision_function_shape="ovo").fit(X, labels)
        for X in (rows, moved)
    )
    assert_allclose(far.decision_function(moved), near.decision_function(rows), atol=1e-5)


def test_a_hard_margin():
    model = SVC(C=np.inf, kernel="linear").fit([[0], [1], [1.5], [9]], [0, 0, 1, 1], [1, 1, 1, 0])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [4, -5])


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_unscaled_data_ends_with_a_warning_to_scale(monkeypatch, kernel):
    monkeypatch.setattr(base, "_MAX_WORK", 1e8)
    rows, labels = blobs(200, 2, spread=0.3)
    with pytest.warns(NearkinWarning, match="scale the columns"):
        model = SVC(kernel=kernel, gamma=1, probability=True).fit(
            rows * [1, 10, 1e3, 1e5, 1e6], labels
        )
    assert model.fit_status_ == 1
    assert_array_equal(model.predict(rows), model.predict_proba(rows).argmax(axis=1))


def test_a_plainly_unscaled_problem_is_given_up_sooner(monkeypatch):
    monkeypatch.setattr(base, "_MAX_WORK", 0)
    rows, labels = blobs(500, 2, spread=0.3)
    with pytest.warns(NearkinWarning, match="after 11,000 steps"):
        SVC(kernel="linear").fit(rows * 1e4, labels)


def test_max_iter_is_kept_exactly():
    with pytest.warns(ConvergenceWarning, match="after 7 steps.*raise max_iter"):
        model = SVC(max_iter=7).fit(*blobs())
    assert_array_equal(model.n_iter_, [7, 7, 7])


def test_max_iter_replaces_the_limit_on_work(monkeypatch):
    monkeypatch.setattr(base, "_MAX_WORK", 0)
    rows, labels = blobs(60, 2, spread=0.3)
    with pytest.warns(NearkinWarning, match="set max_iter"):
        SVC(kernel="linear", C=1000).fit(rows, labels)
    model = SVC(kernel="linear", C=1000, max_iter=10**8).fit(rows, labels)
    assert_optimal(model, rows @ rows.T, labels)


def test_an_interrupt_ends_every_thread(monkeypatch):
    monkeypatch.setattr(base, "_MAX_WORK", np.inf)
    rows, labels = blobs(300, 3, spread=0.1)
    rounds, take_steps = iter(range(10**9)), solver.take_steps

    def interrupted(*arguments):
        if (count := next(rounds)) == 20:
            raise KeyboardInterrupt
        assert count < 5000
        return take_steps(*arguments)

    monkeypatch.setattr(solver, "take_steps", interrupted)
    with pytest.raises(KeyboardInterrupt):
        SVC(kernel="linear", n_jobs=2).fit(rows * 1e6, labels)
    assert next(rounds) < 5000
