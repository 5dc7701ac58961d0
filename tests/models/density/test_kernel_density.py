"""`KernelDensity` against sums over all pairs, numerical integration and scikit-learn."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.integrate import quad
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.metrics.pairwise import haversine_distances
from sklearn.utils.estimator_checks import check_estimator

import nearkin
from nearkin import KernelDensity
from nearkin.search.kernel_sums import sums
from tests.naive_density import PROFILES, log_mean_kernel

each_kernel = pytest.mark.parametrize("kernel", PROFILES)


def log_peak(n_columns, **arguments):
    """The log density of one row at itself, which is minus that of the kernel's integral."""
    row = np.zeros((1, n_columns))
    return KernelDensity(**arguments).fit(row).score(row)


def expected(distances, n_columns, bandwidth, kernel, weights=None):
    peak = log_peak(n_columns, bandwidth=bandwidth, kernel=kernel)
    return log_mean_kernel(distances, bandwidth, kernel, weights) + peak


def clusters(n_rows, n_columns, seed=0):
    """Rows in clusters of many sizes, queries among and beyond them, and very uneven weights."""
    random = np.random.default_rng(seed)
    centers, sizes = random.normal(size=(6, n_columns)), np.geomspace(1e-3, 1, 6)[:, None]
    picks = random.integers(0, 6, n_rows + 40)
    points = centers[picks] + sizes[picks] * random.normal(size=(n_rows + 40, n_columns))
    points[:8] *= np.geomspace(1.5, 1000, 8)[:, None]
    weights = np.exp(random.normal(0, 6, n_rows)) * (picks[40:] != 2)
    return points[40:], points[:40], weights


@each_kernel
@pytest.mark.parametrize("n_columns", [1, 2, 3, 4, 5, 6, 11, 30, 100])
def test_each_kernel_integrates_to_one(kernel, n_columns):
    end = {"gaussian": 30, "exponential": 400}.get(kernel, 1)
    radial = quad(
        lambda u: u ** (n_columns - 1) * PROFILES[kernel](u), 0, end, epsabs=0, epsrel=1e-12
    )[0]
    log_sphere = math.log(2) + n_columns / 2 * math.log(math.pi) - math.lgamma(n_columns / 2)
    log_integral = log_sphere + math.log(radial) + n_columns * math.log(0.3)
    assert log_peak(n_columns, bandwidth=0.3, kernel=kernel) == pytest.approx(
        -log_integral, abs=1e-9
    )


@each_kernel
@pytest.mark.parametrize("n_columns", [1, 2, 3, 19])
def test_densities_are_exact_or_within_their_tolerances(kernel, n_columns):
    rows, queries, weights = clusters(3001, n_columns, n_columns)
    distances = cdist(queries, rows)
    for given in (None, weights):
        model = KernelDensity(kernel=kernel).fit(rows, sample_weight=given)
        for model.bandwidth_ in (0.003, 0.2, 6.0):
            true = expected(distances, n_columns, model.bandwidth_, kernel, given)
            exact = model.set_params(atol=0, rtol=0).score_samples(queries)
            assert_allclose(exact, true, rtol=1e-13, atol=1e-11)
            for rtol in (1e-6, 1e-3, 0.3):
                rough = model.set_params(rtol=rtol).score_samples(queries)
                assert_allclose(rough, true, rtol=1e-13, atol=-math.log1p(-rtol))
            atol = np.exp(true.max()) / 100
            rough = model.set_params(atol=atol, rtol=0).score_samples(queries)
            assert_allclose(np.exp(rough), np.exp(true), rtol=1e-11, atol=atol)


@pytest.mark.parametrize(
    ("arguments", "most_leaves"),
    [
        ({"bandwidth": 0.001}, 12),
        ({"bandwidth": 1.0, "kernel": "epanechnikov"}, 3),
        ({"bandwidth": 1.0, "kernel": "tophat"}, 3),
        ({"bandwidth": 1.0, "rtol": 1e-3}, 40),
        ({"bandwidth": 1.0, "atol": 1e-3}, 40),
    ],
)
def test_few_of_a_thousand_leaves_are_read(monkeypatch, arguments, most_leaves):
    counts, real = [], sums.tree_log_sums

    def counted(*given):
        counts.append((result := real(*given))[1])
        return result

    monkeypatch.setattr(sums, "tree_log_sums", counted)
    rows = np.random.default_rng(0).uniform(-3, 3, (32_000, 1))
    KernelDensity(**arguments).fit(rows).score_samples(rows[:20])
    assert counts
    assert sum(counts) <= 20 * most_leaves


@pytest.mark.parametrize(
    ("kernel", "distance", "decay"),
    [("gaussian", 1e3, 5e5), ("gaussian", 1e100, 5e199), ("exponential", 1e200, 1e200)],
)
def test_the_far_tails_are_finite_and_ignore_rows_of_weight_zero(kernel, distance, decay):
    model = KernelDensity(kernel=kernel).fit([[0.0], [distance]], sample_weight=[3, 0])
    assert model.score([[distance]]) == pytest.approx(log_peak(1, kernel=kernel) - decay, rel=1e-14)


@each_kernel
@pytest.mark.parametrize(("offset", "unit"), [(2.0**40, 1), (0, 2.0**-600), (0, 2.0**600)])
def test_offsets_and_units_change_nothing(kernel, offset, unit):
    # On this grid, many rows are just one bandwidth from a query.
    points = np.random.default_rng(0).integers(0, 40, (1500, 2)).astype(float)
    true = expected(cdist(points[:30], points), 2, 13, kernel) - 2 * math.log(unit)
    moved = points * unit + offset
    for rtol in (0, 1e-4):
        model = KernelDensity(kernel=kernel, bandwidth=13 * unit, rtol=rtol).fit(moved)
        assert_allclose(model.score_samples(moved[:30]), true, rtol=0, atol=1e-11 + rtol)


@each_kernel
@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("cityblock", {}),
        ("minkowski", {"p": 2, "w": [1, 9]}),
        ("seuclidean", {"V": [2, 0.3]}),
        ("mahalanobis", {"VI": [[2, 1], [1, 3]]}),
        ("canberra", {}),
    ],
)
def test_other_distances_and_duplicate_rows(kernel, metric, params):
    rows, queries, weights = clusters(700, 2)
    rows[::3] = rows[1]
    true = expected(cdist(queries, rows, metric, **params), 2, 0.7, kernel, weights)
    for rtol in (0, 1e-3):
        model = KernelDensity(bandwidth=0.7, kernel=kernel, rtol=rtol)
        model.set_params(metric=metric, metric_params=params).fit(rows, sample_weight=weights)
        assert_allclose(model.score_samples(queries), true, rtol=1e-12, atol=1e-10 + rtol)


@each_kernel
@pytest.mark.parametrize(("spread", "bandwidth"), [(1, 0.05), (1, 2), (1, 4), (1e-8, 3e-9)])
def test_places_on_the_sphere(kernel, spread, bandwidth):
    places = 0.05 + spread * np.random.default_rng(0).uniform([-1.5, -3], [1.5, 3], (900, 2))
    rows, queries = places[30:], places[:30]
    true = expected(haversine_distances(queries, rows), 2, bandwidth, kernel)
    model = KernelDensity(bandwidth=bandwidth, kernel=kernel, metric="haversine").fit(rows)
    assert_allclose(model.score_samples(queries), true, rtol=0, atol=1e-10)


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])
def test_answers_do_not_depend_on_threads_batches_or_later_edits(monkeypatch, metric):
    rows = clusters(1500, 3)[0]
    queries = rows + 0.01
    model = KernelDensity(bandwidth=0.3, rtol=1e-3, metric=metric).fit(rows)
    rows[:] = 0
    together = model.score_samples(queries)
    assert_array_equal([model.score(query[None]) for query in queries[:20]], together[:20])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_array_equal(pickle.loads(pickle.dumps(model)).score_samples(queries), together)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat"])
@pytest.mark.parametrize("bandwidth", ["scott", "silverman"])
def test_densities_and_samples_are_those_of_scikit_learn(kernel, bandwidth):
    random = np.random.default_rng(0)
    rows = random.random((200, 3), np.float32)
    for weights in (None, random.random(200)):
        ours, theirs = (
            each.KernelDensity(kernel=kernel, bandwidth=bandwidth).fit(rows, None, weights)
            for each in (nearkin, neighbors)
        )
        assert ours.bandwidth_ == theirs.bandwidth_
        assert_allclose(ours.score_samples(rows), theirs.score_samples(rows), atol=1e-10)
        assert_allclose(ours.sample(50, 1), theirs.sample(50, 1), atol=1e-12)


def test_bad_input_is_named():
    rows = np.eye(3)
    model = KernelDensity(kernel="linear").fit(rows)
    with pytest.raises(ValueError, match="NaN, in row 1, column 2"):
        model.score_samples([[0, 0, 0], [0, 0, np.nan]])
    with pytest.raises(NotImplementedError, match="not 'linear'"):
        model.sample()
    with pytest.raises(ValueError, match="n_samples must be"):
        model.set_params(kernel="tophat").sample(-1)
    with pytest.raises(TypeError, match="does not take sparse"):
        model.fit(sparse.csr_array(rows))
    with pytest.raises(ValueError, match="zero for all rows"):
        model.fit(rows, sample_weight=np.zeros(3))
    assert not hasattr(model, "tree_")
    with pytest.raises(ValueError, match="invalid metric for KDTree"):
        KernelDensity(algorithm="kd_tree", metric="hamming").fit(rows)


def test_a_model_whose_distance_was_changed_is_not_saved(tmp_path):
    model = KernelDensity().fit(np.eye(3)).set_params(metric="l1")
    with pytest.raises(ValueError, match="changed after it was fitted"):
        nearkin.save(model, tmp_path / "model")


def test_scikit_learns_checks():
    check_estimator(KernelDensity(), on_skip=None)
