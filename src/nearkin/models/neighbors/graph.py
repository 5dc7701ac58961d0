"""Neighbour graphs: as functions of one table, and as transformers for a pipeline.

The transformers feed estimators that take ``metric="precomputed"``.
"""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._snapshot import atomic_fit, on_snapshot, snapshot
from nearkin.models.common.validation_x import are_equal
from nearkin.models.neighbors.base import HNSW_CONSTRAINTS, RADIUS_CONSTRAINT, NeighborsBase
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
    """Return the sparse graph that joins each row to its k nearest rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted estimator
        The rows. An estimator must have the same ``metric``, ``p`` and ``metric_params``.
    n_neighbors : int
        The number of edges from each row.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether an edge holds 1 or its distance.
    metric : str or callable, default="minkowski"
        The distance: any of scikit-learn's names, or "lp", "kl", "js", "jensenshannon", "gower" or
        "geodesic". With "precomputed", X holds distances to the training rows. A function takes
        two rows, and runs in parallel if it is compiled with ``numba.njit``. With a function or a
        ``DistanceMetric``, every pair is measured. Columns are never scaled: see ``TableEncoder``.
    p : float, default=2
        The power of the "minkowski" and "lp" distances.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    include_self : bool or "auto", default=False
        Whether a row is one of its own neighbours. "auto" is True for "connectivity".
    n_jobs : int, default=None
        The number of threads. None uses all cores, within limits set by joblib or
        ``OMP_NUM_THREADS``.

    Returns
    -------
    graph : sparse CSR matrix of shape (n_samples, n_samples)
        Row i holds the edges from row i of ``X`` to its neighbours.

    Examples
    --------
    >>> from nearkin import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [3]], 1, mode="distance").toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """
    includes_self = _includes_self(include_self, mode)
    distance = {"metric": metric, "p": p, "metric_params": metric_params}
    model = _fitted_estimator(X, KNeighborsMixin, distance, n_neighbors=n_neighbors, n_jobs=n_jobs)
    if not includes_self:
        return model.kneighbors_graph(None, n_neighbors, mode)
    queries = model._searcher.take(slice(None))
    k = model._check_k(n_neighbors, queries)
    distances, rows = model._searcher.nearest(queries, k, n_jobs=model.n_jobs)
    # A row with k earlier duplicates is not among its own k nearest, so put it there.
    own = np.arange(len(rows))
    lacks_self = (distances[:, -1] == 0) & (rows[:, -1] < own)
    rows[lacks_self, -1] = own[lacks_self]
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
    """Return the sparse graph that joins each row to all rows within a radius.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted estimator
        The rows. An estimator must have the same ``metric``, ``p`` and ``metric_params``.
    radius : float
        The length of the longest edge.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether an edge holds 1 or its distance.
    metric : str or callable, default="minkowski"
        The distance: any of scikit-learn's names, or "lp", "kl", "js", "jensenshannon", "gower" or
        "geodesic". With "precomputed", X holds distances to the training rows. A function takes
        two rows, and runs in parallel if it is compiled with ``numba.njit``. With a function or a
        ``DistanceMetric``, every pair is measured. Columns are never scaled: see ``TableEncoder``.
    p : float, default=2
        The power of the "minkowski" and "lp" distances.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    include_self : bool or "auto", default=False
        Whether a row is one of its own neighbours. "auto" is True for "connectivity".
    n_jobs : int, default=None
        The number of threads. None uses all cores, within limits set by joblib or
        ``OMP_NUM_THREADS``.

    Returns
    -------
    graph : sparse CSR matrix of shape (n_samples, n_samples)
        Row i holds the edges from row i of ``X`` to its neighbours.

    Examples
    --------
    >>> from nearkin import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [1], [3]], 1.5).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 0., 0.]])
    """
    includes_self = _includes_self(include_self, mode)
    distance = {"metric": metric, "p": p, "metric_params": metric_params}
    model = _fitted_estimator(X, RadiusNeighborsMixin, distance, radius=radius, n_jobs=n_jobs)
    queries = model._searcher.take(slice(None)) if includes_self else None
    return model._graph(*model._within(queries, radius), mode)


def _includes_self(include_self: Any, mode: str) -> bool:
    check_mode(mode)
    if isinstance(include_self, bool | np.bool_):
        return bool(include_self)
    if include_self != "auto":
        raise ValueError(f"include_self must be True, False or 'auto', not {include_self!r}.")
    return mode == "connectivity"


def _fitted_estimator(X: Any, mixin: type, distance: dict[str, Any], **arguments: Any) -> Any:
    """Return `X` if it is an estimator with this search `mixin`, or else one fitted on `X`."""
    if not (isinstance(X, NeighborsBase) and isinstance(X, mixin)):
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
    """The `fit` that both transformers share. There is an output column for each training row."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        "mode": [StrOptions({"distance", "connectivity"})],
    }

    @atomic_fit
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Index the training rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. A fitted estimator, or scikit-learn's ``KDTree`` or ``BallTree``,
            with the same distance is accepted too, and its rows are indexed again.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._build_index(self._check_rows(X))
        self._n_features_out = self.n_samples_fit_
        return self


class KNeighborsTransformer(KNeighborsMixin, _GraphTransformer):
    """Transformer from rows to a sparse graph of their k nearest training rows.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds its distance or 1.
    n_neighbors : int, default=5
        The number of edges from each row. With ``mode="distance"`` there is one more, since a
        training row finds itself too.
    algorithm : {"auto", "kd_tree", "ball_tree", "scan", "brute", "hnsw"}, default="auto"
        The index. All but "hnsw" are exact and give the same answers. "auto" picks an exact one
        from the data and the distance, and so does "ball_tree". "brute" visits every row, through
        the scan's quantized filter if the table is large. "kd_tree" and "scan" reject a distance
        that they cannot search exactly. "hnsw" is approximate, and needs ``nearkin[hnsw]``.
    leaf_size : int, default=30
        Ignored, and accepted for compatibility with scikit-learn. The tree sizes its own leaves.
    metric : str or callable, default="minkowski"
        The distance: any of scikit-learn's names, or "lp", "kl", "js", "jensenshannon", "gower" or
        "geodesic". With "precomputed", X holds distances to the training rows. A function takes
        two rows, and runs in parallel if it is compiled with ``numba.njit``. With a function or a
        ``DistanceMetric``, every pair is measured. Columns are never scaled: see ``TableEncoder``.
    p : float, default=2
        The power of the "minkowski" and "lp" distances.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    n_jobs : int, default=None
        The number of threads. None uses all cores, within limits set by joblib or
        ``OMP_NUM_THREADS``.
    copy : bool, default=True
        Whether to copy the training rows. With False the model may keep using the caller's array,
        which must then stay unchanged, and a memory-mapped array stays on disk.
    recall : float, default=0.95
        The share of the true ``n_neighbors`` nearest rows that "hnsw" should find.

    Attributes
    ----------
    algorithm_ : {"kd_tree", "scan", "brute", "inverted", "geodesic", "hnsw"}
        The index in use. "inverted" is an inverted index of sparse rows, and "geodesic" searches
        the graph of that distance.
    recall_ : float
        The recall that ``fit`` measured for "hnsw" on held-out rows, and 1 for an exact index.
    effective_metric_ : str or callable
        The distance in use, by its main name: "l2", and "minkowski" with p=2, are "euclidean".
    effective_metric_params_ : dict
        The parameters of that distance.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Only set after fitting on a data frame whose names are all strings.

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
        **HNSW_CONSTRAINTS,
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
        """Return the graph that joins each query to its neighbours among the training rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        graph : sparse CSR matrix of shape (n_queries, n_samples_fit)
            Row i holds the edges from query i to its neighbours, ordered by distance.
        """
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(RadiusNeighborsMixin, _GraphTransformer):
    """Transformer from rows to a sparse graph of the training rows within a radius.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds its distance or 1.
    radius : float, default=1.0
        The length of the longest edge.
    algorithm : {"auto", "kd_tree", "ball_tree", "scan", "brute"}, default="auto"
        The index. All are exact and give the same answers. "auto" picks one from the data and the
        distance, and so does "ball_tree". "brute" visits every row, through the scan's quantized
        filter if the table is large. "kd_tree" and "scan" reject a distance that they cannot
        search exactly.
    leaf_size : int, default=30
        Ignored, and accepted for compatibility with scikit-learn. The tree sizes its own leaves.
    metric : str or callable, default="minkowski"
        The distance: any of scikit-learn's names, or "lp", "kl", "js", "jensenshannon", "gower" or
        "geodesic". With "precomputed", X holds distances to the training rows. A function takes
        two rows, and runs in parallel if it is compiled with ``numba.njit``. With a function or a
        ``DistanceMetric``, every pair is measured. Columns are never scaled: see ``TableEncoder``.
    p : float, default=2
        The power of the "minkowski" and "lp" distances.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    n_jobs : int, default=None
        The number of threads. None uses all cores, within limits set by joblib or
        ``OMP_NUM_THREADS``.
    copy : bool, default=True
        Whether to copy the training rows. With False the model may keep using the caller's array,
        which must then stay unchanged, and a memory-mapped array stays on disk.

    Attributes
    ----------
    algorithm_ : {"kd_tree", "scan", "brute", "inverted", "geodesic"}
        The index in use. "inverted" is an inverted index of sparse rows, and "geodesic" searches
        the graph of that distance.
    effective_metric_ : str or callable
        The distance in use, by its main name: "l2", and "minkowski" with p=2, are "euclidean".
    effective_metric_params_ : dict
        The parameters of that distance.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Only set after fitting on a data frame whose names are all strings.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsTransformer
    >>> graph = RadiusNeighborsTransformer(radius=1.5, mode="connectivity")
    >>> graph.fit([[0], [1], [3]]).transform([[2]]).toarray()
    array([[0., 1., 1.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_GraphTransformer._parameter_constraints,
        "radius": [RADIUS_CONSTRAINT],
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
        """Return the graph that joins each query to its neighbours among the training rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        graph : sparse CSR matrix of shape (n_queries, n_samples_fit)
            Row i holds the edges from query i to its neighbours, ordered by distance.
        """
        return self.radius_neighbors_graph(X, mode=self.mode)
