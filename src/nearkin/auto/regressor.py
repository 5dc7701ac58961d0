"""Regression on a raw table, with everything chosen from the data."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from nearkin._exceptions import RowWarning, warn
from nearkin._snapshot import on_snapshot
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.base import AutoModel, Judge
from nearkin.auto.conformal import N_TERMS, cross_fitted, fit_spread, threshold
from nearkin.auto.knn_distance import held_out_remoteness, remoteness
from nearkin.metric_learning.cleaning import clean_queries, mark_filled_queries
from nearkin.metric_learning.target_transform import Scale
from nearkin.metric_learning.training_set import Reading
from nearkin.model_selection.folds import Fold
from nearkin.preprocessing.value_ranges import with_missing


class AutoRegressor(RegressorMixin, AutoModel):
    """Learns which columns matter, and blends this library's models under that distance.

    A target with a long upper tail is modelled by its square root or logarithm if that predicts
    better. Predictions are always in its own units.

    Parameters
    ----------
    models : "auto" or list of {"rbf", "knn", "local"}, default="auto"
    cv, scoring, time_budget, n_jobs, random_state
        As in `AutoClassifier`. Without `scoring`, the squared error decides.

    Attributes
    ----------
    weights_, blend_, score_scale_, n_splits_, n_features_in_, feature_names_in_
        As in `AutoClassifier`.

    Examples
    --------
    >>> from nearkin import AutoRegressor
    >>> model = AutoRegressor().fit([[x] for x in range(40)], [3.0 * x for x in range(40)])
    >>> model.predict([[20]]).round()
    array([60.])
    """

    def __init__(
        self,
        models: Any = "auto",
        *,
        cv: Any = None,
        scoring: Any = None,
        time_budget: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.models = models
        self.cv = cv
        self.scoring = scoring
        self.time_budget = time_budget
        self.n_jobs = n_jobs
        self.random_state = random_state

    @on_snapshot
    def predict(self, X: Any) -> Floats:
        """The expected target of each query."""
        queries = self._queries(X)
        means = self._scale.means(self._blend.scores(queries)[:, 0])
        _warn_of_overflow("prediction", means)
        return means

    @on_snapshot
    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        """The lower and upper end for each query, (n_queries, 2).

        An interval holds the target for about `level` of rows like the training rows, and is wider
        for a query that is far from them. It always holds the prediction.
        """
        table = self._read(X)
        coordinates = self._blend.coordinates
        queries = coordinates.of(clean := clean_queries(table, self._ranges))
        scores = self._blend.scores(queries)[:, 0]
        if clean is not table:  # a fill value is unusual where no training value was missing
            is_usual = mark_filled_queries(table, self._ranges) & coordinates.encoding.marks_missing
            queries = coordinates.of(with_missing(table, is_usual))
        remote = remoteness(self._searcher, self._blend.measured(queries), self.n_jobs)
        spreads = threshold(self._misses, level)
        reach = spreads * self._spread.at(remote, scores)
        means = self._scale.means(scores)
        low, high = (self._scale.targets(scores + side * reach) for side in (-1, 1))
        ends = np.column_stack([np.minimum(low, means), np.maximum(high, means)])
        if spreads < np.inf:  # or `threshold` has given the reason
            _warn_of_overflow("interval", ends)
        return ends

    @property
    def _score_scale(self) -> str:
        return self._scale.title

    def _validation_score(self, scores: Floats, scale: int, held: Reading, judge: Judge) -> float:
        means = _smeared(scores, scale, held).means(scores[:, 0])
        if judge:
            return judge([means], [])
        return -float(np.hypot.reduce((means - held.y) * np.sqrt(held.examples.weights)))

    def _calibrate(
        self, scores: Floats, scale: int, held: Reading, folds: list[Fold], groups: Positions | None
    ) -> None:
        shuffled = self.cv is None or isinstance(self.cv, Integral)
        remote = held_out_remoteness(self._searcher, folds, groups, shuffled, self.n_jobs)
        misses = np.abs(held.examples.targets[:, scale] - scores[:, 0])

        def in_spreads(fitted: Array, scored: Array) -> Floats:
            spread = fit_spread(remote[fitted], scores[fitted, 0], misses[fitted])
            return misses[scored] / spread.at(remote[scored], scores[scored, 0])

        rows = np.concatenate([fold.test for fold in folds])
        self._scale = _smeared(scores, scale, held)
        self._spread = fit_spread(remote, scores[:, 0], misses)
        self._misses = cross_fitted(in_spreads, N_TERMS, rows, groups)

    def _influence(self, X: Any, columns: Positions) -> tuple[Floats, Floats]:
        contributions, base = self._contributions(X, columns)
        return contributions * self._scale.spread, base * self._scale.spread + self._scale.center


def _warn_of_overflow(what: str, answers: Floats) -> None:
    rows = np.unique(np.nonzero(~np.isfinite(answers))[0])
    if len(rows):
        complaint = (
            f"The {what} is infinite for {len(rows):,} of {len(answers):,} queries, first for "
            "{row}, which lies too far from the training rows. Check its values and their units."
        )
        warn(RowWarning(complaint, int(rows[0])))


def _smeared(scores: Floats, scale: int, held: Reading) -> Scale:
    residuals = held.examples.targets[:, scale] - scores[:, 0]
    return held.scales[scale].smeared(residuals)
