"""What the automatic classifier and regressor share: the steps of a fit, and `explain`."""

import math
import time
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import check_random_state, indexable
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import ModelInfo
from nearkin._exceptions import warn
from nearkin._jit.blas import with_limited_blas
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.blending import Blend, Shares, fit_shares, mixed
from nearkin.auto.cross_fit import OutOfFoldScores, fit_member, normalized, run_trials, trial_folds
from nearkin.auto.knn_distance import manhattan_searcher
from nearkin.auto.members import FAMILIES, MEMBER_SPECS, FitContext, member_names
from nearkin.evaluation.leakage import warn_of_suspicions
from nearkin.metric_learning.cleaning import clean_queries
from nearkin.metric_learning.feature_transform import fit_coordinates
from nearkin.metric_learning.optimize import weights_by_name
from nearkin.metric_learning.training_set import Reading, read_examples
from nearkin.model_selection.folds import Fold
from nearkin.model_selection.metric_inputs import placed_in_table
from nearkin.model_selection.scorers import Scorer, ValidationData
from nearkin.models.common.validation_y import check_sample_weight
from nearkin.models.explain import (
    Attributions,
    ExplainingEstimator,
    Queries,
    ReferenceSet,
    RowLabels,
)
from nearkin.preprocessing import Table, read_table
from nearkin.preprocessing.codebook import note_columns
from nearkin.preprocessing.extremes import already_checked
from nearkin.preprocessing.value_ranges import Ranges

# The user's scorer on the held-out rows, from their predictions and probabilities.
Judge = Callable[[list[Array], list[Floats]], float] | None


class AutoModel(ExplainingEstimator, metaclass=ABCMeta):
    """Tries the members in folds, chooses a blend from their held-out answers, and refits it."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "models": [StrOptions({"auto", *FAMILIES}), list, tuple],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
        "time_budget": [Interval(Real, 0, None, closed="right"), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    models: Any
    cv: Any
    scoring: Any
    time_budget: float | None
    random_state: Any
    _columns: tuple[Any, ...] | None
    _ranges: Ranges | None = None
    _positions: Positions | None = None  # of the model's rows, if some that were given are left out

    @abstractmethod
    def _validation_score(self, scores: Floats, scale: int, held: Reading, judge: Judge) -> float:
        """How good these held-out scores are, the higher the better."""

    @abstractmethod
    def _calibrate(
        self, scores: Floats, scale: int, held: Reading, folds: list[Fold], groups: Positions | None
    ) -> None:
        """Learn from the chosen blend's held-out scores how to answer, and how surely.

        `held` has the test rows of `folds`, and `groups` is for all of the model's rows.
        """

    @atomic_fit
    @with_limited_blas
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the distances, try the models, and fit the best blend on all rows.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            Numbers, text, booleans, dates and gaps, as they are.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight 0 is left out.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay in one fold, and never vouch for each other.
        """
        self._validate_params()
        self.__dict__.pop("n_splits_", None)
        deadline = time.monotonic() + (self.time_budget or math.inf)
        is_classification, table = is_classifier(self), read_table(X)
        names = member_names(self.models, is_classification)
        class_weight = getattr(self, "class_weight", None)
        reading = read_examples(table, y, sample_weight, groups, is_classification, class_weight)
        if is_classification and reading.examples.targets.shape[1] == 1:
            raise ValueError("y holds only one class, so there is nothing to tell apart.")
        if (
            is_classification
            and np.count_nonzero(reading.examples.weights @ reading.examples.targets) < 2
        ):
            raise ValueError(
                "Only one class has rows with a weight above 0, so there is nothing to tell apart. "
                "Check sample_weight and class_weight."
            )
        given_weights = check_sample_weight(sample_weight, len(table))
        classes = [] if reading.classes is None else [reading.classes]
        scorer = self.scoring and Scorer(self.scoring, classes, given_weights is not None)
        seed = int(check_random_state(self.random_state).randint(2**31))
        (rows_as_given,) = indexable(X)
        folds = trial_folds(self.cv, rows_as_given, reading, seed)
        examples, kept = reading.examples, reading.positions
        warn_of_suspicions(examples.table, reading.y, is_classification, examples.groups, folds)

        task = FitContext(examples, seed, self.n_jobs)
        with already_checked(), placed_in_table(table.names, kept):
            trials = run_trials(task, names, self.models == "auto", folds, deadline)
        held = reading._replace(examples=examples.take(trials.rows), y=reading.y[trials.rows])
        judged = ValidationData(rows_as_given, reading.given_y, given_weights)
        judge = partial(scorer.of, judged.among(kept[trials.rows])) if scorer else None
        scale, shares, scores = self._choose(trials, held, judge)

        with already_checked():
            self._adopt(*self._refit(task, scale, shares, trials), table.take(kept), reading.y)
        self._calibrate(scores, scale, held, folds[: trials.n_folds], examples.groups)
        self._ranges, self._positions = reading.ranges, kept if len(kept) < len(table) else None
        self._columns, self._row_labels = table.names, RowLabels.of(X)
        note_columns(self, table)
        self.n_splits_ = trials.n_folds
        return self

    def _choose(
        self, trials: OutOfFoldScores, held: Reading, judge: Judge
    ) -> tuple[int, Shares, Floats]:
        """The target's scale, the members' shares, and their held-out scores."""
        candidates = list(_candidates(trials, held, tries_each_alone=judge is not None))
        if len(candidates) == 1:
            return candidates[0]
        merits, reason = np.full(len(candidates), np.nan), "it gives NaN"
        for at, (scale, _, scores) in enumerate(candidates):
            try:
                merits[at] = self._validation_score(scores, scale, held, judge)
            except ValueError as refusal:  # such as of a class that no held-out row has
                reason = str(refusal)
        if np.isnan(merits).all():
            warn(f"scoring={self.scoring!r} was not used. It fails on held-out rows: {reason}")
        return candidates[int(np.nan_to_num(merits, nan=-np.inf).argmax())]

    def _refit(
        self, task: FitContext, scale: int, shares: Shares, trials: OutOfFoldScores
    ) -> tuple[Blend, Array]:
        """The blend on all rows, and those rows under its distance."""
        examples = task.examples
        coordinates, rows = fit_coordinates(examples.teaching(), np.random.RandomState(task.seed))
        task = task._replace(examples=examples.on_scale(scale))
        members = [
            fit_member(name, trials.distances[MEMBER_SPECS[name].distance], coordinates, rows, task)
            for name in shares
        ]
        blend = Blend(coordinates, members, shares, normalized(trials.distances["neighbours"]))
        return blend, blend.measured(rows)

    def _adopt(self, blend: Blend, measured: Array, table: Table, y: Array) -> None:
        """Take on the result of a fit, or of a model file."""
        self._searcher = manhattan_searcher(measured, self.n_jobs)
        self._table, self._y, self._blend = table, y, blend

    @property
    @on_snapshot
    def blend_(self) -> dict[str, float]:
        check_is_fitted(self)
        return dict(sorted(self._blend.shares.items(), key=lambda item: -item[1]))

    @property
    @on_snapshot
    def weights_(self) -> dict[Any, float]:
        check_is_fitted(self)
        return weights_by_name(self._blend.reference_metric, self._columns)

    def _read(self, X: Any) -> Table:
        check_is_fitted(self)
        if X is None:
            raise ValueError(f"{type(self).__name__} needs the queries in X, which is None.")
        for member in self._blend.members:
            member.set_threads(self.n_jobs)
        return self._blend.coordinates.codebook.read(X, self)

    def _queries(self, X: Any) -> Array:
        table = clean_queries(self._read(X), self._ranges)
        return self._blend.coordinates.of(table)

    def _contributions(self, X: Any, columns: Positions) -> tuple[Floats, Floats]:
        """As `Blend.influence`, with a column of zeros for each row that was left out."""
        parts, base = self._blend.influence(self._queries(X), columns)
        if self._positions is None:
            return parts, base
        all_parts = np.zeros((len(parts), self._positions[-1] + 1))
        all_parts[:, self._positions] = parts
        return all_parts, base

    def _describe(self) -> ModelInfo:
        return super()._describe()._replace(codebook=self._blend.coordinates.codebook)

    def _reference_set(self) -> ReferenceSet:
        sources = self._blend.coordinates.sources
        is_kept = self._blend.reference_metric.factors(sources)[1]
        return ReferenceSet(self._searcher, self._y, self._table, sources[is_kept], self._positions)

    def _explained_queries(self, X: Any) -> Queries:
        table = self._read(X)
        points = self._blend.coordinates.of(clean_queries(table, self._ranges))
        return Queries(self._blend.measured(points), table)

    def _attributions(
        self, X: Any, cases: ReferenceSet, queries: Queries | None, n: int | None
    ) -> Iterator[Attributions]:
        with already_checked():  # the queries are read again here, a batch at a time
            return iter(list(super()._attributions(X, cases, queries, n)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_splits_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _candidates(
    trials: OutOfFoldScores, held: Reading, tries_each_alone: bool
) -> Iterator[tuple[int, Shares, Floats]]:
    for scale in range(len(held.scales) or 1):
        columns = slice(scale, scale + 1) if held.scales else slice(None)
        scores = {name: each[:, columns] for name, each in trials.scores.items()}
        blends = [fit_shares(scores, held.examples.targets[:, columns], held.examples.weights)]
        if tries_each_alone:
            blends += [{name: 1.0} for name in scores]
        for shares in blends:
            yield scale, shares, mixed(shares, scores)
