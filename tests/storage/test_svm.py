import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin import SVC, load, save
from nearkin.models.svm.one_vs_one import Trainer
from nearkin.storage import ModelFileError, UnsavableModelError
from tests.models.svm.problems import KERNELS, blobs, dense, mostly_zeros
from tests.storage.cases import FIXTURES
from tests.storage.tampering import change


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nearkin"


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("kernel", [*KERNELS, "precomputed"])
def test_loading_gives_the_same_bits_without_solving(
    monkeypatch, path, kernel, is_sparse, n_classes
):
    rows, labels = mostly_zeros(60, n_classes)
    X = rows @ rows.T if kernel == "precomputed" else sparse.csr_array(rows) if is_sparse else rows
    model = SVC(kernel=kernel, coef0=0.5, probability=True, random_state=np.random.RandomState(0))
    save(model.fit(X, labels), path)
    monkeypatch.setattr(Trainer, "train", lambda *_: pytest.fail("solved again"))
    loaded = load(path)
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(dense(loaded.dual_coef_), dense(model.dual_coef_))


def test_column_names_are_still_checked(path):
    rows, labels = blobs()
    frame = pd.DataFrame(rows, columns=list("abcde"))
    save(SVC().fit(frame, labels), path)
    with pytest.raises(ValueError, match="feature names"):
        load(path).predict(frame.rename(columns={"a": "z"}))


@pytest.mark.parametrize("later", [{"kernel": "rbf"}, {"degree": 2}, {"coef0": 1}])
def test_a_model_that_would_load_as_another_is_refused(path, later):
    with pytest.raises(UnsavableModelError, match="changed after"):
        save(SVC(kernel="poly").fit(*blobs()).set_params(**later), path)


def test_a_function_is_refused_by_its_argument(path):
    with pytest.raises(UnsavableModelError, match="argument 'kernel': it holds a function"):
        save(SVC(kernel=lambda a, b: a @ b.T).fit(*blobs()), path)


@pytest.mark.parametrize(
    ("place", "value", "reason"),
    [
        ("state.rows", np.ones((99, 3)), "99 support vectors"),
        ("state.rows", np.full((9, 3), np.inf), "infinity"),
        ("state.n_rows", 2, "not a training row"),
        ("state.support", np.array([-1, 2]), "not a training row"),
        ("state.counts", np.array([1, 1, 1]), "counts"),
        ("state.coefficients", np.ones((2, 1)), "wrong shape"),
        ("state.intercepts", np.full(3, np.nan), "not all finite"),
        ("state.gamma", -1.0, "gamma"),
        ("state.calibration.slope", -1.0, "slope"),
        ("state.calibration.biases", np.ones(2), "wrong shape"),
        ("arguments.degree", -1, "degree"),
        ("arguments.kernel", 3, "no name"),
        ("arguments.kernel", "matern", "newer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_content_is_refused(path, place, value, reason):
    path.write_bytes((FIXTURES / "SVC.nearkin").read_bytes())
    change(path, f"model.{place}", value)
    with pytest.raises(ModelFileError, match=reason):
        load(path)
