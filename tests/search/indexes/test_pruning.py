"""The indexes save work. Rows measured are counted, so no clock is needed."""

import numpy as np
import pytest

from nearkin._jit.compile import read_only
from nearkin.metrics import make_metric
from nearkin.search.collector import nearest_collector
from nearkin.search.planner import build_index
from tests import naive_search as naive


def share_measured(kind, n_columns, p, algorithm):
    rows, queries = naive.table(kind, 0, 20_000, n_columns, n_queries=45)
    index = build_index(rows, make_metric("minkowski", p), algorithm, threads=1)
    return index.collect(read_only(queries[5:]), nearest_collector(40, 10)) / (40 * len(rows))


@pytest.mark.parametrize("kind", ["gaussian", "offset", "outliers", "widths", "sorted"])
@pytest.mark.parametrize("p", naive.ORDERS.values(), ids=naive.ORDERS)
def test_the_tree_reads_few_leaves(kind, p):
    assert share_measured(kind, 3, p, "kd_tree") < 0.05


@pytest.mark.parametrize("kind", ["gaussian", "offset", "outliers", "widths"])
@pytest.mark.parametrize("p", naive.ORDERS.values(), ids=naive.ORDERS)
def test_the_screen_leaves_few_rows_to_measure(kind, p):
    assert share_measured(kind, 48, p, "scan") < 0.05


@pytest.mark.parametrize("p", [1, 2])
def test_the_screen_copes_with_heavy_tails(p):
    assert share_measured("cauchy", 48, p, "scan") < 0.05


@pytest.mark.parametrize(
    ("n_columns", "rank", "expected"),
    [(3, 3, "kd_tree"), (16, 16, "scan"), (16, 2, "kd_tree"), (200, 200, "scan")],
)
def test_auto_looks_at_how_the_rows_lie(n_columns, rank, expected):
    random = np.random.default_rng(0)
    rows = (
        random.normal(size=(30_000, rank))
        @ np.linalg.qr(random.normal(size=(n_columns, rank)))[0].T
    )
    assert build_index(rows, make_metric("euclidean"), "auto", threads=1).name == expected
