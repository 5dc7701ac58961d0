import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import KFold, PredefinedSplit

import nearkin
from nearkin import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    NearestNeighbors,
    load,
    save,
)
from nearkin._estimator import Estimator
from nearkin._state.estimators import savable_class
from nearkin.storage import ModelFileError, UnsavableModelError, read_model
from tests.storage.cases import (
    CASES,
    FIXTURES,
    LABELS,
    NEW_ROWS,
    ROWS,
    SHAPES,
    TARGETS,
    answers,
    fitted,
)
from tests.storage.tampering import change


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nearkin"


@pytest.fixture
def round_trip(path):
    def through_a_file(model):
        save(model, path)
        return load(path)

    return through_a_file


def test_every_public_estimator_has_a_form_a_case_and_a_fixture():
    public = {name: getattr(nearkin, name) for name in nearkin.__all__}
    classes = {name for name, value in public.items() if isinstance(value, type)}
    estimators = {name for name in classes if issubclass(public[name], BaseEstimator)}
    savable = {name: savable_class(name) for name in public if savable_class(name)}
    with_state = {name for name in savable if savable[name]._set_state is not Estimator._set_state}
    # The cases of FolderModel, Index and the trees are beside their other tests.
    others = {"Index", "KDTree", "BallTree"}
    assert estimators == set(CASES)
    assert with_state == {*CASES, *others}
    assert {*CASES, *SHAPES, *others, "rich-table"} == {file.stem for file in FIXTURES.iterdir()}


@pytest.mark.parametrize("name", CASES)
def test_a_version_1_file_gives_the_answers_that_it_gave_when_saved(name):
    model, notes = read_model(FIXTURES / f"{name}.nearkin")
    assert type(model) is getattr(nearkin, name)
    assert_allclose(answers(model), notes["answers"], rtol=1e-12)


def test_a_file_with_scaled_networks_and_every_kind_of_column_gives_its_answers():
    model, notes = read_model(FIXTURES / "rich-table.nearkin")
    assert set(model.blend_) == {"rbf_scaled_manhattan", "rbf_scaled_euclidean"}
    # Their float32 sums are fused only on some CPUs.
    assert_allclose(answers(model), notes["answers"], atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_has_the_same_answers_and_attributes(round_trip, path, name):
    model = fitted(name)
    loaded = round_trip(model)
    assert_array_equal(answers(loaded), answers(model))
    assert vars(loaded).keys() == vars(model).keys()
    for attribute in vars(model).keys() - {"cv", "encoder_", "indicator_", "model_", "tree_"}:
        if not attribute.startswith("_"):
            assert_equal(getattr(loaded, attribute), getattr(model, attribute), attribute)
    first = path.read_bytes()
    save(loaded, path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("algorithm", ["kd_tree", "scan", "brute"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "u1"])
def test_rows_keep_their_order_and_copies(round_trip, algorithm, dtype):
    rows = np.random.default_rng(0).integers(0, 4, (500, 3)).astype(dtype)
    model = NearestNeighbors(algorithm=algorithm).fit(rows)
    loaded = round_trip(model)
    assert_equal(loaded.kneighbors(), model.kneighbors())
    assert loaded.algorithm_ == algorithm


@pytest.mark.parametrize(
    "pair",
    [
        np.array(["né", "NaN"]),
        np.array(["b", ""], dtype=object),
        np.array([True, False]),
        np.array([-3, 2**62]),
        np.array([7, 200], np.uint8),
        np.array([2.0, -1.0], np.float32),
        np.array(["2020-01-01", "1900-05-05"], "M8[D]"),
        np.array([1, 2], "M8[ns]"),
        np.array([1, 2], "m8[s]"),
    ],
    ids=lambda pair: str(pair.dtype),
)
@pytest.mark.parametrize("shape", [(10,), (10, 2)])
def test_labels_keep_their_type(round_trip, pair, shape):
    labels = pair[np.random.default_rng(0).integers(0, 2, shape)]
    model = KNeighborsClassifier(1).fit(ROWS, labels)
    assert_array_equal(round_trip(model).predict(NEW_ROWS), model.predict(NEW_ROWS), strict=True)


@pytest.mark.parametrize("shape", [(10,), (10, 1), (10, 3)])
def test_targets_keep_their_shape(round_trip, shape):
    model = KNeighborsRegressor(2).fit(ROWS, np.random.default_rng(0).random(shape))
    assert_array_equal(round_trip(model).predict(None), model.predict(None), strict=True)


def test_column_names_are_still_checked(round_trip):
    frame = pd.DataFrame(ROWS, columns=["a", "b", "c"])
    loaded = round_trip(KNeighborsRegressor().fit(frame, TARGETS))
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(frame.rename(columns={"a": "z"}))


def inverse(distances):
    return 1 / (1 + distances)


@pytest.mark.parametrize(
    "model",
    [KNeighborsRegressor(weights=inverse), KNeighborsRegressorCV(2, weights=["uniform", inverse])],
)
def test_a_function_is_refused_by_its_argument(path, model):
    with pytest.raises(UnsavableModelError, match="argument 'weights': it holds a function"):
        save(model.fit(ROWS, TARGETS), path)


@pytest.mark.parametrize(
    "later", [{"p": 1}, {"metric": "chebyshev"}, {"class_weight": "balanced"}, {"class_weight": {}}]
)
def test_a_model_that_would_load_as_another_is_refused(path, later):
    model = KNeighborsClassifier().fit(ROWS, LABELS).set_params(**later)
    with pytest.raises(UnsavableModelError, match=f"{next(iter(later))}.* changed after"):
        save(model, path)


def test_arguments_that_act_at_once_may_change_after_fit(round_trip):
    model = KNeighborsRegressor().fit(ROWS, TARGETS).set_params(n_neighbors=2, weights="distance")
    assert_array_equal(round_trip(model).predict(NEW_ROWS), model.predict(NEW_ROWS))


def share_right(model, X, y):
    return np.mean(model.predict(X) == y)


class Halves:
    def split(self, X, y=None, groups=None):
        yield np.arange(5), np.arange(5, 10)

    def get_n_splits(self, X=None, y=None, groups=None):
        return 1


@pytest.mark.parametrize(
    ("argument", "value", "text"),
    [
        ("cv", KFold(2), "KFold(n_splits=2, "),
        ("cv", PredefinedSplit([-1] * 6 + [0] * 4), "PredefinedSplit("),
        ("cv", Halves(), "Halves>"),
        (
            "scoring",
            make_scorer(fbeta_score, beta=2, average="micro", pos_label=None),
            "make_scorer(fbeta_score",
        ),
        ("scoring", share_right, "share_right>"),
        ("random_state", np.random.RandomState(0), "RandomState>"),
    ],
)
def test_splitters_and_scorers_become_descriptions(round_trip, argument, value, text):
    model = KNeighborsClassifierCV([1, 3], cv=2).set_params(**{argument: value}).fit(ROWS, LABELS)
    loaded = round_trip(model)
    assert repr(getattr(loaded, argument)).startswith(f"<description of {text}")
    assert_array_equal(loaded.predict(NEW_ROWS), model.predict(NEW_ROWS))
    with pytest.raises(ValueError, match=f"{argument}.*description|description of {argument}"):
        clone(loaded).fit(ROWS, LABELS)
    assert loaded.set_params(**{argument: value}).fit(ROWS, LABELS).n_splits_ == model.n_splits_


def test_folds_given_as_data_are_kept_for_a_refit(round_trip):
    model = KNeighborsRegressorCV([1, 3], cv=list(KFold(2).split(ROWS))).fit(ROWS, TARGETS)
    assert_equal(clone(round_trip(model)).fit(ROWS, TARGETS).cv_results_, model.cv_results_)


def test_loading_does_not_tune_again(monkeypatch):
    monkeypatch.setattr(KNeighborsRegressorCV, "fit", lambda *_: pytest.fail("tuned again"))
    assert load(FIXTURES / "KNeighborsRegressorCV.nearkin").n_splits_ == 10


@pytest.mark.parametrize(
    ("name", "place", "value", "reason"),
    [
        ("NearestNeighbors", "state.rows", np.full((10, 3), np.inf), "contains infinity"),
        ("NearestNeighbors", "state.rows", np.ones((0, 3)), "wrong shape"),
        ("NearestNeighbors", "state.rows", np.ones(3), "wrong shape"),
        ("NearestNeighbors", "state.names", ["a"], "1 items, not 3"),
        ("NearestNeighbors", "arguments.n_neighbors", -1, "n_neighbors"),
        ("NearestNeighbors", "arguments.p", {"$": "float", "value": "nan"}, "p must be a number"),
        ("KNeighborsRegressor", "state.targets", np.ones(9), "10 rows and 9"),
        ("KNeighborsRegressor", "state.targets", np.full(10, np.nan), "NaN"),
        ("KNeighborsRegressor", "state.sample_weight", np.ones(11), "sample_weight"),
        ("KNeighborsRegressor", "state.sample_weight", -np.ones(10), "sample_weight"),
        ("KNeighborsClassifier", "state.outputs.0.codes", np.full(10, 3), "class is unknown"),
        ("KNeighborsClassifier", "state.outputs.0.codes", np.full(10, -1), "class is unknown"),
        ("KNeighborsClassifier", "state.outputs.0.codes", np.zeros(9, int), "10 rows and 9"),
        ("KNeighborsRegressorCV", "state.chosen", 99, "not among those tried"),
        ("KNeighborsRegressorCV", "state.model.class", "TableEncoder", "out of place"),
        ("KNeighborsRegressorCV", "state.model.state.rows", np.ones((10, 2)), "differ in width"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_content_is_refused(path, name, place, value, reason):
    path.write_bytes((FIXTURES / f"{name}.nearkin").read_bytes())
    change(path, f"model.{place}", value)
    with pytest.raises(ModelFileError, match=f"damaged.*{reason}"):
        load(path)
