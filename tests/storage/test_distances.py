"""Every distance, and sparse rows, through a model file and through pickle."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin import KNeighborsRegressor, KNeighborsRegressorCV, NearestNeighbors, load, save
from nearkin.metrics import mahalanobis
from nearkin.metrics.registry import REGISTRY
from nearkin.storage import ModelFileError, UnsavableModelError, read_model
from tests.storage.cases import FIXTURES, NEW_TABLE, SHAPES, TABLE, TARGETS, shape_answers
from tests.storage.tampering import change, read_manifest

RANDOM = np.random.default_rng(0)
ROWS, QUERIES = RANDOM.random((10, 4)), RANDOM.random((5, 4))
ROWS[:, 1:] *= ROWS[:, 1:] > 0.4
QUERIES[:, 1:] *= QUERIES[:, 1:] > 0.4
HOLED = np.where(ROWS == 0, np.nan, ROWS)
SPARSE = sparse.csr_array(ROWS), sparse.csr_array(QUERIES)
DISTANCES = cdist(ROWS, ROWS), cdist(QUERIES, ROWS)
SPECIAL_ROWS = {
    "haversine": (ROWS[:, :2], QUERIES[:, :2]),
    "precomputed": DISTANCES,
    "nan_euclidean": (HOLED, QUERIES),
    "gower": (TABLE, NEW_TABLE),
}

# A distance, its parameters, the rows and the queries.
CASES = {
    "weights": ("minkowski", {"w": [1, 0, 2, 3]}, ROWS, QUERIES),
    "variances": ("seuclidean", {"V": np.arange(1.0, 5)}, ROWS, QUERIES),
    "fitted covariance": ("mahalanobis", None, ROWS, QUERIES),
    "degrees": ("haversine", {"degrees": True}, ROWS[:, :2] * 80, QUERIES[:, :2] * 80),
    "bits": ("hamming", None, ROWS > 0.5, QUERIES > 0.5),
    "gaps": ("nan_euclidean", None, HOLED, QUERIES),
    "table": ("gower", {"categorical": ["size"], "w": range(1, 7)}, TABLE, NEW_TABLE),
    "pandas": ("gower", None, TABLE.to_pandas(), NEW_TABLE.to_pandas()),
    "unnamed table": ("gower", {"categorical": [0]}, TABLE.rows(), NEW_TABLE.rows()),
    "graph": ("geodesic", {"step": "mahalanobis", "unlabeled": QUERIES + 0.1}, ROWS, QUERIES),
    "sparse cosine": ("cosine", None, *SPARSE),
    "sparse sets": ("jaccard", None, *SPARSE),
    "sparse and fitted": ("seuclidean", None, *SPARSE),
    "sparse graph": ("geodesic", None, *SPARSE),
    "sparse zeros": ("cosine", None, sparse.csr_array((10, 4)), SPARSE[1]),
    "distances": ("precomputed", None, *DISTANCES),
    "sparse distances": ("precomputed", None, *map(sparse.csr_array, DISTANCES)),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nearkin"


def copies(model, path):
    """Loaded, unpickled, and both in turn."""
    save(model, path)
    loaded, first = load(path), path.read_bytes()
    unpickled = pickle.loads(pickle.dumps(model))
    for copy in (loaded, unpickled):
        save(copy, path)
        assert path.read_bytes() == first
    return loaded, unpickled, pickle.loads(pickle.dumps(loaded))


@pytest.mark.parametrize("metric", sorted(REGISTRY.keys() - {"pyfunc"}))
def test_every_named_distance(path, metric):
    rows, queries = SPECIAL_ROWS.get(metric, (ROWS, QUERIES))
    model = NearestNeighbors(n_neighbors=4, metric=metric, algorithm="brute").fit(rows)
    for copy in copies(model, path):
        assert_equal(copy.kneighbors(queries), model.kneighbors(queries))
        assert_equal(copy.kneighbors(), model.kneighbors())
        assert_equal(copy.effective_metric_params_, model.effective_metric_params_)


@pytest.mark.parametrize("estimator", [KNeighborsRegressor, KNeighborsRegressorCV])
@pytest.mark.parametrize("case", CASES)
def test_parameters_tables_and_sparse_rows(path, case, estimator):
    metric, params, rows, queries = CASES[case]
    model = estimator(3, weights="distance", metric=metric, metric_params=params).fit(rows, TARGETS)
    for copy in copies(model, path):
        assert_equal(copy.predict(queries), model.predict(queries))
        assert_equal(copy.predict(None), model.predict(None))
        assert_equal(copy.get_params(), model.get_params())


@pytest.mark.parametrize("shape", SHAPES)
def test_a_version_1_file_gives_the_answers_that_it_gave_when_saved(shape):
    model, notes = read_model(FIXTURES / f"{shape}.nearkin")
    assert_allclose(shape_answers(shape, model), notes["answers"], rtol=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_stored_field_is_documented(shape):
    manual = (FIXTURES.parents[2] / "docs/reference/model-file.md").read_text(encoding="utf-8")
    state = read_manifest(FIXTURES / f"{shape}.nearkin")["model"]["state"]
    fields = [*state, *state[shape.partition("-")[0]]]
    assert [field for field in fields if f"`{field}`" not in manual] == []


def test_loading_does_not_learn_again(monkeypatch):
    monkeypatch.setattr(mahalanobis, "_fit_whitening", lambda _: pytest.fail("learned again"))
    assert load(FIXTURES / "learned-whitening.nearkin").effective_metric_ == "mahalanobis"


@pytest.mark.parametrize(
    ("metric", "before", "after"),
    [
        ("minkowski", {"w": [1, 2, 3, 4]}, {"w": [1, 2, 3, 5]}),
        ("lp", {"p": 0.5}, {"p": 0.25}),
        ("mahalanobis", None, {"VI": np.eye(4)}),
        ("gower", {"categorical": [0]}, {"categorical": [1]}),
        ("geodesic", {"step": "seuclidean"}, {"step": "seuclidean", "n_neighbors": 4}),
    ],
)
def test_parameters_that_changed_after_fit_are_refused(path, metric, before, after):
    model = NearestNeighbors(metric=metric, p=None if metric == "lp" else 2, metric_params=before)
    with pytest.raises(UnsavableModelError, match="changed after"):
        save(model.fit(ROWS).set_params(metric_params=after), path)


def largest_difference(query, row):
    return np.abs(query - row).max()


@pytest.mark.parametrize("estimator", [KNeighborsRegressor, KNeighborsRegressorCV])
@pytest.mark.parametrize(
    ("argument", "metric", "params"),
    [
        ("metric", largest_difference, None),
        ("metric_params", "pyfunc", {"func": largest_difference}),
        ("metric_params", "geodesic", {"step": largest_difference}),
    ],
)
def test_a_function_is_refused_by_its_argument_but_pickles(
    path, estimator, argument, metric, params
):
    model = estimator(2, metric=metric, metric_params=params).fit(ROWS, TARGETS)
    with pytest.raises(UnsavableModelError, match=f"argument '{argument}': it holds a function"):
        save(model, path)
    assert_equal(pickle.loads(pickle.dumps(model)).predict(QUERIES), model.predict(QUERIES))


@pytest.mark.parametrize(
    ("name", "place", "value", "reason"),
    [
        ("sparse_rows", "state.sparse_rows.width", 2, "out of range"),
        ("sparse_rows", "state.sparse_rows.width", 2**40, "up to 2,147,483,647 columns"),
        ("sparse_rows", "state.sparse_rows.columns", np.full(27, -1), "out of range"),
        ("sparse_rows", "state.sparse_rows.columns", np.zeros(27), "wrong type"),
        ("sparse_rows", "state.sparse_rows.offsets", np.array([0, 99, 27]), "overlap"),
        ("sparse_rows", "state.sparse_rows.offsets", np.array([0, 99]), "wrong shape"),
        ("sparse_rows", "state.sparse_rows.values", np.full(27, np.nan), "NaN"),
        ("sparse_rows", "arguments.metric", "gower", "codebook"),
        ("sparse_rows", "arguments.metric", "precomputed", "square"),
        ("learned-whitening", "state.learned", None, "whitening"),
        ("learned-whitening", "state.learned.whitening", np.ones((3, 2)), "for 2 columns"),
        ("learned-whitening", "state.learned.whitening", np.full((3, 3), np.nan), "finite"),
        ("learned-scales", "state.learned.scales", np.ones(2), "for 2 columns"),
        ("learned-scales", "state.learned.scales", -np.ones(3), "negative"),
        ("codebook", "state.codebook", None, "codebook"),
        ("codebook", "state.codebook.kinds", ["number"], "1 items, not 6"),
        ("codebook", "state.codebook.categories.0.texts", ["Ayr"], "category is unknown"),
        ("codebook", "state.codebook.categories.0.texts", ["Ayr", "Ayr", "Rye"], "twice"),
        ("codebook", "state.rows", np.full((10, 6), 0.5), "category is unknown"),
        ("codebook", "arguments.metric", "euclidean", "NaN"),
        ("KNeighborsRegressorCV", "state.encoder", None, "encoder is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_content_is_refused(path, name, place, value, reason):
    path.write_bytes((FIXTURES / f"{name}.nearkin").read_bytes())
    change(path, f"model.{place}", value)
    with pytest.raises(ModelFileError, match=f"damaged.*{reason}"):
        load(path)


def test_a_distance_from_a_later_release_asks_for_an_upgrade(path):
    path.write_bytes((FIXTURES / "sparse_rows.nearkin").read_bytes())
    change(path, "model.arguments.metric", "wasserstein")
    with pytest.raises(ModelFileError, match=r"needs a newer nearkin.*'wasserstein'"):
        load(path)


FRAME = pd.DataFrame(ROWS, columns=list("abcd"))


@pytest.mark.parametrize("estimator", [KNeighborsRegressor, KNeighborsRegressorCV])
@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("mahalanobis", {"V": FRAME.cov()}),
        ("seuclidean", {"V": FRAME.var()}),
        ("minkowski", {"w": pl.Series([1, 0, 2, 3])}),
        ("gower", {"categorical": FRAME.columns[1:3]}),
        ("geodesic", {"unlabeled": FRAME + 0.1}),
    ],
)
def test_parameters_may_be_frames_and_columns(path, estimator, metric, params):
    model = estimator(3, metric=metric, metric_params=params).fit(FRAME, np.arange(10))
    save(model, path)
    assert_equal(load(path).predict(FRAME * 1.1), model.predict(FRAME * 1.1))
