"""The kNN classifier and regressor over shards."""

from typing import Any, ClassVar, Self

import dask
import numpy as np
from dask.task_spec import TaskRef
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score

from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array
from nearkin.distributed.data.alignment import computed_together
from nearkin.distributed.data.blocks import Blocks, check_table
from nearkin.distributed.data.targets import ShardedTargets, scatter_targets
from nearkin.distributed.search.queries import Reply, ask
from nearkin.distributed.search.voting import Outcome, VotePlan
from nearkin.distributed.task_graph import TaskGraph
from nearkin.distributed.unsupervised import ShardedNeighbors, training_blocks
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.neighbors import classification
from nearkin.models.neighbors.voting.knn import VoteSpec
from nearkin.models.neighbors.voting.weights import Weighting

_LOCAL = classification.KNeighborsClassifier._parameter_constraints


class ScoresOnTheClient:
    """A `score` that computes the queries together with their targets and weights."""

    predict: Any
    _open_client: Any

    @on_snapshot
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, or R². The predictions, `y` and the weights come to the client for it."""
        client = self._open_client()
        if dask.is_dask_collection(X):
            check_table(X)
            X, *given = computed_together(client, X=X, y=y, sample_weight=sample_weight)
        else:
            given = computed_together(client, y=y, sample_weight=sample_weight)
        truth, weights = (each.gather() if isinstance(each, Blocks) else each for each in given)
        predictions = np.asarray(self.predict(X))
        measure = accuracy_score if is_classifier(self) else r2_score
        return float(measure(truth, predictions, sample_weight=weights))


class ShardedPredictor(MultiOutputMixin, ShardedNeighbors):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ShardedNeighbors._parameter_constraints,
        **{name: _LOCAL[name] for name in ("weights", "ties")},
    }

    weights: Weighting
    ties: str
    _electorate: ShardedTargets

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index each block of rows on the worker that holds it, and put its targets beside it.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
        y : Dask collection or array-like of shape (n_samples,) or (n_samples, n_outputs)
            Matched with the rows by position, whatever its blocks or its index.
        sample_weight : Dask collection or array-like of shape (n_samples,), default=None
            Multiplies each row's vote. It does not change who the neighbours are.
        """
        metric = self._begin_fit()
        rows, y, sample_weight = training_blocks(X, y=y, sample_weight=sample_weight)
        class_weight = getattr(self, "class_weight", None)
        self._electorate, marks = scatter_targets(
            rows, y, sample_weight, is_classifier(self), class_weight
        )
        self._build(rows, self._reader(rows, metric), marks)
        return self

    @on_snapshot
    def predict(self, X: Any) -> Any:
        """The predictions, of shape (n_queries,) or (n_queries, n_outputs).

        They are a lazy Dask array if `X` is a Dask collection, or None: each training row is then
        predicted from the others.
        """
        return self._answer(X, wants_probabilities=False)[0]

    def _answer(self, X: Any, wants_probabilities: bool) -> list[Any]:
        """The predictions, and then each output's probabilities if they are wanted."""
        k = self._check_k(None, leave_one_out=X is None)
        self._validate_params()  # weights and ties count without a new fit
        electorate = self._electorate
        question = VoteSpec([k], [self.weights], self.ties == "share", wants_probabilities)
        poll = VotePlan(self._index, electorate, question, leave_one_out=X is None)

        def plan(graph: TaskGraph, batch: TaskRef) -> TaskRef:
            return graph.add(_replied, poll.outcome(graph, batch), electorate)

        likes: list[Array] = [np.empty((0, *electorate.target_shape))]
        if electorate.classes:
            likes = [electorate.spell([np.empty(0, np.intp)] * len(electorate.classes))]
        if wants_probabilities:
            likes += [np.empty((0, len(classes))) for classes in electorate.classes]
        return ask(poll.search, X, plan, likes)


class KNeighborsClassifier(ScoresOnTheClient, ClassifierMixin, ShardedPredictor):
    """Predicts the class that the k nearest rows of a Dask array or data frame vote for.

    Parameters
    ----------
    n_neighbors, weights, ties, class_weight
        As in `nearkin.KNeighborsClassifier`, but `n_neighbors` must be a number.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `nearkin.distributed.NearestNeighbors`.

    Attributes
    ----------
    classes_, outputs_2d_
        As in `nearkin.KNeighborsClassifier`.
    algorithm_, effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_
        As in `nearkin.distributed.NearestNeighbors`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ShardedPredictor._parameter_constraints,
        "class_weight": _LOCAL["class_weight"],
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
        """Each class's share of the vote, (n_queries, n_classes); a list for several outputs."""
        shares = self._answer(X, wants_probabilities=True)[1:]
        return shares if self.outputs_2d_ else shares[0]

    @property
    def outputs_2d_(self) -> bool:
        return bool(self._electorate.target_shape)

    @property
    def classes_(self) -> Any:
        return self._electorate.classes if self.outputs_2d_ else self._electorate.classes[0]


class KNeighborsRegressor(ScoresOnTheClient, RegressorMixin, ShardedPredictor):
    """Averages the targets of the k nearest rows of a Dask array or data frame.

    Parameters
    ----------
    n_neighbors, weights, ties
        As in `nearkin.KNeighborsRegressor`, but `n_neighbors` must be a number.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `nearkin.distributed.NearestNeighbors`.

    Attributes
    ----------
    algorithm_, effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_
        As in `nearkin.distributed.NearestNeighbors`.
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


def _replied(outcome: Outcome, electorate: ShardedTargets) -> Reply:
    answers = outcome.answers
    if electorate.classes:
        predictions = electorate.spell([each.predictions[0] for each in answers])
    else:
        means = answers[0].predictions[0]
        predictions = means.reshape(len(means), *electorate.target_shape)
    shares = [each.probabilities[0] for each in answers if each.probabilities is not None]
    return Reply([predictions, *shares], outcome.first_unanswered)
