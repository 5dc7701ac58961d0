"""What `AutoClassifier` and `AutoRegressor` share: the steps of a fit, `explain` and the state."""

from __future__ import annotations  # keeps the signatures in help() short

import math
import time
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import check_random_state, indexable
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._exceptions import warn
from nearkin._jit.blas import with_limited_blas
from nearkin._jit.threads import thread_count
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.blending import Blend, Candidate, candidate_blends
from nearkin.auto.budget import share_of_time, within_budget
from nearkin.auto.cross_fit import OutOfFoldScores, cross_fit
from nearkin.auto.folds import validation_folds
from nearkin.auto.knn_distance import manhattan_searcher
from nearkin.auto.learning import for_each_member, learn
from nearkin.auto.members import MEMBER_SPECS, Dimensions, FitContext, check_models
from nearkin.auto.members.specs import reference_metric
from nearkin.evaluation.leakage import warn_of_leakage
from nearkin.metric_learning.base import MetricLearner
from nearkin.metric_learning.cleaning import find_fill_cells
from nearkin.metric_learning.training_set import FitInput, TrainingSet, check_fit_input
from nearkin.model_selection import progress
from nearkin.model_selection.folds import Fold, held_out_rows
from nearkin.model_selection.metric_inputs import errors_in_table_cells
from nearkin.model_selection.scorers import Scorer, ValidationData
from nearkin.models.common.row_labels import RowLabels
from nearkin.models.common.validation_y import check_sample_weight
from nearkin.models.explain import Attributions, Queries, ReferenceSet
from nearkin.models.explain.comparables import ComparingEstimator
from nearkin.preprocessing import Table, read_table
from nearkin.preprocessing.extreme_warnings import already_checked
from nearkin.preprocessing.state import restore_table, store_table
from nearkin.preprocessing.text_dates import with_text_dates
from nearkin.search import Searcher

# For a model's searcher, one whose rows are encoded as queries are, or None if its own rows are.
# Built on first use, to keep `fit` quick.
_AS_QUERIES: WeakKeyDictionary[Searcher, Searcher | None] = WeakKeyDictionary()


class Validation(NamedTuple):
    """The held-out rows, on which a blend is chosen and calibrated."""

    fit_input: FitInput  # all rows of the fit, held out or not
    folds: list[Fold]
    held_out: TrainingSet  # the folds' test rows, one fold after another
    # The user's scorer on those rows. It takes their predictions and their probabilities.
    scorer: Callable[[list[Array], list[Floats]], float] | None

    @property
    def groups(self) -> Positions:
        """The group of each held-out row. Without groups, each training row is its own."""
        return held_out_rows(self.folds) if self.held_out.groups is None else self.held_out.groups


class AutoModel(MetricLearner, ComparingEstimator, metaclass=ABCMeta):
    """Cross-fits the members, chooses a blend by their out-of-fold scores, and refits it.

    A subclass says how a candidate blend is scored, and how its scores become predictions.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "models": [StrOptions({"auto", *(s.family for s in MEMBER_SPECS.values())}), list, tuple],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
        "text": [StrOptions({"auto"}), list, tuple],
        "time_budget": [Interval(Real, 0, None, closed="right"), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    models: Any
    cv: Any
    scoring: Any
    text: Any
    time_budget: float | None
    random_state: Any
    _positions: Positions | None  # of the training rows in X, if some rows were left out

    @abstractmethod
    def _validation_score(self, candidate: Candidate, validation: Validation) -> float:
        """Return how good a candidate's out-of-fold scores are. Higher is better."""

    @abstractmethod
    def _calibrate(self, candidate: Candidate, validation: Validation) -> None:
        """Fit the map from scores to predictions, and the conformity scores, on held-out rows."""

    @atomic_fit
    @progress.logged()
    @with_limited_blas
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the column weights, cross-validate the models, and refit their blend on all rows.

        Signs of leakage, such as a column that gives away the target, cause a warning.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The training table. It may hold numbers, text, booleans, dates, durations and missing
            values, and needs no scaling or encoding.
        y : array-like of shape (n_samples,)
            The target of each row: a class label for a classifier, and a number for a regressor.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A row of weight 0 is left out.
        groups : array-like of shape (n_samples,), default=None
            Group labels, such as the patient of each row. Rows of one group are never split between
            training and validation, so that intervals and sets hold for new groups.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._validate_params()
        self.__dict__.pop("n_splits_", None)
        deadline = time.monotonic() + (self.time_budget or math.inf)
        is_classification, table = is_classifier(self), with_text_dates(read_table(X))
        names = check_models(self.models, is_classification)
        class_weight = getattr(self, "class_weight", None)
        checked = check_fit_input(
            table, y, sample_weight, groups, is_classification, class_weight, self.text
        )
        if is_classification:
            _check_several_classes(checked.training)
        weights = check_sample_weight(sample_weight, len(table))
        classes = [] if checked.classes is None else [checked.classes]
        scorer = self.scoring and Scorer(self.scoring, classes, weights is not None)
        seed = int(check_random_state(self.random_state).randint(2**31))
        checked = within_budget(checked, deadline, thread_count(self.n_jobs), seed)
        training, kept, (given_X,) = checked.training, checked.positions, indexable(X)
        folds = validation_folds(self.cv, given_X, checked, seed)
        warn_of_leakage(
            training.table,
            training.y,
            is_classification,
            training.groups,
            folds,
            text=training.texts,
        )

        context = FitContext(training, seed, self.n_jobs)
        with already_checked(), errors_in_table_cells(table.names, kept):
            out_of_fold = cross_fit(context, names, folds, self._has_shuffled_folds, deadline)
        rows = held_out_rows(out_of_fold.folds)
        given_data = ValidationData(given_X, checked.given_y, weights)
        held_out_scorer = partial(scorer.score, given_data.take(kept[rows])) if scorer else None
        validation = Validation(checked, out_of_fold.folds, training.take(rows), held_out_scorer)
        best = self._choose_blend(out_of_fold, validation)

        with already_checked(), progress.step(out_of_fold.n_rounds, out_of_fold.n_rounds + 1):
            self._refit(best, context, out_of_fold, deadline)
        self._table, self._y, self._row_labels = table.take(kept), training.y, RowLabels.of(X)
        self._positions = kept if len(kept) < len(table) else None
        self._set_columns(table, checked.ranges)
        self._calibrate(best, validation)
        self._begin_comparables(X, len(table))
        self.n_splits_ = len(out_of_fold.folds)
        return self

    @property
    def _has_shuffled_folds(self) -> bool:
        return self.cv is None or isinstance(self.cv, Integral)

    def _choose_blend(self, out_of_fold: OutOfFoldScores, validation: Validation) -> Candidate:
        """Return the candidate with the best validation score, or the first if none has a score."""
        has_scorer = validation.scorer is not None
        candidates = list(candidate_blends(out_of_fold.scores, validation.held_out, has_scorer))
        if len(candidates) == 1:
            return candidates[0]
        scores, reason = np.full(len(candidates), np.nan), "it gives NaN"
        for index, candidate in enumerate(candidates):
            try:
                scores[index] = self._validation_score(candidate, validation)
            except ValueError as error:  # for example, if no held-out row has one of the classes
                reason = str(error)
        if np.isnan(scores).all():
            warn(f"scoring={self.scoring!r} was not used. It fails on held-out rows: {reason}")
        return candidates[int(np.nan_to_num(scores, nan=-np.inf).argmax())]

    def _refit(
        self, best: Candidate, context: FitContext, out_of_fold: OutOfFoldScores, deadline: float
    ) -> None:
        """Fit the chosen members on all training rows.

        Scales are learned again. Plain column weights are the mean of the folds'.
        """
        names, reference = list(best.shares), reference_metric(list(out_of_fold.scores))
        specs = [reference, *(MEMBER_SPECS[name].metric for name in names)]
        scaled = [spec for spec in specs if spec.is_scaled]
        learned = learn(context, scaled, 1.0, share_of_time(deadline, 0.4))
        learned.metrics.update(out_of_fold.metrics)
        context = context._replace(training=context.training.with_transform(best.transform_index))
        members = for_each_member(lambda name: learned.fit_member(name, context), names, context)
        self._blend, self._feature_transform = Blend(members, best.shares), learned.transform
        self._metric = learned.column_weights(reference).with_unit_sum()
        self._searcher = manhattan_searcher(self._weighted(learned.coordinates), self.n_jobs)

    @property
    @on_snapshot
    def blend_(self) -> dict[str, float]:
        """Each model's weight in the blend, by name, the largest first."""
        check_is_fitted(self)
        return dict(sorted(self._blend.shares.items(), key=lambda item: -item[1]))

    def _read_queries(self, X: Any) -> Table:
        check_is_fitted(self)
        if X is None:
            raise ValueError(f"{type(self).__name__} needs the queries in X, which is None.")
        for member in self._blend.members.values():
            member.set_n_jobs(self.n_jobs)  # it may have been changed since the fit
        return super()._read_queries(X)

    def _scores(self, X: Any) -> Floats:
        """Return the blend's scores for the queries, of shape (queries, outputs)."""
        queries = self._coordinates(self._read_queries(X))
        return self._blend.scores(queries)

    def _influence(self, X: Any, columns: Positions) -> tuple[Floats, Floats]:
        queries = self._coordinates(self._read_queries(X))
        contributions, base = self._blend.contributions(queries, columns)
        if self._positions is None:
            return contributions, base
        padded = np.zeros((len(queries), self._positions[-1] + 1))  # 0 for the rows left out
        padded[:, self._positions] = contributions
        return padded, base

    def _reference_set(self) -> ReferenceSet:
        sources = self._feature_transform.sources[self._is_coordinate_kept()]
        return ReferenceSet(self._searcher, self._y, self._table, sources, self._positions)

    def _comparable_set(self) -> tuple[ReferenceSet, Array]:
        # The searcher's rows have out-of-fold category means, which a query that equals one lacks.
        if self._searcher not in _AS_QUERIES:
            rows = self._weighted(self._encode(self._table))
            is_same = np.array_equal(rows, np.asarray(self._searcher.all_rows()))
            _AS_QUERIES[self._searcher] = None if is_same else manhattan_searcher(rows, self.n_jobs)
        searcher = _AS_QUERIES[self._searcher] or self._searcher
        return self._reference_set()._replace(searcher=searcher), np.ones(len(self._y), bool)

    def _encode(self, table: Table) -> Array:
        """Return `_coordinates`, without their warning of fill values."""
        return self._feature_transform.apply(self._without_fill_values(table))

    def _without_fill_values(self, table: Table) -> Table:
        return table.with_missing(find_fill_cells(table, self._ranges))

    def _encoded_sources(self) -> Positions:
        return self._feature_transform.sources

    def _explained_queries(self, X: Any) -> Queries:
        table = self._read_queries(X)
        return Queries(self._weighted(self._coordinates(table)), table)

    def _attributions(
        self, X: Any, reference: ReferenceSet, queries: Queries | None, n: int | None
    ) -> Iterator[Attributions]:
        with already_checked():  # the queries are read again here, a batch at a time
            return iter(list(super()._attributions(X, reference, queries, n)))

    def _get_blend_state(self) -> State:
        """Return the state that this class holds, for a subclass's `_get_state`."""
        return {
            **self._get_metric_state(),
            "members": self._blend.store(),
            "rows": self._searcher.take(slice(None)),
            "table": store_table(self._table),
            "positions": self._positions,
            "n_splits": self.n_splits_,
            **self._get_comparables_state(),
        }

    def _set_blend_state(self, state: Fields, y: Array, n_outputs: int) -> None:
        """Restore the state that this class holds, as the last step of `_set_state`."""
        self._set_metric_state(state)
        sources, n_columns = self._feature_transform.sources, self.n_features_in_
        dimensions = Dimensions(sources, n_columns, len(y))
        self._blend = Blend.restore(state.items("members", dict), dimensions, n_outputs)
        rows = state.array("rows", "f", len(y), int(self._is_coordinate_kept().sum()))
        self._searcher = manhattan_searcher(rows, self.n_jobs)
        self._table, self._y = restore_table(state.part("table"), len(y), n_columns), y
        self._positions = None
        if state.has("positions"):
            self._positions = positions = state.array("positions", "i", len(y))
            require((np.diff(positions, prepend=-1) > 0).all(), "'positions' are out of order")
        self.n_splits_ = state.get("n_splits", int)
        self._set_comparables_state(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_splits_")


def _check_several_classes(training: TrainingSet) -> None:
    if training.targets.shape[1] == 1:
        raise ValueError("y holds only one class, but a classifier needs at least two.")
    if np.count_nonzero(training.weights @ training.targets) < 2:
        raise ValueError(
            "Only one class has rows with a weight above 0, but a classifier needs at least two. "
            "Check sample_weight and class_weight."
        )
