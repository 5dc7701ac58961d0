import math
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import KNNImputer
from nearkin.metrics.nan_euclidean import NanEuclideanMetric


def with_gaps(n_rows, width, share, seed=0, levels=None):
    random = np.random.default_rng(seed)
    shape = n_rows, width
    X = random.integers(levels, size=shape).astype(float) if levels else random.normal(size=shape)
    X[random.random(shape) < share] = np.nan
    return X


def plain_distance(x, y):
    diffs = [a - b for a, b in zip(x, y, strict=True) if not math.isnan(a - b)]
    total = 0.0
    for diff in diffs:
        total += diff * diff
    return math.sqrt(total) * math.sqrt(len(x) / len(diffs)) if diffs else math.inf


def plain_fill(rows, X, k, weights):
    out = X.copy()
    for line, x in enumerate(X.tolist()):
        ranked = sorted((plain_distance(x, row), at) for at, row in enumerate(rows.tolist()))
        for column in np.flatnonzero(np.isnan(x)):
            values = [(d, rows[at, column]) for d, at in ranked if d < math.inf]
            donors = [(d, value) for d, value in values if not math.isnan(value)][:k]
            if not donors:
                out[line, column] = np.nanmean(rows[:, column])
                continue
            distances, given = np.array(donors).T
            if weights == "uniform":
                out[line, column] = given.mean()
            else:
                shares = distances == 0 if distances[0] == 0 else 1 / distances
                out[line, column] = np.average(given, weights=shares)
    return out


@parametrize_with_checks([KNNImputer()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("width", "share", "levels", "k"),
    [(2, 0.5, None, 3), (4, 0.3, 3, 5), (70, 0.1, None, 1), (3, 0.4, 4, 70), (3, 0.2, None, 500)],
)
def test_it_fills_as_a_plain_loop_does(weights, width, share, levels, k):
    rows, X = with_gaps(150, width, share, 1, levels), with_gaps(25, width, share, 2, levels)
    filled = KNNImputer(n_neighbors=k, weights=weights).fit(rows).transform(X)
    assert_allclose(filled, plain_fill(rows, X, k, weights), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("marker", [np.nan, -99])
@pytest.mark.parametrize("keeps", [False, True])
def test_it_gives_scikit_learns_answers_with_a_name_for_each_column(marker, keeps):
    X = with_gaps(60, 5, 0.2)
    X[:, 1], X[:, 3] = np.nan, np.arange(60) ** 0.5
    frame = pd.DataFrame(np.nan_to_num(X, nan=marker), columns=list("abcde"))
    settings = {"missing_values": marker, "add_indicator": True, "keep_empty_features": keeps}
    ours = KNNImputer(**settings).set_output(transform="pandas").fit_transform(frame)
    assert_allclose(ours, impute.KNNImputer(**settings).fit_transform(frame))
    indicators = [f"missingindicator_{name}" for name in "abce"]
    assert list(ours.columns) == [*("abcde" if keeps else "acde"), *indicators]


@pytest.mark.parametrize(("factor", "offset"), [(1, 2.0**40), (2.0**-600, 0), (2.0**1015, 0)])
def test_offsets_and_units_change_no_donor(factor, offset):
    X = with_gaps(80, 4, 0.2, levels=50)
    plain, moved = (
        KNNImputer(n_neighbors=4).fit_transform(each) for each in (X, X * factor + offset)
    )
    assert_allclose(moved, plain * factor + offset, rtol=1e-15)


@pytest.mark.parametrize("scale", [1, 1e-170, 1e170])
def test_a_tile_has_the_bits_of_the_formula(scale):
    rows, metric = with_gaps(37, 70, 0.85, levels=3) * scale / 7, NanEuclideanMetric()
    metric.pairwise_into(rows, rows, tile := np.empty((37, 37)))
    lines, picks = np.divmod(np.arange(tile.size), 37)
    assert np.isinf(tile).any()
    assert_array_equal(tile.ravel(), metric.measure_pairs(rows, lines, rows, picks))


def test_threads_and_batches_change_no_bit(monkeypatch):
    X = with_gaps(1200, 6, 0.2, levels=5)
    imputer = KNNImputer(weights="distance").fit(X)
    whole = imputer.transform(X)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_array_equal(whole, np.vstack([imputer.transform(X[:1]), imputer.transform(X[1:])]))


def test_a_row_with_no_column_in_common_has_no_say():
    imputer = KNNImputer(n_neighbors=3).fit([[1, 10], [np.nan, 500], [np.nan, 600]])
    assert imputer.transform([[0, np.nan], [np.nan, np.nan]]).tolist() == [[0, 10], [1, 370]]


def test_functions_for_the_distance_and_the_weights():
    def manhattan(x, y, missing_values):
        is_shared = (x != missing_values) & (y != missing_values)
        return np.abs(x - y)[is_shared].mean() if is_shared.any() else np.nan

    X = np.nan_to_num(with_gaps(30, 3, 0.3), nan=-9)
    settings = {"missing_values": -9, "metric": manhattan, "weights": lambda d: np.exp(-d)}
    ours, theirs = (each(**settings).fit_transform(X) for each in (KNNImputer, impute.KNNImputer))
    assert_allclose(ours, theirs)
    with pytest.raises(ValueError, match="metric function returned -1"):
        KNNImputer(missing_values=-9, metric=lambda x, y, missing_values: -1).fit_transform(X)
    with pytest.raises(ValueError, match="one weight for each distance"):
        KNNImputer(missing_values=-9, weights=lambda d: d[0]).fit_transform(X)


def test_without_a_copy_it_fills_in_place_and_keeps_its_own_rows():
    X = with_gaps(40, 3, 0.3).astype(np.float32)
    given, imputer = X.copy(), KNNImputer(copy=False)
    expected = KNNImputer().fit_transform(X)
    assert_array_equal(X, given)
    assert imputer.fit_transform(X) is X
    assert_array_equal(X, expected)
    X[:] = 0
    assert_array_equal(imputer.transform(given), expected)


def test_nulls_and_masks_are_missing_values():
    expected = [[1, 10], [2, 10], [9, 90]]
    frame = pl.DataFrame({"a": [1, 2, 9], "b": [10, None, 90]})
    masked = np.ma.masked_equal([[1, 10], [2, 0], [9, 90]], 0)
    for X in (frame, masked, pd.DataFrame(frame.to_dict(as_series=False), dtype="Int64")):
        assert KNNImputer(n_neighbors=1).fit_transform(X).tolist() == expected


def test_text_is_refused_by_the_name_of_its_column():
    with pytest.raises(ValueError, match="column 'town' holds 'Ayr'") as error:
        KNNImputer().fit(pd.DataFrame({"size": [1, None], "town": ["Ayr", "Ely"]}))
    assert "gower" not in str(error.value)


def test_a_saved_imputer_keeps_its_names_and_its_indicator(tmp_path):
    frame = pd.DataFrame(with_gaps(20, 2, 0.3), columns=["a", "b"])
    imputer = KNNImputer(add_indicator=True).set_output(transform="pandas").fit(frame)
    nearkin.save(imputer, tmp_path / "m")
    loaded = nearkin.load(tmp_path / "m")
    pd.testing.assert_frame_equal(loaded.transform(frame), imputer.transform(frame))
    assert loaded.indicator_.features_.tolist() == [0, 1]


def test_memory_does_not_grow_with_the_pairs():
    X = with_gaps(5000, 3, 0.3)
    imputer = KNNImputer().fit(X)
    imputer.transform(X[:50])
    tracemalloc.start()
    imputer.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) ** 2 * 8 / 5


@pytest.mark.parametrize("dtype", ["M8[s]", "m8[s]"])
def test_a_missing_time_is_never_read_as_a_number(dtype):
    times = np.array([[1], ["NaT"], [3]], dtype)
    with pytest.raises(ValueError, match="X holds dates or durations"):
        KNNImputer().fit(times)
    with pytest.raises(ValueError, match="Column 'day' holds dates or durations"):
        KNNImputer().fit(pd.DataFrame({"x": [1, 2, 3], "day": times[:, 0]}))
