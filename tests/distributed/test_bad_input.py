import pickle
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import nearkin
from nearkin.distributed import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    NearestNeighbors,
)
from tests.distributed.tables import rows_of_kind, sharded

pytestmark = pytest.mark.usefixtures("client")

X, Y = rows_of_kind("ties", 200) + 1, np.arange(200.0)


def spoiled(values, value):
    values = values.copy()
    values[[150, 190]] = value  # in two shards, neither of them the first
    return sharded(values)


@pytest.mark.parametrize(
    ("rows", "y", "weights", "message"),
    [
        (spoiled(X, np.nan), Y, None, "NaN, in row 150, column 0 of the training rows"),
        (sharded(X), spoiled(Y, np.inf), None, "y contains NaN.*row 150 holds inf"),
        (sharded(X), Y, spoiled(Y, -1), "sample_weight is -1.0 in row 150"),
        (sharded(X), Y, sharded(Y * 0), "sample_weight is zero for all rows"),
        (sharded(X), Y * 1e304, None, "too large to add up"),
        (sharded(X), sharded(Y)[1:], None, "inconsistent numbers of samples: 200 and 199"),
        (sharded(X), None, None, "requires y"),
        (sharded(X)[:0], Y[:0], None, "X has no rows"),
        (sharded(Y), Y, None, "rows and columns"),
    ],
)
def test_bad_training_data(rows, y, weights, message):
    model = KNeighborsRegressor().fit(da.from_array(X), Y)
    with pytest.raises(ValueError, match=message):
        model.fit(rows, y, weights)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_bad_queries_are_named_by_their_row_among_all():
    model = NearestNeighbors().fit(sharded(X))
    bad = X.copy()
    bad[170, 1] = np.inf
    unknown_lengths = sharded(bad)[sharded(Y) >= 0]
    for queries in (bad, sharded(bad), unknown_lengths):
        with pytest.raises(ValueError, match="infinity, in row 170, column 1 of the queries"):
            np.asarray(model.kneighbors(queries)[1])
    with pytest.raises(ValueError, match="2 columns, but the training rows have 3"):
        model.kneighbors(sharded(X[:, :2]))
    with pytest.raises(ValueError, match="n_neighbors = 200, n_samples_fit = 200"):
        model.kneighbors(None, 200)


def test_a_name_that_looks_like_a_place_is_left_alone():
    frame = pd.DataFrame({"row 1": np.r_[Y[:-1], np.inf]})
    with pytest.raises(ValueError, match=r"column 'row 1', row 199 \("):
        KNeighborsRegressorCV().fit(dd.from_pandas(frame, npartitions=3), Y)


def test_a_fold_names_the_row_of_the_whole_table():
    with pytest.raises(ValueError, match=r"row (150|190) "):
        KNeighborsRegressorCV(metric="kl", cv=2).fit(spoiled(X, -1), Y)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"metric": "mahalanobis"}, "covariance matrix as V in metric_params"),
        ({"metric": "seuclidean"}, "variances as V in metric_params"),
        ({"metric": "gower"}, "metric='manhattan' and scaling='minmax'"),
        ({"metric": "geodesic"}, "distance of its steps"),
        ({"metric": "precomputed"}, "Pass the rows themselves"),
        ({"n_neighbors": "all"}, "Give a number"),
        ({"weights": "nearest"}, "weights"),
    ],
)
@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressorCV])
def test_what_shards_cannot_do(estimator, params, message):
    with pytest.raises(ValueError, match=message):
        clone(estimator(**params)).fit(da.from_array(X), Y)


def test_rows_in_memory_and_saving_are_refused(tmp_path):
    with pytest.raises(TypeError, match="Dask array or data frame, not a ndarray"):
        NearestNeighbors().fit(X)
    model = NearestNeighbors().fit(da.from_array(X))
    with pytest.raises(Exception, match=r"Cannot save a nearkin\.distributed"):
        nearkin.save(model, tmp_path / "model.nearkin")
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(model)


def test_a_model_says_that_its_client_is_closed(cluster):
    with Client(cluster):
        model = KNeighborsRegressor().fit(da.from_array(X), Y)
    for method in (model.predict, model.kneighbors):
        with pytest.raises(RuntimeError, match="is closed"):
            method(X)


def test_text_gets_advice_that_works_on_shards():
    frame = dd.from_pandas(pd.DataFrame({"town": ["Ayr", "Ely"]}))
    with pytest.raises(ValueError, match=r"'town' holds 'Ayr'\. Encode it .*RegressorCV"):
        NearestNeighbors().fit(frame)


def test_a_missing_extra_gives_the_install_command():
    code = "import sys; sys.modules['distributed'] = None; import nearkin.distributed"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert 'pip install "nearkin[dask]"' in run.stderr.splitlines()[-1]
