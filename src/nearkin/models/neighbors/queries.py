"""The public search methods, `kneighbors` and `radius_neighbors`, as mixins for `NeighborsBase`."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config

from nearkin._snapshot import on_snapshot
from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind
from nearkin.metrics.points import Points, SparseRows
from nearkin.models.neighbors.row_mask import check_enough_allowed, check_where
from nearkin.models.neighbors.voting.neighborhoods import query_batches
from nearkin.search import Ragged, Searcher
from nearkin.search.filters.row_filter import ALL_ROWS, RowFilter
from nearkin.search.ragged import join, split_by_query


class _SearchMixin:
    """What both mixins need from `NeighborsBase`, and their way to build a sparse graph."""

    _searcher: Searcher
    _check_queries: Callable[[ArrayLike | None], Points | None]
    _n_queries: Callable[[Points | None], int]
    n_jobs: int | None

    def _row_filter(self, where: ArrayLike, queries: Points | None) -> RowFilter:
        mask = check_where(where, self._searcher.n_rows)
        if mask.all():
            return ALL_ROWS
        return RowFilter.of_conditions(len(mask), self._n_queries(queries), mask)

    def _graph(self, offsets: Positions, distances: Floats, rows: Positions, mode: str) -> Any:
        values = distances if mode == "distance" else np.ones(len(rows))
        wants_array = get_config().get("sparse_interface") == "sparray"
        build = sparse.csr_array if wants_array else sparse.csr_matrix
        return build((values, rows, offsets), shape=(len(offsets) - 1, self._searcher.n_rows))


def check_mode(mode: str) -> None:
    """Validate the `mode` argument of a neighbour graph."""
    if mode not in ("connectivity", "distance"):
        # scikit-learn's wording, which callers match on.
        raise ValueError(
            'Unsupported mode, must be one of "connectivity", or "distance" '
            f'but got "{mode}" instead.'
        )


class KNeighborsMixin(_SearchMixin):
    """Adds the search for the k nearest rows to an estimator."""

    n_neighbors: int | str

    @on_snapshot
    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | str | None = None,
        return_distance: bool = True,
        *,
        where: ArrayLike | None = None,
    ) -> Any:
        """Find each query's nearest training rows, ordered by distance and then by position.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None takes the training rows, each left out of its own neighbours.
        n_neighbors : int or "all", default=None
            How many neighbours to find. None takes the estimator's ``n_neighbors``.
        return_distance : bool, default=True
            Whether to return the distances too.
        where : array-like of bool of shape (n_samples_fit,), default=None
            A mask of the training rows that may be returned. None allows all of them.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The distances of the neighbours. Only returned with ``return_distance=True``.
        indices : ndarray of shape (n_queries, n_neighbors)
            Their positions among the training rows.

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> search = NearestNeighbors().fit([[0], [1], [3]])
        >>> search.kneighbors([[4]], n_neighbors=2)
        (array([[1., 3.]]), array([[2, 1]]))
        >>> search.kneighbors([[4]], n_neighbors=2, where=[True, False, True])
        (array([[1., 4.]]), array([[2, 0]]))
        """
        queries = self._check_queries(X)
        row_filter = ALL_ROWS if where is None else self._row_filter(where, queries)
        searcher, k = self._searcher, self._check_k(n_neighbors, queries, row_filter)
        if queries is not None:
            distances, rows = searcher.nearest(queries, k, None, self.n_jobs, row_filter)
        elif row_filter is ALL_ROWS and searcher.can_self_join(k + 1):
            own = np.arange(searcher.n_rows)
            distances, rows = searcher.nearest(searcher.take(slice(None)), k, own, self.n_jobs)
        else:
            shape = (searcher.n_rows, k)
            distances, rows = np.empty(shape), np.empty(shape, np.int64)
            for positions, values in query_batches(searcher, None, 1 + k // 4):
                distances[positions], rows[positions] = searcher.nearest(
                    values, k, positions, self.n_jobs, row_filter.for_queries(positions)
                )
        return (distances, rows) if return_distance else rows

    @on_snapshot
    def kneighbors_graph(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | str | None = None,
        mode: str = "connectivity",
    ) -> Any:
        """Return the sparse graph that joins each query to its nearest training rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None takes the training rows, each left out of its own neighbours.
        n_neighbors : int or "all", default=None
            How many neighbours to find. None takes the estimator's ``n_neighbors``.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or its distance.

        Returns
        -------
        graph : sparse CSR matrix of shape (n_queries, n_samples_fit)
            Row i holds the edges from query i to its neighbours, ordered by distance.

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> search = NearestNeighbors().fit([[0], [1], [3]])
        >>> search.kneighbors_graph([[4]], n_neighbors=2).toarray()
        array([[0., 1., 1.]])
        """
        check_mode(mode)
        distances, rows = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, rows.size + 1, rows.shape[1])
        return self._graph(offsets, distances.ravel(), rows.ravel(), mode)

    def _check_k(
        self, n_neighbors: Any, queries: Points | None, row_filter: RowFilter = ALL_ROWS
    ) -> int:
        """Return the number of neighbours to find, after checking that there are enough rows."""
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        n_rows = self._searcher.n_rows
        n_allowed = n_rows if row_filter is ALL_ROWS else len(row_filter.rows_by_key)
        available = n_allowed - (queries is None)
        if wants_all := isinstance(k, str) and k == "all":
            k = max(1, available)
        if not isinstance(k, (int, Integral)):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value.")
        k = int(k)
        if k < 1:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}.")
        if n_allowed < n_rows:
            check_enough_allowed(k, n_allowed, leave_one_out=queries is None)
        elif k > available:
            # scikit-learn's wording, which callers match on, and then the remedy.
            raise ValueError(
                f"Expected n_neighbors {'<' if queries is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n_rows}, "
                f"n_samples = {self._n_queries(queries)}. "
                "Lower n_neighbors, or fit on more rows."
            )
        if self._searcher.metric.input_kind is InputKind.DISTANCES and not wants_all:
            given = self._searcher.take(slice(None)) if queries is None else queries
            _check_enough_stored(given, k, row_filter, leave_one_out=queries is None)
        return k


def _check_enough_stored(
    distances: Points, k: int, row_filter: RowFilter, leave_one_out: bool
) -> None:
    """Check that a sparse matrix of precomputed distances stores k neighbours for each query."""
    if not isinstance(distances, SparseRows):
        return
    offsets, columns = distances.matrix.indptr, distances.matrix.indices
    counts = np.diff(offsets)
    if leave_one_out or row_filter.is_active:
        query_ids = np.repeat(np.arange(len(counts)), counts)
        is_skipped = (columns == query_ids) & leave_one_out
        if row_filter.is_active:
            is_skipped |= ~row_filter.allowed(query_ids, columns)
        counts = counts - np.bincount(query_ids[is_skipped], minlength=len(counts))
    if counts.min() < k and row_filter.is_active:
        raise ValueError(
            f"n_neighbors = {k}, but row {counts.argmin()} of the precomputed graph stores only "
            f"{counts.min()} of the neighbours that where allows. Lower n_neighbors, allow more "
            "rows, or compute the graph with more neighbours."
        )
    if counts.min() < k:
        raise ValueError(
            f"{k + leave_one_out} neighbors per samples are required, but some samples have only "
            f"{counts.min() + leave_one_out} neighbors in precomputed graph matrix"
            f"{', each counting itself' * leave_one_out} (the first is row {counts.argmin()}). "
            "Lower n_neighbors, or compute the graph with more neighbours."
        )


class RadiusNeighborsMixin(_SearchMixin):
    """Adds the search for all rows within a radius to an estimator."""

    radius: float

    @on_snapshot
    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        where: ArrayLike | None = None,
    ) -> Any:
        """Find the training rows within a radius of each query, the boundary included.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None takes the training rows, each left out of its own neighbours.
        radius : float or array-like of shape (n_queries,), default=None
            The largest distance of a neighbour. None takes the estimator's ``radius``.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Accepted for compatibility with scikit-learn. Neighbours are always sorted by
            distance, and then by position.
        where : array-like of bool of shape (n_samples_fit,), default=None
            A mask of the training rows that may be returned. None allows all of them.

        Returns
        -------
        distances : ndarray of shape (n_queries,) that holds arrays
            The distances of the neighbours. Only returned with ``return_distance=True``.
        indices : ndarray of shape (n_queries,) that holds arrays
            Their positions among the training rows.

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> search = NearestNeighbors().fit([[0], [1], [3]])
        >>> distances, indices = search.radius_neighbors([[4]], radius=3)
        >>> distances[0], indices[0]
        (array([1., 3.]), array([2, 1]))
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        offsets, distances, rows = self._within(self._check_queries(X), radius, where)
        if return_distance:
            return split_by_query(distances, offsets), split_by_query(rows, offsets)
        return split_by_query(rows, offsets)

    @on_snapshot
    def radius_neighbors_graph(
        self,
        X: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return the sparse graph that joins each query to the training rows within a radius.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None takes the training rows, each left out of its own neighbours.
        radius : float or array-like of shape (n_queries,), default=None
            The largest distance of a neighbour. None takes the estimator's ``radius``.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or its distance.
        sort_results : bool, default=False
            Accepted for compatibility with scikit-learn. Neighbours are always sorted by
            distance, and then by position.

        Returns
        -------
        graph : sparse CSR matrix of shape (n_queries, n_samples_fit)
            Row i holds the edges from query i to its neighbours, ordered by distance.

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> search = NearestNeighbors().fit([[0], [1], [3]])
        >>> search.radius_neighbors_graph([[4]], radius=3, mode="distance").toarray()
        array([[0., 3., 1.]])
        """
        check_mode(mode)
        return self._graph(*self._within(self._check_queries(X), radius), mode)

    def _within(
        self, queries: Points | None, radius: ArrayLike | None, where: ArrayLike | None = None
    ) -> Ragged:
        searcher = self._searcher
        radii = _check_radii(self.radius if radius is None else radius, self._n_queries(queries))
        row_filter = ALL_ROWS if where is None else self._row_filter(where, queries)
        if queries is not None:
            return searcher.within(queries, radii, None, self.n_jobs, row_filter)
        parts = [
            searcher.within(
                values, radii[positions], positions, self.n_jobs, row_filter.for_queries(positions)
            )
            for positions, values in query_batches(searcher, None, 8)
        ]
        return join(parts)


def _check_radii(radius: ArrayLike, count: int) -> Floats:
    radii = np.asarray(radius, dtype=np.float64)
    if radii.shape not in ((), (count,)):
        raise ValueError(
            f"radius has shape {radii.shape}. Give one number, or one for each of {count} queries."
        )
    if not (radii >= 0).all():
        raise ValueError(f"radius must be 0 or more, not {radii.min()}.")
    return np.full(count, radii)
