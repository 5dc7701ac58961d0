"""The corners of scikit-learn's SVC: its parameters, exact ties, functions and sparse types."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, svm
from sklearn.model_selection import cross_val_score

import nearkin
from nearkin import SVC
from tests.models.svm.problems import blobs, mostly_zeros
from tests.storage.tampering import change


def test_its_default_parameters_are_taken(tmp_path):
    rows, labels = blobs()
    model = SVC(**svm.SVC().get_params()).fit(rows, labels)
    nearkin.save(model, tmp_path / "model")
    assert not hasattr(model, "predict_proba")
    assert_array_equal(
        nearkin.load(tmp_path / "model").predict(rows), SVC().fit(rows, labels).predict(rows)
    )


@pytest.mark.parametrize("break_ties", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_decision_value_of_zero(n_classes, break_ties):
    rows, queries = 2.0 * np.arange(n_classes)[:, None], [[1.0], [2.0], [3.0]]
    ours, theirs = (
        make(kernel="linear", break_ties=break_ties).fit(rows, range(n_classes))
        for make in (SVC, svm.SVC)
    )
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries))


def test_a_file_keeps_its_vote_at_zero(tmp_path):
    path = tmp_path / "model"
    nearkin.save(SVC(kernel="linear").fit([[-1], [1]], ["a", "b"]), path)
    assert nearkin.load(path).predict([[0]]) == "b"
    change(path, "model.state.zero_votes_second", None)  # as 0.1.0 wrote it
    assert nearkin.load(path).predict([[0]]) == "a"


def shared_letters(left, right):
    left, right = (
        each["word"] if isinstance(each, pd.DataFrame) else each for each in (left, right)
    )
    return np.array([[len(set(a) & set(b)) for b in right] for a in left])


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        np.array,
        lambda words: pd.Series(words, index=np.arange(len(words))[::-1]),
        lambda words: pd.DataFrame({"word": words}),
        lambda words: [list(word) for word in words],
    ],
)
def test_a_function_on_strings(form):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefgh"), random.integers(2, 7))) for _ in range(90)]
    labels = [("a" in word) + ("b" in word) for word in words]
    ours, theirs = (
        make(kernel=shared_letters, tol=1e-9, decision_function_shape="ovo").fit(
            form(words[:70]), labels[:70]
        )
        for make in (SVC, svm.SVC)
    )
    queries, ours = form(words[70:]), pickle.loads(pickle.dumps(ours))
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries), atol=1e-5)
    model = SVC(kernel=shared_letters, probability=True)
    assert cross_val_score(model, form(words), labels, cv=2).min() > 0.8
    with pytest.warns(nearkin.NearkinWarning, match="no distances"):
        assert set(ours.explain(queries)["query"]) == set(range(20))


def test_a_function_on_missing_values():
    def kernel(left, right):
        return np.nan_to_num(left) @ np.nan_to_num(right).T

    rows, labels = blobs()
    rows[::7, 1] = np.nan
    ours, theirs = (make(kernel=kernel, tol=1e-9).fit(rows, labels) for make in (SVC, svm.SVC))
    assert_allclose(ours.decision_function(rows), theirs.decision_function(rows), atol=1e-4)
    with pytest.raises(ValueError, match="kernel function returned NaN"):
        SVC(kernel=lambda left, right: left @ right.T).fit(rows, labels)


@pytest.mark.parametrize("interface", ["sparray", "spmatrix"])
def test_sparse_attributes_follow_the_interface(interface):
    rows, labels = mostly_zeros(n_classes=2)
    with config_context(sparse_interface=interface):
        ours, theirs = (
            make(kernel="linear").fit(sparse.csr_array(rows), labels) for make in (SVC, svm.SVC)
        )
        for name in ("support_vectors_", "dual_coef_", "coef_"):
            assert type(getattr(ours, name)) is type(getattr(theirs, name))
