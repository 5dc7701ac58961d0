"""The estimator for locally weighted regression."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import ModelInfo
from nearkin._exceptions import RowError, warn
from nearkin._jit.blas import with_limited_blas
from nearkin._jit.threads import thread_count
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import make_metric
from nearkin.metrics.points import Points
from nearkin.models.common import validation_y
from nearkin.models.common.extreme_values import warn_of_far_targets, warn_of_far_values
from nearkin.models.common.validation_x import (
    METRIC_CONSTRAINTS,
    read_queries,
    read_rows,
    tag_inputs,
    with_metric_facts,
)
from nearkin.models.explain import ExplainingEstimator, Queries, ReferenceSet, RowLabels
from nearkin.models.local import residuals, selection, stability
from nearkin.models.local.least_squares.design_matrix import Terms
from nearkin.models.local.scaled_rows import Space
from nearkin.models.local.settings import LocalSettings
from nearkin.models.local.smoother import LocalBatch, Smoothed, Smoother
from nearkin.models.local.window import KERNEL_NAMES, Kernel
from nearkin.preprocessing import SCALINGS
from nearkin.search import Searcher
from nearkin.search.validation import checked_points


class _Question(NamedTuple):
    """Some queries, and the smoother that answers them, without its robust weights."""

    plain: Smoother
    points: Points
    skip: Positions | None = None  # the row that each query leaves out
    places: Any = None  # their positions among all queries, if there are several questions


def _gathered(questions: list[_Question], answer: Callable[[_Question], Floats]) -> Floats:
    """The answers to all questions, in the order of the queries."""
    if len(questions) == 1:
        return answer(questions[0])
    order = np.argsort(np.concatenate([each.places for each in questions]))
    return np.concatenate([answer(each) for each in questions])[order]


class LocalRegressor(MultiOutputMixin, RegressorMixin, ExplainingEstimator):
    """Fits a polynomial around each query, by least squares weighted by distance (loess).

    Parameters
    ----------
    span : float or "auto", default=0.75
        The neighbourhood is floor(span * n_samples) rows, and the last of them sets its width.
        Above 1, that width is multiplied by sqrt(span). "auto" chooses by leave-one-out.
    n_neighbors : int, default=None
        A count of rows, in place of `span`.
    bandwidth : float, default=None
        A fixed width, in place of `span`. It is measured after `scaling`.
    degree : {0, 1, 2}, default=1
    kernel : str or callable, default="tricube"
        "tricube", "epanechnikov", "triangular", "gaussian", "uniform", or a function from an array
        of distances over the width to weights.
    robust_iterations : int, default=0
        How many times rows with large residuals are weighed down. R's ``family="symmetric"`` is 3.
    alpha : float or "auto", default=0.0
        A ridge penalty on the local slopes, relative to the variance of the neighbourhood's
        average column. It steadies fits with many terms. "auto" chooses by leave-one-out.
    metric, p, metric_params, n_jobs, copy
        As in `NearestNeighbors`.
    scaling : {"standard", "minmax", "robust"}, default=None
        How the columns are scaled before distances are measured.

    Attributes
    ----------
    span_ : float or None
        The span in use; None with `n_neighbors` or `bandwidth`.
    alpha_ : float
    robust_weights_ : ndarray of shape (n_samples,) or None
        From 1 down to 0 for an outlier, or a row of weight 0; None without `robust_iterations`.
    n_samples_fit_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from nearkin import LocalRegressor
    >>> model = LocalRegressor(degree=2).fit([[x] for x in range(9)], [x * x for x in range(9)])
    >>> model.predict([[2.5]]).round(9), model.predict_gradient([[2.5]]).round(9)
    (array([6.25]), array([[5.]]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "span": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "bandwidth": [Interval(Real, 0, None, closed="neither"), None],
        "degree": [Interval(Integral, 0, 2, closed="both")],
        "kernel": [StrOptions(set(KERNEL_NAMES)), callable],
        "robust_iterations": [Interval(Integral, 0, None, closed="left")],
        "alpha": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        **METRIC_CONSTRAINTS,
        "scaling": [StrOptions(set(SCALINGS)), None],
        "n_jobs": [Integral, None],
        "copy": ["boolean"],
    }
    _score_scale = "prediction"
    _counts_weight_zero = False  # True only while a file of 0.1.0 is loaded

    def __init__(
        self,
        span: float | str = 0.75,
        *,
        n_neighbors: int | None = None,
        bandwidth: float | None = None,
        degree: int = 1,
        kernel: Kernel = "tricube",
        robust_iterations: int = 0,
        alpha: float | str = 0.0,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        scaling: str | None = None,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        self.span = span
        self.n_neighbors = n_neighbors
        self.bandwidth = bandwidth
        self.degree = degree
        self.kernel = kernel
        self.robust_iterations = robust_iterations
        self.alpha = alpha
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.scaling = scaling
        self.n_jobs = n_jobs
        self.copy = copy

    @atomic_fit
    @with_limited_blas
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Remember the training rows; choose what is "auto", and find the robust weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's weight, and for standard errors is the inverse of its variance.
            A row of weight 0 is left out; other weights do not change who the neighbours are.
        """
        self._validate_params()
        self.__dict__.pop("_smoother", None)  # a fit that fails leaves no model
        self._asked_metric = make_metric(self.metric, self.p, self.metric_params)
        self._row_labels = RowLabels.of(X)
        rows, metric = read_rows(self, X, self._asked_metric)
        given = validation_y.check_targets(y, len(rows))
        if self.robust_iterations:
            given = validation_y.flatten_single_output(given)
        weights = validation_y.check_sample_weight(sample_weight, len(rows))
        values = validation_y.regression_targets(given, weights).targets
        assert values is not None
        self._settings = settings = LocalSettings.of(self)
        settings.check(len(rows), values.shape[1])

        kept = np.arange(len(rows))
        if weights is not None and not self._counts_weight_zero:
            kept = np.flatnonzero(weights)
        self._space, rows = Space.of(rows, kept, metric, self.scaling, self.n_jobs, self.copy)
        warn_of_far_values(self, self._space.rows, metric, weights)
        warn_of_far_targets(values, weights, codes_only=bool(self.robust_iterations))
        terms = Terms.of(rows, values[kept], self.degree, metric)
        self._searcher = Searcher(rows, metric, n_jobs=self.n_jobs, copy=False)
        self._targets, self._sample_weight = values.reshape(given.shape), weights
        self.n_samples_fit_, self._noise = len(values), dict[str, Floats]()
        relative = None if weights is None else weights[kept] / weights.max()
        window = settings.window(1.0, len(rows))
        self._smoother = self._learned(
            Smoother(self._searcher, rows, terms, window, (0.0,), relative, self.n_jobs)
        )
        return self

    def _learned(self, plain: Smoother) -> Smoother:
        """Set the span, the penalty and the robust weights, and return the smoother for them."""
        settings, robustness = self._settings, None
        # Outliers sway the choice of span, so it is made again once they are known.
        for _ in range(2 if settings.robust_iterations and settings.has_choices else 1):
            judged = residuals.with_robustness(plain, robustness)
            self.span_, self.alpha_ = selection.choose(judged, settings)
            window = settings.window(self.span_, len(plain.rows))
            smoother = replace(plain, window=window, alphas=(self.alpha_,))
            if settings.robust_iterations:
                robustness = residuals.robustness_weights(smoother, settings.robust_iterations)
        self.robust_weights_ = None
        if robustness is not None:
            self.robust_weights_ = np.zeros(self.n_samples_fit_)
            self.robust_weights_[self._space.kept] = robustness
            stability.warn_of_rejected_features(smoother, robustness, self._space.kept)
        return smoother

    @property
    def _robustness(self) -> Floats | None:
        """The robust weights of the smoother's rows."""
        weights = self.robust_weights_
        return weights if weights is None or self._space.is_whole else weights[self._space.kept]

    @on_snapshot
    def predict(self, X: ArrayLike | None, return_std: bool = False) -> Any:
        """The local fit at each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.
        return_std : bool, default=False
            Whether to return the fits' standard errors too. The first such call makes a pass over
            the training rows, to estimate the noise.

        Returns
        -------
        fits : ndarray of shape (n_queries,) or (n_queries, n_outputs)
        standard_errors : ndarray of the same shape
            Only with `return_std`.
        """
        questions = self._questions(X)
        units = self._smoother.terms.target_units
        values = _gathered(questions, lambda each: self._smoothed(each).values[:, 0])
        fits = self._in_units(values, units)
        if X is not None:
            plain, points, *_ = questions[0]
            stability.warn_of_swings(plain, self._robustness, points, values, self._noise_variances)
        if not return_std:
            return fits
        if np.isnan(noise := self._noise_variances()).any():
            warn(
                "The fit passes through every training row, so the noise is unknown and standard "
                "errors are NaN. Widen the neighbourhood, or lower the degree."
            )
            return fits, np.full(fits.shape, np.nan)
        factors = _gathered(
            questions,
            lambda each: residuals.variance_factors(
                each.plain, self._robustness, each.points, each.skip
            ),
        )
        return fits, self._in_units(np.sqrt(factors)[:, None], np.sqrt(noise) * units)

    def _noise_variances(self) -> Floats:
        if "variances" not in self._noise:
            whole = replace(self._smoother, n_jobs=self.n_jobs)
            self._noise["variances"] = residuals.noise_variances(whole, self._robustness)
        return self._noise["variances"]

    @on_snapshot
    def predict_gradient(self, X: ArrayLike | None) -> Floats:
        """The slopes of the local polynomial at each query, in the units of X and y.

        The shape is (n_queries, n_features), or (n_queries, n_outputs, n_features).
        """
        questions = self._questions(X)
        if self._settings.degree == 0:
            raise ValueError("A local fit of degree=0 has no slopes. Fit with degree=1 or 2.")
        terms = self._smoother.terms
        found = _gathered(questions, lambda each: self._smoothed(each, wants_slopes=True).slopes)
        slopes = np.zeros((*found.shape[:2], self.n_features_in_))
        slopes[:, :, terms.columns] = found / terms.column_units
        return self._in_units(slopes, terms.target_units[:, None] * self._space.stretch)

    def _influence(self, X: ArrayLike, columns: Array) -> tuple[Floats, Floats]:
        """Each training row's part in each query's prediction, beyond the mean target."""
        (plain, points, *_), kept = self._questions(X)[0], self._space.kept
        hat = np.zeros((len(points), self.n_samples_fit_))

        def read(batch: LocalBatch) -> None:
            hat[batch.queries[:, None], kept[batch.rows]] = batch.fits.hat

        residuals.with_robustness(plain, self._robustness).visit(points, read)
        values = self._targets.reshape(self.n_samples_fit_, -1)
        means = np.average(values[kept], axis=0, weights=plain.row_weights)
        return hat * (values - means).T[columns], means[columns]

    def _describe(self) -> ModelInfo:
        return with_metric_facts(super()._describe(), self._searcher.metric)

    def _reference_set(self) -> ReferenceSet:
        rows, kept = self._space.rows, self._space.kept
        if self._space.is_whole:
            return ReferenceSet(self._searcher, self._targets, rows)
        return ReferenceSet(self._searcher, self._targets[kept], rows[kept], positions=kept)

    def _read_queries(self, X: Any) -> Points:
        metric = self._searcher.metric
        queries = read_queries(self, X, metric)
        if self._space.has_row_columns and not self._space.is_whole:  # wider than the searcher's
            return checked_points(queries, "queries", metric, thread_count(self.n_jobs))
        return self._searcher.checked(queries)

    def _explained_queries(self, X: Any) -> Queries:
        metric, given = self._searcher.metric, self._read_queries(X)
        return Queries.plain(self, X, given, metric)._replace(points=self._space.scaled(given))

    def _questions(self, X: ArrayLike | None) -> list[_Question]:
        """One for X. For None, one for the rows that have weight and one for any others."""
        check_is_fitted(self)
        smoother, space = replace(self._smoother, n_jobs=self.n_jobs), self._space
        if X is not None:
            return [_Question(smoother, space.scaled(self._read_queries(X)))]
        n_others, k = self.n_samples_fit_ - 1, self._settings.n_neighbors
        if residuals.with_robustness(smoother, self._robustness).n_weighted < 2:
            raise ValueError("Leave-one-out needs two training rows with a weight above 0.")
        if k is not None and k > n_others:
            raise ValueError(f"Cannot find n_neighbors = {k} among the n = {n_others} other rows.")
        narrower = replace(smoother, window=self._settings.window(self.span_, len(space.kept) - 1))
        questions = [_Question(narrower, smoother.rows, np.arange(len(space.kept)), space.kept)]
        if not space.is_whole:
            others = np.setdiff1d(np.arange(self.n_samples_fit_), space.kept)
            questions.append(_Question(smoother, space.scaled(space.rows[others]), None, others))
        return questions

    def _smoothed(self, question: _Question, wants_slopes: bool = False) -> Smoothed:
        smoother = residuals.with_robustness(question.plain, self._robustness)
        found = smoother.at(question.points, question.skip, wants_slopes)
        if found.has_lost:
            warn(
                "Some queries are infinitely far from every training row that has a weight, and "
                "get a fit in which distance plays no part. Check them for gaps, or change metric."
            )
        return found

    def _in_units(self, answers: Floats, units: Floats) -> Floats:
        """Answers (queries, outputs, ...) in the units and the shape of y."""
        with np.errstate(over="ignore", invalid="ignore"):
            answers = answers * units
        if not (is_finite := np.isfinite(answers)).all():
            row = int(np.argwhere(~is_finite)[0, 0])
            complaint = (
                "The fit at {row} is too large for float64: the query lies too far from the "
                "training rows. Correct its values, or use degree=0."
            )
            raise RowError(complaint, f"row {row} of the queries", row)
        return answers[:, 0] if self._targets.ndim == 1 else answers

    def _training_data(self) -> tuple[Points, Floats, Floats | None]:
        """The arguments with which `fit` rebuilds this model."""
        return self._space.rows, self._targets, self._sample_weight

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_smoother")

    def __sklearn_tags__(self) -> Any:
        tags = tag_inputs(super().__sklearn_tags__(), self.metric)
        tags.input_tags.sparse &= self.scaling in (None, "none")
        tags.target_tags.multi_output = not self.robust_iterations
        return tags
