"""Neighbour graphs as steps of a pipeline, for estimators that take ``metric="precomputed"``."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions

from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin.models.neighbors.base import NeighborsBase
from nearkin.models.neighbors.kneighbors_base import KNeighborsBase
from nearkin.models.neighbors.queries import KNeighborsMixin, RadiusNeighborsMixin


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
