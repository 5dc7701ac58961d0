"""Regression by a mean over the k nearest rows."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin._exceptions import RowWarning, warn
from nearkin._snapshot import atomic_update
from nearkin.metrics.points import Points
from nearkin.models.common import validation_y
from nearkin.models.neighbors import partial_fit
from nearkin.models.neighbors.knn_predictor import KNeighborsPredictor
from nearkin.models.neighbors.predictors import Regressor
from nearkin.models.neighbors.radius import _RADIUS, RadiusPredictor
from nearkin.models.neighbors.voting.knn import PredictionBatch
from nearkin.models.neighbors.voting.radius import ask_within
from nearkin.models.neighbors.voting.weights import Weighting


class KNeighborsRegressor(Regressor, KNeighborsPredictor):
    """Predicts the weighted mean target of the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int or "all", default=5
        How many rows go into a mean. "all" with ``weights="distance_squared"`` is Shepard's method.
    weights : str or callable, default="uniform"
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, copy, recall
        As in `NearestNeighbors`.
    ties : {"first", "share"}, default="first"
        Among rows as far as the k-th, "first" keeps those that come first in the training data.
        "share" splits the last places evenly among them, so that row order does not matter.

    Attributes
    ----------
    algorithm_, recall_, effective_metric_, effective_metric_params_, n_samples_fit_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import KNeighborsRegressor
    >>> model = KNeighborsRegressor(1).fit([[0], [0], [5], [5]], [10, 20, 30, 40])
    >>> model.predict(None)  # each row from the others
    array([20., 10., 40., 30.])
    """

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
        """Add rows after the others. Answers are those of one `fit` on all of them."""
        self._check_can_grow()
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        rows, (earlier,) = self._check_new_rows(X), self._voters
        values = partial_fit.require_same_outputs(
            validation_y.check_targets(y, len(rows)), earlier.width - 1
        )
        both: Any = earlier.targets, validation_y.regression_targets(values, None).targets
        weights = partial_fit.joined_weights(earlier, sample_weight, len(rows))
        self._grow(X, y, rows, [validation_y.regression_targets(np.concatenate(both), weights)])
        return self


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
