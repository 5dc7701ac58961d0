"""The queries of `KDTree` and `BallTree`."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nearkin._estimator import ModelInfo
from nearkin._jit.compile import read_only
from nearkin._jit.threads import run, thread_count
from nearkin._state.errors import NewerFileError
from nearkin._state.fields import Fields, State
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import Metric
from nearkin.models.common.stored_rows import restore_metric_state, store_metric_state
from nearkin.models.common.validation_y import check_sample_weight
from nearkin.models.trees.inputs import float_table, plain_metric, tree_metric
from nearkin.search import Searcher
from nearkin.search.collector import sort_parts
from nearkin.search.kernel_sums import KERNELS, KernelSums, log_volume
from nearkin.search.ragged import split_by_query

_HITS_PER_SORT = 1 << 16


class BinaryTree:
    """A `Searcher` behind the interface of scikit-learn's trees. Queries never change it."""

    valid_metrics: ClassVar[list[str]]

    def __init__(
        self,
        data: ArrayLike,
        leaf_size: int = 40,
        metric: Any = "minkowski",
        sample_weight: ArrayLike | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(leaf_size, Real) or not float(leaf_size) >= 1:
            raise ValueError(f"leaf_size must be greater than or equal to 1, not {leaf_size!r}.")
        self._set_arguments(data, leaf_size, metric, sample_weight, kwargs)
        self._build(self._unfitted_metric())
        if callable(self._searcher.metric.name):  # so that a faulty function fails at once
            try:
                self._searcher.metric.pairwise_into(self.data[:1], self.data[:1], np.empty((1, 1)))
            except TypeError as error:  # callers match on scikit-learn's words
                raise TypeError(
                    f"Custom distance function must accept two vectors and return a float. {error}"
                ) from error

    def _set_arguments(
        self, data: Any, leaf_size: int, metric: Any, sample_weight: Any, kwargs: dict[str, Any]
    ) -> None:
        self.data, self.leaf_size = read_only(float_table(data, "data", copy=True)), leaf_size
        self.metric, self.kwargs = plain_metric(metric, kwargs)
        weights = check_sample_weight(sample_weight, len(self.data))
        self.sample_weight = None if weights is None else read_only(weights)
        self.sum_weight = float(len(self.data) if weights is None else weights.sum())

    def _unfitted_metric(self) -> Metric:
        return tree_metric(self.metric, self.kwargs, self.valid_metrics, type(self).__name__)

    def _build(self, metric: Metric) -> None:
        self._searcher = Searcher(self.data, metric, copy=False, sample_weight=self.sample_weight)
        self._sums = KernelSums(self._searcher, self.sample_weight)

    def query(
        self,
        X: ArrayLike,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> tuple[Floats, Positions] | Positions:
        """Find the k nearest rows of each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        k : int, default=1
            How many rows to find.
        return_distance : bool, default=True
            Whether to return the distances too.
        dualtree, breadth_first : bool, default=False
            Ignored. They change only the speed of scikit-learn's search.
        sort_results : bool, default=True
            Ignored. Rows always come nearest first, and equally near ones by position.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            The distances. Only returned with ``return_distance``.
        positions : ndarray of shape (n_queries, k)
            The positions of those rows in ``data``.
        """
        if not isinstance(k, Integral) or not 1 <= int(k) <= len(self.data):
            raise ValueError(
                f"k must be less than or equal to the number of training points, "
                f"{len(self.data)}, and an integer of 1 or more. It is {k!r}."
            )
        distances, rows = self._searcher.nearest(self._queries(X), int(k))
        return (distances, rows) if return_distance else rows

    def query_radius(
        self,
        X: ArrayLike,
        r: ArrayLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> tuple[Array, Array] | Array:
        """Find or count the rows at most ``r`` from each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        r : float or array-like of shape (n_queries,)
            The radius, or one for each query.
        return_distance : bool, default=False
            Whether to return the distances too.
        count_only : bool, default=False
            Whether to return only how many rows each query has.
        sort_results : bool, default=False
            Whether rows come nearest first, which needs ``return_distance``. Otherwise they come
            in no stated order.

        Returns
        -------
        positions : ndarray of shape (n_queries,)
            For each query, an array of positions in ``data``. With ``count_only``, their number.
        distances : ndarray of shape (n_queries,)
            For each query, an array of distances. Only returned with ``return_distance``.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true.")
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        queries, radii = self._queries(X), np.atleast_1d(np.asarray(r, np.float64))
        if radii.shape not in ((1,), (len(queries),)):
            raise ValueError(
                f"r must be broadcastable to X.shape: one radius, or one for each of the "
                f"{len(queries)} queries. Its shape is {radii.shape}."
            )
        if count_only:
            return self._searcher.count_within(queries, radii)
        hits = self._searcher.unsorted_within(queries, radii, with_distances=return_distance)
        if sort_results:
            run(lambda some: sort_parts(*some), hits.batches(_HITS_PER_SORT), thread_count(None))
        rows = split_by_query(hits.rows, hits.offsets)
        return (rows, split_by_query(hits.distances, hits.offsets)) if return_distance else rows

    def kernel_density(
        self,
        X: ArrayLike,
        h: float,
        kernel: str = "gaussian",
        atol: float = 0,
        rtol: float = 1e-8,
        breadth_first: bool = True,
        return_log: bool = False,
    ) -> Floats:
        """Sum a kernel over the rows, at each query. Divide by ``sum_weight`` for a density.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        h : float
            The bandwidth.
        kernel : str, default="gaussian"
            One of the kernels of `KernelDensity`. Each row's kernel integrates to its weight.
        atol : float, default=0
            The absolute tolerance. The result is within ``atol + rtol * exact`` of the exact sum.
        rtol : float, default=1e-8
            The relative tolerance.
        breadth_first : bool, default=True
            Ignored. It changes only the speed of scikit-learn's search.
        return_log : bool, default=False
            Whether to return logarithms, which do not underflow far from the rows.

        Returns
        -------
        sums : ndarray of shape (n_queries,)
            The sums, or their logarithms.
        """
        logs = self._log_density(self._queries(X), h, kernel, atol, rtol, 0.0)
        return logs if return_log else np.exp(logs)

    def _log_density(
        self, queries: Floats, h: Any, kernel: str, atol: Any, rtol: Any, log_divisor: float
    ) -> Floats:
        """The logarithms of the sums over a divisor. `atol` is in the units of that quotient."""
        if kernel not in KERNELS:
            raise ValueError(f"kernel = {kernel!r} not recognized. Choose one of: {KERNELS}.")
        if not 0 < (h := float(h)) < math.inf:
            raise ValueError(f"The bandwidth h must be a finite number above 0, not {h}.")
        if not (0 <= atol < math.inf and 0 <= rtol < math.inf):
            raise ValueError(f"atol and rtol must be finite and 0 or more, not {atol} and {rtol}.")
        kind = KERNELS.index(kernel)
        log_divisor += log_volume(kind, h, self.data.shape[1])
        log_atol = math.log(atol) + log_divisor if atol else -math.inf
        self._searcher.check_queries(queries)
        return self._sums.log_sums(queries, kind, h, log_atol, float(rtol)) - log_divisor

    def two_point_correlation(
        self, X: ArrayLike, r: ArrayLike, dualtree: bool = False
    ) -> Positions:
        """Count the pairs of a query and a row that are at most each radius apart.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        r : float or array-like of shape (n_radii,)
            The radii, in any order.
        dualtree : bool, default=False
            Ignored. It changes only the speed of scikit-learn's search.

        Returns
        -------
        counts : ndarray of shape (n_radii,)
            The number of pairs for each radius, in the order of ``r``. Weights play no part.
        """
        radii = np.atleast_1d(np.asarray(r, np.float64))
        if radii.ndim != 1:
            raise ValueError(f"r must be a 1-dimensional array, not one of shape {radii.shape}.")
        return self._searcher.count_pairs(self._queries(X), radii)

    def _queries(self, X: ArrayLike) -> Floats:
        queries = float_table(X, "X")
        if queries.shape[1] != self.data.shape[1]:
            raise ValueError(
                f"query data dimension must match training data dimension: X has "
                f"{queries.shape[1]} features, and the tree {self.data.shape[1]}."
            )
        return queries

    def __repr__(self) -> str:
        n_rows, n_columns = self.data.shape
        return (
            f"<{type(self).__name__}(metric={self.metric!r}) over {n_rows:,} x {n_columns} values>"
        )

    def __getstate__(self) -> State:
        arguments = self.data, self.leaf_size, self.metric, self.sample_weight, self.kwargs
        return {"arguments": arguments, "state": self._get_state()}

    def __setstate__(self, pickled: State) -> None:
        self._set_arguments(*pickled["arguments"])
        self._build(restore_metric_state(self._unfitted_metric(), Fields(pickled["state"])))

    @classmethod
    def _check_stored_arguments(cls, arguments: dict[str, Any]) -> None:
        if isinstance(metric := arguments.get("metric"), str) and metric not in cls.valid_metrics:
            raise NewerFileError(f"the distance {metric!r}")

    def _get_state(self) -> State:
        """The rows are among the arguments, so only the distance's statistics are left."""
        return store_metric_state(self._searcher.metric)

    def _set_state(self, state: Fields) -> None:
        if state.has("learned"):
            self._build(restore_metric_state(self._unfitted_metric(), state))

    def _describe(self) -> ModelInfo:
        return ModelInfo(None, len(self.data), holds_rows=True)
