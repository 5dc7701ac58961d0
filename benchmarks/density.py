"""Times `KernelDensity`, `KDTree` and `BallTree` against scikit-learn's, building included.

    python -m benchmarks.density

For each work, the peer runs with the class, leaf size and order of search that suit it best: before
the clock starts, it tries each on a sample of the queries. It runs on one core, as it always does.
scikit-learn-intelex has none of these classes.
"""

import itertools
import time
from functools import partial

import numpy as np

from benchmarks.harness import OURS, Work, main

_TRIAL_SHARE = 30  # a trial answers one query in this many


def clusters(n_rows, n_queries, n_columns):
    generator = np.random.default_rng(0)
    centers = generator.normal(size=(10, n_columns))
    picks = generator.integers(0, len(centers), n_rows + n_queries)
    points = centers[picks] + generator.normal(0, 0.5, (len(picks), n_columns))
    return points[:n_rows], points[n_rows:]


def towns(n_rows, n_queries):
    """Latitudes and longitudes in radians, around fifty centres."""
    generator = np.random.default_rng(0)
    centers = generator.uniform([-1, -3], [1, 3], (50, 2))
    picks = generator.integers(0, len(centers), n_rows + n_queries)
    points = centers[picks] + generator.normal(0, 0.02, (len(picks), 2))
    return points[:n_rows], points[n_rows:]


def ours(rows, queries, build, ask):
    import nearkin

    return lambda: ask(build(nearkin, rows), queries)


def best_peer(rows, queries, build, ask, choices):
    from sklearn import neighbors

    def seconds(settings):
        start = time.process_time()
        model = build(neighbors, rows, **settings)
        built = time.process_time()
        ask(model, queries[::_TRIAL_SHARE])
        return built - start + (time.process_time() - built) * _TRIAL_SHARE

    grid = [dict(zip(choices, each, strict=True)) for each in itertools.product(*choices.values())]
    best = min(grid, key=seconds)
    return lambda: ask(build(neighbors, rows, **best), queries)


def work(name, data, build, ask, choices, tolerance=1e-9):
    contenders = {
        OURS: partial(ours, build=build, ask=ask),
        "scikit-learn": partial(best_peer, build=build, ask=ask, choices=choices),
    }
    return Work(name, data, contenders, lambda X, Q: (X[:10_000], Q[:1100]), tolerance)


def density(name, shape, bandwidth, kernel="gaussian", rtol=0):
    def build(library, rows, **settings):
        model = library.KernelDensity(bandwidth=bandwidth, kernel=kernel, rtol=rtol, **settings)
        return model.fit(rows)

    def ask(model, queries):
        # scikit-learn's logarithms are far off where the density is small, so these are floored.
        densities = np.exp(model.score_samples(queries))
        return np.maximum(densities, densities.max() / 1000)

    choices = {
        "algorithm": ["kd_tree", "ball_tree"],
        "leaf_size": [30, 300],
        "breadth_first": [False, True],
    }
    return work(name, partial(clusters, *shape), build, ask, choices, max(2 * rtol, 1e-8))


def tree(name, data, ask, class_name="KDTree", **arguments):
    def build(library, rows, **settings):
        return getattr(library, class_name)(rows, **arguments, **settings)

    return work(name, data, build, ask, {"leaf_size": [8, 30, 100]})


def nearest(model, queries):
    return model.query(queries, 10)[0]


def one_by_one(model, queries):
    return np.vstack([nearest(model, query[None]) for query in queries])


def listed(radius, model, queries):
    return np.fromiter(map(len, model.query_radius(queries, radius)), float)


def in_order(radius, model, queries):
    return np.concatenate(model.query_radius(queries, radius, True, sort_results=True)[1])


def counted(radius, model, queries):
    return model.query_radius(queries, radius, count_only=True)


def pairs(widest, model, queries):
    return model.two_point_correlation(queries, np.linspace(0, widest, 10))


def works():
    space, places = partial(clusters, 100_000, 30_000, 3), partial(towns, 100_000, 30_000)
    on_sphere = {"class_name": "BallTree", "metric": "haversine"}
    return [
        density("exact-1", (20_000, 1200, 1), 0.2),
        density("exact-10", (10_000, 1200, 10), 1.0),
        density("wide-2", (20_000, 1200, 2), 0.3, rtol=1e-4),
        density("narrow-3", (30_000, 10_000, 3), 0.08, rtol=1e-4),
        density("wide-30", (10_000, 1200, 30), 1.5, rtol=1e-4),
        density("epanechnikov-2", (50_000, 50_000, 2), 0.03, "epanechnikov"),
        tree("nearest", space, nearest),
        tree("radius", space, partial(listed, 0.12)),
        tree("one-query-a-call", partial(clusters, 20_000, 2000, 3), one_by_one),
        tree("haversine-nearest", places, nearest, **on_sphere),
        tree("haversine-sorted", places, partial(in_order, 0.005), **on_sphere),
        tree("haversine-count", places, partial(counted, 0.02), **on_sphere),
        tree("haversine-pairs", partial(towns, 50_000, 5000), partial(pairs, 0.03), **on_sphere),
    ]


if __name__ == "__main__":
    main(works, ["nearkin", "numba", "scikit-learn"])
