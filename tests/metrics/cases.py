"""Each distance with settings, and with rows that suit it."""

from typing import NamedTuple

import numpy as np
import pytest

from nearkin.metrics import make_metric

WIDTH = 7
_WEIGHTS = np.array([1, 0, 2.5, 1e-3, 40, 1, 3])
_SHEAR = np.triu(np.ones((WIDTH, WIDTH)))


def _real(random, count):
    return random.normal(size=(count, WIDTH)) @ _SHEAR + 3


def _with_zeros(random, count):
    return np.round(_real(random, count) - 3, 1) * (random.random((count, WIDTH)) < 0.6)


def _counts(random, count):
    counts = random.poisson(1.5, (count, WIDTH)).astype(float)
    counts[np.arange(count), random.integers(0, WIDTH, count)] += 1
    return counts


def _bits(random, count):
    """More than two words, with some rows empty and some full."""
    return (random.random((count, 150)) < random.choice([0, 0.05, 0.5, 1], (count, 1))) * 1.0


def _with_gaps(random, count):
    points = np.where(random.random((count, WIDTH)) < 0.4, np.nan, _real(random, count))
    points[:, 2] = np.floor(points[:, 2])
    return points


def _places(random, count):
    return random.uniform(-1, 1, (count, 2)) * [np.pi / 2, np.pi]


class Case(NamedTuple):
    name: str
    draw: object
    params: dict = {}  # noqa: RUF012

    @property
    def metric(self):
        return make_metric(self.name, params=self.params)

    def tables(self, seed, n_rows=45, n_queries=19):
        points = self.draw(np.random.default_rng(seed), n_rows + n_queries)
        points[-1] = points[0]
        return points[:n_rows], points[n_rows:]


CASES = [
    *(Case(name, _with_zeros) for name in ("euclidean", "cityblock", "chebyshev", "sqeuclidean")),
    *(Case("lp", _with_zeros, {"p": p}) for p in (0, 0.3, 0.5, 3)),
    Case("minkowski", _with_zeros, {"p": 0.5}),
    *(Case("minkowski", _with_zeros, {"p": p, "w": _WEIGHTS}) for p in (0.5, 1, 2, 3, np.inf)),
    Case("seuclidean", _with_zeros),
    Case("seuclidean", _real, {"V": _WEIGHTS + 1}),
    Case("mahalanobis", _real),
    Case("mahalanobis", _real, {"VI": _SHEAR @ _SHEAR.T}),
    Case("cosine", _counts),
    *(Case(name, _real) for name in ("cosine", "correlation")),
    *(Case(name, _with_zeros) for name in ("canberra", "hamming", "jaccard")),
    *(Case(name, _counts) for name in ("braycurtis", "kl", "js", "jensenshannon")),
    *(Case(name, _bits) for name in ("hamming", "jaccard", "dice", "matching", "russellrao")),
    *(Case(name, _bits) for name in ("rogerstanimoto", "sokalmichener", "sokalsneath", "yule")),
    Case("haversine", _places),
    Case("nan_euclidean", _with_gaps),
    Case("gower", _with_gaps, {"categorical": [2], "w": _WEIGHTS}),
    Case("geodesic", _real, {"n_neighbors": 6}),
]


def for_cases(is_wanted=lambda metric: True):
    cases = [case for case in CASES if is_wanted(case.metric)]
    names = [f"{case.name}{case.draw.__name__}{case.params.get('p', '')}" for case in cases]
    return pytest.mark.parametrize("case", cases, ids=names)
