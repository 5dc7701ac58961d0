"""Regression on a raw table, with everything chosen from the data."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from nearkin._base import Floats, Positions, RowWarning
from nearkin.tuning.auto.base import AutoModel, Judge
from nearkin.tuning.auto.trials import remoteness
from nearkin.tuning.conformal import fit_spread, threshold
from nearkin.tuning.weighting.examples import Reading
from nearkin.tuning.weighting.scales import Scale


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

    def predict(self, X: Any) -> Floats:
        """The expected target of each query."""
        queries = self._queries(X)
        means = self._scale.means(self._blend.scores(queries)[:, 0])
        _warn_of_overflow("prediction", means)
        return means

    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        """The lower and upper end for each query, (n_queries, 2).

        An interval holds the target for about `level` of rows like the training rows, and is wider
        for a query that is far from them. It always holds the prediction.
        """
        queries = self._queries(X)
        scores = self._blend.scores(queries)[:, 0]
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

    def _merit(self, scores: Floats, scale: int, held: Reading, judge: Judge) -> float:
        means = _smeared(scores, scale, held).means(scores[:, 0])
        if judge:
            return judge([means], [])
        return -float(np.hypot.reduce((means - held.y) * np.sqrt(held.examples.weights)))

    def _calibrate(self, scores: Floats, scale: int, held: Reading, remoteness: Floats) -> None:
        self._scale, counts = _smeared(scores, scale, held), held.examples.weights > 0
        misses = np.abs(held.examples.targets[:, scale] - scores[:, 0])[counts]
        places = remoteness[counts], scores[counts, 0]
        self._spread = fit_spread(*places, misses)
        self._misses = np.sort(misses / self._spread.at(*places))

    def _influence(self, X: Any, columns: Positions) -> tuple[Floats, Floats]:
        contributions, base = self._blend.influence(self._queries(X), columns)
        return contributions * self._scale.spread, base * self._scale.spread + self._scale.centre


def _warn_of_overflow(what: str, answers: Floats) -> None:
    rows = np.unique(np.nonzero(~np.isfinite(answers))[0])
    if len(rows):
        complaint = (
            f"The {what} is infinite for {len(rows):,} of {len(answers):,} queries, first for "
            "{row}, which lies too far from the training rows. Check its values and their units."
        )
        warnings.warn(RowWarning(complaint, int(rows[0])), stacklevel=3)


def _smeared(scores: Floats, scale: int, held: Reading) -> Scale:
    residuals = held.examples.targets[:, scale] - scores[:, 0]
    return held.scales[scale].smeared(residuals[held.examples.weights > 0])
