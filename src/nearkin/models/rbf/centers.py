"""Where the centres go, how far apart they are, and how many there is room for."""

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
_CENTERS_BEYOND = 2000
_USUAL_CENTERS = 1000
_ROWS_PER_CLUSTER = 30
_NEIGHBORS_FOR_SPACING = 5

_MAX_CENTERS = 46_000  # LAPACK counts the entries of a matrix in 32 bits
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def center_count(method: str, n_centers: int | None, n_rows: int, is_costly: bool) -> int | None:
    """How many centres a named method places. None is one at each row.

    `is_costly` says that a centre at each row would not get the quicker, square system.
    """
    if method == "all":
        if n_centers is not None:
            raise ValueError(
                f"centers='all' takes every row, so n_centers={n_centers} has no use. Leave it "
                "out, or use centers='random'."
            )
        return None
    if method == "auto":
        is_cheap = n_rows <= (n_centers or (_CENTERS_BEYOND if is_costly else MAX_ROWS_AS_CENTERS))
        return None if is_cheap else n_centers or _CENTERS_BEYOND
    if n_centers is None:
        return min(_USUAL_CENTERS, -(-n_rows // 2))
    if n_centers > n_rows and method != "grid":
        raise ValueError(
            f"n_centers={n_centers} is more than the {n_rows} rows that have weight "
            f"(n_samples={n_rows}). Lower it, or use centers='auto', which takes it as a limit."
        )
    return n_centers


def require_room(n_centers: int, n_matrices: int) -> None:
    needed, memory = 8 * n_matrices * n_centers**2, memory_size()
    if needed > memory or n_centers > _MAX_CENTERS:
        most = min(_MAX_CENTERS, int((memory / (8 * n_matrices)) ** 0.5))
        raise ValueError(
            f"{n_centers:,} centres need {needed / 1e9:,.0f} GB of memory, and this machine can "
            f"take about {most:,}. Use centers='auto', or centers='random' or 'kmeans' with "
            f"n_centers={_CENTERS_BEYOND}; memory then does not grow with the rows."
        )


def memory_size() -> float:
    """The bytes that the machine, or the container, has."""
    sizes = [np.inf]
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for limit in _MEMORY_LIMITS:
        with suppress(ValueError, OSError):
            sizes.append(int(Path(limit).read_text("ascii")))
    return min(sizes)


def place(method: str, count: int, sample: RBFProblem, random: np.random.RandomState) -> Centers:
    rows, metric = sample.rows, sample.metric
    if method == "grid":
        return Centers(_grid(rows[sample.positions], count, metric), metric)
    if method == "kmeans":
        return _clusters(sample.part(_ROWS_PER_CLUSTER * max(count, 300), random), count, random)
    return Centers.at(rows, sample.part(count, random).positions, metric)


def _grid(rows: Points, count: int, metric: Metric) -> Floats:
    is_space = metric.input_kind is InputKind.SCALED or isinstance(metric, TransformedMetric)
    if isinstance(rows, SparseRows) or not is_space:
        what = "sparse rows" if is_space else f"metric={metric.name!r}"
        raise ValueError(f"centers='grid' makes no sense for {what}. Use centers='random'.")
    least, most = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
    varying = np.flatnonzero(least < most)
    steps = int(count ** (1 / max(1, len(varying))) + 1e-9)
    if steps < 2 and len(varying):
        raise ValueError(
            f"A grid over {len(varying)} columns needs n_centers of at least 2**{len(varying)}, "
            f"not {count}. Raise it, or use centers='kmeans'."
        )
    points = np.tile(least, (steps ** len(varying), 1))
    for place, column in enumerate(varying[::-1]):
        levels = np.linspace(least[column], most[column], steps)
        points[:, column] = levels[np.arange(len(points)) // steps**place % steps]
    return points


def _clusters(sample: RBFProblem, count: int, random: np.random.RandomState) -> Centers:
    """Each cluster's mean; or its most central row, where a mean of rows is no row."""
    metric, rows = sample.metric, sample.points()
    if metric.input_kind in (InputKind.TABLE, InputKind.DISTANCES):
        raise ValueError(
            f"centers='kmeans' needs coordinates, which metric={metric.name!r} does not have. Use "
            "centers='random'."
        )
    values: Any = rows.matrix if isinstance(rows, SparseRows) else rows.astype(np.float64)
    if isinstance(rows, SparseRows):
        chart = sparse.csr_matrix((values.data, values.indices, values.indptr), values.shape)
    elif isinstance(metric, TransformedMetric):
        chart = metric.place(rows, values[0])[0]
    else:
        chart = values - values[0]
    chart = chart / (abs(chart).max() or 1.0)  # so that no square overflows
    # OpenMP's pool does not survive a fork: a child would wait for its threads for ever.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct rows than clusters
        clusters = KMeans(count, n_init=1, max_iter=30, random_state=random)
        labels = clusters.fit(chart, sample_weight=sample.weights).labels_
    labels = np.unique(labels, return_inverse=True)[1]
    shares = sample.weights / np.bincount(labels, sample.weights)[labels]
    averaging = sparse.csr_array((shares, (labels, np.arange(len(labels)))))
    if metric.input_kind is InputKind.SCALED:
        means = averaging @ values
        return Centers(SparseRows.of(means) if sparse.issparse(means) else means, metric)
    gaps = chart - (averaging @ chart)[labels]
    squares = np.ravel((gaps.multiply(gaps) if sparse.issparse(gaps) else gaps**2).sum(axis=1))
    order = np.lexsort((squares, labels))
    central: Positions = order[np.unique(labels[order], return_index=True)[1]]
    return Centers.at(sample.rows, sample.positions[central], metric)


def relative_spacing(distances: Floats) -> Floats:
    """Each centre's mean distance to the nearest few others, over the median of those means."""
    count, spacing = min(_NEIGHBORS_FOR_SPACING, len(distances)), np.zeros(len(distances))
    for center, line in enumerate(distances):
        others = line[(line > line[center]) & (line < np.inf)]
        if len(others):
            spacing[center] = np.partition(others, min(count, len(others)) - 1)[:count].mean()
    if not spacing.any():
        return np.ones(len(spacing))
    return np.where(spacing > 0, spacing / np.median(spacing[spacing > 0]), 1.0)
