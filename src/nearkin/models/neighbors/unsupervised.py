"""Neighbour search as an estimator."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval

from nearkin._snapshot import atomic_fit, atomic_update
from nearkin.models.common.validation_x import read_queries
from nearkin.models.neighbors.base import HNSW_CONSTRAINTS, RADIUS_CONSTRAINT, NeighborsBase
from nearkin.models.neighbors.partial_fit import check_can_add_rows
from nearkin.models.neighbors.queries import KNeighborsMixin, RadiusNeighborsMixin


class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin, NeighborsBase):
    """Search for the nearest rows, or for all rows within a radius. It is exact by default.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows ``kneighbors`` finds unless told otherwise.
    radius : float, default=1.0
        How far ``radius_neighbors`` looks unless told otherwise.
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
    >>> from nearkin import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [6, 8]])
    >>> search.kneighbors([[6, 8]])
    (array([[0., 5.]]), array([[2, 1]]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        **HNSW_CONSTRAINTS,
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "radius": [RADIUS_CONSTRAINT, None],
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
        recall: float = 0.95,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.copy = copy
        self.recall = recall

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
        return self

    @atomic_update
    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Add training rows after the earlier ones.

        The model then answers as it would after one ``fit`` on all the rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The new rows, with the columns of the earlier ones.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_can_add_rows(self)
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._extend_index(read_queries(self, X, self._metric))
        return self
