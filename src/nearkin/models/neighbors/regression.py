"""Regression by a mean over the k nearest rows."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin._snapshot import atomic_update
from nearkin.models.common import validation_y
from nearkin.models.neighbors import partial_fit
from nearkin.models.neighbors.knn_predictor import KNeighborsPredictor
from nearkin.models.neighbors.predictors import Regressor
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
