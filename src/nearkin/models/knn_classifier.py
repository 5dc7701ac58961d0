"""Classification by a vote of the k nearest rows."""

from typing import Any, ClassVar

from nearkin.models.knn_base import KNeighborsPredictor
from nearkin.models.predictors import Classifier
from nearkin.models.targets import ClassWeight
from nearkin.models.weights import Weighting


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
