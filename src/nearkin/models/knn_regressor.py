"""Regression by a mean over the k nearest rows."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from nearkin._base import Array, Floats
from nearkin.models import targets
from nearkin.models.knn_base import KNeighborsPredictor
from nearkin.models.weights import Weighting


class KNeighborsRegressor(RegressorMixin, KNeighborsPredictor):
    """Predicts the weighted mean target of the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int or "all", default=5
        How many rows go into a mean. "all" with ``weights="distance_squared"`` is Shepard's method.
    weights : str or callable, default="uniform"
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, copy
        As in `NearestNeighbors`.
    ties : {"first", "share"}, default="first"
        Among rows as far as the k-th, "first" keeps those that come first in the training data.
        "share" splits the last places evenly among them, so that row order does not matter.

    Attributes
    ----------
    algorithm_, effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_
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

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Remember the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's weight. A row of weight 0 still takes one of the k places.
        """
        rows = self._check_rows(X)
        values = targets.check_targets(y, len(rows))
        weights = targets.check_sample_weight(sample_weight, len(rows))
        self._target_shape = values.shape[1:]
        self._index_voters(rows, [targets.target_voters(values, weights)])
        return self

    def predict(self, X: ArrayLike | None) -> Floats:
        """The predictions, of shape (n_queries,) or (n_queries, n_outputs).

        With ``X=None``, each training row is predicted from the others.
        """
        queries = self._check_queries(X)
        means = np.empty((self._count(queries), self._voters[0].width - 1))
        for answers in self._ask(queries):
            means[answers.queries] = answers.predictions[0]
        return means.reshape(-1, *self._target_shape)

    def _training_data(self) -> tuple[Array, Floats, Floats | None]:
        """The arguments with which `fit` rebuilds this model."""
        (voters,) = self._voters
        assert voters.targets is not None
        values = voters.targets.reshape(-1, *self._target_shape)
        return self._searcher.take(slice(None)), values, voters.sample_weight
