"""Kernel density estimation."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, check_random_state

from nearkin._estimator import Estimator, ModelInfo
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Floats
from nearkin.metrics import make_metric
from nearkin.metrics.points import Points, SparseRows
from nearkin.models.common.extreme_values import warn_of_extreme_values
from nearkin.models.common.stored_rows import restore_names, store_names
from nearkin.models.common.stored_targets import restore_sample_weight
from nearkin.models.common.validation_x import are_same_distance, read_queries, read_rows
from nearkin.models.trees.classes import BallTree, KDTree
from nearkin.search.kernel_sums import KERNELS


class KernelDensity(Estimator):
    """A density estimate: the weighted mean of a kernel around each training row.

    Log densities are right however far a query lies from the rows. Queries use all cores, within
    limits set by joblib or ``OMP_NUM_THREADS``.

    Parameters
    ----------
    bandwidth : float or {"scott", "silverman"}, default=1.0
        The kernel's width, in the units of the distance. The two rules use only the shape of the
        table, so they suit columns with a standard deviation of 1.
    algorithm : {"auto", "kd_tree", "ball_tree"}, default="auto"
        The class of ``tree_``. Both give the same answers, but "kd_tree" takes fewer distances.
    kernel : str, default="gaussian"
        One of "gaussian", "exponential", "tophat", "epanechnikov", "linear" and "cosine". The last
        four are 0 from one bandwidth on.
    metric : str, default="euclidean"
        The distance: one of ``BallTree.valid_metrics``. Kernels are normalised for the Euclidean
        distance, so under another the estimate need not integrate to 1.
    atol : float, default=0
        The absolute tolerance. A density is within ``atol + rtol * exact`` of the exact one.
    rtol : float, default=0
        The relative tolerance. With both at 0, the density is exact but for rounding.
    breadth_first : bool, default=True
        Ignored, and accepted for compatibility with scikit-learn.
    leaf_size : int, default=40
        Ignored, and accepted for compatibility with scikit-learn. The tree sizes its own leaves.
    metric_params : dict, default=None
        The parameters of the distance, such as ``p``, ``V`` or ``VI``.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth in use.
    tree_ : KDTree or BallTree
        The training rows and their weights.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Only set after fitting on a data frame whose names are all strings.

    Examples
    --------
    >>> from nearkin import KernelDensity
    >>> density = KernelDensity(bandwidth=1.0).fit([[0.0], [1.0], [2.0]])
    >>> density.score_samples([[1.0], [1002.0]]).round(2).tolist()
    [-1.22, -500002.02]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "bandwidth": [
            Interval(Real, 0, None, closed="neither"),
            StrOptions({"scott", "silverman"}),
        ],
        "algorithm": [StrOptions({"auto", "kd_tree", "ball_tree"})],
        "kernel": [StrOptions(set(KERNELS))],
        "metric": [StrOptions(set(BallTree.valid_metrics))],
        "atol": [Interval(Real, 0, None, closed="left")],
        "rtol": [Interval(Real, 0, None, closed="left")],
        "breadth_first": ["boolean"],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "metric_params": [dict, None],
    }

    def __init__(
        self,
        *,
        bandwidth: float | str = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.algorithm = algorithm
        self.kernel = kernel
        self.metric = metric
        self.atol = atol
        self.rtol = rtol
        self.breadth_first = breadth_first
        self.leaf_size = leaf_size
        self.metric_params = metric_params

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tree_")

    @atomic_fit
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Index the training rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight. A row of weight 2 counts as two rows, but for the bandwidth's rules.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._validate_params()
        self.__dict__.pop("tree_", None)
        params = self.metric_params or {}
        metric = make_metric(self.metric, 2, params)
        rows = _dense_only(read_rows(self, X, metric)[0])
        prefers_kd_tree = self.algorithm == "auto" and self.metric in KDTree.valid_metrics
        tree_class = KDTree if prefers_kd_tree or self.algorithm == "kd_tree" else BallTree
        tree = tree_class(rows, self.leaf_size, self.metric, sample_weight, **params)
        if metric.learns_scales:
            warn_of_extreme_values(self, rows, metric, tree.sample_weight)
        self.bandwidth_, self.tree_ = _bandwidth(self.bandwidth, *rows.shape), tree
        return self

    @on_snapshot
    def score_samples(self, X: ArrayLike) -> Floats:
        """Return the logarithm of the density at each query.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        log_densities : ndarray of shape (n_queries,)
            The natural logarithms. They are -inf where no row's kernel reaches.
        """
        tree = self._fitted_tree()
        queries = _dense_only(read_queries(self, X, tree._searcher.metric))
        settings = self.bandwidth_, self.kernel, self.atol, self.rtol
        return tree._log_density(queries, *settings, math.log(tree.sum_weight))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the log-likelihood of the queries: the sum of their log densities.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.
        y : None
            Ignored.

        Returns
        -------
        log_likelihood : float
            The sum of ``score_samples(X)``.
        """
        return np.sum(self.score_samples(X))

    @on_snapshot
    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draw points from the estimate, if its kernel is "gaussian" or "tophat".

        Each point is a training row plus noise. The noise is Euclidean, whatever ``metric`` is.

        Parameters
        ----------
        n_samples : int, default=1
            How many points to draw.
        random_state : int or RandomState, default=None
            The seed. It gives the points that it gives in scikit-learn.

        Returns
        -------
        points : ndarray of shape (n_samples, n_features)
            The points.
        """
        tree = self._fitted_tree()
        if self.kernel not in ("gaussian", "tophat"):
            raise NotImplementedError(
                f"sample takes the kernels 'gaussian' and 'tophat', not {self.kernel!r}."
            )
        if not isinstance(n_samples, Integral) or int(n_samples) < 0:
            raise ValueError(f"n_samples must be an integer of 0 or more, not {n_samples!r}.")
        random, (n_rows, n_columns) = check_random_state(random_state), tree.data.shape
        draws = random.random_sample(n_samples)
        if tree.sample_weight is None:
            picks = (draws * n_rows).astype(np.intp)
        else:
            ends = np.cumsum(tree.sample_weight)
            picks = np.searchsorted(ends / ends[-1], draws, side="right")
        noise = random.standard_normal((n_samples, n_columns))
        if self.kernel == "tophat":
            # A squared length is chi-squared, so its quantile is uniform, like a share of the ball.
            squares = np.square(noise).sum(axis=1, keepdims=True)
            noise *= gammainc(n_columns / 2, squares / 2) ** (1 / n_columns) / np.sqrt(squares)
        return tree.data[picks] + self.bandwidth_ * noise

    def _fitted_tree(self) -> KDTree | BallTree:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.tree_

    def _describe(self) -> ModelInfo:
        return self.tree_._describe()

    def _get_state(self) -> State:
        tree, asked = self.tree_, make_metric(self.metric, 2, self.metric_params)
        is_same = are_same_distance(asked, tree._unfitted_metric())
        require_unchanged("metric or metric_params", is_same)
        return {
            "rows": tree.data,
            "sample_weight": tree.sample_weight,
            "bandwidth": float(self.bandwidth_),
            **store_names(self),
            **tree._get_state(),
        }

    def _set_state(self, state: Fields) -> None:
        BallTree._check_stored_arguments({"metric": self.metric})
        self.fit(state.array("rows", "f", None, None), None, restore_sample_weight(state))
        self.tree_._set_state(state)
        self.bandwidth_ = state.get("bandwidth", float)
        require(0 < self.bandwidth_ < math.inf, "'bandwidth' is out of range")
        restore_names(self, state)


def _bandwidth(given: float | str, n_rows: int, n_columns: int) -> float:
    if not isinstance(given, str):
        return given
    size = n_rows if given == "scott" else n_rows * (n_columns + 2) / 4
    return size ** (-1 / (n_columns + 4))


def _dense_only(points: Points) -> Floats:
    if isinstance(points, SparseRows):
        raise TypeError("KernelDensity does not take sparse data. Give a dense array: X.toarray().")
    return np.ascontiguousarray(points, np.float64)
