"""Rows of float16 or bytes stay in their type, and give the answers of float64 ones."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import nearkin
from nearkin import KNeighborsRegressor, NearestNeighbors
from tests.search.test_on_disk import memory_of


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8])
@pytest.mark.parametrize(
    ("metric", "algorithm"),
    [("cosine", "scan"), ("euclidean", "kd_tree"), ("seuclidean", "auto"), ("canberra", "auto")],
)
def test_answers_and_files(dtype, metric, algorithm, tmp_path):
    random = np.random.default_rng(0)
    rows, y = random.integers(0, 256, (500, 7)).astype(dtype), random.normal(size=500)
    model, wide = (
        KNeighborsRegressor(metric=metric, algorithm=algorithm).fit(each[:450], y[:450])
        for each in (rows, rows.astype(np.float64))
    )
    model.partial_fit(rows[450:], y[450:])
    wide.partial_fit(rows[450:].astype(np.float64), y[450:])
    nearkin.save(model, tmp_path / "model")
    loaded = nearkin.load(tmp_path / "model")
    assert loaded._searcher.all_rows().dtype == dtype
    for each in (model, loaded):
        assert_equal(each.kneighbors(), wide.kneighbors())
        assert each.explain(rows[:5]).equals(wide.explain(rows[:5].astype(np.float64)))


def test_wider_rows_that_are_added_are_not_rounded():
    rows = np.random.default_rng(0).integers(-99, 99, (400, 7), np.int8)
    model = NearestNeighbors(metric="cosine").fit(rows).partial_fit(rows[:3] + 0.25)
    assert_equal(model._searcher.all_rows(), np.vstack([rows, rows[:3] + 0.25]))


def test_bytes_under_cosine_take_little_more_than_twice_their_size():
    rows = np.random.default_rng(0).integers(-128, 128, (8000, 384), np.int8)
    model = NearestNeighbors(metric="cosine", n_jobs=1)
    held, _, _ = memory_of(lambda: model.fit(rows))
    assert held < 2.2 * rows.nbytes
