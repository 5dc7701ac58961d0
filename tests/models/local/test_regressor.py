import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearkin import LocalRegressor, load, save
from nearkin.models.local import residuals, selection
from nearkin.storage import ModelFileError, UnsavableModelError

GENERATOR = np.random.default_rng(0)
X = GENERATOR.uniform(0, 10, (150, 1))
TRUTH = np.sin(2 * X[:, 0])
Y = TRUTH + GENERATOR.normal(0, 0.2, 150)
WEIGHTS = GENERATOR.uniform(0.5, 2, 150)
REASON = "A weight multiplies a row's part in a fit, and does not change who the neighbours are."


@parametrize_with_checks(
    [LocalRegressor(), LocalRegressor("auto", alpha="auto", robust_iterations=1, scaling="robust")],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": REASON for form in ("dense", "sparse")
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def left_out_error(**settings):
    residuals = LocalRegressor(**settings).fit(X, Y, WEIGHTS).predict(None) - Y
    return np.average(residuals**2, weights=WEIGHTS)


def test_auto_takes_the_span_with_the_least_left_out_error():
    spans = [2 ** (-step / 2) for step in range(11)]
    model = LocalRegressor("auto").fit(X, Y, WEIGHTS)
    assert model.span_ == min(spans, key=lambda span: left_out_error(span=span))
    assert_array_equal(model.predict(X), LocalRegressor(model.span_).fit(X, Y, WEIGHTS).predict(X))


def test_auto_takes_the_penalty_with_the_least_left_out_error():
    best = min(selection.ALPHAS, key=lambda alpha: left_out_error(n_neighbors=5, alpha=alpha))
    assert LocalRegressor(n_neighbors=5, alpha="auto").fit(X, Y, WEIGHTS).alpha_ == best > 0


def test_auto_makes_a_line_global():
    model = LocalRegressor("auto", alpha="auto").fit(X, 3 * X[:, 0])
    assert (model.span_, model.alpha_) == (16, 0)


def test_outliers_do_not_widen_a_robust_automatic_span():
    spoilt = np.where(np.arange(150) % 15, Y, 30)
    model = LocalRegressor("auto", robust_iterations=3).fit(X, spoilt)
    assert np.sqrt(np.mean((model.predict(X) - TRUTH) ** 2)) < 0.2


@pytest.mark.parametrize("alpha", [0, "auto"])
def test_auto_is_sound_on_weighted_one_hot_columns(alpha):
    generator = np.random.default_rng(0)
    numbers, codes = generator.normal(size=(500, 6)), generator.geometric(0.3, (3, 500)) % 10
    table = np.hstack([numbers * [1, 1, 0.05, 0.05, 0, 0], *(0.2 * np.eye(10)[codes])])
    y = np.sin(2 * numbers[:, 0]) + numbers[:, 1] + (codes[0] == 1) + generator.normal(0, 0.1, 500)
    model = LocalRegressor("auto", alpha=alpha).fit(table[:400], y[:400])
    with_ones = np.c_[table, np.ones(500)]
    plane = with_ones[400:] @ np.linalg.lstsq(with_ones[:400], y[:400])[0]
    assert np.std(model.predict(table[400:]) - y[400:]) < 0.8 * np.std(plane - y[400:])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"span": 0}, "'span' parameter"),
        ({"span": np.nan}, "'span' parameter"),
        ({"span": 0.001}, "less than one row"),
        ({"degree": 3}, "'degree' parameter"),
        ({"kernel": "box"}, "'kernel' parameter"),
        ({"bandwidth": -1}, "'bandwidth' parameter"),
        ({"alpha": -1}, "'alpha' parameter"),
        ({"n_neighbors": 151}, "n_neighbors = 151 .* 150"),
        ({"n_neighbors": 5, "bandwidth": 1}, "Give only one"),
        ({"span": "auto", "bandwidth": 1}, "Give only one"),
        ({"metric": "gower", "scaling": "standard"}, "Use scaling=None"),
        ({"kernel": lambda u: u - 1}, "kernel function returned -"),
        ({"kernel": lambda u: 1.0}, "one weight for each distance"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        LocalRegressor(**settings).fit(X, Y).predict(X)


@pytest.mark.parametrize(
    ("settings", "rows", "outputs", "message"),
    [
        ({"degree": 2}, np.zeros((9, 784)), 1, "308,505 coefficients .* degree=1"),
        ({}, sparse.csr_array((9, 10**6)), 1, "Use degree=0"),
        ({}, sparse.csr_array((10**6, 900)), 1, "6.7 GiB"),
        ({"scaling": "standard"}, sparse.csr_array((9, 2)), 1, "sparse rows dense"),
        ({"metric": "precomputed"}, np.zeros((9, 9)), 1, "Use degree=0"),
        ({"robust_iterations": 1}, X, 2, "one model for each"),
    ],
)
def test_what_cannot_be_fitted_is_refused(settings, rows, outputs, message):
    with pytest.raises(ValueError, match=message):
        LocalRegressor(**settings).fit(rows, np.zeros((rows.shape[0], outputs)))


def test_questions_without_an_answer_are_refused():
    with pytest.raises(ValueError, match="no slopes"):
        LocalRegressor(degree=0).fit(X, Y).predict_gradient(X)
    with pytest.raises(ValueError, match="n_neighbors = 150 among the n = 149"):
        LocalRegressor(n_neighbors=150).fit(X, Y).predict(None)
    with pytest.raises(ValueError, match="two training rows"):
        LocalRegressor().fit(X, Y, np.arange(150) == 3).predict(None)


def test_later_edits_of_the_arrays_do_not_reach_the_model():
    data = X.copy(), Y.copy(), WEIGHTS.copy()
    model = LocalRegressor().fit(*data)
    before = model.predict(X)
    for array in data:
        array[:75] = 1
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    "settings",
    [
        {"span": "auto", "alpha": "auto", "robust_iterations": 2, "scaling": "minmax"},
        {"bandwidth": 1, "metric": "mahalanobis"},
        {"n_neighbors": 20, "metric": "gower", "degree": 2},
    ],
)
def test_loading_neither_tunes_nor_reweighs(tmp_path, monkeypatch, settings):
    model = LocalRegressor(**settings).fit(X, Y, WEIGHTS)
    save(model, tmp_path / "model")
    monkeypatch.delattr(selection, "_mean_errors")
    monkeypatch.delattr(residuals, "robustness_weights")
    loaded = load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(X, return_std=True), model.predict(X, return_std=True))
    assert_array_equal(loaded.predict(None), model.predict(None))


@pytest.mark.parametrize("weights", [np.zeros(150), np.full(150, 2.0), np.ones(7)])
def test_a_file_with_unusable_robust_weights_is_refused(tmp_path, weights):
    model = LocalRegressor(robust_iterations=1).fit(X, Y)
    model.robust_weights_ = weights
    save(model, tmp_path / "model")
    with pytest.raises(ModelFileError, match="weight"):
        load(tmp_path / "model")


def test_a_model_whose_settings_changed_is_not_saved(tmp_path):
    with pytest.raises(UnsavableModelError, match="degree changed"):
        save(LocalRegressor().fit(X, Y).set_params(degree=2), tmp_path / "model")
