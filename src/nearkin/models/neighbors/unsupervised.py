"""Neighbour search as an estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval

from nearkin._snapshot import atomic_fit, atomic_update
from nearkin.models.neighbors.kneighbors_base import KNeighborsBase
from nearkin.models.neighbors.queries import KNeighborsMixin, RadiusNeighborsMixin


class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin, KNeighborsBase):
    """Exact search for the nearest rows, or for all rows within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows `kneighbors` finds unless told otherwise.
    radius : float, default=1.0
        How far `radius_neighbors` looks unless told otherwise.
    algorithm : {"auto", "kd_tree", "ball_tree", "scan", "brute", "hnsw"}, default="auto"
        The index. All but "hnsw" give the same answers. "auto" picks an exact one from the data
        and the distance, and so does "ball_tree". "brute" reads every row, behind the scan's
        screen if the table is large. "kd_tree" and "scan" refuse a distance that they cannot
        search exactly. "hnsw" is approximate, and needs the extra of that name.
    leaf_size : int, default=30
        Accepted for scikit-learn's sake; the tree sizes its own leaves.
    metric : str or callable, default="minkowski"
        The distance: any of scikit-learn's names, or "lp", "kl", "js", "jensenshannon", "gower"
        or "geodesic". With "precomputed", X holds distances to the training rows. A function
        takes two rows, and runs in parallel if it is compiled with ``numba.njit``; under it, or
        a `DistanceMetric`, every pair is measured. Columns are never scaled: see `TableEncoder`.
    p : float, default=2
        The power of "minkowski" and "lp".
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    n_jobs : int, default=None
        The number of threads. None uses all cores that are free.
    copy : bool, default=True
        With False the model may keep using the caller's array, which must then stay unchanged.
        A memory-mapped array then stays on disk.
    recall : float, default=0.95
        The share of the true `n_neighbors` nearest rows that "hnsw" is to find.

    Attributes
    ----------
    algorithm_ : {"kd_tree", "scan", "brute", "inverted", "geodesic", "hnsw"}
        The index in use. "inverted" lists the sparse rows by column, and "geodesic" walks the
        graph of that distance.
    recall_ : float
        The recall that `fit` measured for "hnsw", on rows that were held back; otherwise 1.
    effective_metric_ : str or callable
        The distance in use, by its main name: "l2", and "minkowski" with p=2, are "euclidean".
    effective_metric_params_ : dict
        Its parameters.
    n_samples_fit_, n_features_in_ : int
        The shape of the training rows.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after fitting on a data frame.

    Examples
    --------
    >>> from nearkin import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [6, 8]])
    >>> search.kneighbors([[6, 8]])
    (array([[0., 5.]]), array([[2, 1]]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KNeighborsBase._parameter_constraints,
        **KNeighborsBase._own_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "radius": [Interval(Real, 0, None, closed="both"), None],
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
        """Index the rows `X`, dense or sparse, of shape (n_samples, n_features). `y` is ignored.

        `X` may also be a fitted estimator, or scikit-learn's `KDTree` or `BallTree`, with the same
        distance. Its rows are then indexed anew.
        """
        self._index(self._check_rows(X))
        return self

    @atomic_update
    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Add the rows `X` after the others. Answers are those of one `fit` on all of them."""
        self._check_can_grow()
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._add_rows(self._check_new_rows(X))
        return self
