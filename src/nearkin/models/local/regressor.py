"""The estimator for locally weighted regression."""

import warnings
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._base import Array, Floats, NearkinWarning, Positions, RowError
from nearkin.metrics import make_metric
from nearkin.metrics.points import Points
from nearkin.models import targets
from nearkin.models.explaining import Cases, Explains, Origin, Queries
from nearkin.models.inputs import METRIC_CONSTRAINTS, read_queries, read_rows, tag_inputs
from nearkin.models.local import residuals, selection
from nearkin.models.local.settings import Settings
from nearkin.models.local.smoother import Batch, Smoothed, Smoother
from nearkin.models.local.space import Space
from nearkin.models.local.terms import Terms
from nearkin.models.local.window import KERNEL_NAMES, Kernel
from nearkin.search import Searcher
from nearkin.tables import SCALINGS


class LocalRegressor(Explains, MultiOutputMixin, RegressorMixin, BaseEstimator):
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
        From 1 down to 0 for an outlier; None without `robust_iterations`.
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

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Remember the training rows; choose what is "auto", and find the robust weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's weight, and for standard errors is the inverse of its variance.
            It does not change who the neighbours are.
        """
        self._validate_params()
        self.__dict__.pop("_smoother", None)  # a fit that fails leaves no model
        self._asked_metric = make_metric(self.metric, self.p, self.metric_params)
        self._origin = Origin.of(X)
        rows, metric = read_rows(self, X, self._asked_metric)
        given = targets.check_targets(y, len(rows))
        if self.robust_iterations:
            given = targets.flatten_single_output(given)
        weights = targets.check_sample_weight(sample_weight, len(rows))
        values = targets.target_voters(given, weights).targets
        assert values is not None
        self._settings = settings = Settings.of(self)
        settings.check(len(rows), values.shape[1])

        self._space, rows = Space.of(rows, metric, self.scaling, self.n_jobs, self.copy)
        terms = Terms.of(rows, values, self.degree, metric)
        self._searcher = Searcher(rows, metric, n_jobs=self.n_jobs, copy=False)
        self._targets, self._sample_weight = values.reshape(given.shape), weights
        self.n_samples_fit_, self._noise = len(rows), dict[str, Floats]()
        relative = None if weights is None else weights / weights.max()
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
        self.robust_weights_ = robustness
        return smoother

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
        plain, points, skip = self._question(X)
        units = plain.terms.target_units
        fits = self._in_units(self._smoothed(plain, points, skip).values[:, 0], units)
        if not return_std:
            return fits
        if "variances" not in self._noise:
            whole = replace(self._smoother, n_jobs=self.n_jobs)
            self._noise["variances"] = residuals.noise_variances(whole, self.robust_weights_)
        if np.isnan(noise := self._noise["variances"]).any():
            warnings.warn(
                "The fit passes through every training row, so the noise is unknown and standard "
                "errors are NaN. Widen the neighbourhood, or lower the degree.",
                NearkinWarning,
                stacklevel=2,
            )
            return fits, np.full(fits.shape, np.nan)
        factors = residuals.variance_factors(plain, self.robust_weights_, points, skip)
        return fits, self._in_units(np.sqrt(factors)[:, None], np.sqrt(noise) * units)

    def predict_gradient(self, X: ArrayLike | None) -> Floats:
        """The slopes of the local polynomial at each query, in the units of X and y.

        The shape is (n_queries, n_features), or (n_queries, n_outputs, n_features).
        """
        plain, points, skip = self._question(X)
        if self._settings.degree == 0:
            raise ValueError("A local fit of degree=0 has no slopes. Fit with degree=1 or 2.")
        terms, found = plain.terms, self._smoothed(plain, points, skip, wants_slopes=True).slopes
        slopes = np.zeros((*found.shape[:2], self.n_features_in_))
        slopes[:, :, terms.columns] = found / terms.column_units
        return self._in_units(slopes, terms.target_units[:, None] * self._space.stretch)

    def _influence(self, X: ArrayLike, columns: Array) -> tuple[Floats, Floats]:
        """Each training row's part in each query's prediction, beyond the mean target."""
        plain, points, _ = self._question(X)
        hat = np.zeros((len(points), self.n_samples_fit_))

        def read(batch: Batch) -> None:
            hat[batch.queries[:, None], batch.rows] = batch.fits.hat

        residuals.with_robustness(plain, self.robust_weights_).visit(points, read)
        values = self._targets.reshape(self.n_samples_fit_, -1)
        means = np.average(values, axis=0, weights=plain.row_weights)
        return hat * (values - means).T[columns], means[columns]

    def _cases(self) -> Cases:
        return Cases(self._searcher, self._targets, self._space.rows)

    def _explained_queries(self, X: Any) -> Queries:
        metric = self._searcher.metric
        given = self._searcher.checked(read_queries(self, X, metric))
        return Queries.plain(self, X, given, metric)._replace(points=self._space.scaled(given))

    def _question(self, X: ArrayLike | None) -> tuple[Smoother, Points, Positions | None]:
        """The smoother without robust weights, the queries, and the row that each leaves out."""
        check_is_fitted(self)
        smoother = replace(self._smoother, n_jobs=self.n_jobs)
        if X is not None:
            queries = self._searcher.checked(read_queries(self, X, self._searcher.metric))
            return smoother, self._space.scaled(queries), None
        n_others, k = self.n_samples_fit_ - 1, self._settings.n_neighbors
        if residuals.with_robustness(smoother, self.robust_weights_).n_weighted < 2:
            raise ValueError("Leave-one-out needs two training rows with a weight above 0.")
        if k is not None and k > n_others:
            raise ValueError(f"Cannot find n_neighbors = {k} among the n = {n_others} other rows.")
        window = self._settings.window(self.span_, n_others)
        return replace(smoother, window=window), smoother.rows, np.arange(self.n_samples_fit_)

    def _smoothed(
        self, plain: Smoother, points: Points, skip: Positions | None, wants_slopes: bool = False
    ) -> Smoothed:
        found = residuals.with_robustness(plain, self.robust_weights_).at(
            points, skip, wants_slopes
        )
        if found.has_lost:
            warnings.warn(
                "Some queries are infinitely far from every training row that has a weight, and "
                "get a fit in which distance plays no part. Check them for gaps, or change metric.",
                NearkinWarning,
                stacklevel=3,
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
