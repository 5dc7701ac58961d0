"""The neighbour graph of one table, in one call."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearkin._snapshot import snapshot
from nearkin.models.neighbors.base import NeighborsBase
from nearkin.models.neighbors.from_estimator import are_equal
from nearkin.models.neighbors.queries import KNeighborsMixin, RadiusNeighborsMixin, check_mode
from nearkin.models.neighbors.unsupervised import NearestNeighbors


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph that joins each row to its k nearest rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted estimator
        The rows. An estimator must have the same `metric`, `p` and `metric_params`.
    n_neighbors : int
        The edges of each row.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether an edge holds 1 or its distance.
    metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row is one of its own neighbours. "auto" is True for "connectivity".

    Returns
    -------
    graph : sparse CSR matrix of shape (n_samples, n_samples)

    Examples
    --------
    >>> from nearkin import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [3]], 1, mode="distance").toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """
    has_loops = _has_loops(include_self, mode)
    distance = {"metric": metric, "p": p, "metric_params": metric_params}
    model = _fitted(X, KNeighborsMixin, distance, n_neighbors=n_neighbors, n_jobs=n_jobs)
    if not has_loops:
        return model.kneighbors_graph(None, n_neighbors, mode)
    queries = model._searcher.take(slice(None))
    k = model._check_k(n_neighbors, queries)
    distances, rows = model._searcher.nearest(queries, k, n_jobs=model.n_jobs)
    # Earlier copies of a row can take all its places.
    own = np.arange(len(rows))
    is_crowded_out = (distances[:, -1] == 0) & (rows[:, -1] < own)
    rows[is_crowded_out, -1] = own[is_crowded_out]
    return model._graph(np.arange(0, rows.size + 1, k), distances.ravel(), rows.ravel(), mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph that joins each row to all rows within a radius.

    Parameters
    ----------
    radius : float
        The longest edge.
    X, mode, metric, p, metric_params, include_self, n_jobs
        As in `kneighbors_graph`.

    Returns
    -------
    graph : sparse CSR matrix of shape (n_samples, n_samples)

    Examples
    --------
    >>> from nearkin import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [1], [3]], 1.5).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 0., 0.]])
    """
    has_loops = _has_loops(include_self, mode)
    distance = {"metric": metric, "p": p, "metric_params": metric_params}
    model = _fitted(X, RadiusNeighborsMixin, distance, radius=radius, n_jobs=n_jobs)
    queries = model._searcher.take(slice(None)) if has_loops else None
    return model._graph(*model._within(queries, radius), mode)


def _has_loops(include_self: Any, mode: str) -> bool:
    check_mode(mode)
    if isinstance(include_self, bool | np.bool_):
        return bool(include_self)
    if include_self != "auto":
        raise ValueError(f"include_self must be True, False or 'auto', not {include_self!r}.")
    return mode == "connectivity"


def _fitted(X: Any, queries: type, distance: dict[str, Any], **arguments: Any) -> Any:
    """`X` if it is an estimator with these `queries`, or else one that is fitted on it."""
    if not (isinstance(X, NeighborsBase) and isinstance(X, queries)):
        return NearestNeighbors(**distance, **arguments, copy=False).fit(X)
    X = snapshot(X)
    check_is_fitted(X)
    for name, asked in distance.items():
        if not are_equal(asked, getattr(X, name)):
            raise ValueError(
                f"Got {asked} for {name}, while the estimator has {getattr(X, name)} for the same "
                "parameter. Pass the estimator's value, or the rows in place of the estimator."
            )
    return X
