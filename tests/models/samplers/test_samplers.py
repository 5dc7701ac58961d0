"""The samplers as estimators: containers, pipelines and bad input."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pytest
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import CondensedNeighbors, EditedNeighbors, KNeighborsClassifier

X, Y = make_blobs(90, 2, cluster_std=1.5, random_state=0)
COLUMNS = {
    "size": X[:, 0].astype(np.float32),
    "count": X[:, 1].round().astype(np.int8),
    "town": [None, *np.where(X[1:, 0] > 1, "Ayr", "Ely").tolist()],
}
WORDS = np.array(["low", "mid", "top"])[Y].tolist()


@pytest.fixture(params=[CondensedNeighbors, EditedNeighbors])
def sampler(request):
    return request.param()


@pytest.mark.filterwarnings("ignore:Editing would remove")
@parametrize_with_checks([CondensedNeighbors(), EditedNeighbors()])
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_arrays_keep_their_dtype_and_order(sampler, dtype):
    table, column = (X * 100).astype(dtype), Y.astype("u1")[:, None]
    rows, labels = sampler.fit_resample(table, column)
    kept = sampler.sample_indices_
    assert 0 < len(kept) < len(X)
    assert (np.diff(kept) > 0).all()
    assert_array_equal(rows, table[kept], strict=True)
    assert_array_equal(labels, column[kept], strict=True)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("family", ["matrix", "array"])
def test_sparse_rows_keep_their_format(sampler, form, family):
    table = getattr(sparse, f"{form}_{family}")(X.astype(np.float32))
    rows = sampler.fit_resample(table, Y)[0]
    assert type(rows) is type(table)
    assert_array_equal(rows.toarray(), table.toarray()[sampler.sample_indices_], strict=True)


@pytest.mark.parametrize("container", [list, tuple, pd.Index, pd.Categorical, pd.array])
def test_labels_keep_their_container(sampler, container):
    rows, labels = sampler.fit_resample(X.tolist(), container(WORDS))
    assert rows == X[sampler.sample_indices_].tolist()
    assert type(labels) is type(container(WORDS))
    assert list(labels) == [WORDS[at] for at in sampler.sample_indices_]


@pytest.mark.parametrize(("metric", "width"), [("euclidean", 2), ("gower", 3)])
def test_frames_keep_their_dtypes_and_labels(sampler, metric, width):
    sampler.set_params(metric=metric)
    frame = pd.DataFrame(COLUMNS, index=[f"r{at % 80}" for at in range(90)]).iloc[:, :width]
    target = pd.Series(WORDS, frame.index, "category", name="grade")
    rows, labels = sampler.fit_resample(frame, target)
    kept = sampler.sample_indices_
    pd.testing.assert_frame_equal(rows, frame.iloc[kept])
    pd.testing.assert_series_equal(labels, target.iloc[kept])

    frame, target = pl.DataFrame(COLUMNS)[:, :width], pl.Series("grade", WORDS, pl.Categorical)
    rows, labels = sampler.fit_resample(frame, target)
    polars.testing.assert_frame_equal(rows, frame[kept])
    polars.testing.assert_series_equal(labels, target[kept])


@pytest.mark.parametrize(
    "container", [np.array, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csr_array]
)
def test_precomputed_distances_stay_square(sampler, container):
    matrix = cdist(X, X)
    among = sampler.set_params(metric="precomputed").fit_resample(container(matrix), Y)[0]
    kept = sampler.sample_indices_
    assert type(among) is type(container(matrix))
    assert_array_equal(among.toarray() if sparse.issparse(among) else among, matrix[kept][:, kept])


def test_a_pipeline_is_tuned_cloned_and_pickled():
    pipeline = make_pipeline(EditedNeighbors(), CondensedNeighbors(), KNeighborsClassifier(1))
    grid = {"editedneighbors__n_neighbors": [1, 5], "condensedneighbors__p": [1, 2]}
    best = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, Y).best_estimator_
    rows, labels = clone(best[1]).fit_resample(*clone(best[0]).fit_resample(X, Y))
    assert best[-1].n_samples_fit_ == len(rows) < len(X) / 3
    expected = KNeighborsClassifier(1).fit(rows, labels).predict(X)
    assert_array_equal(pickle.loads(pickle.dumps(best)).predict(X), expected)


def test_a_file_keeps_the_columns_names(sampler, tmp_path):
    nearkin.save(sampler.fit(pl.DataFrame(COLUMNS)[:, :2], Y), tmp_path / "sampler")
    assert nearkin.load(tmp_path / "sampler").feature_names_in_.tolist() == ["size", "count"]


def with_gap(values):
    values = values.astype(float)
    values[71] = np.nan
    return values


@pytest.mark.parametrize(
    ("table", "target", "message"),
    [
        (X, X[:, 0], "y is continuous, but a sampler needs classes"),
        (X, X[:, 0].astype(object), "y is continuous"),
        (X, np.column_stack([Y, Y]), "y has 2 columns"),
        (X, Y[1:], "90 rows and 89 targets"),
        (X, None, "requires y"),
        (X, with_gap(Y), "y contains NaN.*row 71"),
        (with_gap(X), Y, "X contains NaN, in row 71, column 0"),
        (pl.DataFrame(COLUMNS), Y, "town.*metric='gower'"),
    ],
)
def test_bad_input_is_named_and_leaves_no_earlier_choice(sampler, table, target, message):
    sampler.fit(X, Y)
    with pytest.raises(ValueError, match=message):
        sampler.fit_resample(table, target)
    assert not hasattr(sampler, "sample_indices_")


def test_editing_needs_more_rows_than_neighbors():
    with pytest.raises(ValueError, match=r"n_neighbors = 90 needs at least 91 rows.*Lower"):
        EditedNeighbors(90).fit(X, Y)
