"""Neighbour search over shards, as an estimator and as the base of the predictors."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from distributed import Client
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

import nearkin
from nearkin._estimator import Estimator
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array
from nearkin.distributed.cluster import current_client, submit
from nearkin.distributed.data.alignment import computed_together
from nearkin.distributed.data.block_reader import Reader, check_metric, note_columns
from nearkin.distributed.data.blocks import Blocks, check_table
from nearkin.distributed.search.index import SearchPlan, ShardedIndex
from nearkin.distributed.search.queries import Plan, Reply, ask, stream
from nearkin.distributed.search.shards import Nearest
from nearkin.metrics import Metric, make_metric
from nearkin.models.neighbors.algorithm_names import resolve_algorithm
from nearkin.models.neighbors.base import NeighborsBase


def training_blocks(X: Any, **beside: Any) -> list[Any]:
    """The blocks of X, and then each value of `beside`: as blocks if it is a Dask collection."""
    check_table(X)
    rows, *others = computed_together(current_client(), X=X, **beside)
    if not rows.n_rows:
        raise ValueError("X has no rows. Give at least one to fit on.")
    return [rows, *others]


def refuse_all_rows(k: Any) -> None:
    if isinstance(k, str) and k == "all":
        raise ValueError(
            "n_neighbors='all' would send every row to every query. Give a number of neighbours."
        )


class ShardedNeighbors(Estimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{
            name: NeighborsBase._parameter_constraints[name]
            for name in ("leaf_size", "metric", "p", "metric_params", "n_jobs")
        },
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "algorithm": [StrOptions({"auto", "kd_tree", "ball_tree", "scan", "brute"})],
    }
    _local_name: ClassVar[str]  # of the estimator that it stands for

    n_neighbors: int
    algorithm: str
    metric: Any
    p: float
    metric_params: dict[str, Any] | None

    @on_snapshot
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find each query's nearest training rows, ordered by distance and then by position.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_queries, n_features), default=None
            The queries. None takes the training rows, each left out of its own neighbours.
        n_neighbors : int, default=None
            How many to find. None takes the estimator's own number.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances, rows : arrays of shape (n_queries, n_neighbors)
            Lazy Dask arrays if `X` is a Dask collection or None. Rows are positions in the whole
            training table.
        """
        k = self._check_k(n_neighbors, leave_one_out=X is None)
        if X is not None:  # otherwise `ask` warns
            consequence = "the positions that kneighbors gives may not be those of your rows"
            self._index.order.warn_if_unrepeatable("The training table", consequence)
        search, plan = self._listing(k, leave_one_out=X is None)
        distances, rows = ask(search, X, plan, [np.empty((0, k)), np.empty((0, k), np.int64)])
        return (distances, rows) if return_distance else rows

    def _among_themselves(self, k: int) -> Iterator[list[Array]]:
        """What `kneighbors` gives the training rows, a batch at a time."""
        search, plan = self._listing(k, leave_one_out=True)
        return (future.result().arrays for future in stream(search, None, plan))

    def _listing(self, k: int, leave_one_out: bool) -> tuple[SearchPlan, Plan]:
        search = self._index.search(k, leave_one_out)
        return search, lambda graph, batch: graph.add(_listed, search.nearest(graph, batch))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_index")

    def _begin_fit(self) -> Metric:
        """A fit that fails leaves no model."""
        refuse_all_rows(self.n_neighbors)
        self._validate_params()
        self.__dict__.pop("_index", None)
        return check_metric(make_metric(self.metric, self.p, self.metric_params))

    def _reader(self, rows: Blocks, metric: Metric) -> Reader:
        local = getattr(nearkin, self._local_name)()
        return submit(rows.client, note_columns, rows.futures[0], local, metric).result()

    def _build(self, rows: Blocks, reader: Reader, marks: Blocks | None) -> None:
        algorithm = resolve_algorithm(self.algorithm, self.metric, reader.metric)
        index = ShardedIndex(rows, reader, algorithm, marks)
        self.algorithm_, self.n_samples_fit_ = index.algorithm, index.n_rows
        self.effective_metric_ = index.reader.metric.name
        self.effective_metric_params_ = index.reader.metric.params
        self._index = index

    @property
    def n_features_in_(self) -> int:
        return self._index.reader.columns.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self._index.reader.columns.feature_names_in_

    def _open_client(self) -> Client:
        check_is_fitted(self)
        self._index.require_open()
        return self._index.client

    def _check_k(self, n_neighbors: Any, leave_one_out: bool) -> int:
        self._open_client()
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        refuse_all_rows(k)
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

    The work goes to the current Dask client. Without one, a cluster starts on this machine.

    Parameters
    ----------
    n_neighbors, algorithm, metric, p, metric_params
        As in `nearkin.NearestNeighbors`. "mahalanobis" and "seuclidean" must be given their ``V``.
        "gower", "geodesic" and "precomputed" are refused.
    leaf_size, n_jobs
        Unused, and accepted so that only the import changes. The cluster sets the threads.

    Attributes
    ----------
    algorithm_ : str
        The index of the largest shard. Each shard picks its own.
    effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_, feature_names_in_
        As in `nearkin.NearestNeighbors`.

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
        """Index each block of rows of `X` on the worker that holds it. `y` is ignored."""
        metric = self._begin_fit()
        (rows,) = training_blocks(X)
        self._build(rows, self._reader(rows, metric), None)
        return self


def _listed(found: Nearest) -> Reply:
    return Reply([found.distances, found.rows])
