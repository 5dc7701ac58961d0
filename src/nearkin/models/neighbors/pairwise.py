"""The distances between all pairs of rows."""

from typing import Any

from sklearn.base import BaseEstimator

from nearkin._jit.threads import thread_count
from nearkin._typing import Floats
from nearkin.metrics import InputKind, make_metric
from nearkin.metrics.geodesic import GeodesicMetric
from nearkin.metrics.points import SparseRows
from nearkin.models.common.extreme_values import warn_of_extreme_values
from nearkin.models.common.validation_x import read_queries, read_rows
from nearkin.search import Searcher
from nearkin.search.all_pairs import all_distances, is_filled_by_blocks


def pairwise_distances(
    X: Any, Y: Any = None, metric: Any = "euclidean", *, n_jobs: int | None = None, **params: Any
) -> Floats:
    """Return the distance from each row of X to each row of Y, as the estimators measure it.

    ``X`` holds the queries and ``Y`` the training rows. Whatever a distance fits (variances,
    ranges, a graph) is fitted on ``Y``, and the asymmetric "kl" runs from ``X`` to ``Y``.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_queries, n_features)
        The queries.
    Y : array-like, sparse matrix or data frame of shape (n_rows, n_features), default=None
        The rows to measure against. None takes ``X``.
    metric : str or callable, default="euclidean"
        The name of a distance, or a function of two rows.
    n_jobs : int, default=None
        The number of threads. None uses all cores, within limits set by joblib or
        ``OMP_NUM_THREADS``.
    **params : dict
        The distance's parameters, such as ``p``, ``w`` or ``VI``.

    Returns
    -------
    distances : ndarray of shape (n_queries, n_rows)
        The distance from ``X[i]`` to ``Y[j]``, at position (i, j).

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
    if distance.learns_scales:
        warn_of_extreme_values(columns, rows, distance, None)
    queries = rows if Y is None else read_queries(columns, X, distance)
    if is_filled_by_blocks(distance, rows):
        return all_distances(queries, rows, distance, thread_count(n_jobs))
    gains_from_index = isinstance(distance, GeodesicMetric) or isinstance(rows, SparseRows)
    algorithm = "auto" if gains_from_index else "brute"
    return Searcher(rows, distance, algorithm, n_jobs, copy=False).distances(queries, n_jobs)


class ColumnRecorder(BaseEstimator):
    """A stand-in estimator, on which validation records the columns of the training rows.

    Its name appears in scikit-learn's messages about X.
    """

    def __init__(self, metric_params: dict[str, Any] | None = None) -> None:
        self.metric_params = metric_params
