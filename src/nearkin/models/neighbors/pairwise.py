"""The distances between all pairs of rows."""

from typing import Any

from sklearn.base import BaseEstimator

from nearkin._typing import Floats
from nearkin.metrics import InputKind, make_metric
from nearkin.metrics.geodesic import GeodesicMetric
from nearkin.metrics.points import SparseRows
from nearkin.models.common.validation_x import read_queries, read_rows
from nearkin.search import Searcher


def pairwise_distances(
    X: Any, Y: Any = None, metric: Any = "euclidean", *, n_jobs: int | None = None, **params: Any
) -> Floats:
    """The distance from each row of `X` to each row of `Y`, as the estimators measure it.

    `X` holds the queries and `Y` the training rows: whatever a distance fits (variances, ranges, a
    graph) is fitted on `Y`, and "kl" runs from `X` to `Y`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_queries, n_features)
    Y : array-like or sparse matrix of shape (n_rows, n_features), default=None
        None takes `X`.
    metric : str or callable, default="euclidean"
        The name of a distance, or a function of two rows.
    n_jobs : int, default=None
        The number of threads. None uses all cores that are free.
    **params
        The distance's parameters, such as ``p``, ``w`` or ``VI``.

    Returns
    -------
    distances : ndarray of shape (n_queries, n_rows)

    Examples
    --------
    >>> from nearkin import pairwise_distances
    >>> pairwise_distances([[0, 0]], [[3, 4], [0, 9]], metric="lp", p=0)
    array([[2., 1.]])
    """
    distance, columns = make_metric(metric, 2, params), ColumnRecorder(params)
    rows, distance = read_rows(columns, X if Y is None else Y, distance)
    if distance.input_kind is InputKind.DISTANCES and Y is not None:
        raise ValueError("With metric='precomputed', X holds the distances; leave Y out.")
    queries = rows if Y is None else read_queries(columns, X, distance)
    gains_from_index = isinstance(distance, GeodesicMetric) or isinstance(rows, SparseRows)
    algorithm = "auto" if gains_from_index else "brute"
    return Searcher(rows, distance, algorithm, n_jobs, copy=False).distances(queries, n_jobs)


class ColumnRecorder(BaseEstimator):
    """Remembers the columns of Y. scikit-learn's messages about X use this name."""

    def __init__(self, metric_params: dict[str, Any] | None = None) -> None:
        self.metric_params = metric_params
