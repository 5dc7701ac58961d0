import pickle
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn import svm
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearkin import SVC
from tests.models.svm.problems import KERNELS, blobs, dense, gram, mostly_zeros

ROWS, LABELS = blobs()


def expected_failures(estimator):
    if estimator.kernel == "precomputed":
        return {"check_estimators_nan_inf": "its queries are also too narrow, which is said first"}
    reason = "gamma='scale' ignores weights, and the check is stricter than the solver's tol"
    return {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }


@parametrize_with_checks(
    [SVC(), SVC(kernel="linear"), SVC(kernel="precomputed"), SVC(probability=True)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_signature_is_scikit_learns():
    ours, theirs = (
        {name: each.default for name, each in signature(model).parameters.items()}
        for model in (SVC, svm.SVC)
    )
    assert ours == theirs | {"probability": False, "n_jobs": None}


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kernel": "linear", "C": 0.3},
        {"kernel": "poly", "coef0": 1, "degree": 2, "class_weight": {"c0": 3}},
        {"gamma": "auto", "decision_function_shape": "ovo", "class_weight": "balanced"},
        {"C": 5, "break_ties": True},
    ],
    ids=str,
)
def test_attributes_and_answers_are_scikit_learns(settings, n_classes, is_sparse):
    rows, labels = mostly_zeros(150, n_classes)
    rows, labels = (
        sparse.csr_matrix(rows) if is_sparse else rows,
        np.char.add("c", labels.astype(str)),
    )
    ours, theirs = (
        make(tol=1e-9, **settings).fit(rows[:101], labels[:101]) for make in (SVC, svm.SVC)
    )
    for name in ("classes_", "support_", "n_support_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert (ours.shape_fit_, ours.fit_status_) == (theirs.shape_fit_, theirs.fit_status_)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    for name in ("support_vectors_", "dual_coef_", "intercept_", "class_weight_", "coef_"):
        if hasattr(theirs, name):
            assert sparse.issparse(getattr(ours, name)) == sparse.issparse(getattr(theirs, name))
            assert_allclose(dense(getattr(ours, name)), dense(getattr(theirs, name)), atol=1e-4)
    queries = rows[101:]
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries), atol=1e-4)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize("break_ties", [False, True])
def test_tied_votes(break_ties):
    rows, labels = blobs(60, 5, 2, spread=0.5)
    queries = np.random.default_rng(0).normal(size=(500, 2))
    ours, theirs = (
        make(tol=1e-9, break_ties=break_ties).fit(rows, labels) for make in (SVC, svm.SVC)
    )
    votes = np.sort(ours.decision_function(queries).round())
    assert np.any(votes[:, -1] == votes[:, -2])
    assert_array_equal(ours.predict(queries), theirs.predict(queries))


def test_a_matrix_and_a_function_give_the_named_kernels_model():
    def function(left, right):
        return gram("laplace", dense(left), dense(right), 0.2)

    def values(kernel, X):
        return SVC(kernel=kernel, gamma=0.2, tol=1e-9).fit(X, LABELS).decision_function(X[:40])

    expected, matrix = values("laplace", ROWS), function(ROWS, ROWS)
    assert_allclose(values("precomputed", matrix), expected, atol=1e-7)
    assert_allclose(values(function, ROWS), expected, atol=1e-7)
    assert_allclose(values(function, sparse.csr_array(ROWS)), expected, atol=1e-7)
    assert_allclose(
        cross_val_score(SVC(kernel="precomputed", probability=True), matrix, LABELS),
        cross_val_score(SVC(kernel="laplace", gamma=0.2, probability=True), ROWS, LABELS),
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_rows_and_queries_may_each_be_dense_or_sparse(kernel):
    rows, labels = mostly_zeros()
    forms = np.asarray, sparse.coo_array
    first, *others = (
        SVC(kernel=kernel, gamma=0.03, tol=1e-9)
        .fit(fit(rows), labels)
        .decision_function(ask(rows * 2))
        for fit in forms
        for ask in forms
    )
    assert_allclose(others, [first] * 3, atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "laplace"])
def test_a_billion_sparse_columns(kernel):
    rows, labels = mostly_zeros()
    narrow = sparse.csr_array(rows)
    wide = sparse.csr_array((narrow.data, narrow.indices * 2**24, narrow.indptr), (120, 2**30))
    values = [
        SVC(kernel=kernel, gamma=0.1).fit(X, labels).decision_function(X) for X in (narrow, wide)
    ]
    assert_allclose(*values)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_weight_is_a_number_of_copies(class_weight):
    copies = np.random.default_rng(0).integers(0, 4, len(ROWS))
    model = SVC(gamma=0.2, tol=1e-9, class_weight=class_weight)
    repeated = model.fit(ROWS.repeat(copies, axis=0), LABELS.repeat(copies)).decision_function(ROWS)
    assert_allclose(model.fit(ROWS, LABELS, copies).decision_function(ROWS), repeated, atol=1e-7)
    assert_array_equal(model.support_vectors_, ROWS[model.support_])
    assert copies[model.support_].all()


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_of_no_weight_is_as_good_as_absent(absent, kernel, probability):
    kept, settings = absent != LABELS, {"kernel": kernel, "gamma": 0.2, "probability": probability}
    model = SVC(class_weight={absent: 0}, **settings).fit(ROWS, LABELS)
    without = SVC(**settings).fit(ROWS[kept], LABELS[kept])
    assert_array_equal(model.predict(ROWS), without.predict(ROWS))
    if probability:
        expected = np.insert(without.predict_proba(ROWS), absent, 0, axis=1)
        assert_allclose(model.predict_proba(ROWS), expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_predict_agrees_with_predict_proba(seed):
    n_classes = 2 + seed % 4
    rows, labels = blobs(n_classes + seed**2 // 3, n_classes, seed=seed, spread=seed % 3)
    model = SVC(probability=True, kernel=KERNELS[seed % 5]).fit(rows, labels)
    queries = np.random.default_rng(seed).normal(size=(200, 5)) * 2
    chances = model.predict_proba(queries)
    assert_allclose(chances.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(queries)), chances)
    assert_array_equal(model.predict(queries), chances.argmax(axis=1))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_come_near_the_true_ones(n_classes):
    random = np.random.default_rng(0)
    labels, centers = random.integers(0, n_classes, 4000), 1.5 * np.eye(n_classes)
    rows = centers[labels] + random.normal(size=(4000, n_classes))
    model = SVC(probability=True, gamma=0.03).fit(rows[:800], labels[:800])
    best = log_loss(labels[800:], softmax(rows[800:] @ centers, axis=1))
    assert log_loss(labels[800:], model.predict_proba(rows[800:])) < best + 0.04


def test_memorised_noise_claims_no_certainty():
    rows, labels = blobs(200, 2, 20, spread=0)
    model = SVC(C=100, probability=True).fit(rows, labels)
    assert model.predict_proba(rows).max() < 0.75


def test_probabilities_must_be_asked_for_before_fit():
    model = SVC().fit(ROWS, LABELS)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="fitted with probability=False"):
        model.set_params(probability=True).predict_proba(ROWS)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("form", ["rbf", "linear", "precomputed", "sparse"])
def test_influences_add_up_to_the_margin_over_the_strongest_rival(form, n_classes):
    rows, labels = mostly_zeros(n_classes=n_classes)
    rows[:, 0] += 5
    X = {"precomputed": rows @ rows.T, "sparse": sparse.csr_array(rows)}.get(form, rows)
    model = SVC(kernel="linear" if form == "sparse" else form, decision_function_shape="ovo")
    values = model.fit(X, labels).decision_function(X[:9]).reshape(9, -1)
    duels, (first, second) = (
        np.full((9, n_classes, n_classes), np.inf),
        np.triu_indices(n_classes, 1),
    )
    duels[:, first, second] = -values if n_classes == 2 else values
    duels[:, second, first] = -duels[:, first, second]
    columns = np.arange(9) % n_classes
    contributions, base = model._influence(X[:9], columns)
    assert_allclose(contributions.sum(axis=1) + base, duels[range(9), columns].min(axis=1))
    assert contributions.shape == (9, len(labels))
    assert not np.delete(contributions, model.support_, axis=1).any()
    if form == "rbf":
        assert np.all(contributions * np.where(labels == columns[:, None], 1, -1) >= 0)


def test_the_model_outlives_changes_to_its_rows_and_a_pickle():
    rows = ROWS.copy()
    model = SVC().fit(rows, LABELS)
    rows[:] = 0
    expected = SVC().fit(ROWS, LABELS).decision_function(ROWS)
    assert_array_equal(model.decision_function(ROWS), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(ROWS), expected)


@pytest.mark.parametrize(
    "settings",
    [
        *({"C": value} for value in (0, -1, np.nan, "1")),
        *({"gamma": value} for value in (-1, np.inf, np.nan, "wide")),
        *({"degree": value} for value in (-1, 2.5, 2**70)),
        *({"tol": value} for value in (0, 2)),
        *({"max_iter": value} for value in (0, -2)),
        {"kernel": "gaussian"},
        {"coef0": np.nan},
        {"cache_size": 0},
        {"n_jobs": 0},
        {"class_weight": {0: -1}},
        {"class_weight": {"x": 2}},
        {"break_ties": True, "decision_function_shape": "ovo"},
    ],
    ids=str,
)
def test_a_bad_setting_is_refused_by_name(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        SVC(**settings).fit(ROWS, LABELS)


@pytest.mark.parametrize(
    ("settings", "data", "reason"),
    [
        ({}, (ROWS, LABELS * 0), "two classes"),
        ({}, (ROWS, LABELS, LABELS == 1), "two classes"),
        ({}, (ROWS, np.c_[LABELS, LABELS]), "MultiOutputClassifier"),
        ({}, (np.ones((5000, 1)), np.arange(5000)), "5,000 classes"),
        ({}, (ROWS * 1e200, LABELS), "Scale the columns"),
        ({}, (ROWS * 1e-200, LABELS), "Scale the columns"),
        (
            {},
            ([[0, 1], [2, np.nan]], [0, 1]),
            r"row 1, column 1 .* or fill gaps with TableEncoder\.$",
        ),
        ({}, (pd.DataFrame({"town": ["Ayr", "Ely"]}), [0, 1]), r"'town'.*this estimator\.$"),
        ({"kernel": "poly", "degree": 900, "gamma": 9}, (ROWS, LABELS), "too large"),
        ({"kernel": "precomputed"}, (ROWS, LABELS), "square"),
        ({"kernel": lambda a, b: a}, (ROWS, LABELS), "returned shape"),
        ({"kernel": lambda a, b: a @ b.T * np.nan}, (ROWS, LABELS), "returned NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_advice(settings, data, reason):
    with pytest.raises(ValueError, match=reason):
        SVC(**settings).fit(*data)


def test_a_missing_value_among_precomputed_queries_is_named():
    with pytest.raises(ValueError, match="NaN, in row 0, column 1 of the queries"):
        SVC(kernel="precomputed").fit(np.eye(2), [0, 1]).predict([[0, np.nan]])


def test_a_query_that_overflows_is_named():
    with pytest.raises(ValueError, match="overflows for row 1 of the queries"):
        SVC(kernel="poly").fit(ROWS, LABELS).predict(ROWS[:2] * [[1], [1e200]])


@pytest.mark.parametrize(("fitted", "later", "p"), [("laplace", "rbf", 1), ("rbf", "laplace", 2)])
def test_explain_gives_the_distances_of_the_kernel_that_was_fitted(fitted, later, p):
    model = SVC(kernel=fitted).fit(ROWS, LABELS).set_params(kernel=later)
    why = model.explain(ROWS[:1] + 1, n=1)
    assert_allclose(why["distance"][0], np.linalg.norm(ROWS[0] + 1 - ROWS[why["row"][0]], p))


@pytest.mark.parametrize("method", ["predict", "decision_function"])
def test_none_is_no_query(method):
    with pytest.raises(ValueError, match="needs the queries in X, which is None"):
        getattr(SVC().fit(ROWS, LABELS), method)(None)


def test_a_fit_that_fails_leaves_no_model():
    model = SVC().fit([[0], [1], [3], [5]], list("aabb"))
    with pytest.raises(ValueError, match="at least two classes"):
        model.fit([[0, 1], [1, 0]], list("aa"))
    with pytest.raises(NotFittedError):
        model.predict([[0, 1]])
