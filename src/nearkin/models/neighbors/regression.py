"""Regression by a mean over the k nearest rows, or over all rows within a radius."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin._exceptions import RowWarning, warn
from nearkin._snapshot import atomic_update
from nearkin.metrics.points import Points
from nearkin.models.common import validation_y
from nearkin.models.common.validation_x import read_queries
from nearkin.models.neighbors import partial_fit
from nearkin.models.neighbors.base import RADIUS_CONSTRAINT
from nearkin.models.neighbors.predictors import (
    KNN_CONSTRAINTS,
    KNeighborsVoteMixin,
    NeighborsRegressor,
)
from nearkin.models.neighbors.queries import RadiusNeighborsMixin
from nearkin.models.neighbors.voting import contributions
from nearkin.models.neighbors.voting.contributions import NeighborWeights
from nearkin.models.neighbors.voting.knn import Batches, VoteSpec
from nearkin.models.neighbors.voting.radius import predict_within
from nearkin.models.neighbors.voting.weights import Weighting


class KNeighborsRegressor(KNeighborsVoteMixin, NeighborsRegressor):
    """Regressor that predicts the weighted mean target of the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int or "all", default=5
        How many rows go into a mean. "all" with ``weights="distance_squared"`` is Shepard's method.
    weights : str or callable, default="uniform"
        How a neighbour's weight depends on its distance d: "uniform", "distance" (1/d),
        "distance_squared" (1/d²), or one of the kernels "gaussian", "tricube", "epanechnikov" and
        "triangular", whose bandwidth is the distance of the next row after the k-th. A function
        takes ascending distances of shape (n_queries, k), and returns weights of that shape.
    algorithm : {"auto", "kd_tree", "ball_tree", "scan", "brute", "hnsw"}, default="auto"
        The index. All but "hnsw" are exact and give the same answers. "auto" picks an exact one
        from the data and the distance, and so does "ball_tree". "brute" visits every row, through
        the scan's quantized filter if the table is large. "kd_tree" and "scan" reject a distance
        that they cannot search exactly. "hnsw" is approximate, and needs ``nearkin[hnsw]``.
    leaf_size : int, default=30
        Ignored, and accepted for compatibility with scikit-learn. The tree sizes its own leaves.
    p : float, default=2
        The power of the "minkowski" and "lp" distances.
    metric : str or callable, default="minkowski"
        The distance: any of scikit-learn's names, or "lp", "kl", "js", "jensenshannon", "gower" or
        "geodesic". With "precomputed", X holds distances to the training rows. A function takes
        two rows, and runs in parallel if it is compiled with ``numba.njit``. With a function or a
        ``DistanceMetric``, every pair is measured. Columns are never scaled: see ``TableEncoder``.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    n_jobs : int, default=None
        The number of threads. None uses all cores, within limits set by joblib or
        ``OMP_NUM_THREADS``.
    ties : {"first", "share"}, default="first"
        Of the rows that are as far as the k-th, "first" takes those that come first in the training
        data. "share" splits the remaining weight evenly among all of those rows, so that row order
        does not matter.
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
    score_scale_ : str
        The scale of the scores and contributions that ``explain`` gives.

    References
    ----------
    D. Shepard, "A two-dimensional interpolation function for irregularly-spaced data", Proceedings
    of the 23rd ACM National Conference, 1968.

    Examples
    --------
    >>> from nearkin import KNeighborsRegressor
    >>> model = KNeighborsRegressor(1).fit([[0], [0], [5], [5]], [10, 20, 30, 40])
    >>> model.predict(None)  # each row from the others
    array([20., 10., 40., 30.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsRegressor._parameter_constraints,
        **KNN_CONSTRAINTS,
    }

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "first",
        copy: bool = True,
        recall: float = 0.95,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.ties = ties
        self.copy = copy
        self.recall = recall

    @atomic_update
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add training rows after the earlier ones.

        The model then answers as it would after one ``fit`` on all the rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The new rows, with the columns of the earlier ones.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The numeric target of each new row.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's vote. It does not change which rows are neighbours.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        partial_fit.check_can_add_rows(self)
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        rows, (earlier,) = read_queries(self, X, self._metric), self._training_targets
        values = validation_y.check_targets(y, len(rows))
        values = partial_fit.check_same_outputs(values, earlier.width - 1)
        both: Any = earlier.targets, validation_y.regression_targets(values, None).targets
        weights = partial_fit.join_weights(earlier, sample_weight, len(rows))
        self._add_rows(X, y, rows, [validation_y.regression_targets(np.concatenate(both), weights)])
        return self


class RadiusNeighborsRegressor(RadiusNeighborsMixin, NeighborsRegressor):
    """Regressor that predicts the weighted mean target of the training rows within a radius.

    A query that has no row of weight above 0 within the radius gets NaN, with a ``NearkinWarning``.

    Parameters
    ----------
    radius : float, default=1.0
        How far a row may be and still count, the boundary included.
    weights : str or callable, default="uniform"
        How a neighbour's weight depends on its distance d: "uniform", "distance" (1/d),
        "distance_squared" (1/d²), or one of the kernels "gaussian", "tricube", "epanechnikov" and
        "triangular", whose bandwidth is the radius. A function takes ascending distances of shape
        (n_queries, n_neighbors), for queries that have equally many neighbours, and returns weights
        of that shape.
    algorithm : {"auto", "kd_tree", "ball_tree", "scan", "brute"}, default="auto"
        The index. All are exact and give the same answers. "auto" picks one from the data and the
        distance, and so does "ball_tree". "brute" visits every row, through the scan's quantized
        filter if the table is large. "kd_tree" and "scan" reject a distance that they cannot
        search exactly.
    leaf_size : int, default=30
        Ignored, and accepted for compatibility with scikit-learn. The tree sizes its own leaves.
    p : float, default=2
        The power of the "minkowski" and "lp" distances.
    metric : str or callable, default="minkowski"
        The distance: any of scikit-learn's names, or "lp", "kl", "js", "jensenshannon", "gower" or
        "geodesic". With "precomputed", X holds distances to the training rows. A function takes
        two rows, and runs in parallel if it is compiled with ``numba.njit``. With a function or a
        ``DistanceMetric``, every pair is measured. Columns are never scaled: see ``TableEncoder``.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    n_jobs : int, default=None
        The number of threads. None uses all cores, within limits set by joblib or
        ``OMP_NUM_THREADS``.
    copy : bool, default=True
        Whether to copy the training rows. With False the model may keep using the caller's array,
        which must then stay unchanged, and a memory-mapped array stays on disk.

    Attributes
    ----------
    algorithm_ : {"kd_tree", "scan", "brute", "inverted", "geodesic"}
        The index in use. "inverted" is an inverted index of sparse rows, and "geodesic" searches
        the graph of that distance.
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
    score_scale_ : str
        The scale of the scores and contributions that ``explain`` gives.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(1.5).fit([[0], [1], [5]], [10, 20, 90]).predict([[0]])
    array([15.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsRegressor._parameter_constraints,
        "radius": [RADIUS_CONSTRAINT],
    }

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.copy = copy

    def _vote(self, queries: Points | None, wants_probabilities: bool = False) -> Batches:
        is_outlier = np.zeros(self._n_queries(queries), dtype=bool)
        spec = VoteSpec(None, [self.weights], share_ties=False)
        for batch, has_no_votes in predict_within(
            self._searcher, self._training_targets, queries, self.radius, spec, self.n_jobs
        ):
            is_outlier[batch.queries] = has_no_votes
            batch.predictions[0, has_no_votes] = np.nan
            yield batch
        if is_outlier.any():
            # scikit-learn's wording, which callers match on, and then the remedy.
            message = (
                "One or more samples have no neighbors within specified radius; predicting NaN. "
                f"No row of weight above 0 is within the radius of {is_outlier.sum()} of "
                f"{len(is_outlier)} queries (the first is {{row}}). Use a larger radius."
            )
            warn(RowWarning(message, int(is_outlier.argmax())))

    def _neighbor_weights(self, queries: Points | None) -> Iterator[NeighborWeights]:
        return contributions.radius_weights(
            self._searcher, self._training_targets, queries, self.radius, self.weights, self.n_jobs
        )
