"""Cells skip most panels of a table that varies in few directions, and change no answer."""

import numpy as np
import pytest
from numpy.testing import assert_equal

from nearkin._jit.compile import read_only
from nearkin.metrics import make_metric
from nearkin.metrics.norms import Euclidean
from nearkin.search import Searcher
from nearkin.search.collector import nearest_collector
from nearkin.search.indexes.scan import pca_blocks
from nearkin.search.indexes.scan.index import ScanIndex
from tests import naive_search as naive

EUCLIDEAN = make_metric("euclidean")


@pytest.fixture
def _always_blocks(monkeypatch):
    monkeypatch.setattr(pca_blocks, "MIN_ROWS_FOR_BLOCKS", 8)
    monkeypatch.setattr(pca_blocks, "_MAX_SHARE_IN_RANGE", 1)
    monkeypatch.setattr("nearkin.search.indexes.scan.by_panel._MIN_CODES_FOR_BOXES", 1500 * 20)


def flat_table(n_rows, n_columns, rank=3):
    random = np.random.default_rng(0)
    points = random.normal(size=(n_rows + 60, rank)) @ random.normal(size=(rank, n_columns))
    return points[60:], points[:60]


@pytest.mark.usefixtures("_always_blocks")
@pytest.mark.parametrize("kind", naive.TABLES)
@pytest.mark.parametrize("n_columns", [1, 5, 17, 70])
def test_answers_are_the_plain_loops(kind, n_columns):
    rows, queries = naive.table(kind, n_columns, 1500, n_columns, n_queries=45)
    searcher = Searcher(rows, EUCLIDEAN, "scan")
    assert searcher.index.reorders_queries or searcher.n_groups < 8
    matrix = naive.distances(queries, rows, 2)
    for k in (1, 17, 129, 1500):
        naive.assert_nearest(searcher.nearest(queries, k), matrix)
    naive.assert_nearest(searcher.nearest(queries[7:8], 9), matrix[7:8])
    radii = np.sort(matrix)[:, 40]
    naive.assert_within(searcher.within(queries, radii), matrix, radii)


@pytest.mark.usefixtures("_always_blocks")
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
@pytest.mark.parametrize("far", [1e3, 1e7, 1e20, 1e60])
def test_rounded_coordinates_lose_no_neighbour_far_from_the_centre(scale, far):
    # On a line the boxes are tight, so that only the allowance for rounding keeps a neighbour in.
    random = np.random.default_rng(0)
    along = np.r_[random.normal(size=2000), far * (1 + 1e-7 * random.normal(size=1000))]
    rows = scale * np.outer(along, random.normal(size=20))
    ours, plain = (Searcher(rows, EUCLIDEAN, name) for name in ("scan", "brute"))
    distances, _ = expected = plain.nearest(rows[::7], 3)
    assert_equal(ours.nearest(rows[::7], 3), expected)
    assert_equal(
        ours.within(rows[::7], distances[:, -1]), plain.within(rows[::7], distances[:, -1])
    )


def test_few_boxes_are_in_reach_of_a_flat_table():
    rows, queries = flat_table(20_000, 200)
    index, found = ScanIndex(rows, Euclidean(), threads=1), nearest_collector(60, 10)
    index.collect(read_only(queries), found)
    boxes, _ = index._blocks.boxes_and_panel_order(queries)
    query_coordinates = boxes.query_coordinates.T[:60, None]
    diffs = np.linalg.norm(
        query_coordinates - query_coordinates.clip(boxes.corners[:, 0], boxes.corners[:, 1]), axis=2
    )
    assert (
        np.mean(
            diffs
            <= found.bounds[:, None] / (1 / index._panel_scan.quantizer.codes.bound.inverse_unit)
            + boxes.margins[:, None]
        )
        < 0.05
    )


def test_a_panel_whose_box_is_out_of_reach_is_not_read():
    rows, queries = flat_table(5000, 40)
    index = ScanIndex(rows, Euclidean(), threads=1)
    index._blocks._corners[1:] += 1e9
    index._blocks._corners[0, 0], index._blocks._corners[0, 1] = -1e3, 1e3
    found = nearest_collector(60, 1)
    index.collect(read_only(queries), found)
    assert set(found.rows[:, 0]) <= set(index._blocks.positions[:64])


def test_rows_that_vary_in_every_direction_get_no_blocks():
    rows, _ = naive.table("gaussian", 0, 5000, 100)
    assert not ScanIndex(rows, Euclidean(), threads=1).reorders_queries
