"""`LocalOutlierFactor`. Its arithmetic is in `reachability`."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import OutlierMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from nearkin._exceptions import warn
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats
from nearkin.metrics.points import Points, SparseRows
from nearkin.models.neighbors.base import NeighborsBase
from nearkin.models.neighbors.queries import KNeighborsMixin
from nearkin.models.neighbors.reachability import Densities, fit_densities
from nearkin.models.neighbors.unsupervised import NearestNeighbors
from nearkin.models.neighbors.voting.neighborhoods import query_batches

_AUTO_OFFSET = -1.5


def _only_with(novelty: bool, method: str) -> Callable[[Any], Any]:
    """Return a decorator that hides a method unless the estimator has this `novelty`."""

    def check(estimator: Any) -> bool:
        if bool(estimator.novelty) == novelty:
            return True
        purpose = "score new rows" if novelty else "label the training rows"
        # It opens with scikit-learn's words, since callers match on those.
        raise AttributeError(
            f"{method} is not available when novelty={not novelty}. To {purpose}, set "
            f"novelty={novelty}. The training rows' scores are in negative_outlier_factor_."
        )

    return available_if(check)


class LocalOutlierFactor(KNeighborsMixin, OutlierMixin, NeighborsBase):
    """Find the rows that lie in a sparser place than their nearest rows do.

    A row's local outlier factor is the density around its neighbours, divided by that around
    itself. It is near 1 inside a cluster, however dense, and larger for an outlier. It does not
    depend on the unit of distance, and stays finite where many rows coincide.

    Parameters
    ----------
    n_neighbors : int, default=20
        How many neighbours a density is measured over. A cluster of fewer rows can count as
        outliers. In a table with too few rows, all the others are used.
    algorithm : {"auto", "kd_tree", "ball_tree", "scan", "brute"}, default="auto"
        The index, as for ``NearestNeighbors``. All give the same answers.
    leaf_size : int, default=30
        Ignored, and accepted for compatibility with scikit-learn.
    metric : str or callable, default="minkowski"
        The distance, as for ``NearestNeighbors``. With "precomputed", X holds distances to the
        training rows, dense or as a sparse graph. Columns are never scaled: see ``TableEncoder``.
    p : float, default=2
        The power of the "minkowski" and "lp" distances.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    contamination : "auto" or float, default="auto"
        The share of training rows to label as outliers, above 0 and up to 0.5. With "auto",
        outliers are the rows whose factor is above 1.5.
    novelty : bool, default=False
        Whether the model is for new rows. If so it has ``predict``, ``decision_function`` and
        ``score_samples``, and otherwise ``fit_predict``.
    n_jobs : int, default=None
        The number of threads. None uses all cores, within limits set by joblib or
        ``OMP_NUM_THREADS``.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples,)
        Minus the factor of each training row. The lower it is, the odder the row.
    n_neighbors_ : int
        The number of neighbours in use.
    offset_ : float
        A row is an outlier if minus its factor is below this.
    algorithm_ : str
        The index in use.
    effective_metric_ : str or callable
        The distance in use, by its main name.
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
    >>> from nearkin import LocalOutlierFactor
    >>> model = LocalOutlierFactor(n_neighbors=2)
    >>> model.fit_predict([[0], [0], [0], [1], [1], [1], [9]])
    array([ 1,  1,  1,  1,  1,  1, -1])
    >>> model.negative_outlier_factor_
    array([-1., -1., -1., -1., -1., -1., -8.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{
            key: each for key, each in NeighborsBase._parameter_constraints.items() if key != "copy"
        },
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "novelty": ["boolean"],
    }

    copy = True
    n_neighbors: int

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.novelty = novelty
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    @atomic_fit
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Measure the density around each training row, and score it against the others.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows, or with ``metric="precomputed"`` the distances among them.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        rows = self._check_rows(X)
        self._build_index(rows)
        self.n_neighbors_ = max(1, min(self.n_neighbors, len(rows) - 1))
        try:
            distances, nearest = self.kneighbors(None, self.n_neighbors_)
            self._densities, factors = fit_densities(
                self._searcher, distances, nearest, self.n_jobs
            )
            if self.n_neighbors > len(rows):
                warn(
                    f"n_neighbors is {self.n_neighbors}, but X has only {len(rows)} rows, so "
                    "n_neighbors will be set to (n_samples - 1)."  # words that callers match on
                )
        except BaseException:
            del self._searcher  # so that the model is not left half fitted
            raise
        scores = self.negative_outlier_factor_ = _as_scores(factors, X, rows)
        self.offset_ = _AUTO_OFFSET
        if not isinstance(self.contamination, str):
            self.offset_ = float(np.percentile(scores, 100 * self.contamination))
        return self

    @_only_with(False, "fit_predict")
    @atomic_fit
    def fit_predict(self, X: ArrayLike, y: object = None) -> Array:
        """Fit, and label each training row. It needs ``novelty=False``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows, or with ``metric="precomputed"`` the distances among them.
        y : None
            Ignored.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an outlier, and 1 for any other row.
        """
        return self.fit(X)._predict()

    @_only_with(True, "predict")
    @on_snapshot
    def predict(self, X: ArrayLike | None = None) -> Array:
        """Label new rows. It needs ``novelty=True``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The new rows. None takes the training rows, each left out of its own neighbours.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            -1 for an outlier, and 1 for any other row.
        """
        return self._predict(X)

    @_only_with(True, "decision_function")
    @on_snapshot
    def decision_function(self, X: ArrayLike) -> Array:
        """Return the scores of new rows less ``offset_``. It needs ``novelty=True``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features)
            The new rows.

        Returns
        -------
        margins : ndarray of shape (n_queries,)
            Negative for an outlier.
        """
        return self._scores(X) - self.offset_

    @_only_with(True, "score_samples")
    @on_snapshot
    def score_samples(self, X: ArrayLike) -> Array:
        """Return minus the local outlier factor of new rows. It needs ``novelty=True``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features)
            The new rows. A training row would count as its own neighbour here: its proper score
            is in ``negative_outlier_factor_``.

        Returns
        -------
        scores : ndarray of shape (n_queries,)
            The lower the score, the odder the row.
        """
        return self._scores(X)

    @property
    def _fit_X(self) -> Any:
        """The training rows, under the name that scikit-learn's own code reads."""
        rows = self._searcher.all_rows()
        return rows.matrix.copy() if isinstance(rows, SparseRows) else rows.copy()

    def _predict(self, X: ArrayLike | None = None) -> Array:
        return np.where(self._scores(X) < self.offset_, -1, 1)

    def _scores(self, X: ArrayLike | None) -> Array:
        queries = self._check_queries(X)
        if queries is None:
            return self.negative_outlier_factor_.copy()
        searcher, k = self._searcher, self._check_k(self.n_neighbors_, queries)
        factors = np.empty(len(queries))
        for positions, values in query_batches(searcher, queries, 1 + k // 4):
            found = searcher.nearest(values, k, None, self.n_jobs)
            factors[positions] = self._densities.factors(searcher, *found, self.n_jobs)
        return _as_scores(factors, X, queries)

    def _get_state(self) -> State:
        return {
            **super()._get_state(),
            "n_neighbors": int(self.n_neighbors_),
            "k_distances": self._densities.k_distances,
            "mean_reaches": self._densities.mean_reaches,
            "scores": self.negative_outlier_factor_,
            "offset": self.offset_,
        }

    def _set_state(self, state: Fields) -> None:
        # Only the index is built again. The densities would take a search of every row.
        self._validate_params()
        shared = ("algorithm", "metric", "p", "metric_params", "n_jobs")
        search = NearestNeighbors(**{name: getattr(self, name) for name in shared})
        search._set_state(state)
        for name in vars(search).keys() & {"n_features_in_", "feature_names_in_"}:
            setattr(self, name, getattr(search, name))
        self._unfitted_metric = search._unfitted_metric
        self._set_searcher(search._searcher)

        n_rows = self.n_samples_fit_
        self.n_neighbors_, self.offset_ = state.get("n_neighbors", int), state.get("offset", float)
        require(0 < self.n_neighbors_ < n_rows, "the number of neighbours is out of range")
        require(np.isfinite(self.offset_), "the offset is not finite")
        self.negative_outlier_factor_ = state.array("scores", "f", n_rows)
        self._densities = Densities(
            state.array("k_distances", "f", n_rows), state.array("mean_reaches", "f", n_rows)
        )
        are_positive = min(each.min() for each in self._densities) > 0
        require(are_positive or not np.any(self._densities), "a density is not positive")


def _as_scores(factors: Floats, X: Any, points: Points) -> Array:
    """Return minus the factors, in float32 if the rows are. Too large a one becomes the largest."""
    is_single = getattr(X if sparse.issparse(X) else points, "dtype", None) == np.float32
    dtype = np.float32 if is_single else np.float64
    return np.maximum(-factors, np.finfo(dtype).min).astype(dtype)
