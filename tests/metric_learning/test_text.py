import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge

import nearkin
from nearkin import AutoClassifier, AutoRegressor
from nearkin.metric_learning.features.text import fit_text
from nearkin.metric_learning.text import ridge
from nearkin.metric_learning.text.terms import TermCounts
from nearkin.metric_learning.text.tfidf import Vocabulary
from nearkin.metric_learning.training_set import check_fit_input
from nearkin.preprocessing import read_table
from nearkin.preprocessing.text_columns import find_text_columns

WORDS = ["bright", "quiet", "corner", "garden", "near", "school", "park", "large", "cosy", "view"]


def sentences(random, n, words=WORDS, length=6, between=" "):
    return [between.join(random.choice(words, length)) for _ in range(n)]


def houses(n, slope=1.0, discount=40.0):
    """Houses whose remarks may tell of a fault, which lowers the price."""
    random = np.random.default_rng(0)
    is_faulty, area = random.random(n) < 0.3, random.uniform(50, 200, n)
    remarks = [
        f"{text} damp cellar" if bad else text
        for text, bad in zip(sentences(random, n), is_faulty, strict=True)
    ]
    y = slope * area - discount * is_faulty + random.normal(0, 3, n)
    return pl.DataFrame({"area": area, "remarks": remarks}), y, is_faulty


def fitted(X, y, is_classification=False, groups=None):
    """The features of the last column, which is forced to be text, and its training rows."""
    table = read_table(X)
    column = table.shape[1] - 1
    training = check_fit_input(table, y, None, groups, is_classification, text=[column]).training
    return fit_text(training.for_metric_learning(), column, np.random.RandomState(0))


def apply(features, texts):
    return features.apply(read_table(pl.DataFrame({"t": pl.Series(texts, dtype=pl.String)})), 0)


def dense_tfidf(texts):
    counts = TermCounts.of(texts)
    matrix = Vocabulary.fit(counts).weigh(counts)
    return matrix, (matrix.words @ matrix.spellings + matrix.pairs).toarray()


@pytest.fixture(scope="module")
def model():
    X, y, _ = houses(500)
    return AutoRegressor(cv=2).fit(X[:400], y[:400])


def test_words_count_beside_numbers(model):
    X, y, _ = houses(500)
    assert np.sqrt(np.mean((model.predict(X[400:]) - y[400:]) ** 2)) < 7  # without the words: 18
    assert list(model.weights_) == ["area", "remarks"]


def test_a_misspelt_word_counts_and_no_text_is_no_error(model):
    remarks = ["quiet park view", "quiet park view, dampp cellars", "zzz", "!", "", " ", None]
    sound, faulty, *others = model.predict(pl.DataFrame({"area": 120.0, "remarks": remarks}))
    assert faulty < sound - 10
    assert all(70 < each < 130 for each in others)
    assert others[-1] == others[-2] == others[-3]
    assert model.predict(pd.DataFrame({"area": [120.0], "remarks": np.nan})) == pytest.approx(
        others[-1]
    )


def test_comparables_adjust_for_the_text_as_one_column(model):
    query = pl.DataFrame({"area": [120.0], "remarks": "a garden, but a damp cellar"})
    found = model.comparables(query, 3)
    assert found["remarks"].str.contains("damp cellar").all()
    assert "adjustment_remarks" in found.columns


def test_a_saved_model_gives_the_same_answers(model, tmp_path):
    X = houses(500)[0][400:]
    nearkin.save(model, tmp_path / "m")
    assert np.array_equal(nearkin.load(tmp_path / "m").predict(X), model.predict(X))


def test_the_hashes_of_terms_are_kept_for_good():
    counts = TermCounts.of(["Ab, é"])
    hashes = [counts.word_hashes, counts.ngrams.indices, counts.pairs.indices]
    assert [each.tolist() for each in hashes] == [
        [279512029, 71313569, 90981223],
        [590925665, 563619727, 690136888, 760043134, 725215340],
        [1360670864],
    ]


def test_coordinates_do_not_depend_on_the_batch():
    X, y, _ = houses(200)
    features = fitted(X, y).features
    texts = [*sentences(np.random.default_rng(1), 20, [*WORDS, "gardens", "new", "ö"], 12), None]
    alone = np.vstack([apply(features, [text]) for text in texts])
    assert np.array_equal(apply(features, texts), alone)
    assert features.is_embedded.tolist() == ["topic" in suffix for suffix in features.suffixes]


def test_each_fold_is_a_ridge_regression(monkeypatch):
    random = np.random.default_rng(0)
    matrix, dense = dense_tfidf(sentences(random, 60))
    texts, fold_of, weights = (
        random.integers(60, size=90),
        np.arange(90) % 3,
        random.uniform(0.5, 2, 90),
    )
    X = dense[texts]
    y = X @ random.normal(size=(X.shape[1], 2))
    y -= np.average(y, axis=0, weights=weights)
    # Without early stopping: each step seems to be the best so far.
    steps = iter(range(1, 1000))
    monkeypatch.setattr(ridge, "_calibrate", lambda *_: (1, np.full(2, 2.0 ** next(steps))))
    slopes, predictions = ridge.cross_fit_ridge(matrix, texts, y, weights, fold_of)
    expected = []
    for is_test in np.equal.outer(range(3), fold_of):
        oracle = Ridge(fit_intercept=False).fit(X[~is_test], y[~is_test], weights[~is_test])
        assert predictions[is_test] == pytest.approx(oracle.predict(X[is_test]), abs=1e-3)
        expected.append(oracle.coef_.T)
    assert slopes == pytest.approx(np.mean(expected, axis=0), abs=1e-3)


def test_the_axes_are_principal_components():
    matrix, dense = dense_tfidf(sentences(np.random.default_rng(0), 80))
    axes = matrix.principal_axes(3, np.random.RandomState(0))
    singular_values = np.linalg.svd(dense - dense.mean(axis=0), compute_uv=False)[:3]
    assert (dense @ axes).std(axis=0) * np.sqrt(80) == pytest.approx(singular_values, rel=0.01)


@pytest.mark.parametrize("group_size", [1, 5])
def test_no_target_leaks_into_its_own_row_or_group(group_size):
    random, groups = np.random.default_rng(0), np.arange(1000) // group_size
    texts = [
        f"{text} tag{group}x" for text, group in zip(sentences(random, 1000), groups, strict=True)
    ]
    y = random.normal(size=1000)[groups]
    fit = fitted(pl.DataFrame({"t": texts}), y, groups=groups if group_size > 1 else None)
    assert abs(fit.rows[:, 0] @ (y - y.mean())) / len(y) < 0.05  # a leak gives about 0.9


def test_weak_text_is_found_beside_a_strong_number():
    X, y, is_faulty = houses(400, slope=30, discount=10)
    fit = fitted(X, y)
    assert np.corrcoef(fit.rows[:, 1], is_faulty)[0, 1] < -0.9


@pytest.mark.parametrize("n_classes", [2, 5, 60])
def test_classes_come_apart_however_many(n_classes):
    random, y = np.random.default_rng(0), np.arange(900) % n_classes
    keys = sentences(random, n_classes, list("abcdefghijklmnop"), 7, "")
    texts = [f"{text} {keys[label]}" for text, label in zip(sentences(random, 900), y, strict=True)]
    features, rows = fitted(pl.DataFrame({"t": texts}), y, True)
    assert features.width <= 30
    queries = apply(features, [f"quiet view near {key} park" for key in keys])
    nearest = np.square(queries[:, None] - rows).sum(axis=2).argmin(axis=1)
    assert np.mean(y[nearest] == np.arange(n_classes)) > 0.95


def test_a_script_without_spaces():
    texts = sentences(
        np.random.default_rng(0),
        300,
        ["明亮", "公寓", "公园", "附近", "需要", "维修", "安静"],
        6,
        "",
    )
    X, y = pl.DataFrame({"t": texts}), np.array(["维修" in text for text in texts])
    assert AutoClassifier(cv=2).fit(X[:240], y[:240]).score(X[240:], y[240:]) > 0.95


@pytest.mark.parametrize(
    "texts",
    [
        ["same words"] * 6,
        ["?", "!", "...", "?", "!", "-"],
        ["a b", None, None, "", None, None],
        list("abcdef"),
    ],
)
def test_degenerate_text_gives_finite_coordinates(texts):
    fit = fitted(pl.DataFrame({"x": range(6), "t": texts}), np.arange(6.0) % 4)
    assert np.abs(fit.rows).max() < 10
    assert np.abs(apply(fit.features, ["a same thing", "?", None])).max() < 10


def test_missing_text_is_marked():
    X, y, _ = houses(100)
    X[3, "remarks"], X[4, "remarks"] = None, " "
    features, rows = fitted(X, y)
    assert np.flatnonzero(rows[:, -1]).tolist() == [3, 4]
    assert np.array_equal(apply(features, ["", None]), rows[3:5])


@pytest.mark.parametrize("text", [["code"], [0]])
def test_text_can_be_forced(text):
    numbers = np.random.default_rng(0).permutation(200)
    X = pl.DataFrame({"code": [f"{('RED', 'BLUE')[n % 2]}{n}" for n in numbers]})
    model = AutoClassifier(["knn"], cv=2, text=text).fit(X[:150], numbers[:150] % 2)
    assert model.score(X[150:], numbers[150:] % 2) == 1


def test_a_categorical_type_is_no_text():
    X = houses(60)[0].with_columns(declared=pl.col("remarks").cast(pl.Categorical))
    assert find_text_columns(read_table(X)) == [1]


def test_the_report_reads_the_text_that_the_model_does(tmp_path):
    random, y = np.random.default_rng(0), np.arange(60) % 2
    X = pl.DataFrame({"code": [f"{('RED', 'BLUE')[n]}-{random.integers(10**6)}" for n in y]})
    model = AutoClassifier(["knn"], cv=2, text=["code"])
    nearkin.write_report(model, X, y, tmp_path / "r.html")  # with no warning of an identifier
    page = (tmp_path / "r.html").read_text("utf-8")
    assert ">text<" in page
    assert "at 50" not in page  # the linear model's error, if it ignored the words


def test_a_list_leaves_other_columns_as_categories():
    X, y, _ = houses(60)
    with pytest.warns(nearkin.NearkinWarning, match="'remarks' looks like an identifier"):
        assert not AutoRegressor(["knn"], cv=2, text=[]).fit(X, y)._describe().text_columns


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (["remark"], "'remark', which X does not have"),
        ([2], "from 0 to 1"),
        (["area"], "holds numbers"),
        ("remarks", "'text' parameter"),
    ],
)
def test_wrong_text_columns_are_refused(text, message):
    with pytest.raises(ValueError, match=message):
        AutoRegressor(text=text).fit(*houses(30)[:2])
