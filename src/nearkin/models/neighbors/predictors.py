"""`fit` and `predict` of the neighbour classifiers and regressors, for kNN and radius alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import Fields, State
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.common import validation_y
from nearkin.models.common.column_order import Names, column_names, warn_of_other_order
from nearkin.models.common.extreme_values import warn_of_extreme_targets, warn_of_extreme_values
from nearkin.models.common.row_labels import RowLabels
from nearkin.models.common.stored_rows import fit_on_stored_rows
from nearkin.models.common.stored_targets import restore_labels, restore_sample_weight
from nearkin.models.common.validation_x import are_equal
from nearkin.models.common.validation_y import ClassWeight, EncodedLabels
from nearkin.models.explain import Attributions, ExplainingEstimator, Queries, ReferenceSet
from nearkin.models.neighbors.base import HNSW_CONSTRAINTS, NeighborsBase
from nearkin.models.neighbors.partial_fit import add_declared_classes
from nearkin.models.neighbors.queries import KNeighborsMixin
from nearkin.models.neighbors.voting.contributions import (
    NeighborWeights,
    knn_weights,
    vote_attributions,
)
from nearkin.models.neighbors.voting.knn import Batches, VoteSpec, predict_batches, predict_single
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import WEIGHTINGS, Weighting
from nearkin.search.mapped import is_on_disk

TIES_CONSTRAINT = StrOptions({"first", "share"})
KNN_CONSTRAINTS: dict[str, Any] = {
    **HNSW_CONSTRAINTS,
    "n_neighbors": [Interval(Integral, 1, None, closed="left"), StrOptions({"all"}), None],
    "ties": [TIES_CONSTRAINT],
}

# Parameters that take effect without a new fit, with values that need no slow validation.
# `n_neighbors` and `n_jobs` do so too, and are checked where they are read.
_VOTING_PARAMS = {"weights": WEIGHTINGS, "ties": TIES_CONSTRAINT.options, "radius": ()}
# Wider rows are images or embeddings, where looking for values like -999 would double the fit.
_MAX_TABLE_COLUMNS = 100


class NeighborsPredictor(NeighborsBase, ExplainingEstimator):
    """An index of the training rows together with their targets.

    A public subclass says which rows vote, by implementing `_vote` and `_neighbor_weights`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        "weights": [StrOptions(set(WEIGHTINGS)), callable, None],
    }

    weights: Weighting
    _output_names: Names | None = None

    def _check_rows(self, X: ArrayLike) -> Points:
        rows = super()._check_rows(X)
        self._row_labels = RowLabels.of(X)
        return rows

    def _fit_rows(self, rows: Points, all_targets: Sequence[TrainingTargets]) -> None:
        """Index the validated rows, keep their targets, and warn of codes for missing values."""
        metric, weights = self._metric, all_targets[0].sample_weight
        self._build_index(rows, weights)
        # If the distance fits no scales, an extreme value affects only its own row. A code for a
        # missing value is still worth a warning.
        is_table = isinstance(rows, np.ndarray) and rows.shape[1] <= _MAX_TABLE_COLUMNS
        if is_table and not metric.learns_scales and not is_on_disk(rows):
            warn_of_extreme_values(self, rows, metric, weights, sentinels_only=True)
        if all_targets[0].targets is not None:
            warn_of_extreme_targets(all_targets[0].targets, weights)
        self._set_targets(all_targets)

    def _add_rows(
        self, X: ArrayLike, y: ArrayLike, rows: Points, all_targets: Sequence[TrainingTargets]
    ) -> None:
        """Add `rows`, which were read from `X`. `all_targets` covers the old rows and the new."""
        warn_of_other_order(column_names(y), "y", self._output_names, "the earlier rows' targets")
        new_labels, n_rows = RowLabels.of(X), self._searcher.n_rows
        self._row_labels = self._row_labels.followed_by(new_labels, n_rows, len(rows))
        self._extend_index(rows, all_targets[0].sample_weight)
        self._set_targets(all_targets)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():  # the rebuilt index may group duplicates differently
            self._set_targets(self._training_targets)

    def _set_targets(self, all_targets: Sequence[TrainingTargets]) -> None:
        self._training_targets = [
            replace(each, group_of=self._searcher.group_of) for each in all_targets
        ]

    def _check_voting(self) -> None:
        """Validate the parameters that take effect without a new fit."""
        constraints = self._parameter_constraints
        for name, valid in _VOTING_PARAMS.items():
            value = getattr(self, name, None)
            if name in constraints and not (isinstance(value, str) and value in valid):
                validate_parameter_constraints(constraints, {name: value}, type(self).__name__)

    def _predict_single(self, queries: Points | None) -> Array | None:
        """Return the result of the fast path for one query, or None if it does not apply."""
        k = getattr(self, "n_neighbors", None)
        if type(k) is not int or not isinstance(queries, np.ndarray) or len(queries) != 1:
            return None
        weights, ties, searcher = self.weights, self.ties, self._searcher
        if not (type(weights) is type(ties) is str and weights == "uniform" and ties == "first"):
            return None
        if len(self._training_targets) > 1 or not 0 < k <= searcher.n_rows or searcher.is_sparse:
            return None
        return predict_single(searcher, self._training_targets[0], queries, k, self.n_jobs)

    def _vote(self, queries: Points | None, wants_probabilities: bool = False) -> Batches:
        """Search for the neighbours of the queries, and yield their predictions in batches."""
        raise NotImplementedError

    def _neighbor_weights(self, queries: Points | None) -> Iterator[NeighborWeights]:
        """Yield each neighbour's weight in the vote that `_vote` takes, for `explain`."""
        raise NotImplementedError

    def _scores(self, queries: Points | None) -> tuple[Floats, Positions | None]:
        """Return the scores to explain and a classifier's winners, each (queries, outputs)."""
        raise NotImplementedError

    def _explained_queries(self, X: Any) -> Queries:
        return Queries.plain(
            self, X, self._searcher.check_queries(self._check_queries(X)), self._metric
        )

    def _attributions(
        self, X: Any, reference: ReferenceSet, queries: Queries | None, n: int | None
    ) -> Iterator[Attributions]:
        self._check_voting()
        points = queries.points if queries else None
        scores, winners = self._scores(points)
        weights = self._neighbor_weights(points)
        return vote_attributions(
            self._searcher, self._training_targets, points, weights, scores, winners
        )

    def _get_state(self) -> State:
        weights = self._training_targets[0].sample_weight
        return {**super()._get_state(), "sample_weight": weights, **self._get_row_labels_state()}

    def _refit(self, state: Fields, y: Array) -> None:
        """Fit on the rows and weights in `state`, for a subclass's `_set_state`."""
        fit_on_stored_rows(self, state, y, restore_sample_weight(state), defers_checks=True)
        self._set_row_labels_state(state)


class NeighborsClassifier(ClassifierMixin, NeighborsPredictor):
    """A classifier whose neighbours vote on the class of each output."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsPredictor._parameter_constraints,
        "ties": [TIES_CONSTRAINT],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    _score_scale = "probability"

    class_weight: ClassWeight

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Index the training rows, and store their labels.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. A fitted estimator, or scikit-learn's ``KDTree`` or ``BallTree``,
            with the same distance is accepted too, and its rows are indexed again.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class of each row.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's vote. It does not change which rows are neighbours.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight)

    def _fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, classes: Any = None
    ) -> Self:
        rows = self._check_rows(X)
        labels = validation_y.flatten_single_output(validation_y.check_targets(y, len(rows)))
        weights = validation_y.check_sample_weight(sample_weight, len(rows))
        encoded = list(map(validation_y.encode_labels, labels.reshape(len(rows), -1).T))
        self.outputs_2d_, self._output_names = labels.ndim == 2, column_names(y)
        self._fit_rows(rows, self._fit_classes(encoded, weights, classes))
        return self

    def _fit_classes(
        self, encoded: list[EncodedLabels], sample_weight: Floats | None, declared: Any = None
    ) -> list[TrainingTargets]:
        """Set `classes_`, with any `declared` ones, and return each output's training targets."""
        if declared is not None:
            encoded = add_declared_classes(encoded, declared)
        all_classes, all_targets = validation_y.encoded_class_targets(
            encoded, sample_weight, self.class_weight
        )
        self.classes_: Any = all_classes if self.outputs_2d_ else all_classes[0]
        return all_targets

    @on_snapshot
    def predict(self, X: ArrayLike | None) -> Array:
        """Predict the class of each query.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None takes the training rows, each left out of its own neighbours.

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The class with the largest share of the vote.
        """
        queries = self._check_queries(X)
        if (winner := self._predict_single(queries)) is not None:
            return self.classes_.take(winner)
        self._check_voting()
        winners = np.empty((len(self._training_targets), self._n_queries(queries)), np.int32)
        for batch in self._vote(queries):
            winners[batch.output, batch.queries] = batch.predictions[0]
        return self._decode_labels(winners, self._possible_labels())

    @on_snapshot
    def predict_proba(self, X: ArrayLike | None) -> Floats | list[Floats]:
        """Estimate the probability of each class for each query.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None takes the training rows, each left out of its own neighbours.

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes), or a list with one for each output
            Each class's share of the vote, in the order of ``classes_``.
        """
        queries = self._check_queries(X)
        self._check_voting()
        probabilities = [
            np.empty((self._n_queries(queries), targets.n_classes))
            for targets in self._training_targets
        ]
        for batch in self._vote(queries, wants_probabilities=True):
            assert batch.probabilities is not None
            probabilities[batch.output][batch.queries] = batch.probabilities[0]
        return probabilities if self.outputs_2d_ else probabilities[0]

    def _scores(self, queries: Points | None) -> tuple[Floats, Positions | None]:
        shape = self._n_queries(queries), len(self._training_targets)
        scores, winners = np.empty(shape), np.empty(shape, np.int64)
        for batch in self._vote(queries, wants_probabilities=True):
            assert batch.probabilities is not None
            scores[batch.queries, batch.output] = batch.probabilities[0].max(axis=1)
            winners[batch.queries, batch.output] = batch.predictions[0]
        return scores, winners

    def _reference_set(self) -> ReferenceSet:
        codes = [targets.labels for targets in self._training_targets]
        return ReferenceSet(self._searcher, self._decode_labels(codes, self._all_classes()))

    def _encoded_labels(self) -> list[Any]:
        """Return for each output its classes, and each training row's position among them."""
        codes = [each.labels for each in self._training_targets]
        return list(zip(self._all_classes(), codes, strict=True))

    def _possible_labels(self) -> list[Array]:
        """Return for each output the labels that the winners of a vote index into."""
        return self._all_classes()

    def _decode_labels(self, codes: Any, all_labels: list[Array]) -> Array:
        """Return the labels for `codes`, which hold each output's positions in `all_labels`."""
        columns = [labels[at] for labels, at in zip(all_labels, codes, strict=True)]
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def _get_state(self) -> State:
        encoded, weights = self._encoded_labels(), self._training_targets[0].sample_weight
        _, all_targets = validation_y.encoded_class_targets(encoded, weights, self.class_weight)
        for now, fitted in zip(all_targets, self._training_targets, strict=True):
            is_same = are_equal(now.class_weight, fitted.class_weight)
            require_unchanged("class_weight", is_same and now.is_balanced == fitted.is_balanced)
        outputs = [{"classes": classes, "codes": codes} for classes, codes in encoded]
        return {**super()._get_state(), "outputs": outputs}

    def _set_state(self, state: Fields) -> None:
        outputs = [Fields(output) for output in state.items("outputs", dict)]
        columns = list(map(restore_labels, outputs))
        # `class_weight` may name declared classes that no row has. Until those are restored, `fit`
        # would take them for misspellings.
        class_weight, self.class_weight = self.class_weight, None
        self._refit(state, columns[0] if len(columns) == 1 else np.column_stack(columns))
        self.class_weight = class_weight
        self._validate_params()
        classes = [output.get("classes", np.ndarray) for output in outputs]
        declared = classes if self.outputs_2d_ else classes[0]
        weights = self._training_targets[0].sample_weight
        self._set_targets(self._fit_classes(self._encoded_labels(), weights, declared))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class NeighborsRegressor(RegressorMixin, NeighborsPredictor):
    """A regressor that predicts the weighted mean of the neighbours' targets."""

    _score_scale = "prediction"

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Index the training rows, and store their targets.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. A fitted estimator, or scikit-learn's ``KDTree`` or ``BallTree``,
            with the same distance is accepted too, and its rows are indexed again.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The numeric target of each row.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's vote. It does not change which rows are neighbours.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        rows = self._check_rows(X)
        values = validation_y.check_targets(y, len(rows))
        weights = validation_y.check_sample_weight(sample_weight, len(rows))
        self._target_shape, self._output_names = values.shape[1:], column_names(y)
        self._fit_rows(rows, [validation_y.regression_targets(values, weights)])
        return self

    @on_snapshot
    def predict(self, X: ArrayLike | None) -> Floats:
        """Predict the target of each query.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features), or None
            The queries. None takes the training rows, each left out of its own neighbours.

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The weighted mean of the neighbours' targets.
        """
        queries = self._check_queries(X)
        if (means := self._predict_single(queries)) is None:
            self._check_voting()
            means = self._scores(queries)[0]
        return means.reshape(-1, *self._target_shape)

    def _scores(self, queries: Points | None) -> tuple[Floats, Positions | None]:
        means = np.empty((self._n_queries(queries), self._training_targets[0].width - 1))
        for batch in self._vote(queries):
            means[batch.queries] = batch.predictions[0]
        return means, None

    def _reference_set(self) -> ReferenceSet:
        assert self._training_targets[0].targets is not None
        return ReferenceSet(self._searcher, self._training_targets[0].targets)

    def _get_state(self) -> State:
        values = self._reference_set().targets.reshape(-1, *self._target_shape)
        return {**super()._get_state(), "targets": values}

    def _set_state(self, state: Fields) -> None:
        self._refit(state, state.get("targets", np.ndarray))


class KNeighborsVoteMixin(KNeighborsMixin):
    """The vote of the k nearest rows, for the kNN classifier and regressor."""

    ties: str
    weights: Weighting
    _training_targets: list[TrainingTargets]

    def _vote(self, queries: Points | None, wants_probabilities: bool = False) -> Batches:
        spec = self._vote_spec(queries, wants_probabilities)
        return predict_batches(self._searcher, self._training_targets, queries, spec, self.n_jobs)

    def _neighbor_weights(self, queries: Points | None) -> Iterator[NeighborWeights]:
        spec = self._vote_spec(queries)
        return knn_weights(self._searcher, self._training_targets, queries, spec, self.n_jobs)

    def _vote_spec(self, queries: Points | None, wants_probabilities: bool = False) -> VoteSpec:
        k = self._check_k(None, queries)
        ks = None if self.n_neighbors == "all" else [k]
        return VoteSpec(ks, [self.weights], self.ties == "share", wants_probabilities)
