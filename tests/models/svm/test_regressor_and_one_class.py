"""SVR and OneClassSVM, beside scikit-learn's and against the optimality conditions."""

import pickle
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import SVR, NearkinWarning, OneClassSVM
from nearkin.models.svm import solver
from tests.models.svm.problems import (
    KERNELS,
    assert_optimal_boundary,
    assert_optimal_regression,
    dense,
    gram,
    mostly_zeros,
    noisy_curve,
)
from tests.models.svm.test_classifier import expected_failures

ROWS, TARGETS = noisy_curve()
each_class = pytest.mark.parametrize("make", [SVR, OneClassSVM])


def values(model, queries):
    return getattr(model, "decision_function", model.predict)(queries)


def assert_optimal(model, matrix, targets, weights=1.0):
    if isinstance(model, SVR):
        assert_optimal_regression(model, matrix, targets, weights)
    else:
        assert_optimal_boundary(model, matrix, weights)


@parametrize_with_checks(
    [SVR(), SVR(kernel="precomputed"), OneClassSVM()], expected_failed_checks=expected_failures
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@each_class
def test_the_signature_is_scikit_learns(make):
    ours, theirs = (
        [(name, each.default) for name, each in signature(model).parameters.items()]
        for model in (make, getattr(svm, make.__name__))
    )
    assert ours == [*theirs, ("n_jobs", None)]


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        SVR(),
        SVR(kernel="linear", C=0.3, epsilon=0.5),
        SVR(kernel="poly", coef0=1, degree=2, epsilon=0),
        SVR(C=1e-3, gamma="auto"),
        OneClassSVM(),
        OneClassSVM(kernel="linear", nu=0.3),
        OneClassSVM(kernel="poly", coef0=1, nu=0.05),
    ],
    ids=str,
)
def test_attributes_and_answers_are_scikit_learns(model, is_sparse):
    rows, random = mostly_zeros(150)[0], np.random.default_rng(0)
    rows[:, 0] += np.linspace(1, 3, 150)  # no rows are equal, and the linear kernel has a boundary
    targets, weights = rows[:, :9].sum(axis=1) + random.normal(size=150), random.uniform(1, 2, 101)
    rows, settings = sparse.csr_matrix(rows) if is_sparse else rows, model.get_params()
    del settings["n_jobs"]
    ours, theirs = (
        make(**settings | {"tol": 1e-9}).fit(rows[:101], targets[:101], weights)
        for make in (type(model), getattr(svm, type(model).__name__))
    )
    for name in ("support_", "shape_fit_", "fit_status_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    # Theirs is wrong for one class of sparse rows.
    assert_array_equal(ours.n_support_, np.int32([len(theirs.support_)]), strict=True)
    assert type(ours.n_iter_) is int
    for name in ("support_vectors_", "dual_coef_", "intercept_", "offset_", "coef_"):
        assert hasattr(ours, name) == hasattr(theirs, name)
        if hasattr(theirs, name):
            mine, other = getattr(ours, name), getattr(theirs, name)
            assert (type(mine), mine.shape) == (type(other), other.shape)
            assert_allclose(dense(mine), dense(other), atol=1e-4, rtol=1e-6)
    for name in ("predict", "decision_function", "score_samples"):
        if hasattr(theirs, name):
            mine, other = (getattr(each, name)(rows[101:]) for each in (ours, theirs))
            assert_allclose(mine, other, atol=1e-4, rtol=1e-6, strict=True)


@pytest.mark.parametrize("seed", range(40))
@each_class
def test_random_problems_meet_the_kkt_conditions(make, seed):
    random = np.random.default_rng(seed)
    rows, targets = noisy_curve(1 + seed**2 // 8, random.integers(1, 50 if seed % 2 else 5), seed)
    if seed % 3 == 0:  # equal rows, and equal targets
        rows, targets = rows.round(), targets.round()
    weights = np.append(1, random.choice([0, 0.3, 1, 4], len(rows) - 1))
    own = {"C": 10 ** random.uniform(-2, 1.5), "epsilon": random.choice([0, 0.1, 1])}
    model = make(
        kernel=KERNELS[seed % 5],
        gamma=10 ** random.uniform(-2, -0.5),
        coef0=random.normal(),
        tol=10 ** random.uniform(-6, -2),
        cache_size=random.choice([1e-9, 0.005, 0.02, 200]),
        **(own if make is SVR else {"nu": random.choice([1e-3, 0.1, 0.5, 0.93, 1])}),
    ).fit(rows, targets, weights)
    matrix = gram(model.kernel, rows, rows, model.gamma, model.coef0)
    assert_optimal(model, matrix, targets, weights)
    expected = matrix[:, model.support_] @ model.dual_coef_[0] + model.intercept_
    assert_allclose(values(model, rows), expected, atol=1e-8)


@pytest.mark.parametrize("model", [SVR(C=30), OneClassSVM(nu=0.2, tol=1e-7)], ids=str)
def test_shrinking_keeps_the_optimum_and_threads_and_cache_change_no_bit(monkeypatch, model):
    rows, targets = noisy_curve(900)
    shrunk, shrink = [], solver._Solver._shrink
    monkeypatch.setattr(solver._Solver, "_shrink", lambda *given: shrunk.append(shrink(*given)))
    first = values(model.set_params(gamma=2, n_jobs=1).fit(rows, targets), rows)
    assert shrunk
    assert_optimal(model, gram("rbf", rows, rows, 2), targets)
    model.set_params(n_jobs=3, cache_size=0.3).fit(rows, targets)
    assert_array_equal(values(model, rows), first)
    assert_array_equal(values(model, rows[5:6]), first[5:6])


def test_the_start_leaves_one_class_few_steps():
    rows = noisy_curve(2000)[0]
    assert OneClassSVM().fit(rows).n_iter_ < svm.OneClassSVM().fit(rows).n_iter_ / 3


@pytest.mark.parametrize("unit", [1e-6, 1, 1e4])
@pytest.mark.parametrize("epsilon", [0, 0.1])
@pytest.mark.parametrize(("kernel", "scale", "C"), [("linear", 1e3, 1), ("rbf", 0.1, 1e6)])
def test_a_hard_regression_reaches_the_optimum(kernel, scale, C, epsilon, unit):
    rows, targets = noisy_curve(n_columns=2)
    rows, weights = rows * scale, np.random.default_rng(0).uniform(0.1, 2, len(rows))
    model = SVR(kernel=kernel, gamma=1, C=C * unit, epsilon=epsilon * unit, tol=1e-3 * min(unit, 1))
    assert model.fit(rows, targets * unit, weights).n_iter_ < 200_000
    assert_optimal(model, gram(kernel, rows, rows, 1), targets * unit, weights)


def test_a_hard_boundary_reaches_the_optimum():
    rows = noisy_curve(300, 5)[0] * [1, 10, 1e2, 1e3, 1e4]
    model = OneClassSVM(kernel="linear").fit(rows)
    assert 6000 < model.n_iter_ < 200_000
    assert_optimal_boundary(model, rows @ rows.T)


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (SVR(kernel="linear", C=np.inf), "SVR stopped.*lower C, raise tol, or set max_iter"),
        (
            OneClassSVM(max_iter=2),
            "OneClassSVM stopped after 2 steps.*Otherwise raise tol, or raise",
        ),
    ],
    ids=["SVR", "OneClassSVM"],
)
def test_an_early_stop_gives_a_warning(model, advice):
    with pytest.warns(ConvergenceWarning, match=advice):
        assert model.fit(ROWS, TARGETS).fit_status_ == 1


@each_class
def test_a_matrix_and_a_function_give_the_named_kernels_model(make):
    def function(left, right):
        return gram("laplace", *(np.array([*map(list, each)]) for each in (left, right)), 0.2)

    forms = [("laplace", ROWS), ("precomputed", function(ROWS, ROWS)), (function, ROWS)]
    forms.append((function, pd.Series(map(tuple, ROWS))))
    weights = np.arange(len(ROWS)) % 3
    first, *others = (
        values(make(kernel=kernel, gamma=0.2, tol=1e-9).fit(X, TARGETS, weights), X[:40])
        for kernel, X in forms
    )
    assert_allclose(others, [first] * 3, atol=1e-7)


@each_class
def test_a_weight_is_a_number_of_copies(make):
    copies, model = np.arange(len(ROWS)) % 4, make(gamma=0.2, tol=1e-9)
    repeated = values(model.fit(ROWS.repeat(copies, axis=0), TARGETS.repeat(copies)), ROWS)
    assert_allclose(values(model.fit(ROWS, TARGETS, copies), ROWS), repeated, atol=1e-7)
    assert_array_equal(model.support_vectors_, ROWS[model.support_])
    assert copies[model.support_].all()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_offsets_in_the_rows_and_the_targets_do_no_harm(kernel):
    rows, targets = (ROWS * 64).round() / 64, (TARGETS * 64).round() / 64
    near = SVR(kernel=kernel, gamma=0.3, tol=1e-9).fit(rows, targets)
    far = SVR(kernel=kernel, gamma=0.3, tol=1e-9).fit(rows + 1.7e9, targets + 1e10)
    assert_allclose(far.dual_coef_, near.dual_coef_, atol=1e-6)
    assert_allclose(far.predict(rows + 1.7e9) - 1e10, near.predict(rows), atol=1e-5)


def test_far_queries_keep_their_order_in_the_scores():
    scores = OneClassSVM(gamma=1).fit(ROWS).score_samples([[10, 0, 0], [15, 0, 0], [20, 0, 0]])
    assert scores[0] > scores[1] > scores[2] > 0


@pytest.mark.parametrize("form", ["rbf", "linear", "precomputed", "sparse"])
@pytest.mark.parametrize("model", [SVR(), SVR(epsilon=99), OneClassSVM()], ids=str)
def test_files_and_pickles_give_the_same_bits(tmp_path, model, form):
    rows, targets = mostly_zeros(60)
    X = {"precomputed": rows @ rows.T, "sparse": sparse.csr_array(rows)}.get(form, rows)
    model.set_params(kernel="linear" if form == "sparse" else form).fit(X, targets)
    nearkin.save(model, tmp_path / "model")
    for copy in (nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(values(copy, X), values(model, X))
        assert_array_equal(dense(copy.dual_coef_), dense(model.dual_coef_), strict=True)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_targets_within_one_tube_need_no_support_vector(kernel, form):
    model = SVR(kernel=kernel, epsilon=9).fit(form(ROWS), TARGETS)
    assert (model.support_vectors_.shape, model.dual_coef_.shape) == ((0, 3), (1, 0))
    assert (len(model.support_), *model.n_support_) == (0, 0)
    assert_allclose(model.predict(ROWS), (TARGETS.min() + TARGETS.max()) / 2)
    assert model.explain(ROWS[:2])["contribution"].to_list() == [0, 0]


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_explanation_adds_up_to_the_prediction(kernel):
    weights = np.arange(len(ROWS)) % 3
    model = SVR(kernel=kernel).fit(ROWS + 5, TARGETS, weights)
    why = model.explain(ROWS[:1] + 4, n=None)
    assert_allclose(why["contribution"].sum() + why["base"][0], model.predict(ROWS[:1] + 4)[0])
    assert sorted(why["row"]) == model.support_.tolist()
    assert_array_equal(why["target"], TARGETS[why["row"].to_numpy()])


def test_a_fill_value_among_the_targets_is_named_and_does_little_harm():
    with pytest.warns(NearkinWarning, match="1e\\+20"):
        model = SVR().fit(ROWS, np.append(1e20, TARGETS[1:]))
    assert model.score(ROWS, TARGETS) > 0.8


@pytest.mark.parametrize(
    ("model", "data", "reason"),
    [
        (SVR(epsilon=-1), (ROWS, TARGETS), "epsilon"),
        (SVR(epsilon=np.inf), (ROWS, TARGETS), "epsilon"),
        (SVR(C=1e-300), (ROWS, TARGETS, 1e-300), "rounds to zero"),
        (SVR(), (ROWS, np.c_[TARGETS, TARGETS]), "MultiOutputRegressor"),
        (SVR(), (ROWS, TARGETS * 1e200), "Scale y"),
        (SVR(), (ROWS[:2], ["a", "b"]), "needs numbers in y"),
        (OneClassSVM(nu=0), (ROWS,), "nu"),
        (OneClassSVM(nu=1.1), (ROWS,), "nu"),
        (OneClassSVM(), (ROWS, None, -TARGETS), "sample_weight"),
        (OneClassSVM(kernel="precomputed"), (ROWS,), "square"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_advice(model, data, reason):
    with pytest.raises(ValueError, match=reason):
        model.fit(*data)


@pytest.mark.parametrize("weight", [1 / len(ROWS), 1e-30])
def test_small_weights_give_the_same_boundary(weight):
    model = OneClassSVM(nu=0.1).fit(ROWS, sample_weight=np.full(len(ROWS), weight))
    optimum = svm.OneClassSVM(nu=0.1, tol=1e-7).fit(ROWS).decision_function(ROWS)
    assert_allclose(model.decision_function(ROWS) / weight, optimum, atol=2e-3)
