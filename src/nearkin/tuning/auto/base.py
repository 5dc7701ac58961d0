"""What the automatic classifier and regressor share: the steps of a fit, and `explain`."""

import math
import time
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state, indexable
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._base import Array, Floats, NearkinWarning
from nearkin.models.explaining import Cases, Explains, Origin, Queries
from nearkin.models.targets import check_sample_weight
from nearkin.tables import Table, read_table
from nearkin.tables.codebook import note_columns
from nearkin.tuning.auto.blending import Blend, Shares, fit_shares, mixed
from nearkin.tuning.auto.members import FAMILIES, RECIPES, Task, member_names
from nearkin.tuning.auto.trials import (
    Trials,
    fit_member,
    manhattan_searcher,
    normalised,
    run_trials,
    trial_folds,
)
from nearkin.tuning.scorers import Judged, Scorer
from nearkin.tuning.suspicions import warn_of_suspicions
from nearkin.tuning.weighting.coordinates import fit_coordinates
from nearkin.tuning.weighting.examples import Reading, read_examples
from nearkin.tuning.weighting.learning import weights_by_name

# The user's scorer on the held-out rows, from their predictions and probabilities.
Judge = Callable[[list[Array], list[Floats]], float] | None


class AutoModel(Explains, BaseEstimator, metaclass=ABCMeta):
    """Tries the members in folds, chooses a blend from their held-out answers, and refits it."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "models": [StrOptions({"auto", *FAMILIES}), list, tuple],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
        "time_budget": [Interval(Real, 0, None, closed="right"), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }

    models: Any
    cv: Any
    scoring: Any
    time_budget: float | None
    random_state: Any
    _columns: tuple[Any, ...] | None

    @abstractmethod
    def _merit(self, scores: Floats, scale: int, held: Reading, judge: Judge) -> float:
        """How good these held-out scores are, the higher the better."""

    @abstractmethod
    def _calibrate(self, scores: Floats, scale: int, held: Reading, remoteness: Floats) -> None:
        """Learn from the chosen blend's held-out scores how to answer, and how surely."""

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
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay in one fold, and never vouch for each other.
        """
        self._validate_params()
        self.__dict__.pop("_blend", None)
        deadline = time.monotonic() + (self.time_budget or math.inf)
        is_classes, table = is_classifier(self), read_table(X)
        names = member_names(self.models, is_classes)
        class_weight = getattr(self, "class_weight", None)
        reading = read_examples(table, y, sample_weight, groups, is_classes, class_weight)
        if is_classes and reading.examples.targets.shape[1] == 1:
            raise ValueError("y holds only one class, so there is nothing to tell apart.")
        if is_classes and np.count_nonzero(reading.examples.weights @ reading.examples.targets) < 2:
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
        warn_of_suspicions(table, reading.y, is_classes, groups, folds)

        task = Task(reading.examples, seed, self.n_jobs)
        trials = run_trials(task, names, self.models == "auto", folds, deadline)
        held = reading._replace(
            examples=reading.examples.take(trials.rows), y=reading.y[trials.rows]
        )
        if not held.examples.weights.any():
            raise ValueError("sample_weight is zero for all the held-out rows. Use other folds.")
        judged = Judged(rows_as_given, reading.y, given_weights)
        judge = partial(scorer.of, judged.among(trials.rows)) if scorer else None
        scale, shares, scores = self._choose(trials, held, judge)
        self._calibrate(scores, scale, held, trials.remoteness)

        self.n_splits_, self._origin = trials.n_folds, Origin.of(X)
        note_columns(self, table)
        self._columns = table.names
        self._refit(task, scale, shares, trials, reading.y)
        return self

    def _choose(self, trials: Trials, held: Reading, judge: Judge) -> tuple[int, Shares, Floats]:
        """The target's scale, the members' shares, and their held-out scores."""
        candidates = list(_candidates(trials, held, tries_each_alone=judge is not None))
        if len(candidates) == 1:
            return candidates[0]
        merits, reason = np.full(len(candidates), np.nan), "it gives NaN"
        for at, (scale, _, scores) in enumerate(candidates):
            try:
                merits[at] = self._merit(scores, scale, held, judge)
            except ValueError as refusal:  # such as of a class that no held-out row has
                reason = str(refusal)
        if np.isnan(merits).all():
            warnings.warn(
                f"scoring={self.scoring!r} was not used. It fails on held-out rows: {reason}",
                NearkinWarning,
                stacklevel=3,
            )
        return candidates[int(np.nan_to_num(merits, nan=-np.inf).argmax())]

    def _refit(self, task: Task, scale: int, shares: Shares, trials: Trials, y: Array) -> None:
        examples = task.examples
        coordinates, rows = fit_coordinates(examples.teaching(), np.random.RandomState(task.seed))
        task = task._replace(examples=examples.on_scale(scale))
        members = [
            fit_member(name, trials.distances[RECIPES[name].distance], coordinates, rows, task)
            for name in shares
        ]
        blend = Blend(coordinates, members, shares, normalised(trials.distances["neighbours"]))
        table = replace(examples.table, values=examples.table.values.copy())
        self._adopt(blend, blend.measured(rows), table, y.copy())

    def _adopt(self, blend: Blend, measured: Array, table: Table, y: Array) -> None:
        """Take on the result of a fit, or of a model file."""
        self._searcher = manhattan_searcher(measured, self.n_jobs)
        self._table, self._y, self._blend = table, y, blend

    @property
    def blend_(self) -> dict[str, float]:
        check_is_fitted(self)
        return dict(sorted(self._blend.shares.items(), key=lambda item: -item[1]))

    @property
    def weights_(self) -> dict[Any, float]:
        check_is_fitted(self)
        return weights_by_name(self._blend.yardstick, self._columns)

    def _read(self, X: Any) -> Table:
        check_is_fitted(self)
        if X is None:
            raise ValueError(f"{type(self).__name__} needs the queries in X, which is None.")
        for member in self._blend.members:
            member.set_threads(self.n_jobs)
        return self._blend.coordinates.codebook.read(X, self)

    def _queries(self, X: Any) -> Array:
        table = self._read(X)
        return self._blend.coordinates.of(table)

    def _cases(self) -> Cases:
        sources = self._blend.coordinates.sources
        is_kept = self._blend.yardstick.factors(sources)[1]
        return Cases(self._searcher, self._y, self._table, sources[is_kept])

    def _explained_queries(self, X: Any) -> Queries:
        table = self._read(X)
        return Queries(self._blend.measured(self._blend.coordinates.of(table)), table)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_blend")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _candidates(
    trials: Trials, held: Reading, tries_each_alone: bool
) -> Iterator[tuple[int, Shares, Floats]]:
    for scale in range(len(held.scales) or 1):
        columns = slice(scale, scale + 1) if held.scales else slice(None)
        scores = {name: each[:, columns] for name, each in trials.scores.items()}
        blends = [fit_shares(scores, held.examples.targets[:, columns], held.examples.weights)]
        if tries_each_alone:
            blends += [{name: 1.0} for name in scores]
        for shares in blends:
            yield scale, shares, mixed(shares, scores)
