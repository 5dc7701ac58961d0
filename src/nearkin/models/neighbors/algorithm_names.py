"""The mapping from scikit-learn's `algorithm` names to indexes, and the input that trees reject."""

from numbers import Integral
from typing import Any

from nearkin._exceptions import warn
from nearkin.metrics import Metric
from nearkin.metrics.points import Points, SparseRows
from nearkin.search.indexes.hnsw import HnswSpec

# Every index gives the same answers, so these names get the fastest index of their kind.
_SERVED_BY = {"ball_tree": "auto", "brute": "flat"}
_TREES = ("kd_tree", "ball_tree")


def resolve_algorithm(algorithm: str, unfitted_metric: Any, metric: Metric) -> str:
    """Return the search planner's name for `algorithm`.

    The messages open with scikit-learn's words, since callers match on those.
    """
    if metric.name == "minkowski" and not metric.has_triangle_inequality:
        if algorithm in (*_TREES, "scan"):
            raise ValueError(
                f'algorithm="{algorithm}" does not support 0 < p < 1 for the Minkowski metric. To '
                'resolve this problem either set p >= 1 or algorithm="brute".'
            )
        warn(
            "Mind that for 0 < p < 1, Minkowski metrics are not distance metrics. Continuing the "
            "execution with `algorithm='brute'`. The metric 'lp' takes no root there, and so is a "
            "true distance with the same neighbours."
        )
    if algorithm == "kd_tree" and hasattr(unfitted_metric, "pairwise"):
        return "auto"  # scikit-learn's tree takes its DistanceMetric objects; ours cannot
    return _SERVED_BY.get(algorithm, algorithm)


def hnsw_spec(n_neighbors: Any, recall: float) -> HnswSpec:
    """Return the request for an HNSW index that has this recall among `n_neighbors` rows."""
    if not isinstance(n_neighbors, Integral):
        raise ValueError(
            f"algorithm='hnsw' needs a number as n_neighbors, not {n_neighbors!r}: it measures its "
            "recall among that many."
        )
    return HnswSpec(int(n_neighbors), recall)


def check_sparse_queries(algorithm: str, has_sparse_rows: bool, queries: Points) -> None:
    """Reject sparse queries if a tree was asked for and the training rows are dense."""
    if isinstance(queries, SparseRows) and algorithm in _TREES and not has_sparse_rows:
        raise ValueError(
            f"algorithm={algorithm!r} does not take sparse queries. Use algorithm='auto'."
        )
