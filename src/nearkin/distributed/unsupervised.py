"""Neighbour search over shards, as an estimator and as the base of the predictors."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from distributed import Client
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

import nearkin
from nearkin._estimator import Estimator
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array
from nearkin.distributed.cluster import current_client, submit
from nearkin.distributed.data.alignment import compute_together
from nearkin.distributed.data.block_reader import BlockReader, check_metric, make_reader
from nearkin.distributed.data.blocks import Blocks, check_table
from nearkin.distributed.data.targets import ShardedTargets
from nearkin.distributed.search.index import SearchPlan, ShardedIndex
from nearkin.distributed.search.queries import AddTasks, BatchResult, run_queries
from nearkin.distributed.search.shards import NeighborLists
from nearkin.metrics import Metric, make_metric
from nearkin.models.neighbors.algorithm_names import resolve_algorithm
from nearkin.models.neighbors.base import NeighborsBase
from nearkin.models.neighbors.row_mask import check_enough_allowed, check_where


def training_blocks(X: Any, **per_row: Any) -> list[Any]:
    """Return the blocks of `X`, and then each of `per_row`: as blocks too, if it is lazy."""
    check_table(X)
    rows, *others = compute_together(current_client(), X=X, **per_row)
    if not rows.n_rows:
        raise ValueError("X has no rows. Give at least one to fit on.")
    return [rows, *others]


def check_not_all_rows(k: Any) -> None:
    """Raise an error for ``n_neighbors="all"``, which only one machine supports."""
    if isinstance(k, str) and k == "all":
        raise ValueError(
            "n_neighbors='all' would send every row to every query. Give a number of neighbours."
        )


class ShardedNeighbors(Estimator):
    """The base of the estimators that search a `ShardedIndex`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{
            name: NeighborsBase._parameter_constraints[name]
            for name in ("algorithm", "leaf_size", "metric", "p", "metric_params", "n_jobs")
        },
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
    }
    _local_name: ClassVar[str]  # the name of its counterpart for one machine

    n_neighbors: int
    algorithm: str
    metric: Any
    p: float
    metric_params: dict[str, Any] | None

    @on_snapshot
    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        where: Any = None,
    ) -> Any:
        """Find each query's nearest training rows, ordered by distance and then by position.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_queries, n_features), default=None
            The queries. None takes the training rows, and leaves each out of its own neighbours.
        n_neighbors : int, default=None
            The number of neighbours to find. None takes the estimator's ``n_neighbors``.
        return_distance : bool, default=True
            Whether to return the distances too.
        where : array-like of bool of shape (n_samples_fit,), default=None
            A mask of the training rows that may be returned. None allows all of them.

        Returns
        -------
        distances : array of shape (n_queries, n_neighbors)
            The distances to the neighbours. It is left out if ``return_distance`` is False.
        indices : array of shape (n_queries, n_neighbors)
            The positions of the neighbours in the whole training table. Both arrays are lazy Dask
            arrays if ``X`` is a Dask collection or None.
        """
        k = self._check_k(n_neighbors, leave_one_out=X is None)
        if where is not None:
            where = check_where(where, self._index.n_rows)
            check_enough_allowed(k, int(where.sum()), leave_one_out=X is None)
        if X is not None:  # otherwise `run_queries` warns
            consequence = "the positions that kneighbors gives may not be those of your rows"
            self._index.order.warn_if_unrepeatable("The training table", consequence)
        search, add_tasks = self._search_tasks(k, X is None, where)
        metas = [np.empty((0, k)), np.empty((0, k), np.int64)]
        distances, rows = run_queries(search, X, add_tasks, metas)
        return (distances, rows) if return_distance else rows

    def _search_tasks(
        self, k: int, leave_one_out: bool, where: Array | None = None
    ) -> tuple[SearchPlan, AddTasks]:
        search = SearchPlan(self._index, k, leave_one_out, where=where)
        return search, lambda graph, batch: graph.add(_as_result, search.nearest(graph, batch))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_index")

    def _begin_fit(self) -> Metric:
        """Check the parameters, drop the earlier index, and return the distance."""
        check_not_all_rows(self.n_neighbors)
        self._validate_params()
        self.__dict__.pop("_index", None)
        return check_metric(make_metric(self.metric, self.p, self.metric_params))

    def _reader(self, rows: Blocks, metric: Metric) -> BlockReader:
        """Return a reader for tables of numbers with the columns of `rows`."""
        local = getattr(nearkin, self._local_name)()
        return submit(rows.client, make_reader, rows.futures[0], local, metric).result()

    def _build(self, rows: Blocks, reader: BlockReader, targets: ShardedTargets | None) -> None:
        """Index `rows`, with their `targets` if any, and set the fitted attributes."""
        algorithm = resolve_algorithm(self.algorithm, self.metric, reader.metric)
        index = ShardedIndex(rows, reader, algorithm, targets)
        self.algorithm_, self.n_samples_fit_ = index.algorithm, index.n_rows
        self.effective_metric_ = index.reader.metric.name
        self.effective_metric_params_ = index.reader.metric.params
        self._index = index

    @property
    def n_features_in_(self) -> int:
        """The number of columns that `fit` was given."""
        return self._index.reader.columns.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns that `fit` was given, if they are all strings."""
        return self._index.reader.columns.feature_names_in_

    def _open_client(self) -> Client:
        """Return the fitted model's client, or raise an error if it is closed."""
        check_is_fitted(self)
        self._index.check_open()
        return self._index.client

    def _check_k(self, n_neighbors: Any, leave_one_out: bool) -> int:
        """Check that the model can be queried, and return the number of neighbours to find."""
        self._open_client()
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_not_all_rows(k)
        if not isinstance(k, Integral) or int(k) < 1:
            raise ValueError(f"n_neighbors must be a whole number from 1 up, not {k!r}.")
        if int(k) > self._index.n_rows - leave_one_out:
            raise ValueError(
                f"Expected n_neighbors {'<' if leave_one_out else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self._index.n_rows}. Lower n_neighbors, or "
                "fit on more rows."
            )
        return int(k)


class NearestNeighbors(ShardedNeighbors):
    """Exact search for the nearest rows of a Dask array or data frame.

    The results are those of `nearkin.NearestNeighbors`, but the rows stay on the cluster's
    workers, where each block becomes an index called a shard. The work goes to the current Dask
    client; without one, a cluster starts on this machine. A fitted model lasts as long as its
    client, and cannot be saved or pickled.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours that `kneighbors` finds by default.
    algorithm : {"auto", "kd_tree", "ball_tree", "scan", "brute"}, default="auto"
        The index of each shard. All give the same results. "auto" and "ball_tree" pick one from the
        shard's rows and the distance.
    leaf_size : int, default=30
        Unused. It is accepted so that code written for scikit-learn runs unchanged.
    metric : str or callable, default="minkowski"
        The distance: one of scikit-learn's names, "lp", "kl", "js", "jensenshannon", or a function
        of two rows. "mahalanobis" and "seuclidean" need ``V`` in ``metric_params``. "gower",
        "geodesic" and "precomputed" are not supported.
    p : float, default=2
        The power of the distances "minkowski" and "lp".
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w`` or ``V``.
    n_jobs : int, default=None
        Unused, since the cluster sets the number of threads.

    Attributes
    ----------
    algorithm_ : str
        The index of the largest shard. Each shard picks its own.
    effective_metric_ : str or callable
        The distance in use, by its main name. For example, "minkowski" with p=2 is "euclidean".
    effective_metric_params_ : dict
        The parameters of that distance.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are all strings.

    Examples
    --------
    >>> import dask.array as da
    >>> from nearkin.distributed import NearestNeighbors
    >>> rows = da.from_array([[0, 0], [3, 4], [6, 8]], chunks=(2, 2))
    >>> NearestNeighbors(n_neighbors=2).fit(rows).kneighbors([[6, 8]])
    (array([[0., 5.]]), array([[2, 1]]))
    """

    _local_name = "NearestNeighbors"

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Any, y: object = None) -> Self:
        """Index each block of rows on the worker that holds it.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            The training rows, as numbers. The blocks of an array may be dense or sparse.
        y : object, default=None
            Ignored. It is accepted for use in pipelines.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        metric = self._begin_fit()
        (rows,) = training_blocks(X)
        self._build(rows, self._reader(rows, metric), None)
        return self


def _as_result(found: NeighborLists) -> BatchResult:
    return BatchResult([found.distances, found.rows])
