"""The choices that the networks make, their distances, their refusals and their files."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearkin import RBFNetworkClassifier, RBFNetworkRegressor, load, pairwise_distances, save
from nearkin.metrics import make_metric
from nearkin.metrics.registry import REGISTRY
from nearkin.storage import ModelFileError
from tests.naive_rbf import at_centers, at_each_row
from tests.storage.tampering import change

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0.1, 1, (60, 6)) * (RANDOM.random((60, 6)) < 0.6) + 0.0
X[:, 0] += 0.1
Y = X[:, 0] - X[:, 1] ** 2 + RANDOM.normal(size=60) / 20
LABELS = np.array(list("abc"))[np.digitize(Y, [0, 0.4])]


def known_failures(estimator):
    if isinstance(estimator, RBFNetworkRegressor) and estimator.alpha != "auto":
        return {}
    reason = "leave-one-out drops the whole of a weighted row, but only one of its copies"
    forms = ("dense", "sparse")
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in forms}


@parametrize_with_checks(
    [RBFNetworkRegressor(), RBFNetworkRegressor(width=3.0, alpha=0.01), RBFNetworkClassifier()],
    expected_failed_checks=known_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("count", [150, 500])
@pytest.mark.parametrize("kernel", ["gaussian", "laplace"])
def test_the_choice_is_about_as_good_as_the_best_of_a_grid(kernel, count):
    random = np.random.default_rng(count)
    rows = random.uniform(-2, 2, (count, 2))
    y = np.sin(3 * rows[:, 0]) * rows[:, 1] + random.normal(size=count) / 5

    def error(**settings):
        model = RBFNetworkRegressor(kernel=kernel, **settings).fit(rows, y)
        return np.mean((model.predict(None) - y) ** 2)

    grid = [(width, alpha) for width in (0.3, 0.6, 1.2, 5) for alpha in (1e-3, 0.01, 0.1, 1)]
    assert error() < 1.03 * min(error(width=width, alpha=alpha) for width, alpha in grid)


@pytest.mark.parametrize(
    ("centers", "width"),
    [
        *((way, w) for way in ("all", "random", "kmeans", "grid") for w in ("auto", "local")),
    ],
)
def test_the_defaults_recover_a_wave_from_noise(centers, width):
    random = np.random.default_rng(1)
    rows = random.uniform(0, 10, (1600, 1))
    truth = np.sin(4 * rows[:, 0])
    model = RBFNetworkRegressor(centers, None if centers == "all" else 60, width=width)
    model.fit(rows, truth + random.normal(size=1600) * 0.3)
    assert np.std(model.predict(rows) - truth) < 0.08


def test_local_widths_follow_the_spacing():
    rows = np.r_[np.arange(20.0), 1000 + 10 * np.arange(20.0)][:, None]
    model = RBFNetworkRegressor(width="local").fit(rows, np.sin(np.arange(40) / 3))
    assert_allclose(model.width_[20:], 10 * model.width_[:20])


@pytest.mark.parametrize("seed", range(3))
def test_local_widths_at_each_row_smooth_noise_about_as_well_as_one_width(seed):
    random = np.random.default_rng(seed)
    rows = random.uniform(-2, 2, (1300, 2))
    truth = np.sin(2 * rows[:, 0]) * rows[:, 1]
    noisy = truth[:300] + random.normal(0, 0.1, 300)
    local, even = (
        np.std(
            RBFNetworkRegressor(width=w).fit(rows[:300], noisy).predict(rows[300:]) - truth[300:]
        )
        for w in ("local", "auto")
    )
    assert local < 1.5 * even


def test_local_widths_interpolate_at_alpha_0_and_are_least_squares_above_it():
    assert_allclose(RBFNetworkRegressor(width="local", alpha=0).fit(X, Y).predict(X), Y, atol=1e-6)
    rows, targets = np.vstack([X, X[:5]]), np.r_[Y, Y[5:10]]
    model = RBFNetworkRegressor(kernel="laplace", width="local", alpha=0.1).fit(rows, targets)
    assert_array_equal(model.centers_, X)
    expected = at_centers(rows, targets, X + 0.1, X, "laplace", model.width_, 0.1)
    assert_allclose(model.predict(X + 0.1), expected, atol=1e-6)


def test_auto_takes_a_subset_beyond_its_limit_and_a_grid_spans_the_rows():
    assert len(RBFNetworkRegressor(n_centers=25).fit(X, Y).centers_) == 25
    assert len(RBFNetworkRegressor(n_centers=99).fit(X, Y).centers_) == 60
    grid = RBFNetworkRegressor("grid", 5).fit([[0, 7, 2], [1, 7, 4], [0.5, 7, 3]], [1, 2, 3])
    assert_array_equal(grid.centers_, [[0, 7, 2], [0, 7, 4], [1, 7, 2], [1, 7, 4]])


def test_probabilities_are_near_the_true_ones():
    random = np.random.default_rng(2)
    rows = random.normal(size=(1400, 2))
    truth = softmax(rows @ [[2, 0, -1], [0, 1.5, -1]] + [1, 0, -1], axis=1)
    labels = (truth.cumsum(axis=1) < random.random((1400, 1))).sum(axis=1)
    model = RBFNetworkClassifier().fit(rows[:900], labels[:900])
    assert np.abs(model.predict_proba(rows[900:]) - truth[900:]).mean() < 0.04
    assert np.abs(model.predict_proba(None) - truth[:900]).mean() < 0.04


def test_scores_are_a_weighted_regression_on_one_hot_targets():
    model = RBFNetworkClassifier(width=1, alpha=0.1, class_weight="balanced").fit(X, LABELS)
    one_hot = (LABELS[:, None] == model.classes_) * 1.0
    weights = one_hot @ (20 / one_hot.sum(axis=0))
    scores = at_each_row(X, one_hot, X[:5], "gaussian", 1, 0.1, weights)
    assert_allclose(model.decision_function(X[:5]), scores)
    contributions, base = model._influence(X[:5], np.full(5, 2))
    assert_allclose(contributions.sum(axis=1) + base, scores[:, 2])
    assert_array_equal(model.predict(None), model.classes_[model.decision_function(None).argmax(1)])


@pytest.mark.parametrize("name", [name for name in REGISTRY if name != "pyfunc"])
def test_a_declared_roundness_holds_and_the_fit_matches_a_plain_solve(name):
    roundness, rows = make_metric(name).roundness, X[:, :2] if name == "haversine" else X
    if not roundness:
        with pytest.raises(ValueError, match=r"not valid for metric|must be square"):
            RBFNetworkRegressor(kernel="laplace", metric=name).fit(rows, Y)
        return
    distances, centering = pairwise_distances(rows, metric=name), np.eye(60) - 1 / 60
    assert np.linalg.eigvalsh(centering @ distances**roundness @ centering)[-1] < 1e-9
    kernel = "gaussian" if roundness == 2 else "laplace"
    model = RBFNetworkRegressor(kernel=kernel, width=1, alpha=0.1, metric=name).fit(rows, Y)
    expected = at_each_row(rows, Y, rows, kernel, 1, 0.1, distance=lambda *_: distances)
    assert_allclose(model.predict(rows), expected, atol=1e-9)


@pytest.mark.parametrize("centers", ["all", "random"])
def test_sparse_rows_a_function_and_a_matrix_give_the_same_network(centers, tmp_path):
    expected = RBFNetworkRegressor(centers).fit(X, Y)
    forms = {"l2": sparse.csr_array(X), "precomputed": cdist(X, X)}
    for metric, rows in {**forms, lambda a, b: np.linalg.norm(a - b): X}.items():
        model = RBFNetworkRegressor(centers, metric=metric).fit(rows, Y)
        if metric in forms:
            save(model, tmp_path / "model")
            model = load(tmp_path / "model")
        assert_allclose(model.predict(rows), expected.predict(X), atol=1e-6)
        assert_allclose(model.predict(None), expected.predict(None), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_clusters_of_sets_are_stood_for_by_rows(form):
    model = RBFNetworkRegressor("kmeans", 7, kernel="laplace", metric="jaccard").fit(form(X), Y)
    assert not cdist(sparse.csr_array(model.centers_).toarray(), X).min(axis=1).any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "manhattan"}, "Use kernel='laplace'"),
        ({"metric": lambda a, b: np.abs(a - b).sum()}, "Use kernel='laplace'"),
        ({"metric": "jensenshannon", "kernel": "thin_plate"}, "Use kernel='multiquadric'"),
        ({"p": 3, "kernel": "laplace"}, "at p=3. No kernel is"),
        ({"centers": "all", "n_centers": 5}, "centers='random'"),
        ({"centers": "random", "n_centers": 61}, "more than the 60 rows"),
        ({"centers": "grid", "n_centers": 63}, "centers='kmeans'"),
        ({"centers": "kmeans", "metric": "gower", "kernel": "laplace"}, "centers='random'"),
        ({"centers": X[:4, :2]}, "the 6 columns of X"),
        ({"centers": X[:4] * np.nan}, "row 0, column 0 of the centers"),
        ({"width": [1, 2]}, "there are 60 centres"),
        ({"width": np.zeros(60)}, "above 0"),
        ({"width": "local", "kernel": "thin_plate"}, "no width for each centre"),
        ({"width": 0}, "'width' parameter"),
        ({"alpha": -1}, "'alpha' parameter"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        RBFNetworkRegressor(**settings).fit(X, Y)


def test_a_center_at_each_of_a_million_rows_is_refused():
    rows = np.arange(1e6)[:, None]
    with pytest.raises(ValueError, match=r"1,000,000 centres need 24,000 GB.*centers='random'"):
        RBFNetworkRegressor("all").fit(rows, rows[:, 0])


def test_a_query_that_overflows_is_named():
    model = RBFNetworkRegressor(kernel="thin_plate").fit(X, Y)
    with pytest.raises(ValueError, match="overflows for row 1 of the queries"):
        model.predict(X[:2] * [[1], [1e200]])


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("centers.positions", np.array([0, 60])),
        ("weights", np.zeros((3, 2))),
        ("width", -1.0),
        ("left_out", np.full((60, 3), np.nan)),
        ("outputs.0.codes", np.full(60, 3)),
        ("outputs.0.softness", 0.0),
    ],
)
def test_a_damaged_file_is_refused(field, value, tmp_path):
    save(RBFNetworkClassifier().fit(X, LABELS), tmp_path / "model")
    change(tmp_path / "model", f"model.state.{field}", value)
    with pytest.raises(ModelFileError):
        load(tmp_path / "model")
