"""The neighbour graph of one table, in one call."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._snapshot import atomic_fit, on_snapshot, snapshot
from nearkin.models.neighbors.base import NeighborsBase
from nearkin.models.neighbors.from_estimator import are_equal
from nearkin.models.neighbors.kneighbors_base import KNeighborsBase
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


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        "mode": [StrOptions({"distance", "connectivity"})],
    }

    @atomic_fit
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Index the rows `X`, of shape (n_samples, n_features). `y` is ignored."""
        self._index(self._check_rows(X))
        self._n_features_out = self.n_samples_fit_
        return self


class KNeighborsTransformer(KNeighborsMixin, _GraphTransformer, KNeighborsBase):
    """Turns rows into a sparse graph of their k nearest training rows.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds its distance or 1.
    n_neighbors : int, default=5
        The edges of each row. "distance" adds one, since a training row finds itself too.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, copy, recall
        As in `NearestNeighbors`.

    Attributes
    ----------
    algorithm_, recall_, effective_metric_, effective_metric_params_, n_samples_fit_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [3]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_GraphTransformer._parameter_constraints,
        **KNeighborsBase._own_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
    }

    n_neighbors: int

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
        recall: float = 0.95,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.copy = copy
        self.recall = recall

    @on_snapshot
    def transform(self, X: ArrayLike) -> Any:
        """A CSR matrix of shape (n_queries, n_samples_fit), each line ordered by distance."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(RadiusNeighborsMixin, _GraphTransformer):
    """Turns rows into a sparse graph of the training rows within a radius.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds its distance or 1.
    radius : float, default=1.0
        The longest edge.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, copy
        As in `NearestNeighbors`.

    Attributes
    ----------
    algorithm_, effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsTransformer
    >>> graph = RadiusNeighborsTransformer(radius=1.5, mode="connectivity")
    >>> graph.fit([[0], [1], [3]]).transform([[2]]).toarray()
    array([[0., 1., 1.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_GraphTransformer._parameter_constraints,
        "radius": [Interval(Real, 0, None, closed="both")],
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        self.mode = mode
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.copy = copy

    @on_snapshot
    def transform(self, X: ArrayLike) -> Any:
        """A CSR matrix of shape (n_queries, n_samples_fit), each line ordered by distance."""
        return self.radius_neighbors_graph(X, mode=self.mode)
