"""Classification by a vote of the k nearest rows, or of all rows within a radius."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin._snapshot import atomic_update
from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import State
from nearkin._typing import Array, Floats
from nearkin.metrics.points import Points
from nearkin.models.common import validation_y
from nearkin.models.common.validation_x import read_queries
from nearkin.models.common.validation_y import ClassWeight, EncodedLabels
from nearkin.models.neighbors import partial_fit
from nearkin.models.neighbors.base import RADIUS_CONSTRAINT
from nearkin.models.neighbors.outlier_label import outlier_labels, report_outliers, with_outlier
from nearkin.models.neighbors.predictors import (
    KNN_CONSTRAINTS,
    KNeighborsVoteMixin,
    NeighborsClassifier,
)
from nearkin.models.neighbors.queries import RadiusNeighborsMixin
from nearkin.models.neighbors.voting import contributions
from nearkin.models.neighbors.voting.contributions import NeighborWeights
from nearkin.models.neighbors.voting.knn import Batches, VoteSpec
from nearkin.models.neighbors.voting.radius import predict_within
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import Weighting


class KNeighborsClassifier(KNeighborsVoteMixin, NeighborsClassifier):
    """Classifier that predicts the class which the k nearest training rows vote for.

    A row's vote is its weight by distance, times its sample weight, times its class's weight.

    Parameters
    ----------
    n_neighbors : int or "all", default=5
        How many rows vote.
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
        data, and it gives a tied vote to the first class. "share" splits the remaining weight
        evenly among all of those rows, and gives a tied vote to the class with the nearest row, so
        that row order does not matter.
    class_weight : dict, list of dicts or "balanced", default=None
        A factor for each class's votes, or with several outputs a dict for each output. "balanced"
        gives every class the same total weight.
    copy : bool, default=True
        Whether to copy the training rows. With False the model may keep using the caller's array,
        which must then stay unchanged, and a memory-mapped array stays on disk.
    recall : float, default=0.95
        The share of the true ``n_neighbors`` nearest rows that "hnsw" should find.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
        The labels, sorted.
    outputs_2d_ : bool
        Whether there are several outputs.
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
    T. Cover and P. Hart, "Nearest neighbor pattern classification", IEEE Transactions on
    Information Theory 13(1), 1967.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> model = KNeighborsClassifier(1, ties="share").fit([[-1], [1], [1], [1]], list("abbb"))
    >>> model.predict_proba([[0]])
    array([[0.25, 0.75]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsClassifier._parameter_constraints,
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
        class_weight: ClassWeight = None,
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
        self.class_weight = class_weight
        self.copy = copy
        self.recall = recall

    @atomic_update
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add training rows after the earlier ones.

        The model then answers as it would after one ``fit`` on all the rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The new rows, with the columns of the earlier ones.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class of each new row. New classes may appear at any time.
        classes : array-like, or a list of them for several outputs, default=None
            All labels, so that ``classes_`` also holds those that no row has yet.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's vote. It does not change which rows are neighbours.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        partial_fit.check_can_add_rows(self)
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight, classes)
        rows = read_queries(self, X, self._metric)
        labels = validation_y.flatten_single_output(validation_y.check_targets(y, len(rows)))
        columns = partial_fit.check_same_outputs(labels, len(self._training_targets)).T
        new = map(validation_y.encode_labels, columns)
        encoded = list(map(partial_fit.join_labels, self._encoded_labels(), new))
        weights = partial_fit.join_weights(self._training_targets[0], sample_weight, len(rows))
        self._add_rows(X, y, rows, self._fit_classes(encoded, weights, classes))
        return self


class RadiusNeighborsClassifier(RadiusNeighborsMixin, NeighborsClassifier):
    """Classifier that predicts the class which the training rows within a radius vote for.

    A row's vote is its weight by distance, times its sample weight, times its class's weight.

    Parameters
    ----------
    radius : float, default=1.0
        How far a row may be and still vote, the boundary included.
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
    outlier_label : label, list of labels or "most_frequent", default=None
        The prediction for a query that has no row of weight above 0 within the radius. A list has a
        label for each output. With None, such a query is an error.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    n_jobs : int, default=None
        The number of threads. None uses all cores, within limits set by joblib or
        ``OMP_NUM_THREADS``.
    ties : {"first", "share"}, default="first"
        "first" gives a tied vote to the first class, and "share" to the class with the nearest row.
    class_weight : dict, list of dicts or "balanced", default=None
        A factor for each class's votes, or with several outputs a dict for each output. "balanced"
        gives every class the same total weight.
    copy : bool, default=True
        Whether to copy the training rows. With False the model may keep using the caller's array,
        which must then stay unchanged, and a memory-mapped array stays on disk.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
        The labels, sorted.
    outputs_2d_ : bool
        Whether there are several outputs.
    outlier_label_ : list or None
        The label that outliers get, for each output.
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
    >>> from nearkin import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(1.5, outlier_label="most_frequent")
    >>> model.fit([[0], [4], [5]], [7, 8, 8]).predict([[1], [99]])
    array([7, 8])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsClassifier._parameter_constraints,
        "radius": [RADIUS_CONSTRAINT],
        "outlier_label": "no_validation",  # any label; `fit` checks it against the classes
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
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "first",
        class_weight: ClassWeight = None,
        copy: bool = True,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.outlier_label = outlier_label
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.ties = ties
        self.class_weight = class_weight
        self.copy = copy

    def _fit_classes(
        self, encoded: list[EncodedLabels], sample_weight: Floats | None, declared: Any = None
    ) -> list[TrainingTargets]:
        all_targets = super()._fit_classes(encoded, sample_weight, declared)
        self.outlier_label_ = outlier_labels(self.outlier_label, self._all_classes(), all_targets)
        return all_targets

    def _possible_labels(self) -> list[Array]:
        if self.outlier_label_ is None:
            return self._all_classes()
        # A query without votes has the winner -1, which picks the last of these.
        return list(map(with_outlier, self._all_classes(), self.outlier_label_))

    def _vote(self, queries: Points | None, wants_probabilities: bool = False) -> Batches:
        is_outlier = np.zeros(self._n_queries(queries), dtype=bool)
        all_classes, labels = self._all_classes(), self.outlier_label_
        spec = VoteSpec(None, [self.weights], self.ties == "share", wants_probabilities)
        for batch, has_no_votes in predict_within(
            self._searcher, self._training_targets, queries, self.radius, spec, self.n_jobs
        ):
            is_outlier[batch.queries] |= has_no_votes
            if labels is not None and batch.probabilities is not None:
                is_label = all_classes[batch.output] == labels[batch.output]
                batch.probabilities[0, has_no_votes] = is_label
            yield batch
        if is_outlier.any():
            report_outliers(np.flatnonzero(is_outlier)[:11].tolist(), labels, all_classes)

    def _neighbor_weights(self, queries: Points | None) -> Iterator[NeighborWeights]:
        return contributions.radius_weights(
            self._searcher, self._training_targets, queries, self.radius, self.weights, self.n_jobs
        )

    def _get_state(self) -> State:
        labels = outlier_labels(self.outlier_label, self._all_classes(), self._training_targets)
        require_unchanged("outlier_label", labels == self.outlier_label_)
        return super()._get_state()
