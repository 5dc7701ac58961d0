"""Places the centres, measures their spacing, and checks that they fit in memory."""

import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.points import Points, SparseRows
from nearkin.metrics.transformed import TransformedMetric
from nearkin.models.rbf.network import Centers
from nearkin.models.rbf.solvers.base import RBFProblem

MAX_ROWS_AS_CENTERS = 5000  # for centers="auto"
_AUTO_CENTERS = 2000  # for centers="auto", when there are more rows than that
_DEFAULT_CENTERS = 1000
_ROWS_PER_CLUSTER = 30
_NEIGHBORS_FOR_SPACING = 5

_MAX_CENTERS = 46_000  # LAPACK counts the entries of a matrix in 32 bits
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def center_count(method: str, n_centers: int | None, n_rows: int, is_costly: bool) -> int | None:
    """Return how many centres a named method places, or None for a centre at each row.

    `is_costly` says that a centre at each row would need least squares, not the faster square
    system.
    """
    if method == "all":
        if n_centers is not None:
            raise ValueError(
                f"centers='all' takes every row, so n_centers={n_centers} has no use. Leave it "
                "out, or use centers='random'."
            )
        return None
    if method == "auto":
        is_cheap = n_rows <= (n_centers or (_AUTO_CENTERS if is_costly else MAX_ROWS_AS_CENTERS))
        return None if is_cheap else n_centers or _AUTO_CENTERS
    if n_centers is None:
        return min(_DEFAULT_CENTERS, -(-n_rows // 2))
    if n_centers > n_rows and method != "grid":
        raise ValueError(
            f"n_centers={n_centers} is more than the {n_rows} rows that have weight "
            f"(n_samples={n_rows}). Lower it, or use centers='auto', which takes it as a limit."
        )
    return n_centers


def check_memory(n_centers: int, n_matrices: int) -> None:
    """Raise ValueError unless so many square matrices over the centres fit in memory."""
    needed, memory = 8 * n_matrices * n_centers**2, memory_size()
    if needed > memory or n_centers > _MAX_CENTERS:
        limit = min(_MAX_CENTERS, int((memory / (8 * n_matrices)) ** 0.5))
        raise ValueError(
            f"{n_centers:,} centres need {needed / 1e9:,.0f} GB of memory, and this machine can "
            f"take about {limit:,}. Use centers='auto', or centers='random' or 'kmeans' with "
            f"n_centers={_AUTO_CENTERS}; memory then does not grow with the rows."
        )


def memory_size() -> float:
    """Return the bytes of memory that the machine has, or the container's limit if that is less."""
    sizes = [np.inf]
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for limit in _MEMORY_LIMITS:
        with suppress(ValueError, OSError):
            sizes.append(int(Path(limit).read_text("ascii")))
    return min(sizes)


def place_centers(
    method: str, count: int, problem: RBFProblem, random: np.random.RandomState
) -> Centers:
    """Return up to `count` centres: on a grid, by k-means, or else at random rows."""
    rows, metric = problem.rows, problem.metric
    if method == "grid":
        return Centers(_grid_points(rows[problem.positions], count, metric), metric)
    if method == "kmeans":
        subsample = problem.subsample(_ROWS_PER_CLUSTER * max(count, 300), random)
        return _kmeans_centers(subsample, count, random)
    return Centers.at(rows, problem.subsample(count, random).positions, metric)


def _grid_points(rows: Points, count: int, metric: Metric) -> Floats:
    """Return an even grid of at most `count` points, over the columns that vary."""
    has_coordinates = metric.input_kind is InputKind.SCALED or isinstance(metric, TransformedMetric)
    if isinstance(rows, SparseRows) or not has_coordinates:
        what = "sparse rows" if has_coordinates else f"metric={metric.name!r}"
        raise ValueError(f"centers='grid' makes no sense for {what}. Use centers='random'.")
    low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
    varying = np.flatnonzero(low < high)
    steps = int(count ** (1 / max(1, len(varying))) + 1e-9)
    if steps < 2 and len(varying):
        raise ValueError(
            f"A grid over {len(varying)} columns needs n_centers of at least 2**{len(varying)}, "
            f"not {count}. Raise it, or use centers='kmeans'."
        )
    points = np.tile(low, (steps ** len(varying), 1))
    for digit, column in enumerate(varying[::-1]):
        levels = np.linspace(low[column], high[column], steps)
        points[:, column] = levels[np.arange(len(points)) // steps**digit % steps]
    return points


def _kmeans_centers(problem: RBFProblem, count: int, random: np.random.RandomState) -> Centers:
    """Return the means of k-means clusters.

    Under a metric for which a mean of rows is not a valid row, each cluster's most central row
    takes the place of its mean.
    """
    metric, rows = problem.metric, problem.points()
    if metric.input_kind in (InputKind.TABLE, InputKind.DISTANCES):
        raise ValueError(
            f"centers='kmeans' needs coordinates, which metric={metric.name!r} does not have. Use "
            "centers='random'."
        )
    values: Any = rows.matrix if isinstance(rows, SparseRows) else rows.astype(np.float64)
    if isinstance(rows, SparseRows):
        coordinates = sparse.csr_matrix((values.data, values.indices, values.indptr), values.shape)
    elif isinstance(metric, TransformedMetric):
        coordinates = metric.transform(rows, values[0])[0]
    else:
        coordinates = values - values[0]
    coordinates = coordinates / (abs(coordinates).max() or 1.0)  # so that no square overflows
    # OpenMP's pool does not survive a fork: a child would wait for its threads for ever.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct rows than clusters
        clusters = KMeans(count, n_init=1, max_iter=30, random_state=random)
        labels = clusters.fit(coordinates, sample_weight=problem.weights).labels_
    labels = np.unique(labels, return_inverse=True)[1]
    shares = problem.weights / np.bincount(labels, problem.weights)[labels]
    averaging = sparse.csr_array((shares, (labels, np.arange(len(labels)))))
    if metric.input_kind is InputKind.SCALED:
        means = averaging @ values
        return Centers(SparseRows.of(means) if sparse.issparse(means) else means, metric)
    diffs = coordinates - (averaging @ coordinates)[labels]
    squares = np.ravel((diffs.multiply(diffs) if sparse.issparse(diffs) else diffs**2).sum(axis=1))
    order = np.lexsort((squares, labels))
    central: Positions = order[np.unique(labels[order], return_index=True)[1]]
    return Centers.at(problem.rows, problem.positions[central], metric)


def relative_spacing(distances: Floats) -> Floats:
    """Return each centre's mean distance to its nearest others, over the median of those means."""
    count, spacing = min(_NEIGHBORS_FOR_SPACING, len(distances)), np.zeros(len(distances))
    for center, to_centers in enumerate(distances):
        others = to_centers[(to_centers > to_centers[center]) & (to_centers < np.inf)]
        if len(others):
            spacing[center] = np.partition(others, min(count, len(others)) - 1)[:count].mean()
    if not spacing.any():
        return np.ones(len(spacing))
    return np.where(spacing > 0, spacing / np.median(spacing[spacing > 0]), 1.0)
