"""Classification by a vote of the k nearest rows."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions

from nearkin._base import Array, Floats
from nearkin.models import targets
from nearkin.models.knn_base import KNeighborsPredictor
from nearkin.models.targets import ClassWeight
from nearkin.models.weights import Weighting


class KNeighborsClassifier(ClassifierMixin, KNeighborsPredictor):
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
    algorithm, leaf_size, p, metric, metric_params, n_jobs, copy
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
    algorithm_, effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> model = KNeighborsClassifier(1, ties="share").fit([[-1], [1], [1], [1]], list("abbb"))
    >>> model.predict_proba([[0]])
    array([[0.25, 0.75]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KNeighborsPredictor._parameter_constraints,
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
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

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Remember the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's vote. A row of weight 0 still takes one of the k places.
        """
        rows = self._check_rows(X)
        labels = targets.flatten_single_output(targets.check_targets(y, len(rows)))
        weights = targets.check_sample_weight(sample_weight, len(rows))
        classes, voters = targets.class_voters(labels, weights, self.class_weight)
        self.outputs_2d_ = labels.ndim == 2
        self.classes_: Any = classes if self.outputs_2d_ else classes[0]
        self._index_voters(rows, voters)
        return self

    def predict(self, X: ArrayLike | None) -> Array:
        """The most probable class, of shape (n_queries,) or (n_queries, n_outputs).

        With ``X=None``, each training row is predicted from the others.
        """
        queries = self._check_queries(X)
        winners = np.empty((len(self._voters), self._count(queries)), np.int32)
        for answers in self._ask(queries):
            winners[answers.output, answers.queries] = answers.predictions[0]
        return self._spell(winners)

    def predict_proba(self, X: ArrayLike | None) -> Floats | list[Floats]:
        """Each class's share of the vote, (n_queries, n_classes); a list for several outputs.

        With ``X=None``, each training row is predicted from the others.
        """
        queries = self._check_queries(X)
        shares = [np.empty((self._count(queries), voters.n_classes)) for voters in self._voters]
        for answers in self._ask(queries, wants_probabilities=True):
            assert answers.probabilities is not None
            shares[answers.output][answers.queries] = answers.probabilities[0]
        return shares if self.outputs_2d_ else shares[0]

    def _spell(self, codes: Any) -> Array:
        """Labels from each output's positions in `classes_`."""
        if not self.outputs_2d_:
            return self.classes_[codes[0]]
        return np.column_stack([each[at] for each, at in zip(self.classes_, codes, strict=True)])

    def _training_data(self) -> tuple[Array, Array, Floats | None]:
        """The arguments with which `fit` rebuilds this model."""
        labels = self._spell([voters.labels for voters in self._voters])
        return self._searcher.take(slice(None)), labels, self._voters[0].sample_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
