"""The public class. A reader takes the contents once, and a writer replaces them in one step."""

import copy
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin._amounts import pluralize
from nearkin._jit.threads import thread_count
from nearkin._snapshot import atomic_update
from nearkin._state.errors import NewerFileError
from nearkin._state.fields import Fields, State
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.cosine import CosineMetric
from nearkin.metrics.hamming_bits import HammingBitsMetric
from nearkin.metrics.inner_product import InnerProductMetric
from nearkin.metrics.points import dense
from nearkin.search.filters.narrowing import nearest_allowed, within_allowed
from nearkin.search.validation import checked_points
from nearkin.serving.contents import Contents
from nearkin.serving.distances import is_known, served_metric
from nearkin.serving.ids import (
    check_new_ids,
    check_unique,
    checked_ids,
    default_ids,
    is_id,
    ordered_ids,
)
from nearkin.serving.stored import restore_contents, store_contents, with_plain_arrays
from nearkin.serving.vectors import as_table, checked_bits, checked_vectors

if TYPE_CHECKING:
    from nearkin._estimator import ModelInfo

_MAX_PLAIN_SQUARES = 1e290  # below this, no value of a query is too large for any distance


class Index:
    """Vectors under ids, with exact search while vectors are added, replaced and removed.

    Threads can share an index. A search never waits for a change, and sees the index as it was
    before that change or after it. A call that raises an error changes nothing. `save` and `load`
    take an index, and so does pickle. It is not a scikit-learn estimator.

    ``len(index)`` is the number of vectors, and ``id in index`` says whether an id is in use.

    Parameters
    ----------
    metric : str, default="euclidean"
        The name of any distance that learns nothing from the rows, such as ``"cosine"``. Also
        ``"inner_product"``, which ranks the largest products first, and ``"hamming_bits"``, the
        number of differing bits between vectors that are packed in unsigned integers.
    metric_params : dict, default=None
        The distance's settings, such as ``{"p": 3}`` for ``"minkowski"``.
    n_jobs : int, default=None
        The number of threads for adding vectors and for a batch of queries. None uses the cores
        that are available. A single query runs on the calling thread.

    Attributes
    ----------
    metric : str
        As given. It cannot be changed.
    metric_params : dict or None
        As given. It cannot be changed.
    n_jobs : int or None
        As given. It may be set at any time.

    Examples
    --------
    >>> import nearkin
    >>> index = nearkin.Index()
    >>> index.add([[0, 0], [3, 4], [6, 8]], ids=["home", "shop", "park"])
    array(['home', 'shop', 'park'], dtype=object)
    >>> index.search([0, 0], k=2)
    (array([0., 5.]), array(['home', 'shop'], dtype=object))
    >>> index.remove("home")
    >>> index.search([0, 0], among=["park", "home"])
    (array([10.]), array(['park'], dtype=object))
    >>> len(index), "home" in index
    (2, False)
    """

    def __init__(
        self,
        metric: str = "euclidean",
        *,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        distance = served_metric(metric, metric_params)
        if n_jobs is not None:
            thread_count(n_jobs)
        self._metric, self._metric_params = metric, copy.deepcopy(metric_params)
        self.n_jobs, self._contents = n_jobs, Contents(distance)
        self._is_product = isinstance(distance, InnerProductMetric)
        self._takes_bits = isinstance(distance, HammingBitsMetric)
        # Under these distances, a query of a moderate length other than 0 is always valid.
        self._checks_length_only = (
            self._is_product
            or distance.norm is not None
            or (isinstance(distance, CosineMetric) and not distance.centers_rows)
        )

    @property
    def metric(self) -> str:
        """The name of the distance."""
        return self._metric

    @property
    def metric_params(self) -> dict[str, Any] | None:
        """A copy of the distance's settings."""
        return copy.deepcopy(self._metric_params)

    @atomic_update
    def add(self, vectors: Any, ids: Any = None) -> Array:
        """Add vectors. One whose id is already in use replaces the old one, and counts as new.

        The vectors are copied. Those of float16, float32, float64, int8 and uint8 keep their type.
        Later vectors take the type of the first ones if that changes no value.

        Parameters
        ----------
        vectors : array-like of shape (n_vectors, width) or (width,)
            Dense vectors, or a single one. The first that are added fix the width.
        ids : sequence of int or str, default=None
            An id for each vector, or a single id. Integers must fit in int64. By default, ids count
            up from 0, and on from the largest integer id that the index has ever held.

        Returns
        -------
        ids : ndarray of shape (n_vectors,)
            The ids of the vectors, as int64, or as objects if any is text.

        Raises
        ------
        ValueError
            If an id is repeated, or a vector has the wrong width, is not finite, or has no distance
            to others, as a vector of zeros has no cosine.
        """
        contents, threads = self._contents, thread_count(self.n_jobs)
        vectors = checked_vectors(vectors, contents.metric, contents.template, threads)
        if ids is None:
            ids, replaced = default_ids(contents.next_id, len(vectors)), np.empty(0, np.int64)
        else:
            ids = ordered_ids(ids)[0].copy()
            check_new_ids(ids, len(vectors))
            replaced = contents.rows_of(ids)
        if len(vectors):
            self._contents = contents.with_rows(vectors, ids, replaced[replaced >= 0], threads)
        return ids

    @atomic_update
    def remove(self, ids: Any) -> None:
        """Remove vectors. Their memory is given back once enough others are removed or added.

        Parameters
        ----------
        ids : collection of int or str
            The ids to remove, or a single id.

        Raises
        ------
        KeyError
            If an id is unknown.
        ValueError
            If an id is repeated.
        """
        contents, ids = self._contents, checked_ids(ids)[0]
        rows = _known_rows(contents, ids)
        check_unique(ids)
        self._contents = contents.without(rows, thread_count(self.n_jobs))

    def get(self, ids: Any) -> Array:
        """Return a copy of vectors, with exactly the values that were added.

        Parameters
        ----------
        ids : sequence of int or str
            The ids of the vectors, or a single id.

        Returns
        -------
        vectors : ndarray of shape (n_ids, width) or (width,)
            The vectors in the order of `ids`. A single id gives a single vector.

        Raises
        ------
        KeyError
            If an id is unknown.
        """
        contents, (ids, is_single) = self._contents, ordered_ids(ids)
        vectors = contents.take(_known_rows(contents, ids))
        return vectors[0] if is_single else vectors

    def search(self, queries: Any, k: int = 10, *, among: Any = None) -> tuple[Floats, Array]:
        """Find the k nearest vectors to each query. Equally near ones come in the order of adding.

        Parameters
        ----------
        queries : array-like of shape (n_queries, width) or (width,)
            The queries. A single vector gives 1-D answers.
        k : int, default=10
            The number of neighbours. If fewer vectors may be returned, there are fewer columns.
        among : collection of int or str, default=None
            The ids that may be returned, by default all. Unknown ones are ignored.

        Returns
        -------
        distances : ndarray of shape (n_queries, k) or (k,)
            The distances, nearest first. For ``"inner_product"``, the products, largest first.
        ids : ndarray of shape (n_queries, k) or (k,)
            The ids of those vectors, as int64, or as objects once the index has held a text id.
        """
        contents = self._contents
        if type(k) is not int or k < 1:
            k = _checked_k(k)
        queries, is_single, threads = self._checked_queries(queries, contents)
        among = None if among is None else checked_ids(among, "among")[0]
        row_filter, n_allowed = contents.row_filter(among, len(queries))
        k = min(k, n_allowed)
        if k and len(queries):
            distances, rows = nearest_allowed(
                contents.index, contents.metric, queries, k, threads, row_filter
            )
        else:
            distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        if is_single:
            distances, rows = distances[0], rows[0]
        return 0.0 - distances if self._is_product else distances, contents.ids[rows]

    def within(self, queries: Any, radius: Any, *, among: Any = None) -> tuple[Any, Any]:
        """Find all vectors within a radius of each query, in the same order as `search`.

        Parameters
        ----------
        queries : array-like of shape (n_queries, width) or (width,)
            The queries. A single vector gives two arrays, and not two lists of them.
        radius : float or array-like of shape (n_queries,)
            The largest distance to return. For ``"inner_product"``, the smallest product.
        among : collection of int or str, default=None
            The ids that may be returned, by default all. Unknown ones are ignored.

        Returns
        -------
        distances : list of ndarray
            For each query the distances, nearest first, or the products, largest first.
        ids : list of ndarray
            For each query, the ids of those vectors.
        """
        contents = self._contents
        queries, is_single, threads = self._checked_queries(queries, contents)
        radii = self._checked_radii(radius, len(queries))
        among = None if among is None else checked_ids(among, "among")[0]
        row_filter, n_allowed = contents.row_filter(among, len(queries))
        if n_allowed and len(queries):
            hits = within_allowed(
                contents.index, contents.metric, queries, radii, threads, row_filter
            )
            values = 0.0 - hits.distances if self._is_product else hits.distances
            distances = np.split(values, hits.offsets[1:-1])
            ids = np.split(contents.ids[hits.rows], hits.offsets[1:-1])
        else:
            distances = [np.empty(0) for _ in queries]
            ids = [np.empty(0, contents.ids.dtype) for _ in queries]
        return (distances[0], ids[0]) if is_single else (distances, ids)

    def __len__(self) -> int:
        return self._contents.n_live

    def __contains__(self, value: object) -> bool:
        return is_id(value) and bool(self._contents.rows_of(checked_ids(value)[0])[0] >= 0)

    def __repr__(self) -> str:
        contents = self._contents
        held = pluralize(contents.n_live, "vector")
        if (template := contents.template) is not None:
            held += f" of {template.shape[1]} {contents.dtype} values"
        return f"<Index(metric={self._metric!r}) with {held}>"

    def __getstate__(self) -> State:
        arguments = {"metric": self.metric, "metric_params": self.metric_params}
        return {"arguments": {**arguments, "n_jobs": self.n_jobs}, "state": self._get_state()}

    def __setstate__(self, pickled: State) -> None:
        Index.__init__(self, **pickled["arguments"])
        self._set_state(Fields(with_plain_arrays(pickled["state"])))

    def _checked_queries(self, given: Any, contents: Contents) -> tuple[Array, bool, int]:
        """Return the queries as a table, whether it was one vector, and the threads for them."""
        queries, is_single = as_table(given, "queries", contents.template)
        if not len(queries):
            return queries, False, 1
        threads = 1 if len(queries) == 1 else thread_count(self.n_jobs)
        if self._takes_bits:
            return checked_bits(given, queries, "queries", contents.template), is_single, threads
        if len(queries) == 1 and self._checks_length_only:
            queries = queries.astype(np.float64)
            if 0 < np.vdot(queries, queries) < _MAX_PLAIN_SQUARES:
                return queries, is_single, 1
        queries = dense(checked_points(queries, "queries", contents.metric, threads))
        return queries, is_single, threads

    def _checked_radii(self, radius: Any, n_queries: int) -> Floats:
        """Return the largest distance for each query."""
        radii = np.asarray(radius)
        if radii.dtype.kind not in "iuf" or radii.shape not in ((), (n_queries,)):
            raise ValueError(f"radius must be a number, or one for each query, not {radius!r}.")
        if np.isnan(radii).any() or (not self._is_product and (radii < 0).any()):
            wanted = "a number" if self._is_product else "0 or more"
            raise ValueError(f"radius must be {wanted}, not {radii.min()}.")
        radii = np.full(n_queries, radii, np.float64)
        return 0.0 - radii if self._is_product else radii

    @staticmethod
    def _check_stored_arguments(arguments: dict[str, Any]) -> None:
        if isinstance(name := arguments.get("metric"), str) and not is_known(name):
            raise NewerFileError(f"the distance {name!r}")

    def _get_state(self) -> State:
        return store_contents(self._contents, thread_count(self.n_jobs))

    def _set_state(self, state: Fields) -> None:
        self._contents = restore_contents(state, self._contents.metric, thread_count(self.n_jobs))

    def _describe(self) -> "ModelInfo":
        from nearkin._estimator import ModelInfo  # which imports scikit-learn

        return ModelInfo(None, len(self), holds_rows=True)


def _known_rows(contents: Contents, ids: Array) -> Positions:
    rows = contents.rows_of(ids)
    if len(unknown := ids[rows < 0]):
        others = f", nor are {len(unknown) - 1:,} more of these" * (len(unknown) > 1)
        raise KeyError(f"The id {unknown.item(0)!r} is not in the index{others}.")
    return rows


def _checked_k(k: Any) -> int:
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"k must be an integer of 1 or more, not {k!r}.")
    return operator.index(k)
