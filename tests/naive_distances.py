"""The oracle for distances: SciPy where it has one, and else a plain formula for one pair."""

import math
from decimal import Decimal, localcontext

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from scipy.special import rel_entr


def _by_pair(formula):
    return lambda queries, rows, **params: np.array(
        [[formula(query, row, **params) for row in rows] for query in queries]
    )


def _scipy(name):
    return lambda queries, rows, **params: cdist(queries, rows, name, **params)


def _on_sets(name):
    """SciPy leaves 0 / 0 for two empty sets, which are alike."""

    def distances(queries, rows):
        return np.nan_to_num(cdist(queries != 0, rows != 0, name))

    return distances


def _lp(query, row, p):
    gaps = np.abs(query - row)
    total = np.sum(gaps[gaps > 0] ** p)
    return total ** (1 / p) if p >= 1 else total


def _kl(query, row):
    return rel_entr(query / query.sum(), row / row.sum()).sum()


def _js(query, row):
    """In 60 digits, since its terms cancel."""
    with localcontext(prec=60):
        shares = [[Decimal(float(value)) for value in each] for each in (query, row)]
        p, q = ([value / sum(each) for value in each] for each in shares)
        pairs = [*zip(p, q, strict=True), *zip(q, p, strict=True)]
        return max(0.0, float(sum(a * (2 * a / (a + b)).ln() for a, b in pairs if a) / 2))


def _nan_euclidean(query, row):
    gaps = (query - row)[~np.isnan(query - row)]
    return math.hypot(*gaps) * math.sqrt(len(row) / len(gaps)) if len(gaps) else math.inf


def _haversine(query, row):
    north, east = np.sin((query - row) / 2)
    return 2 * math.asin(min(1, math.sqrt(north**2 + np.cos(query[0]) * np.cos(row[0]) * east**2)))


def _gower(queries, rows, categorical=(), w=None):
    ranges = np.nanmax(rows, axis=0) - np.nanmin(rows, axis=0)

    def pair(query, row):
        total = present = 0.0
        for column, gap in enumerate(np.abs(query - row)):
            if not np.isnan(gap):
                weight = 1 if w is None else w[column]
                part = gap / ranges[column] if ranges[column] else 0
                total += weight * (gap > 0 if column in categorical else part)
                present += weight
        return total / present if present else math.inf

    return _by_pair(pair)(queries, rows)


def _mahalanobis(queries, rows, VI=None):
    return cdist(
        queries, rows, "mahalanobis", VI=np.linalg.inv(np.cov(rows.T)) if VI is None else VI
    )


def _seuclidean(queries, rows, V=None):
    return cdist(queries, rows, "seuclidean", V=rows.var(axis=0, ddof=1) if V is None else V)


def _geodesic(queries, rows, n_neighbors):
    """For rows with no copies."""

    def only_nearest(lengths):
        return np.where(lengths <= np.sort(lengths)[:, [n_neighbors - 1]], lengths, np.inf)

    edges = only_nearest(cdist(rows, rows) + np.diag(np.full(len(rows), np.inf)))
    paths = dijkstra(edges, directed=False)
    return np.array(
        [(steps[:, None] + paths).min(axis=0) for steps in only_nearest(cdist(queries, rows))]
    )


ORACLES = {
    **{name: _scipy(name) for name in ("euclidean", "cityblock", "chebyshev", "minkowski")},
    **{name: _scipy(name) for name in ("sqeuclidean", "cosine", "correlation", "hamming")},
    "canberra": _scipy("canberra"),
    **{
        name: _on_sets(name)
        for name in ("jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
    },
    "matching": _on_sets("hamming"),
    "sokalmichener": _on_sets("rogerstanimoto"),
    "braycurtis": lambda queries, rows: np.nan_to_num(cdist(queries, rows, "braycurtis")),
    "lp": _by_pair(_lp),
    "kl": _by_pair(_kl),
    "js": _by_pair(_js),
    "jensenshannon": lambda queries, rows: np.sqrt(_by_pair(_js)(queries, rows)),
    "nan_euclidean": _by_pair(_nan_euclidean),
    "haversine": _by_pair(_haversine),
    "gower": _gower,
    "mahalanobis": _mahalanobis,
    "seuclidean": _seuclidean,
    "geodesic": _geodesic,
}
