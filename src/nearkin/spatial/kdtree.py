"""`cKDTree` and `KDTree`, with SciPy's signatures and return types."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from nearkin._typing import Positions
from nearkin.search.ties import TIE_TOLERANCE
from nearkin.spatial import checks, containers
from nearkin.spatial.nodes import InnerView, LeafView, Node, NodeView, build_nodes, view_of
from nearkin.spatial.point_set import PointSet, threads_for


def _widened(radii: Any, eps: float) -> Any:
    """With `eps`, a ball also takes the points that only rounding puts outside it."""
    return radii * (1 + min(eps, TIE_TOLERANCE)) if eps else radii


class cKDTree:
    """A kd-tree with the interface of SciPy's `cKDTree`.

    Every answer is exact, and neighbours at equal distances come in the order of their positions.

    Parameters
    ----------
    data : array-like of shape (n, m)
        The points. The tree searches its own copy of them.
    leafsize : int, default=16
        The most points in a leaf of `tree`. It has no effect on searches.
    compact_nodes : bool, default=True
        Has no effect, since nodes are always compact.
    copy_data : bool, default=False
        Whether the attribute `data` is always a copy.
    balanced_tree : bool, default=True
        Whether `tree` splits at the median, and not the midpoint. It has no effect on searches.
    boxsize : float or array-like of shape (m,), optional
        The period of each axis, or 0 for an open one. The data must lie from 0 to below it.

    Attributes
    ----------
    data : ndarray of shape (n, m)
        The points, as float64.
    n, m : int
        The numbers of points and of axes.
    mins, maxes : ndarray of shape (m,)
        The least and the greatest value on each axis.
    leafsize : int
        As given.
    boxsize : ndarray of shape (m,) or None
        The period of each axis.

    Examples
    --------
    >>> from nearkin.spatial import cKDTree
    >>> tree = cKDTree([[0.5, 0.0], [4.0, 0.0], [9.5, 0.0]], boxsize=10)
    >>> tree.query([3.0, 0.0])
    (1.0, 1)
    >>> tree.query_pairs(1.0)
    {(0, 2)}
    """

    _position: Any = int  # the type of a single neighbour's position

    def __init__(
        self,
        data: Any,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Any = None,
    ) -> None:
        if not leafsize >= 1:
            raise ValueError(f"leafsize must be at least 1, not {leafsize!r}.")
        rows = checks.checked_data(data)
        self.data, (self.n, self.m) = rows.copy() if copy_data else rows, rows.shape
        self.leafsize, self._is_balanced = int(leafsize), bool(balanced_tree)
        self.boxsize = None if boxsize is None else checks.checked_boxsize(boxsize, rows)
        self._points = PointSet(rows, self.boxsize)
        self.mins, self.maxes = self._points.corners()

    def __getstate__(self) -> dict[str, Any]:
        # The tree is quickly built again. `data` may have been edited, so its own points go too.
        state = {key: each for key, each in vars(self).items() if key not in ("_nodes", "tree")}
        rows = self._points.rows()
        return state | {"_points": self.data if np.array_equal(rows, self.data) else rows}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _points=PointSet(state["_points"], state["boxsize"]))

    @cached_property
    def _nodes(self) -> list[Node]:
        return build_nodes(self._points.rows(), self.leafsize, self._is_balanced)

    @cached_property
    def tree(self) -> Any:
        """The root of a division of the points into nodes, which no search reads."""
        return self._nodes[0]

    @property
    def indices(self) -> Positions:
        """The positions of the points, in the order of the leaves of `tree`."""
        return self._nodes[0].indices

    @property
    def size(self) -> int:
        """The number of nodes in `tree`."""
        return len(self._nodes)

    def query(
        self,
        x: Any,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int = 1,
    ) -> tuple[Any, Any]:
        """Find the nearest points.

        Parameters
        ----------
        x : array-like of shape (..., m)
            The queries.
        k : int or sequence of int, default=1
            The number of neighbours, or the ranks that are wanted, counting from 1.
        eps : float, default=0.0
            The relative error that is allowed. The answer is exact whatever it is.
        p : float, default=2.0
            The order of the Minkowski distance, from 1 to infinity.
        distance_upper_bound : float, default=inf
            Only points nearer than this are neighbours.
        workers : int, default=1
            The number of threads, or -1 for all cores.

        Returns
        -------
        distances : ndarray of shape (..., k)
            Infinite for a missing neighbour. With ``k=1`` there is no last axis.
        positions : ndarray of shape (..., k)
            Rows of `data`, and `n` for a missing neighbour.
        """
        checks.check_p_and_eps(p, eps)
        bound = checks.checked_radius(distance_upper_bound, "distance_upper_bound")
        k, threads = checks.checked_ranks(k), checks.threads_of(workers)
        queries, shape = checks.checked_queries(x, self.m)
        distances, rows = self._points.nearest(queries, k, float(p), bound, threads)
        is_squeezed = isinstance(k, int) and k == 1
        if is_squeezed and not shape:
            return distances.item(), self._position(rows.item())
        shape = shape if is_squeezed else (*shape, rows.shape[-1])
        return distances.reshape(shape), rows.reshape(shape)

    def query_ball_point(
        self,
        x: Any,
        r: Any,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """Find the points at most `r` from each query.

        Parameters
        ----------
        x : array-like of shape (..., m)
            The queries.
        r : float or array-like
            The radius, or one for each query.
        p : float, default=2.0
            The order of the Minkowski distance, from 1 to infinity.
        eps : float, default=0.0
            The relative error that is allowed in the radius, of which at most 1e-12 is used.
        workers : int, default=1
            The number of threads, or -1 for all cores.
        return_sorted : bool, optional
            Whether each list is in ascending order. By default it is, unless `x` is one point.
        return_length : bool, default=False
            Whether to count the points, which is faster than to list them.

        Returns
        -------
        list or ndarray of shape (...)
            For one point, a list of rows of `data` or their number. Otherwise an array of those.
        """
        checks.check_p_and_eps(p, eps)
        threads, (queries, shape) = checks.threads_of(workers), checks.checked_queries(x, self.m)
        sorts = bool(shape if return_sorted is None else return_sorted)
        found: Any = None
        if isinstance(r, (float, int)):
            radius = _widened(checks.checked_radius(r, "r"), eps)
            found = self._points.few_within(queries, radius, float(p), return_length, sorts)
        if found is None:
            radii = _widened(checks.radius_of_each(r, shape), eps)
            threads = threads_for(len(queries), threads)
            if return_length:
                found = self._points.count_within(queries, radii, p, threads)
            else:
                hits = self._points.within(queries, radii, p, threads)
                if sorts:
                    containers.sort_rows(hits, self.n, threads)
                found = containers.as_lists(hits)
        if not shape:
            return found[0]
        return (found if return_length else np.fromiter(found, object, len(found))).reshape(shape)

    def query_ball_tree(
        self, other: "cKDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """Find another tree's points that are at most `r` from each point of this one.

        Parameters
        ----------
        other : cKDTree
            The tree to search. Distances are those of this tree's box.
        r : float
            The radius.
        p : float, default=2.0
            The order of the Minkowski distance, from 1 to infinity.
        eps : float, default=0.0
            The relative error that is allowed in the radius, of which at most 1e-12 is used.

        Returns
        -------
        list of list of int
            For each row of `data`, rows of ``other.data`` in ascending order.
        """
        checks.check_p_and_eps(p, eps)
        radius, threads = _widened(checks.checked_radius(r, "r"), eps), threads_for(self.n)
        searched = self._points_of(other).in_box_of(self._points)
        positions, rows = self._points.in_tree_order()
        hits = searched.within(rows, radius, p, threads)
        containers.sort_rows(hits, other.n, threads)
        return containers.as_lists(hits, positions)

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """Find the pairs of this tree's points that are at most `r` apart.

        Parameters
        ----------
        r : float
            The radius.
        p : float, default=2.0
            The order of the Minkowski distance, from 1 to infinity.
        eps : float, default=0.0
            The relative error that is allowed in the radius, of which at most 1e-12 is used.
        output_type : {"set", "ndarray"}, default="set"
            The container. An array is many times faster to make.

        Returns
        -------
        set of tuple, or ndarray of shape (pairs, 2)
            Each pair of rows (i, j) with i < j, in no set order.
        """
        checks.check_p_and_eps(p, eps)
        checks.check_output_type(output_type, "set", "ndarray")
        pairs = self._points.pairs(_widened(checks.checked_radius(r, "r"), eps), p)
        return containers.as_set(pairs) if output_type == "set" else pairs

    def count_neighbors(
        self, other: "cKDTree", r: Any, p: float = 2.0, weights: Any = None, cumulative: bool = True
    ) -> Any:
        """Count the pairs of a point of this tree and a point of another, at most `r` apart.

        Parameters
        ----------
        other : cKDTree
            It may be this tree. Then each pair counts twice, and each point pairs with itself.
            Distances are those of this tree's box.
        r : float or 1-D array-like
            The radius, or several.
        p : float, default=2.0
            The order of the Minkowski distance, from 1 to infinity.
        weights : tuple or array-like, optional
            A pair counts as the product of its points' weights. A tuple has those of this tree and
            of the other, or None for all ones. If the trees are the same, one array is enough.
        cumulative : bool, default=True
            If False, count only the pairs beyond the radius before. `r` must then be ascending.

        Returns
        -------
        number or ndarray
            A count for each radius, which is a float if there are weights.
        """
        checks.check_p_and_eps(p)
        others, radii = self._points_of(other), checks.checked_edges(r, cumulative)
        weights = checks.weights_of_pairs(weights, self.n, other.n, other is self)
        order = np.argsort(radii, axis=None, kind="stable")
        counts = self._points.pairs_in_bins(others, radii.ravel()[order], p, weights)
        if cumulative:
            counts[order] = counts.cumsum()
        return counts if radii.ndim else counts[0] if weights else int(counts[0])

    def sparse_distance_matrix(
        self, other: "cKDTree", max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """Measure the pairs of a point of this tree and a point of another that are near.

        Parameters
        ----------
        other : cKDTree
            The tree whose points are the columns. Distances are those of this tree's box.
        max_distance : float
            Pairs farther apart are left out. A distance of 0 is kept as an entry.
        p : float, default=2.0
            The order of the Minkowski distance, from 1 to infinity.
        output_type : {"dok_matrix", "coo_matrix", "dict", "ndarray"}, default="dok_matrix"
            The container. "coo_matrix" and "ndarray" are many times faster to make.

        Returns
        -------
        sparse matrix, dict or ndarray
            A dict has the keys (i, j), and an array the fields "i", "j" and "v", in no set order.
        """
        checks.check_p_and_eps(p)
        checks.check_output_type(output_type, "dok_matrix", "coo_matrix", "dict", "ndarray")
        radius = checks.checked_radius(max_distance, "max_distance")
        entries = self._points.measured_pairs(self._points_of(other), radius, p)
        return containers.as_matrix(*entries, (self.n, other.n), output_type)

    def _points_of(self, other: Any) -> PointSet:
        if not isinstance(other, cKDTree):
            kind = f"{type(other).__module__}.{type(other).__name__}"
            raise TypeError(f"other must be a KDTree or cKDTree of nearkin.spatial, not {kind}.")
        if other.m != self.m:
            raise ValueError(f"This tree's points have {self.m} axes, but the other's {other.m}.")
        return other._points


class KDTree(cKDTree):
    """A kd-tree with the interface of SciPy's `KDTree`.

    It has the methods and attributes of `cKDTree`. As in SciPy, the two differ only in the default
    `leafsize`, the nodes of `tree`, and the type of a single neighbour's position.

    Parameters
    ----------
    data : array-like of shape (n, m)
        The points. The tree searches its own copy of them.
    leafsize : int, default=10
        The most points in a leaf of `tree`. It has no effect on searches.
    compact_nodes : bool, default=True
        Has no effect, since nodes are always compact.
    copy_data : bool, default=False
        Whether the attribute `data` is always a copy.
    balanced_tree : bool, default=True
        Whether `tree` splits at the median, and not the midpoint. It has no effect on searches.
    boxsize : float or array-like of shape (m,), optional
        The period of each axis, or 0 for an open one. The data must lie from 0 to below it.

    Examples
    --------
    >>> from nearkin.spatial import KDTree
    >>> tree = KDTree([[0, 0], [3, 4], [6, 8]])
    >>> tree.query([0, 0], k=3, distance_upper_bound=10)
    (array([ 0.,  5., inf]), array([0, 1, 3]))
    >>> tree.count_neighbors(tree, [0, 5, 10])
    array([3, 7, 9])
    """

    _position = np.intp
    node, leafnode, innernode = NodeView, LeafView, InnerView

    def __init__(
        self,
        data: Any,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Any = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)

    @cached_property
    def tree(self) -> Any:
        """The root of a division of the points into nodes, which no search reads."""
        return view_of(self._nodes[0])
