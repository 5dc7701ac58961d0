"""Classification by a vote of the k nearest rows."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin._snapshot import atomic_update
from nearkin._typing import Array
from nearkin.metrics.points import Points
from nearkin.models.common import validation_y
from nearkin.models.common.column_order import column_names
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.neighbors import partial_fit
from nearkin.models.neighbors.knn_predictor import KNeighborsPredictor
from nearkin.models.neighbors.outlier_label import outlier_labels, report_outliers, with_outlier
from nearkin.models.neighbors.predictors import Classifier
from nearkin.models.neighbors.radius import _RADIUS, RadiusPredictor
from nearkin.models.neighbors.voting.knn import PredictionBatch
from nearkin.models.neighbors.voting.radius import ask_within
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import Weighting


class KNeighborsClassifier(Classifier, KNeighborsPredictor):
    """Predicts the class that the k nearest training rows vote for.

    A row's vote is its weight by distance, times its sample weight, times its class's weight.

    Parameters
    ----------
    n_neighbors : int or "all", default=5
        How many rows vote.
    weights : str or callable, default="uniform"
        "uniform", "distance" (1/d), "distance_squared" (1/d²), or a kernel scaled by the next
        distance beyond the k-th: "gaussian", "tricube", "epanechnikov" or "triangular". A function
        takes ascending distances of shape (n_queries, k) and returns weights of that shape.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, copy, recall
        As in `NearestNeighbors`.
    ties : {"first", "share"}, default="first"
        Among rows as far as the k-th, "first" keeps those that come first in the training data,
        and gives a tied vote to the first class. "share" splits the last places evenly among them,
        and gives a tied vote to the class with the nearest row, so that row order does not matter.
    class_weight : dict, list of dicts or "balanced", default=None
        A factor for each class's votes; with several outputs, a dict for each. "balanced" gives
        every class the same total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
        The labels, sorted.
    outputs_2d_ : bool
        Whether there are several outputs.
    algorithm_, recall_, effective_metric_, effective_metric_params_, n_samples_fit_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> model = KNeighborsClassifier(1, ties="share").fit([[-1], [1], [1], [1]], list("abbb"))
    >>> model.predict_proba([[0]])
    array([[0.25, 0.75]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Classifier._parameter_constraints,
        **KNeighborsPredictor._parameter_constraints,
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
        """Add rows after the others. Answers are those of one `fit` on all of them.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. New classes may appear at any time.
        classes : array-like, or a list of them for several outputs, default=None
            All labels, so that `classes_` also holds those that no row has yet.
        """
        self._check_can_grow()
        is_first = not self.__sklearn_is_fitted__()
        rows = self._check_rows(X) if is_first else self._check_new_rows(X)
        labels = validation_y.flatten_single_output(validation_y.check_targets(y, len(rows)))
        if is_first:
            self.outputs_2d_, self._output_names = labels.ndim == 2, column_names(y)
            outputs = list(map(validation_y.encode_labels, labels.reshape(len(rows), -1).T))
            weights = validation_y.check_sample_weight(sample_weight, len(rows))
        else:
            columns = partial_fit.require_same_outputs(labels, len(self._voters)).T
            new = map(validation_y.encode_labels, columns)
            outputs = list(map(partial_fit.joined_labels, self._coded_outputs(), new))
            weights = partial_fit.joined_weights(self._voters[0], sample_weight, len(rows))
        if classes is not None:
            outputs = partial_fit.with_declared(outputs, classes)
        all_classes, voters = validation_y.encoded_class_targets(
            outputs, weights, self.class_weight
        )
        if is_first:
            self._index_voters(rows, voters)
        else:
            self._grow(X, y, rows, voters)
        self._set_classes(all_classes)
        return self


class RadiusNeighborsClassifier(Classifier, RadiusPredictor):
    """Predicts the class that the training rows within a radius vote for.

    Parameters
    ----------
    radius : float, default=1.0
        How far a row may be and still vote, the boundary included.
    weights : str or callable, default="uniform"
        As in `KNeighborsClassifier`, with the kernels scaled by the radius. A function takes
        ascending distances of shape (n_queries, n_neighbors), for some queries that have equally
        many neighbours, and returns weights of that shape.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, copy
        As in `NearestNeighbors`.
    outlier_label : label, list of labels or "most_frequent", default=None
        The answer to a query that has no row with a vote in reach; a list has one for each output.
        With None, such a query is an error.
    ties : {"first", "share"}, default="first"
        "first" gives a tied vote to the first class, "share" to the class with the nearest row.
    class_weight : dict, list of dicts or "balanced", default=None
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    outlier_label_ : list or None
        The outliers' label for each output.
    classes_, outputs_2d_
        As in `KNeighborsClassifier`.
    algorithm_, effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(1.5, outlier_label="most_frequent")
    >>> model.fit([[0], [4], [5]], [7, 8, 8]).predict([[1], [99]])
    array([7, 8])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Classifier._parameter_constraints,
        "radius": _RADIUS,
        "outlier_label": "no_validation",  # any label; `fit` holds it against the classes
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

    def _fit_outliers(self, all_classes: list[Array], all_voters: list[TrainingTargets]) -> None:
        self.outlier_label_ = outlier_labels(self.outlier_label, all_classes, all_voters)

    def _possible_answers(self) -> list[Array]:
        if self.outlier_label_ is None:
            return self._all_classes()
        # The tally's NO_WINNER is -1, and so picks the last of these.
        return list(map(with_outlier, self._all_classes(), self.outlier_label_))

    def _ask(
        self, queries: Points | None, wants_probabilities: bool = False
    ) -> Iterator[PredictionBatch]:
        is_outlier = np.zeros(self._count(queries), dtype=bool)
        all_classes, labels = self._all_classes(), self.outlier_label_
        for answers, has_no_votes in ask_within(
            self._searcher,
            self._voters,
            queries,
            self.radius,
            self.weights,
            nearest_wins=self.ties == "share",
            wants_probabilities=wants_probabilities,
            n_jobs=self.n_jobs,
        ):
            is_outlier[answers.queries] |= has_no_votes
            if labels is not None and answers.probabilities is not None:
                is_label = all_classes[answers.output] == labels[answers.output]
                answers.probabilities[0, has_no_votes] = is_label
            yield answers
        if is_outlier.any():
            report_outliers(np.flatnonzero(is_outlier)[:11].tolist(), labels, all_classes)
