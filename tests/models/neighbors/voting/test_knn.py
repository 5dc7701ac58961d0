"""Predictions against the naive definition, and the properties that follow from it."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from nearkin import KNeighborsClassifier, KNeighborsRegressor, NearkinWarning
from nearkin.models.neighbors.voting import neighborhoods
from tests import naive_knn
from tests.naive_knn import KINDS, WEIGHTINGS, sample

allows_queries_without_votes = pytest.mark.filterwarnings("ignore:No neighbour of some queries")


@allows_queries_without_votes
@pytest.mark.parametrize("ties", ["first", "share"])
@pytest.mark.parametrize("weights", WEIGHTINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_classifier_follows_the_definition(kind, weights, ties):
    X, queries = sample(kind, 0, n_rows=40)
    random = np.random.default_rng(1)
    y, some_zero = random.integers(0, 4, len(X)), random.integers(0, 3, len(X)) * 0.3
    for k, sample_weight, class_weight in [
        (1, None, None),
        (2, some_zero, None),
        (4, None, None),
        (6, some_zero, "balanced"),
        (15, None, {0: 0, 2: 3}),
        (39, None, None),
        ("all", some_zero, None),
    ]:
        model = KNeighborsClassifier(k, weights=weights, ties=ties, class_weight=class_weight)
        model.fit(X, y, sample_weight)
        for asked in (queries, None):
            shares, labels = naive_knn.votes(
                X, y, asked, k, weights, ties, sample_weight, class_weight
            )
            probabilities = model.predict_proba(asked)
            assert_allclose(probabilities, shares, atol=1e-11)
            assert_array_equal(model.predict(asked), labels)
            assert_array_equal(probabilities.argmax(axis=1), labels)


@allows_queries_without_votes
@pytest.mark.parametrize("ties", ["first", "share"])
@pytest.mark.parametrize("weights", WEIGHTINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_regressor_follows_the_definition(kind, weights, ties):
    X, queries = sample(kind, 2, n_rows=40)
    random = np.random.default_rng(3)
    y, some_zero = random.normal(size=(len(X), 2)), random.integers(0, 3, len(X)) * 0.3
    for k, sample_weight in [(1, None), (2, some_zero), (7, None), (14, some_zero), ("all", None)]:
        model = KNeighborsRegressor(k, weights=weights, ties=ties).fit(X, y, sample_weight)
        for asked in (queries, None):
            expected = naive_knn.means(X, y, asked, k, weights, ties, sample_weight)
            assert_allclose(model.predict(asked), expected, atol=1e-11)


def test_the_samples_reach_both_ways_of_counting_ties():
    def groups(kind):
        return KNeighborsRegressor().fit(sample(kind, 0, 40)[0], np.ones(40))._searcher.group_of

    assert groups("copies") is not None
    assert groups("lattice") is None


def by_rank(distances):
    return np.broadcast_to(1 / np.arange(1, distances.shape[1] + 1), distances.shape)


@pytest.mark.parametrize("weights", [*WEIGHTINGS, by_rank])
@pytest.mark.parametrize("kind", KINDS)
def test_sharing_ignores_row_order_column_order_and_spelling(kind, weights):
    X, queries = sample(kind, 4)
    random = np.random.default_rng(5)
    y, order = random.integers(0, 3, len(X)), random.permutation(len(X))
    for k in (1, 2, 5, 20, "all"):
        model = KNeighborsClassifier(k, weights=weights, ties="share")
        before = model.fit(X, y).predict_proba(queries)
        after = model.fit(X[order, ::-1], 2 - y[order]).predict_proba(queries[:, ::-1])[:, ::-1]
        assert_allclose(after, before, atol=1e-12)
        has_one_winner = (before == before.max(axis=1, keepdims=True)).sum(axis=1) == 1
        if k != "all" or kind != "copies":
            assert has_one_winner.any()
        assert_array_equal(after[has_one_winner].argmax(1), before[has_one_winner].argmax(1))


def test_a_tie_is_measured_from_the_kth_distance_and_does_not_chain():
    X = 1 + 0.7e-12 * np.arange(6.0)[:, None]
    y = 10.0 ** np.arange(6)
    for k in range(1, 6):
        predicted = KNeighborsRegressor(k, ties="share").fit(X, y).predict([[0]])
        assert_allclose(predicted, naive_knn.means(X, y, np.zeros((1, 1)), k, "uniform", "share"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("k", [3, "all"])
def test_batches_threads_and_algorithms_change_no_bit(kind, k, monkeypatch):
    X, queries = sample(kind, 6)
    y = np.arange(len(X)) % 3

    def answers(**params):
        model = KNeighborsClassifier(k, weights="distance", ties="share", **params).fit(X, y)
        return np.vstack([model.predict_proba(queries), model.predict_proba(None)])

    expected = answers(algorithm="brute", n_jobs=1)
    monkeypatch.setattr(neighborhoods, "PIECE_SIZE", 20)
    assert_array_equal(answers(algorithm="kd_tree", n_jobs=3), expected)
    monkeypatch.setattr(neighborhoods, "BATCH_SIZE", 20)
    assert_array_equal(answers(algorithm="scan"), expected)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("weights", WEIGHTINGS)
def test_extreme_units_give_the_same_answers(weights, scale):
    X, queries = sample("smooth", 7)
    model = KNeighborsRegressor(weights=weights, ties="share")
    expected = model.fit(X, X[:, 0]).predict(queries)
    assert_allclose(model.fit(X * scale, X[:, 0]).predict(queries * scale), expected, atol=1e-12)


def test_a_row_left_out_leaves_no_trace_however_large_its_target():
    X, y = np.zeros((100, 1)), np.r_[1e30, np.ones(99)]
    assert KNeighborsRegressor(3, ties="share").fit(X, y).predict(None)[0] == pytest.approx(1)


def test_an_exact_match_of_weight_zero_does_not_silence_the_rest():
    model = KNeighborsRegressor(3, weights="distance").fit([[0], [1], [2]], [9, 3, 6], [0, 1, 1])
    assert_allclose(model.predict([[0]]), [4])


def test_a_query_without_voters_gets_the_overall_answer_and_a_warning():
    X, weights = [[0], [1], [8], [9]], [0, 0, 1, 3]
    with pytest.warns(NearkinWarning, match="first is row 1"):
        means = KNeighborsRegressor(2).fit(X, [5, 5, 0, 4], weights).predict([[8], [0]])
    assert_allclose(means, [3, 3])
    with pytest.warns(NearkinWarning, match="weight of 0"):
        shares = KNeighborsClassifier(2).fit(X, list("aabc"), weights).predict_proba([[0]])
    assert_allclose(shares, [[0, 0.25, 0.75]])


def test_leaving_out_the_only_voter_is_an_error():
    model = KNeighborsRegressor(1).fit([[0], [1], [2]], [1, 2, 3], [0, 0, 1])
    with pytest.raises(ValueError, match="weight of zero"):
        model.predict(None)


def peak_megabytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_the_global_method_never_holds_rows_times_queries():
    X = np.random.default_rng(8).normal(size=(5000, 2))
    model = KNeighborsRegressor("all", weights="distance_squared").fit(X, X[:, 0])
    model.predict(X[:2])
    assert peak_megabytes(lambda: model.predict(X)) < 80  # all distances would take 200


@pytest.mark.parametrize("outputs", [1, 8])
@pytest.mark.parametrize("values", [5, 10**9])
def test_the_global_method_holds_nothing_for_each_row(values, outputs):
    random = np.random.default_rng(10)
    X, y = random.integers(0, values, (1_000_000, 2)), random.normal(size=(1_000_000, outputs))
    model = KNeighborsRegressor("all", weights="distance", algorithm="brute", n_jobs=1).fit(X, y)
    query = X[:1] + 0.5
    expected = np.average(y, axis=0, weights=1 / np.linalg.norm(X - query, axis=1))
    assert_allclose(model.predict(query), [expected], atol=1e-12)
    assert peak_megabytes(lambda: model.predict(query)) < 8  # its distances alone would take 8


@pytest.mark.parametrize("weights", WEIGHTINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_all_rows_vote_alike_in_tiles_of_any_size(kind, weights, monkeypatch):
    X, queries = sample(kind, 11)
    random = np.random.default_rng(12)
    y, own = random.integers(0, 3, len(X)), random.integers(0, 3, len(X)) * 0.3
    class_weights = [None, "balanced", {0: 0, 2: 3}]

    def answers(asked, **params):
        params["weights"] = weights
        models = [
            KNeighborsClassifier("all", ties="share", class_weight=each, **params)
            for each in class_weights
        ]
        means = KNeighborsRegressor("all", **params).fit(X, y, own).predict(asked)
        return [*(model.fit(X, y, own).predict_proba(asked) for model in models), means]

    for asked in (queries, None):
        whole = answers(asked, algorithm="brute", n_jobs=1)
        with monkeypatch.context() as small:
            small.setattr("nearkin.search.indexes.base.PAIRS_PER_TILE", 128)
            small.setattr(neighborhoods, "BATCH_SIZE", 22)
            small.setattr(neighborhoods, "PIECE_SIZE", 20)
            tiled = answers(asked, algorithm="kd_tree", n_jobs=3)
        expected = [
            naive_knn.votes(X, y, asked, "all", weights, "share", own, each)[0]
            for each in class_weights
        ]
        expected.append(naive_knn.means(X, y, asked, "all", weights, "share", own))
        for one, other, right in zip(whole, tiled, expected, strict=True):
            assert_array_equal(one, other)
            assert_allclose(one, right, atol=1e-11)


def test_all_rows_vote_by_precomputed_distances():
    X, queries = sample("smooth", 13)
    model = KNeighborsRegressor("all", weights="tricube", metric="precomputed")
    model.fit(cdist(X, X), X[:, 0])
    for asked, given in [(queries, cdist(queries, X)), (None, None)]:
        expected = naive_knn.means(X, X[:, 0], asked, "all", "tricube", "first")
        assert_allclose(model.predict(given), expected)


def test_blocs_take_a_few_bytes_a_row_however_many_outputs():
    random = np.random.default_rng(14)
    X, y = random.normal(size=(300_000, 2)), random.normal(size=(300_000, 20))
    X[:100_000] = 0
    model = KNeighborsRegressor(ties="share", algorithm="brute", n_jobs=1)
    model.fit(X[:1000], y[:1000]).predict(X[:1])
    model.fit(X, y)
    assert peak_megabytes(lambda: model.predict(X[:1])) < 20  # the rows' votes would take 50
    assert_allclose(model.predict(X[:1]), [y[:100_000].mean(axis=0)])


def test_leaving_out_one_of_many_copies_keeps_nothing_for_each_row(monkeypatch):
    monkeypatch.setattr(neighborhoods, "BATCH_SIZE", 1 << 14)
    random = np.random.default_rng(15)
    X, y = random.integers(0, 3, (300_000, 2)), random.integers(0, 2, 300_000)
    model = KNeighborsClassifier(3, ties="share", class_weight="balanced", n_jobs=1)
    model.fit(X[:1000], y[:1000]).predict(None)
    model.fit(X, y)
    assert peak_megabytes(lambda: model.predict(None)) < 32 * len(X) / 1e6


def test_many_classes_cost_no_memory_in_predict():
    X = np.arange(20_000.0)[:, None]
    y = np.arange(20_000) // 4
    model = KNeighborsClassifier(3, ties="share").fit(X, y)
    assert_array_equal(model.predict(X + 0.1 - 0.2 * (X % 4 == 3))[1::4], y[1::4])
    assert peak_megabytes(lambda: model.predict(X)) < 80  # all probabilities would take 800


def test_duplicates_cast_one_vote_for_each_class(monkeypatch):
    random = np.random.default_rng(9)
    X, y = random.integers(0, 3, (50_000, 2)), random.integers(0, 2, 50_000)
    model = KNeighborsClassifier(3, ties="share").fit(X, y)
    sizes, original = [], type(model._training_targets[0]).neighbor_votes

    def counted(targets, found):
        result = original(targets, found)
        sizes.append(len(result[0].counts))
        return result

    monkeypatch.setattr(type(model._training_targets[0]), "neighbor_votes", counted)
    shares = model.predict_proba(None)[:, 1]
    assert sum(sizes) == len(X) * (4 + 2)  # k + 1 listed rows, and a bundle for each class
    group = X @ [3, 1]
    assert_allclose(shares, (np.bincount(group, y)[group] - y) / (np.bincount(group)[group] - 1))


@pytest.mark.parametrize("k", [1, 2, 6, 40])
@pytest.mark.parametrize("options", [{}, {"ties": "share"}, {"weights": "distance"}])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_one_query_gets_the_answer_that_it_gets_in_a_batch(k, options, is_weighted):
    random = np.random.default_rng(k)
    X, queries = random.integers(0, 4, (90, 3)), random.integers(0, 4, (30, 3))
    weights = random.random(90) if is_weighted else None
    for model, y in (
        (KNeighborsClassifier(k, **options), random.choice(list("cab"), 90)),
        (KNeighborsClassifier(k, **options), random.integers(0, 3, (90, 2))),
        (KNeighborsRegressor(k, **options), random.normal(size=90)),
        (KNeighborsRegressor(k, **options), random.normal(size=(90, 2))),
    ):
        together = model.fit(X, y, weights).predict(queries)
        alone = np.concatenate([model.predict(query[None]) for query in queries])
        assert_array_equal(alone, together, strict=True)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_of_one_row_is_read_and_checked_like_a_longer_one(frame):
    random = np.random.default_rng(0)
    columns = {
        "count": random.integers(0, 9, 30),
        "size": random.normal(size=30).astype(np.float32),
        "mass": random.normal(size=30),
    }
    X = frame(columns)
    model = KNeighborsRegressor(3).fit(X, random.normal(size=30))
    alone = [model.predict(X[row : row + 1])[0] for row in range(30)]
    assert_array_equal(alone, model.predict(X))
    for row, message in (
        ({"size": [1.0], "count": [1], "mass": [1.0]}, "same order"),
        ({"count": [1], "size": [1.0], "mass": [np.nan]}, "NaN"),
        ({"count": [1], "size": ["large"], "mass": [1.0]}, "'size' holds 'large'"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(frame(row))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(np.ones((1, 3)))
