"""Classification and regression from all the rows within a radius."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from nearkin._exceptions import RowWarning, warn
from nearkin._typing import Array
from nearkin.metrics.points import Points
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.neighbors.outlier_label import outlier_labels, report_outliers, with_outlier
from nearkin.models.neighbors.predictors import Classifier, Predictor, Regressor
from nearkin.models.neighbors.queries import RadiusNeighborsMixin
from nearkin.models.neighbors.voting.contributions import NeighborWeights, say_within
from nearkin.models.neighbors.voting.knn import PredictionBatch
from nearkin.models.neighbors.voting.radius import ask_within
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import Weighting

_RADIUS = [Interval(Real, 0, None, closed="both")]


class RadiusPredictor(RadiusNeighborsMixin, Predictor):
    """The rows within a radius are the voters."""

    def _neighbor_weights(self, queries: Points | None) -> Iterator[NeighborWeights]:
        rule = self.radius, self.weights
        return say_within(self._searcher, self._voters, queries, *rule, self.n_jobs)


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


class RadiusNeighborsRegressor(Regressor, RadiusPredictor):
    """Predicts the weighted mean target of the training rows within a radius.

    A query that has no row with a weight in reach gets NaN, with a `NearkinWarning`.

    Parameters
    ----------
    radius, weights
        As in `RadiusNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, copy
        As in `NearestNeighbors`.

    Attributes
    ----------
    algorithm_, effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(1.5).fit([[0], [1], [5]], [10, 20, 90]).predict([[0]])
    array([15.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Regressor._parameter_constraints,
        "radius": _RADIUS,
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

    def _ask(
        self, queries: Points | None, wants_probabilities: bool = False
    ) -> Iterator[PredictionBatch]:
        is_outlier = np.zeros(self._count(queries), dtype=bool)
        for answers, has_no_votes in ask_within(
            self._searcher, self._voters, queries, self.radius, self.weights, n_jobs=self.n_jobs
        ):
            is_outlier[answers.queries] = has_no_votes
            answers.predictions[0, has_no_votes] = np.nan
            yield answers
        if is_outlier.any():
            # scikit-learn's wording, which callers match on, and then the remedy.
            complaint = (
                "One or more samples have no neighbors within specified radius; predicting NaN. "
                f"No row with a weight is in reach of {is_outlier.sum()} of {len(is_outlier)} "
                "queries (the first is {row}). Use a larger radius."
            )
            warn(RowWarning(complaint, int(is_outlier.argmax())))
