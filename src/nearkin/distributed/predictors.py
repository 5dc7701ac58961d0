"""The kNN classifier and regressor over shards."""

from typing import Any, ClassVar, Self

import dask
import numpy as np
from dask.task_spec import TaskRef
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score

from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array
from nearkin.distributed.data.alignment import compute_together
from nearkin.distributed.data.blocks import Blocks, check_table
from nearkin.distributed.data.targets import TargetSummary, scatter_targets
from nearkin.distributed.search.queries import BatchResult, run_queries
from nearkin.distributed.search.voting import BatchVotes, VotePlan
from nearkin.distributed.task_graph import TaskGraph
from nearkin.distributed.unsupervised import ShardedNeighbors, training_blocks
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.neighbors import classification
from nearkin.models.neighbors.voting.knn import VoteSpec
from nearkin.models.neighbors.voting.weights import Weighting

_LOCAL_CONSTRAINTS = classification.KNeighborsClassifier._parameter_constraints


class DaskScoreMixin:
    """Adds a `score` that computes Dask queries together with their targets and weights."""

    predict: Any
    _open_client: Any

    @on_snapshot
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor, on the given rows.

        The predictions, the targets and the weights are brought to the client to compute it.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_queries, n_features), or None
            The queries. With None, each training row is predicted from the other rows.
        y : array-like or Dask collection of shape (n_queries,) or (n_queries, n_outputs)
            Their true targets, matched with the rows by position.
        sample_weight : array-like or Dask collection of shape (n_queries,), default=None
            Each query's weight in the score.

        Returns
        -------
        score : float
            The accuracy or R².
        """
        client = self._open_client()
        if dask.is_dask_collection(X):
            check_table(X)
            X, *given = compute_together(client, X=X, y=y, sample_weight=sample_weight)
        else:
            given = compute_together(client, y=y, sample_weight=sample_weight)
        truth, weights = (each.gather() if isinstance(each, Blocks) else each for each in given)
        predictions = np.asarray(self.predict(X))
        measure = accuracy_score if is_classifier(self) else r2_score
        return float(measure(truth, predictions, sample_weight=weights))


class ShardedPredictor(MultiOutputMixin, ShardedNeighbors):
    """The base of the classifier and the regressor, whose shards hold targets too."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ShardedNeighbors._parameter_constraints,
        **{name: _LOCAL_CONSTRAINTS[name] for name in ("weights", "ties")},
    }

    weights: Weighting
    ties: str

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index each block of rows on the worker that holds it, and store its targets there.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            The training rows, as numbers. The blocks of an array may be dense or sparse.
        y : Dask collection or array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets. They are matched with the rows by position, whatever their blocks or index.
        sample_weight : Dask collection or array-like of shape (n_samples,), default=None
            A factor for each row's vote. It does not change which rows are the neighbours.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        metric = self._begin_fit()
        rows, y, sample_weight = training_blocks(X, y=y, sample_weight=sample_weight)
        targets = scatter_targets(self, rows, y, sample_weight)
        self._build(rows, self._reader(rows, metric), targets)
        targets.warn_of_extremes(sentinels_only=True)
        return self

    @on_snapshot
    def predict(self, X: Any) -> Any:
        """Predict the target of each query from its k nearest training rows.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_queries, n_features), or None
            The queries. With None, each training row is predicted from the other rows.

        Returns
        -------
        y : array of shape (n_queries,) or (n_queries, n_outputs)
            The predictions. They are a lazy Dask array if ``X`` is a Dask collection or None.
        """
        return self._predict(X, wants_probabilities=False)[0]

    def _predict(self, X: Any, wants_probabilities: bool) -> list[Any]:
        """Return the predictions, and then each output's probabilities if they are wanted."""
        k = self._check_k(None, leave_one_out=X is None)
        self._validate_params()  # `weights` and `ties` may have been changed since the fit
        summary = self._index.target_summary
        spec = VoteSpec([k], [self.weights], self.ties == "share", wants_probabilities)
        plan = VotePlan(self._index, spec, leave_one_out=X is None)

        def add_tasks(graph: TaskGraph, batch: TaskRef) -> TaskRef:
            return graph.add(_as_result, plan.add_tasks(graph, batch), summary)

        metas: list[Array] = [np.empty((0, *summary.target_shape))]
        if summary.classes:
            metas = [summary.decode_labels([np.empty(0, np.intp)] * len(summary.classes))]
        if wants_probabilities:
            metas += [np.empty((0, len(classes))) for classes in summary.classes]
        return run_queries(plan.search, X, add_tasks, metas)


class KNeighborsClassifier(DaskScoreMixin, ClassifierMixin, ShardedPredictor):
    """Predicts the class that the k nearest rows of a Dask array or data frame vote for.

    The results are those of `nearkin.KNeighborsClassifier`, but the rows stay on the cluster's
    workers, where each block becomes an index called a shard. The work goes to the current Dask
    client; without one, a cluster starts on this machine. A fitted model lasts as long as its
    client, and cannot be saved or pickled.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours that vote.
    weights : str or callable, default="uniform"
        A neighbour's weight: "uniform", "distance" (1/d), "distance_squared" (1/d²), or a kernel
        scaled by the first distance beyond the k-th: "gaussian", "tricube", "epanechnikov" or
        "triangular". A function takes ascending distances of shape (n_queries, k) and returns
        weights of that shape.
    algorithm : {"auto", "kd_tree", "ball_tree", "scan", "brute"}, default="auto"
        The index of each shard. All give the same results. "auto" and "ball_tree" pick one from the
        shard's rows and the distance.
    leaf_size : int, default=30
        Unused. It is accepted so that code written for scikit-learn runs unchanged.
    p : float, default=2
        The power of the distances "minkowski" and "lp".
    metric : str or callable, default="minkowski"
        The distance: one of scikit-learn's names, "lp", "kl", "js", "jensenshannon", or a function
        of two rows. "mahalanobis" and "seuclidean" need ``V`` in ``metric_params``. "gower",
        "geodesic" and "precomputed" are not supported.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w`` or ``V``.
    n_jobs : int, default=None
        Unused, since the cluster sets the number of threads.
    ties : {"first", "share"}, default="first"
        How to treat rows that are as far as the k-th nearest. "first" keeps those that come first
        in the training data. "share" divides the remaining weight evenly among them, so that the
        order of the rows does not matter. A tied vote goes to the first class under "first", and to
        the class with the nearest row under "share".
    class_weight : dict, list of dicts or "balanced", default=None
        A factor for the votes of each class, with one dict for each output if there are several.
        "balanced" gives every class the same total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them
        The sorted labels, with one array for each output if there are several.
    outputs_2d_ : bool
        Whether there are several outputs.
    algorithm_ : str
        The index of the largest shard. Each shard picks its own.
    effective_metric_ : str or callable
        The distance in use, by its main name. For example, "minkowski" with p=2 is "euclidean".
    effective_metric_params_ : dict
        The parameters of that distance.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are all strings.

    Examples
    --------
    >>> import dask.array as da
    >>> from nearkin.distributed import KNeighborsClassifier
    >>> rows = da.from_array([[0], [1], [8], [9]], chunks=(2, 1))
    >>> model = KNeighborsClassifier(2).fit(rows, ["low", "low", "high", "high"])
    >>> model.predict([[2], [7]]).tolist()
    ['low', 'high']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ShardedPredictor._parameter_constraints,
        "class_weight": _LOCAL_CONSTRAINTS["class_weight"],
    }
    _local_name = "KNeighborsClassifier"

    def __init__(
        self,
        n_neighbors: int = 5,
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

    @on_snapshot
    def predict_proba(self, X: Any) -> Any:
        """Estimate the probability of each class, as its share of the neighbours' votes.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_queries, n_features), or None
            The queries. With None, each training row is predicted from the other rows.

        Returns
        -------
        probabilities : array of shape (n_queries, n_classes), or a list of them
            The columns follow ``classes_``. With several outputs there is an array for each. They
            are lazy Dask arrays if ``X`` is a Dask collection or None.
        """
        probabilities = self._predict(X, wants_probabilities=True)[1:]
        return probabilities if self.outputs_2d_ else probabilities[0]

    @property
    def outputs_2d_(self) -> bool:
        """Whether there are several outputs."""
        return bool(self._index.target_summary.target_shape)

    @property
    def classes_(self) -> Any:
        """The sorted labels, or a list of them for several outputs."""
        classes = self._index.target_summary.classes
        return classes if self.outputs_2d_ else classes[0]


class KNeighborsRegressor(DaskScoreMixin, RegressorMixin, ShardedPredictor):
    """Predicts the mean target of the k nearest rows of a Dask array or data frame.

    The results are those of `nearkin.KNeighborsRegressor`, but the rows stay on the cluster's
    workers, where each block becomes an index called a shard. The work goes to the current Dask
    client; without one, a cluster starts on this machine. A fitted model lasts as long as its
    client, and cannot be saved or pickled.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours that are averaged.
    weights : str or callable, default="uniform"
        A neighbour's weight: "uniform", "distance" (1/d), "distance_squared" (1/d²), or a kernel
        scaled by the first distance beyond the k-th: "gaussian", "tricube", "epanechnikov" or
        "triangular". A function takes ascending distances of shape (n_queries, k) and returns
        weights of that shape.
    algorithm : {"auto", "kd_tree", "ball_tree", "scan", "brute"}, default="auto"
        The index of each shard. All give the same results. "auto" and "ball_tree" pick one from the
        shard's rows and the distance.
    leaf_size : int, default=30
        Unused. It is accepted so that code written for scikit-learn runs unchanged.
    p : float, default=2
        The power of the distances "minkowski" and "lp".
    metric : str or callable, default="minkowski"
        The distance: one of scikit-learn's names, "lp", "kl", "js", "jensenshannon", or a function
        of two rows. "mahalanobis" and "seuclidean" need ``V`` in ``metric_params``. "gower",
        "geodesic" and "precomputed" are not supported.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w`` or ``V``.
    n_jobs : int, default=None
        Unused, since the cluster sets the number of threads.
    ties : {"first", "share"}, default="first"
        How to treat rows that are as far as the k-th nearest. "first" keeps those that come first
        in the training data. "share" divides the remaining weight evenly among them, so that the
        order of the rows does not matter.

    Attributes
    ----------
    algorithm_ : str
        The index of the largest shard. Each shard picks its own.
    effective_metric_ : str or callable
        The distance in use, by its main name. For example, "minkowski" with p=2 is "euclidean".
    effective_metric_params_ : dict
        The parameters of that distance.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are all strings.

    Examples
    --------
    >>> import dask.array as da
    >>> from nearkin.distributed import KNeighborsRegressor
    >>> rows = da.from_array([[0], [1], [8], [9]], chunks=(2, 1))
    >>> KNeighborsRegressor(2).fit(rows, [0, 10, 80, 90]).predict([[2], [7]])
    array([ 5., 85.])
    """

    _local_name = "KNeighborsRegressor"

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "first",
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


def _as_result(votes: BatchVotes, summary: TargetSummary) -> BatchResult:
    batches = votes.predictions
    if summary.classes:
        predictions = summary.decode_labels([each.predictions[0] for each in batches])
    else:
        means = batches[0].predictions[0]
        predictions = means.reshape(len(means), *summary.target_shape)
    probabilities = [each.probabilities[0] for each in batches if each.probabilities is not None]
    return BatchResult([predictions, *probabilities], votes.first_without_votes)
