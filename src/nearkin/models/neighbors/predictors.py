"""What classifiers and regressors do alike, whether k or a radius chooses the voters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils._param_validation import StrOptions, validate_parameter_constraints

from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.common import validation_y
from nearkin.models.common.column_order import Names, column_names
from nearkin.models.common.extreme_values import warn_of_far_targets, warn_of_far_values
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.explain import (
    Attributions,
    ExplainingEstimator,
    Queries,
    ReferenceSet,
    RowLabels,
)
from nearkin.models.neighbors.base import NeighborsBase
from nearkin.models.neighbors.voting.contributions import NeighborWeights, accounts_of
from nearkin.models.neighbors.voting.knn import PredictionBatch
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.models.neighbors.voting.weights import WEIGHTINGS, Weighting
from nearkin.search.mapped import is_on_disk

# `n_neighbors` and `n_jobs` are checked where they are read.
_VOTING_PARAMS = ("weights", "ties", "radius")
# Wider rows are images or embeddings, in which a search for codes would take longer than the fit.
_MAX_TABLE_COLUMNS = 100


class Predictor(NeighborsBase, ExplainingEstimator):
    """A searcher, and voters who answer from its neighbours."""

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

    def _index_voters(self, rows: Points, all_voters: Sequence[TrainingTargets]) -> None:
        asked, weights = self._metric, all_voters[0].sample_weight
        self._index(rows, weights)
        # Without scales a far value spoils no other row, but a code for "missing" still misleads.
        is_table = isinstance(rows, np.ndarray) and rows.shape[1] <= _MAX_TABLE_COLUMNS
        if is_table and not asked.learns_scales and not is_on_disk(rows):
            warn_of_far_values(self, rows, asked, weights, codes_only=True)
        if all_voters[0].targets is not None:
            warn_of_far_targets(all_voters[0].targets, weights, codes_only=True)
        self._set_targets(all_voters)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():  # the searcher was built again, and may group rows anew
            self._set_targets(self._voters)

    def _set_targets(self, all_voters: Sequence[TrainingTargets]) -> None:
        self._voters = [replace(each, group_of=self._searcher.group_of) for each in all_voters]

    def _check_voting(self) -> None:
        """These parameters count without a new fit, so they are checked again."""
        constraints = self._parameter_constraints
        params = {name: getattr(self, name) for name in _VOTING_PARAMS if name in constraints}
        validate_parameter_constraints(constraints, params, type(self).__name__)

    def _ask(
        self, queries: Points | None, wants_probabilities: bool = False
    ) -> Iterator[PredictionBatch]:
        raise NotImplementedError

    def _answer_plainly(self, queries: Points | None) -> Array | None:
        """The classes or the means by a shorter way, if there is one for this question."""
        return None

    def _count(self, queries: Points | None) -> int:
        return self._searcher.n_rows if queries is None else len(queries)

    def _neighbor_weights(self, queries: Points | None) -> Iterator[NeighborWeights]:
        """Each row's weight in the votes that `_ask` counts."""
        raise NotImplementedError

    def _scores(self, queries: Points | None) -> tuple[Floats, Positions | None]:
        """The scores to explain, and the classes that they are for: (queries, outputs)."""
        raise NotImplementedError

    def _explained_queries(self, X: Any) -> Queries:
        return Queries.plain(self, X, self._searcher.checked(self._check_queries(X)), self._metric)

    def _attributions(
        self, X: Any, cases: ReferenceSet, queries: Queries | None, n: int | None
    ) -> Iterator[Attributions]:
        self._check_voting()
        points = queries.points if queries else None
        answers = self._scores(points)
        return accounts_of(
            self._searcher, self._voters, points, self._neighbor_weights(points), *answers
        )


class Classifier(ClassifierMixin, Predictor):
    """The neighbours vote on each output's class."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Predictor._parameter_constraints,
        "ties": [StrOptions({"first", "share"})],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    _score_scale = "probability"

    class_weight: ClassWeight

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Remember the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's vote. It does not change who the neighbours are.
        """
        rows = self._check_rows(X)
        labels = validation_y.flatten_single_output(validation_y.check_targets(y, len(rows)))
        weights = validation_y.check_sample_weight(sample_weight, len(rows))
        classes, voters = validation_y.class_targets(labels, weights, self.class_weight)
        self.outputs_2d_, self._output_names = labels.ndim == 2, column_names(y)
        self._set_classes(classes)
        self._fit_outliers(classes, voters)
        self._index_voters(rows, voters)
        return self

    def _set_classes(self, all_classes: list[Array]) -> None:
        self.classes_: Any = all_classes if self.outputs_2d_ else all_classes[0]

    def _fit_outliers(self, all_classes: list[Array], all_voters: list[TrainingTargets]) -> None:
        """Prepare for queries that have no neighbours, where there can be such."""

    @on_snapshot
    def predict(self, X: ArrayLike | None) -> Array:
        """The most probable class, of shape (n_queries,) or (n_queries, n_outputs).

        With ``X=None``, each training row is predicted from the others.
        """
        queries = self._check_queries(X)
        if (winner := self._answer_plainly(queries)) is not None:
            return self.classes_[winner]
        self._check_voting()
        winners = np.empty((len(self._voters), self._count(queries)), np.int32)
        for answers in self._ask(queries):
            winners[answers.output, answers.queries] = answers.predictions[0]
        return self._decode_labels(winners, self._possible_answers())

    @on_snapshot
    def predict_proba(self, X: ArrayLike | None) -> Floats | list[Floats]:
        """Each class's share of the vote, (n_queries, n_classes); a list for several outputs.

        With ``X=None``, each training row is predicted from the others.
        """
        queries = self._check_queries(X)
        self._check_voting()
        shares = [np.empty((self._count(queries), voters.n_classes)) for voters in self._voters]
        for answers in self._ask(queries, wants_probabilities=True):
            assert answers.probabilities is not None
            shares[answers.output][answers.queries] = answers.probabilities[0]
        return shares if self.outputs_2d_ else shares[0]

    def _scores(self, queries: Points | None) -> tuple[Floats, Positions | None]:
        shape = self._count(queries), len(self._voters)
        scores, winners = np.empty(shape), np.empty(shape, np.int64)
        for answers in self._ask(queries, wants_probabilities=True):
            assert answers.probabilities is not None
            scores[answers.queries, answers.output] = answers.probabilities[0].max(axis=1)
            winners[answers.queries, answers.output] = answers.predictions[0]
        return scores, winners

    def _reference_set(self) -> ReferenceSet:
        return ReferenceSet(self._searcher, self._labels())

    def _labels(self) -> Array:
        return self._decode_labels([voters.labels for voters in self._voters], self._all_classes())

    def _coded_outputs(self) -> list[Any]:
        return list(zip(self._all_classes(), (each.labels for each in self._voters), strict=True))

    def _possible_answers(self) -> list[Array]:
        return self._all_classes()

    def _decode_labels(self, codes: Any, all_labels: list[Array]) -> Array:
        """Labels from each output's positions among its labels."""
        columns = [labels[at] for labels, at in zip(all_labels, codes, strict=True)]
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, Predictor):
    """The neighbours' targets are averaged."""

    _score_scale = "prediction"

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Remember the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's weight. It does not change who the neighbours are.
        """
        rows = self._check_rows(X)
        values = validation_y.check_targets(y, len(rows))
        weights = validation_y.check_sample_weight(sample_weight, len(rows))
        self._target_shape, self._output_names = values.shape[1:], column_names(y)
        self._index_voters(rows, [validation_y.regression_targets(values, weights)])
        return self

    @on_snapshot
    def predict(self, X: ArrayLike | None) -> Floats:
        """The predictions, of shape (n_queries,) or (n_queries, n_outputs).

        With ``X=None``, each training row is predicted from the others.
        """
        queries = self._check_queries(X)
        if (means := self._answer_plainly(queries)) is None:
            self._check_voting()
            means = self._scores(queries)[0]
        return means.reshape(-1, *self._target_shape)

    def _scores(self, queries: Points | None) -> tuple[Floats, Positions | None]:
        means = np.empty((self._count(queries), self._voters[0].width - 1))
        for answers in self._ask(queries):
            means[answers.queries] = answers.predictions[0]
        return means, None

    def _reference_set(self) -> ReferenceSet:
        assert self._voters[0].targets is not None
        return ReferenceSet(self._searcher, self._voters[0].targets)

    def _training_data(self) -> tuple[Points, Floats, Floats | None]:
        """The arguments with which `fit` rebuilds this model."""
        (voters,) = self._voters
        assert voters.targets is not None
        values = voters.targets.reshape(-1, *self._target_shape)
        return self._searcher.all_rows(), values, voters.sample_weight
