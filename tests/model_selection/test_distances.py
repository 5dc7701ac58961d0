"""Tuning under each kind of distance, against a plain loop that fits everything in each fold."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from nearkin import KNeighborsClassifierCV, KNeighborsRegressor, KNeighborsRegressorCV, TableEncoder

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.lognormal(size=(36, 3)) * [1, 5, 20]
Y = np.log(ROWS).sum(axis=1)
HOLED = np.where(np.arange(108).reshape(36, 3) % 7 == 0, np.nan, ROWS)
MIXED = pl.DataFrame(HOLED).with_columns(town=pl.Series(["a", "b", None, "c", "a", "b"] * 6))
SPARSE = sparse.csr_array(np.nan_to_num(HOLED))
DISTANCES = cdist(ROWS, ROWS)
GRAPH = sparse.csr_array(DISTANCES * (np.sort(DISTANCES)[:, [24]] >= DISTANCES))
FOLDS = KFold(3, shuffle=True, random_state=0)
KS = [1, 4]


def lopsided(query, row, tilt):
    return np.abs(query - row).sum() + tilt * max(query[0] - row[0], 0)


# The rows, the distance, its parameters, and what stands in front of it in the loop.
CASES = {
    "mahalanobis": (ROWS, "mahalanobis", None, TableEncoder()),
    "given variances": (ROWS, "seuclidean", {"V": [1, 90, 50]}, None),
    "gower": (MIXED, "gower", {"w": [1, 2, 3, 1]}, None),
    "geodesic": (ROWS, "geodesic", {"n_neighbors": 5}, TableEncoder()),
    "nan_euclidean": (MIXED, "nan_euclidean", None, TableEncoder(keep_gaps=True)),
    "kl": (ROWS, "kl", None, None),
    "haversine": (ROWS[:, :2], "haversine", {"degrees": True}, None),
    "sparse cosine": (SPARSE, "cosine", None, None),
    "sparse seuclidean": (sparse.csc_matrix(SPARSE), "seuclidean", None, None),
    "precomputed": (DISTANCES, "precomputed", None, None),
    "sparse precomputed": (GRAPH, "precomputed", None, None),
    "function": (ROWS, lopsided, {"tilt": 3}, TableEncoder()),
}


def plain(case, k, weights):
    _, metric, params, encoder = CASES[case]
    model = KNeighborsRegressor(
        k, weights=weights, metric=metric, metric_params=params, ties="share"
    )
    return make_pipeline(encoder, model) if encoder else model


def tuned(case, cv):
    X, metric, params, _ = CASES[case]
    return KNeighborsRegressorCV(KS, metric=metric, metric_params=params, cv=cv).fit(X, Y)


def fold_scores(model):
    return np.array([model.cv_results_[f"split{fold}_test_score"] for fold in range(3)]).T


@pytest.mark.parametrize("case", CASES)
def test_scores_and_predictions_are_those_of_a_loop(case):
    X, model = CASES[case][0], tuned(case, FOLDS)
    for setting, scores in zip(model.cv_results_["params"], fold_scores(model), strict=True):
        loop = plain(case, setting["n_neighbors"], setting["weights"])
        assert_allclose(scores, cross_val_score(loop, X, Y, cv=FOLDS, error_score="raise"))
    best = plain(case, model.best_params_["n_neighbors"], model.best_params_["weights"]).fit(X, Y)
    queries = X[:9] if case in ("gower", "nan_euclidean") else X[:9] * 1.2
    assert_allclose(model.predict(queries), best.predict(queries))
    assert_allclose(model.best_estimator_.predict(queries), best.predict(queries))


@pytest.mark.parametrize("case", CASES)
def test_leave_one_out_fits_the_distance_once(case):
    X, results = CASES[case][0], tuned(case, None).cv_results_
    for setting, score in zip(results["params"], results["mean_test_score"], strict=True):
        loop = plain(case, setting["n_neighbors"], setting["weights"]).fit(X, Y)
        model = loop[-1] if CASES[case][3] else loop
        assert score == pytest.approx(r2_score(Y, model.predict(None)))


@pytest.mark.parametrize(
    ("metric", "measure"),
    [
        ("mahalanobis", lambda a, b: cdist(a, b, "mahalanobis", VI=np.linalg.inv(np.cov(b.T)))),
        ("seuclidean", lambda a, b: cdist(a, b, "seuclidean", V=b.var(axis=0))),
        ("gower", lambda a, b: cdist(a, b, "cityblock", w=1 / np.ptp(b, axis=0))),
    ],
)
def test_a_distance_learns_nothing_from_the_test_rows(metric, measure):
    rows = ROWS.copy()
    rows[0, 1] = 1e4
    model = KNeighborsRegressorCV(1, weights="uniform", metric=metric, scaling=None, cv=FOLDS)
    expected = [
        r2_score(Y[test], Y[train][measure(rows[test], rows[train]).argmin(axis=1)])
        for train, test in FOLDS.split(rows)
    ]
    assert_allclose(fold_scores(model.fit(rows, Y))[0], expected)


def test_each_distance_in_a_list_gets_its_own_rows_and_parameters():
    metrics = ["gower", "geodesic", "nan_euclidean"]
    model = KNeighborsRegressorCV(KS, metric=metrics, metric_params={"n_neighbors": 9}, cv=FOLDS)
    together = fold_scores(model.fit(MIXED, Y)).reshape(3, -1, 3)
    assert list(model.cv_results_["param_scaling"][::4]) == [None, "standard", "standard"]
    for metric, scores in zip(metrics, together, strict=True):
        params = {"n_neighbors": 9} if metric == "geodesic" else None
        model.set_params(metric=metric, metric_params=params)
        assert_allclose(fold_scores(model.fit(MIXED, Y)), scores)


def test_a_columns_weight_goes_to_all_that_it_becomes():
    weighted = KNeighborsRegressorCV(
        KS, metric="minkowski", metric_params={"w": [1, 0, 1, 0]}, cv=FOLDS
    ).fit(MIXED, Y)
    without = KNeighborsRegressorCV(KS, metric="euclidean", cv=FOLDS).fit(MIXED[:, [0, 2]], Y)
    assert_allclose(fold_scores(weighted), fold_scores(without))


def test_unlabeled_rows_are_scaled_with_each_fold():
    extra, scores = ROWS[:20] * [1.3, 0.8, 1.1], []
    for train, test in FOLDS.split(ROWS):
        encode = TableEncoder().fit(ROWS[train]).transform
        params = {"n_neighbors": 6, "unlabeled": encode(extra)}
        loop = KNeighborsRegressor(4, metric="geodesic", metric_params=params)
        scores.append(loop.fit(encode(ROWS[train]), Y[train]).score(encode(ROWS[test]), Y[test]))
    params = {"n_neighbors": 6, "unlabeled": extra}
    model = KNeighborsRegressorCV(4, metric="geodesic", metric_params=params, cv=FOLDS)
    assert_allclose(fold_scores(model.fit(ROWS, Y))[0], scores)


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc"])
def test_a_classifier_on_distances_can_itself_be_cross_validated(scoring):
    labels, common = np.median(Y) < Y, {"scaling": None, "cv": 2, "scoring": scoring}
    on_rows, on_distances = (
        cross_val_score(
            KNeighborsClassifierCV(KS, metric=metric, **common), X, labels, scoring="roc_auc"
        )
        for metric, X in (("euclidean", ROWS), ("precomputed", DISTANCES))
    )
    assert_allclose(on_distances, on_rows, equal_nan=False)


def test_gower_reports_no_scaling_whatever_is_asked():
    model = KNeighborsRegressorCV(KS, metric="gower", scaling="robust").fit(MIXED, Y)
    assert (model.best_params_["scaling"], model.encoder_) == (None, None)


@pytest.mark.parametrize("cv", [None, FOLDS])
def test_a_fault_is_named_as_the_table_has_it(cv):
    table = pl.DataFrame({"town": list("abc") * 12, "count": ROWS[:, 0]})
    faulty = table.with_columns(table["count"].clone().scatter(31, -2.0))
    model = KNeighborsRegressorCV(KS, metric="kl", cv=cv)
    with pytest.raises(ValueError, match=r"-2 in column 'count', row 31 \(counting from 0\)"):
        model.fit(faulty, Y)
    with pytest.raises(ValueError, match="-2 in column 'count', row 1 "):
        model.fit(table, Y).predict(faulty[30:])


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        (DISTANCES[:, :30], {"metric": "precomputed"}, "must be square"),
        (DISTANCES - np.eye(36)[::-1] * 1e3, {"metric": "precomputed"}, "row 0 .*column 35"),
        (DISTANCES, {"metric": ["precomputed", "cosine"]}, "beside other distances"),
        (SPARSE, {"scaling": "standard"}, "cannot apply to sparse rows"),
        (SPARSE, {"metric": "nan_euclidean"}, "not valid for sparse"),
        (SPARSE, {"metric": "gower"}, "[sS]parse"),
        (SPARSE, {"metric": ["cosine", "gower"]}, "[sS]parse"),
        (HOLED[:, :2] / 100, {"metric": "haversine"}, "no value in column"),
        (
            MIXED,
            {"metric": "seuclidean", "metric_params": {"V": [1] * 4}},
            "categories or missing values",
        ),
    ],
)
def test_what_cannot_be_tuned(X, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KNeighborsRegressorCV(KS, cv=FOLDS, **arguments).fit(X, Y)


def test_geodesic_leaves_alone_the_parameters_of_other_distances():
    def scores(metric, params):
        model = KNeighborsRegressorCV(KS, metric=metric, metric_params=params, cv=FOLDS)
        return fold_scores(model.fit(ROWS, Y))

    params = {"categorical": [0]}
    apart = np.vstack([scores("gower", params), scores("geodesic", None)])
    assert_allclose(scores(["gower", "geodesic"], params), apart)
