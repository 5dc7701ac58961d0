import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.interpolate import make_interp_spline
from sklearn.utils.estimator_checks import check_estimator

from nearkin import LocalRegressor, NearkinWarning, load, save
from nearkin.models.local.interpolation.exact_fits import ExactFits
from nearkin.models.local.interpolation.spline import OUTSIDE, Spline
from nearkin.models.local.interpolation.surface import Limits, fit_surface
from nearkin.storage import read_model
from tests import naive_local

NOISE = 0.3
TOLERANCES = {1: 0.02, 2: 0.1, 3: 0.2}


def waves(n_columns, n_rows=1500, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, n_columns))
    return X, np.sin(2 * X).sum(axis=1) + generator.normal(0, NOISE, n_rows)


def both(X, y, weights=None, **settings):
    settings = {"span": 0.15, "degree": 2} | settings
    surfaces = "interpolate", "direct"
    return [LocalRegressor(surface=each, **settings).fit(X, y, weights) for each in surfaces]


def test_the_spline_is_scipys():
    generator = np.random.default_rng(0)
    lines = [np.sort(generator.uniform(size=count)) for count in (4, 9, 8)]
    values = generator.normal(size=(4, 9, 8, 2))
    ends = np.array([[each[0], each[-1]] for each in lines]).T
    points = np.vstack([generator.uniform(*ends, (20, 3)), ends, np.add(ends, [[-1e-9], [1e-9]])])
    found, cells = Spline.through(lines, values).evaluate(points)
    for point, answer in zip(points[:-2], found, strict=False):
        expected = values
        for each, x in zip(lines, point, strict=True):
            expected = make_interp_spline(each, expected)(x)
        assert_allclose(answer, expected, rtol=1e-9)
    assert cells[-4:].tolist() == [0, 3 * 8 * 7 - 1, OUTSIDE, OUTSIDE]


@pytest.mark.parametrize("n_columns", [1, 2])
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("window", [{"k": 64}, {"k": 129}, {"k": 333}, {"bandwidth": 1.5}])
def test_the_fits_at_vertices_are_those_of_a_plain_loop(n_columns, degree, window):
    X, y = waves(n_columns, 333)
    X, weights, points = X.round(1) + 1000, np.linspace(0.2, 1, 333), X[:12] / 2 + 1000
    settings = {"n_neighbors": window.get("k"), "bandwidth": window.get("bandwidth")}
    smoother = LocalRegressor(degree=degree, **settings).fit(X, y, weights)._smoother
    fits = ExactFits(smoother)
    solution = fits.solve(points, threads=1)
    hat = naive_local.hat(X, points, weights, degree=degree, **window)
    assert solution.is_solved.all()
    assert_allclose(solution.values[:, 0] * smoother.design.target_scales, hat @ y, atol=1e-9)
    assert_allclose(fits.hat_squares(points, solution, weights, 1), hat**2 @ (1 / weights), 1e-8)


def test_the_error_is_measured_off_the_vertices_and_a_step_is_left_to_the_function():
    def function(points):
        return np.sin(9 * points) + (points > 0.41)

    rows = np.random.default_rng(0).uniform(size=(3000, 1))
    surface = fit_surface(function, rows, None, 6, Limits(np.inf, np.inf, lambda _: 1e-4))
    errors = np.abs(surface.evaluate(rows, function) - function(rows))
    assert errors.max() / 3 < surface.error[0] <= 1e-4
    assert 0.95 < surface.is_covered.mean() < 1


@pytest.mark.parametrize(
    ("n_columns", "settings"),
    [
        (1, {}),
        (1, {"span": 2.0, "degree": 1}),
        (1, {"bandwidth": 0.4, "degree": 0}),
        (1, {"kernel": "epanechnikov", "alpha": 0.1}),
        (2, {"scaling": "standard"}),
        (2, {"metric": "manhattan", "degree": 1}),
        (3, {"span": 0.4, "degree": 1}),
    ],
)
def test_everything_is_close_to_the_exact_fit(n_columns, settings):
    X, y = waves(n_columns)
    ours, exact = both(X, y, np.random.default_rng(1).integers(0, 4, len(y)), **settings)
    (fits, errors), (exact_fits, exact_errors) = (
        each.predict(X[:400], return_std=True) for each in (ours, exact)
    )
    share = TOLERANCES[n_columns]
    assert exact.interpolation_error_ == 0
    assert 0 < ours.interpolation_error_ < 1.2 * share * exact_fits.std()
    assert np.abs(fits - exact_fits).max() < 3 * ours.interpolation_error_
    assert_allclose(errors, exact_errors, rtol=2 * share)
    if ours.degree:
        slopes, exact_slopes = (each.predict_gradient(X[:400]) for each in (ours, exact))
        assert np.abs(slopes - exact_slopes).max() < 3 * share * exact_slopes.std()


@pytest.fixture(scope="module")
def plane():
    X, y = waves(2)
    return X, y, *both(X, y)


def test_queries_outside_and_rows_left_out_get_the_exact_fit(plane):
    _, _, ours, exact = plane
    outside = [[9.0, 0.0], [0.0, -4.5], [-1e3, 1e3]]
    assert_allclose(ours.predict(outside), exact.predict(outside), rtol=1e-8)
    assert_array_equal(ours.predict(None), exact.predict(None))


def test_answers_do_not_depend_on_threads_batches_or_storage(plane, tmp_path):
    X, y, ours, _ = plane
    queries = np.vstack([X[:60], 3 * X[:20]])
    expected = ours.predict(queries, return_std=True)
    save(ours, tmp_path / "model")
    refitted = LocalRegressor(**ours.get_params() | {"n_jobs": 3}).fit(X, y)
    for model in (refitted, load(tmp_path / "model"), pickle.loads(pickle.dumps(ours))):
        assert model.interpolation_error_ == ours.interpolation_error_
        assert_array_equal(model.predict(queries, return_std=True), expected)
    assert_array_equal([ours.predict([query])[0] for query in queries], expected[0])


def test_a_version_1_file_gives_the_answers_that_it_gave_when_saved():
    model, notes = read_model(Path(__file__).with_name("surface.nearkin"))
    assert model.interpolation_error_ > 0
    assert_allclose(model.predict(notes["queries"]), notes["answers"], rtol=1e-12)


def test_an_explanation_sums_to_the_prediction(plane):
    X, _, ours, exact = plane
    lines, exact_lines = ours.explain(X[:3], 1), exact.explain(X[:3], 1)
    assert_allclose(lines["score"], ours.predict(X[:3]), rtol=1e-12)
    assert_array_equal(lines["contribution"], exact_lines["contribution"])


@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_units_and_offsets_do_not_matter(plane, unit, offset):
    X, y, ours, _ = plane
    moved = LocalRegressor(**ours.get_params()).fit(X * unit + offset, y * unit + offset)
    fits = (moved.predict(X * unit + offset) - offset) / unit
    assert_allclose(fits, ours.predict(X), atol=1e-4)


def test_each_output_has_its_error():
    X, y = waves(1)
    ours, exact = both(X, np.column_stack([y, 1000 * y, np.ones(len(y))]))
    assert_allclose(ours.interpolation_error_[1], 1000 * ours.interpolation_error_[0])
    errors = np.abs(ours.predict(X) - exact.predict(X)).max(axis=0)
    assert (errors <= 3 * ours.interpolation_error_ + 1e-14).all()


@pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: np.exp(3 * X),
        lambda X: X.round(),
        lambda X: np.column_stack([X[:, 0], X[:, 1] > 0]),
        lambda X: np.column_stack([X[:, 0], X[:, 0]]),
        lambda X: np.column_stack([X[:, 0], np.ones(len(X))]),
        lambda X: np.vstack([X[1:], [[1e20, 0]]]),
        lambda X: (X / 20 + 5 * np.sign(X)).astype(np.float32),
    ],
)
def test_awkward_rows_stay_close(spoil):
    X, y = waves(2, 1000)
    ours, exact = both(X := spoil(X), y)
    assert_allclose(
        ours.predict(X), exact.predict(X), atol=3 * ours.interpolation_error_, rtol=1e-6
    )
    assert ours.interpolation_error_ < TOLERANCES[2] * y.std()


def test_robust_iterations_reject_the_same_rows():
    X, y = waves(1)
    y[::50] += 20
    ours, exact = both(X, y, robust_iterations=2)
    assert not ours.robust_weights_[::50].any()
    assert_allclose(ours.robust_weights_, exact.robust_weights_, atol=0.02)
    assert_allclose(ours.predict(X, True), exact.predict(X, True), atol=0.02)


@pytest.mark.parametrize("frequency", [1, 40])
def test_the_chosen_span_suits_the_curve(frequency):
    X = np.random.default_rng(0).uniform(-3, 3, (12_000, 1))
    truth = np.sin(frequency * X[:, 0]) + X[:, 0]
    y = truth + np.random.default_rng(1).normal(0, NOISE, len(X))

    def error(span):
        model = LocalRegressor(span, degree=2, surface="interpolate").fit(X, y)
        return np.std(model.predict(X) - truth)

    assert error("auto") < 1.25 * min(map(error, (0.005, 0.02, 0.1, 0.4, 2.0))) + 0.002


def test_duplicate_rows_do_not_end_the_search_for_a_span():
    generator = np.random.default_rng(0)
    X, y = generator.integers(0, 20, (50_000, 1)), generator.normal(size=50_000)
    assert LocalRegressor("auto", degree=2, surface="interpolate").fit(X, y).span_ > 0.3


def test_quick_leave_one_out_is_exact(plane):
    _, _, ours, exact = plane
    found, expected = (each._smoother.left_out_values(np.arange(99)) for each in (ours, exact))
    assert_allclose(found, expected, atol=1e-9)


def test_what_cannot_be_interpolated_says_so():
    X, y = waves(5, 40)
    with pytest.raises(ValueError, match="needs dense rows"):
        LocalRegressor(surface="interpolate").fit(sparse.csr_array(X), y)
    with pytest.raises(ValueError, match="With this metric, use surface='direct'"):
        LocalRegressor(surface="interpolate", metric="hamming").fit(X, y)
    with pytest.warns(NearkinWarning, match="up to 4 columns, and X has 5"):
        ours, exact = both(X, y, span=0.75, degree=1)
    assert_array_equal(ours.predict(X), exact.predict(X))


def test_a_pickle_without_the_argument_is_direct():
    model = LocalRegressor()
    del model.surface
    assert pickle.loads(pickle.dumps(model)).get_params()["surface"] == "direct"


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions():
    reason = "A weight does not change who the neighbours are."
    expected = {"check_sample_weight_equivalence_on_dense_data": reason}
    check_estimator(LocalRegressor(surface="interpolate"), expected_failed_checks=expected)
