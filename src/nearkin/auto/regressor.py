"""`AutoRegressor`: regression on a raw table, with everything chosen from the data."""

from __future__ import annotations  # keeps the signatures in help() short

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from nearkin._exceptions import RowWarning, warn
from nearkin._snapshot import on_snapshot
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.base import AutoModel, Validation
from nearkin.auto.blending import Candidate
from nearkin.auto.conformal import conformal_quantile, cross_fit_conformity_scores
from nearkin.auto.knn_distance import held_out_knn_distance, mean_knn_distance, typical_distance
from nearkin.auto.local_noise import NEIGHBOR_COUNTS, LocalNoise, NoiseInputs, cross_fit_log_sizes
from nearkin.auto.residual_scale import Clues, ResidualScale
from nearkin.metric_learning.cleaning import find_fill_cells
from nearkin.metric_learning.target_transform import TargetTransform
from nearkin.model_selection.folds import held_out_rows
from nearkin.preprocessing import Table


class AutoRegressor(RegressorMixin, AutoModel):
    """Predict a number from a raw table, with the distance and the models chosen from the data.

    The table may hold numbers, text, booleans, dates and missing values. In each cross-validation
    fold, ``fit`` learns a weight for each column and fits several models under the weighted
    distance. Their out-of-fold predictions decide each model's weight in a blend, and give the
    conformity scores for ``predict_interval``. The blend is then refitted on all rows. ``explain``
    lists the training rows behind any prediction.

    A target with a long upper tail is modelled by its square root or logarithm (asinh, if it is not
    always positive) where that predicts better. Predictions are always in the target's own units,
    and are never negative if no training target is. If the targets pile up at their largest or
    smallest value, predictions and intervals stay within it.

    Parameters
    ----------
    models : str or list of str, default="auto"
        The kinds of model to try: one of the following, or a list of them. "auto" takes "rbf".

        - "rbf": two radial basis function networks with a centre at every row. Each learns a scale
          that varies along each column.
        - "knn": k-nearest neighbours with a tuned k. Used alone, it gives predictions that rest on
          only a few rows.
        - "local": local linear regression.
    cv : int, cross-validation splitter or iterable of (train, test), default=None
        The folds whose held-out rows decide the blend, the target's transform and the intervals. An
        integer is a number of shuffled folds, which keep groups whole if ``groups`` is given. None
        means five such folds, of which a large table needs only the first few. For rows in time
        order, pass a ``TimeSeriesSplit``.
    scoring : str or callable, default=None
        A scikit-learn scorer, which picks the target's transform, and the best of the blend and
        each model by itself. None takes the blend, and picks the transform by the squared error.
    text : "auto" or list of str or int, default="auto"
        The columns of free text, which count by their words and spelling. "auto" takes those whose
        values have several words and seldom repeat, but not codes or people's names. A list gives
        exactly the columns to take, by name or position. All other strings are categories.
    time_budget : float, default=None
        The time that ``fit`` may take, in seconds. To end near it, the model learns for a shorter
        time, skips folds, and warns if it must fit on a sample of the rows. None sets no limit.
    n_jobs : int, default=None
        The number of threads. None uses all usable cores.
    random_state : int, RandomState instance or None, default=0
        Controls the folds, and the sample of rows from which the column weights are learned. With
        an integer and no ``time_budget``, the fit is repeatable.

    Attributes
    ----------
    score_scale_ : str
        The scale of the scores that ``explain`` gives: "prediction", or a transform such as
        "logarithm of the target".
    weights_ : dict
        Each column's weight in the learned distance, under its name, or under its position if X was
        an array. The largest is 1, and a constant column has 0.
    blend_ : dict
        Each model's weight in the blend, the largest first. The weights sum to 1. A key names a
        model and its distance, such as ``"rbf_scaled_manhattan"``.
    n_splits_ : int
        The number of folds that were run.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns seen at fit. Defined only if they are all strings.

    See Also
    --------
    AutoClassifier : The same for class labels.
    FeatureWeighter : The learned distance by itself, as a transformer.
    estimate_error : An estimate of the error from rows that did not choose the model.

    References
    ----------
    L. Breiman, "Stacked regressions", Machine Learning 24, 49-64, 1996.

    N. Duan, "Smearing estimate: a nonparametric retransformation method", Journal of the American
    Statistical Association 78(383), 605-610, 1983.

    J. Lei, M. G'Sell, A. Rinaldo, R. J. Tibshirani and L. Wasserman, "Distribution-free predictive
    inference for regression", Journal of the American Statistical Association 113(523), 1094-1111,
    2018.

    Examples
    --------
    >>> from nearkin import AutoRegressor
    >>> model = AutoRegressor().fit([[x] for x in range(40)], [3.0 * x for x in range(40)])
    >>> model.predict([[20]]).round()
    array([60.])
    >>> low, high = model.predict_interval([[20]], level=0.9)[0]
    >>> bool(low < 60 < high)
    True
    """

    def __init__(
        self,
        models: Any = "auto",
        *,
        cv: Any = None,
        scoring: Any = None,
        text: Any = "auto",
        time_budget: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.models = models
        self.cv = cv
        self.scoring = scoring
        self.text = text
        self.time_budget = time_budget
        self.n_jobs = n_jobs
        self.random_state = random_state

    @on_snapshot
    def predict(self, X: Any) -> Floats:
        """Return the expected target of each query.

        Parameters
        ----------
        X : data frame or array-like of shape (n_queries, n_features)
            The queries, with the columns seen at fit. Those of a data frame are matched by name.

        Returns
        -------
        predictions : ndarray of shape (n_queries,)
            The predictions, in the target's own units.
        """
        scores = self._scores(X)[:, 0]
        predictions = self._target_transform.expected_targets(scores)
        _warn_of_overflow("prediction", predictions)
        return predictions

    @on_snapshot
    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        """Return a conformal prediction interval for each query.

        The intervals hold the target for about ``level`` of the rows that are drawn like the
        training rows. That is an average over all rows, and no promise for each one. An interval is
        wider where the held-out rows near the query were missed by more, and where the query lies
        far from the training rows. It always holds the prediction.

        Parameters
        ----------
        X : data frame or array-like of shape (n_queries, n_features)
            The queries, with the columns seen at fit. Those of a data frame are matched by name.
        level : float, default=0.9
            The coverage to reach, between 0 and 1. With n held-out rows, a level above n / (n + 1)
            gives infinite intervals, with a warning.

        Returns
        -------
        intervals : ndarray of shape (n_queries, 2)
            The lower and the upper end of each interval, in the target's own units.
        """
        table = self._read_queries(X)
        queries = self._coordinates(table)
        scores = self._blend.scores(queries)[:, 0]
        if (is_fill := find_fill_cells(table, self._ranges)).any():
            # A fill value, such as -999, in a column that had no missing values at fit makes the
            # query unusual. So the distance keeps it as a number, which widens the interval.
            is_fill &= self._feature_transform.encoding.has_missing_indicator
            queries = self._feature_transform.apply(table.with_missing(is_fill))
        points, log_sizes = self._weighted(queries), np.empty((len(table), 0))
        if self._local_noise:
            inputs = NoiseInputs(self._codes(table), points)
            log_sizes = self._local_noise.log_sizes(inputs, self.n_jobs)
        clues = Clues(mean_knn_distance(self._searcher, points, self.n_jobs), scores, log_sizes)
        quantile = conformal_quantile(self._conformity_scores, level)
        half_widths = quantile * self._residual_scale.predict(clues)
        predictions = self._target_transform.expected_targets(scores)
        low, high = (self._target_transform.invert(scores + sign * half_widths) for sign in (-1, 1))
        intervals = np.column_stack([np.minimum(low, predictions), np.maximum(high, predictions)])
        if quantile < np.inf:  # otherwise `conformal_quantile` has warned already
            _warn_of_overflow("interval", intervals)
        return intervals

    @property
    def _score_scale(self) -> str:
        return self._target_transform.title

    def _validation_score(self, candidate: Candidate, validation: Validation) -> float:
        transform = _target_transform(candidate, validation)
        predictions = transform.expected_targets(candidate.scores[:, 0])
        if validation.scorer:
            return validation.scorer([predictions], [])
        held_out = validation.held_out
        return -float(np.hypot.reduce((predictions - held_out.y) * np.sqrt(held_out.weights)))

    def _calibrate(self, candidate: Candidate, validation: Validation) -> None:
        folds, groups = validation.folds, validation.fit_input.training.groups
        are_shuffled = self._has_shuffled_folds
        distances = held_out_knn_distance(self._searcher, folds, groups, are_shuffled, self.n_jobs)
        errors, rows = np.abs(candidate.residuals), held_out_rows(folds)
        noise = self._noise_inputs(rows), errors
        settings = list(self._feature_transform.codebook.categories), typical_distance(distances)
        # Rows of one fold of a time series are missed alike, which new rows cannot profit from.
        fold_ids = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
        apart = validation.groups if are_shuffled else fold_ids
        log_sizes = cross_fit_log_sizes(*noise, apart, *settings, self.n_jobs)
        clues = Clues(distances, candidate.scores[:, 0], log_sizes)

        def fit_and_score(train: Array, test: Array) -> Floats:
            scale = ResidualScale.fit(clues.take(train), errors[train])
            return errors[test] / scale.predict(clues.take(test))

        self._target_transform = _target_transform(candidate, validation)
        self._held_out_rows = rows
        self._local_noise: LocalNoise | None = LocalNoise.fit(*noise, *settings)
        self._residual_scale = ResidualScale.fit(clues, errors)
        self._conformity_scores = cross_fit_conformity_scores(
            fit_and_score, len(self._residual_scale.coefficients), validation.groups
        )

    def _noise_inputs(self, rows: Positions) -> NoiseInputs:
        points = np.asarray(self._searcher.take(rows))
        return NoiseInputs(self._codes(self._table.take(rows)), points)

    def _codes(self, table: Table) -> Floats:
        codes = self._feature_transform.codebook.codes(self._without_fill_values(table))
        codes[:, list(self._feature_transform.codebook.lengths)] = 0  # a vector has no bins
        return codes

    def _influence(self, X: Any, columns: Positions) -> tuple[Floats, Floats]:
        """Undo the standardisation of the members' targets, but not their root or logarithm."""
        contributions, base = super()._influence(X, columns)
        center, spread = self._target_transform.center, self._target_transform.spread
        return contributions * spread, base * spread + center

    def _predict_encoded(self, rows: Array) -> Floats:
        return self._target_transform.expected_targets(self._blend.scores(rows)[:, 0])[:, None]

    def _get_state(self) -> State:
        noise = self._local_noise
        return {
            **self._get_blend_state(),
            "targets": self._y,
            "scale": self._target_transform.store(),
            "widths": self._residual_scale.store(),
            "noise": noise and {"rows": self._held_out_rows, **noise.store()},
            "misses": self._conformity_scores,
        }

    def _set_state(self, state: Fields) -> None:
        self._target_transform = TargetTransform.restore(state.part("scale"))
        n_local = len(NEIGHBOR_COUNTS) * state.has("noise")
        self._residual_scale = ResidualScale.restore(state.part("widths"), n_local)
        self._conformity_scores = state.array("misses", "f", None)
        self._set_blend_state(state, state.array("targets", "f", None), n_outputs=1)
        self._local_noise = None
        if n_local:
            self._held_out_rows = rows = state.part("noise").array("rows", "i", None)
            require(((rows >= 0) & (rows < len(self._y))).all(), "a held-out row does not exist")
            self._local_noise = LocalNoise.restore(state.part("noise"), self._noise_inputs(rows))


def _target_transform(candidate: Candidate, validation: Validation) -> TargetTransform:
    """Return a candidate's target transform, with its out-of-fold residuals for smearing."""
    transform = validation.fit_input.target_transforms[candidate.transform_index]
    return transform.with_smearing(candidate.residuals)


def _warn_of_overflow(what: str, values: Floats) -> None:
    rows = np.unique(np.nonzero(~np.isfinite(values))[0])
    if len(rows):
        message = (
            f"The {what} is infinite for {len(rows):,} of {len(values):,} queries, first for "
            "{row}, which lies too far from the training rows. Check its values and their units."
        )
        warn(RowWarning(message, int(rows[0])))
