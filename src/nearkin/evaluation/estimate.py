"""The error that an estimator will make on new rows, with a confidence interval."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.metrics import get_scorer
from sklearn.model_selection import LeaveOneOut
from sklearn.utils._param_validation import HasMethods, Interval, validate_params
from sklearn.utils.validation import _num_samples

from nearkin._typing import Array, Floats, Positions
from nearkin.evaluation import confidence
from nearkin.evaluation.out_of_fold import OutOfFold, predict_out_of_fold, take_rows
from nearkin.model_selection.cached_estimator import make_cached_estimator
from nearkin.model_selection.folds import Fold, check_disjoint_folds, make_folds
from nearkin.models.common.validation_y import check_targets, regression_targets

_JACKKNIFE_PARTS = 40
RMSE = "neg_root_mean_squared_error"
_POWERS = {RMSE: 2, "neg_mean_squared_error": 2, "neg_mean_absolute_error": 1}


class ErrorEstimate(NamedTuple):
    """An error, where lower is better, and its confidence interval.

    Attributes
    ----------
    error : float
        The error on the held-out rows.
    low, high : float
        The ends of the confidence interval.
    """

    error: float
    low: float
    high: float


@validate_params(
    {
        "estimator": [HasMethods(["fit", "predict"])],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
        "level": [Interval(Real, 0, 1, closed="neither")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=False,
)
def estimate_error(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    scoring: Any = None,
    level: float = 0.95,
    random_state: Any = 0,
) -> ErrorEstimate:
    """Estimate the error on new rows, by fitting a fresh copy of the estimator in each fold.

    An estimator that tunes itself does so again in each fold, without that fold's test rows, so
    the cross-validation is nested. The predictions of all folds are scored together.

    Parameters
    ----------
    estimator : classifier or regressor
        Any estimator that follows scikit-learn's conventions. It is not changed.
    X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
        The rows, in any form that the estimator takes. Under ``metric="precomputed"``, this is
        the square matrix of distances.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The true classes or values.
    cv : int, splitter, iterable of (train, test) or None, default=5
        A number gives that many shuffled folds, stratified for classes. For rows in time order,
        give a ``TimeSeriesSplit``. None means leave-one-out, or with ``groups``, up to ten folds
        of whole groups.
    groups : array-like of shape (n_samples,), default=None
        Group labels. Rows of one group are never split between training and testing, and the
        interval counts each group as one independent observation. If the estimator's ``fit``
        takes groups, it is given them too.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. None gives the misclassification rate or the RMSE.
        Under a scorer that negates a loss, such as ``"neg_log_loss"``, the error is that loss.
        Under any other it is 1 minus the score.
    level : float, default=0.95
        The confidence level of the interval, between 0 and 1.
    random_state : int, RandomState or None, default=0
        The seed that shuffles the rows when ``cv`` is a number.

    Returns
    -------
    estimate : named tuple of (float, float, float)
        The ``error``, where lower is better, and the ends ``low`` and ``high`` of its interval.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier, estimate_error
    >>> X, y = [[x] for x in [*range(50), *range(100, 150)]], [0] * 50 + [1] * 50
    >>> error, low, high = estimate_error(KNeighborsClassifier(), X, y)
    >>> error, round(high, 2)
    (0.0, 0.06)
    """
    if scoring is None and is_outlier_detector(estimator):
        raise ValueError(
            f"{type(estimator).__name__} detects outliers, so it has no default error. Mark the "
            "outliers in y with -1 and the other rows with 1, and give a scoring such as 'roc_auc'."
        )
    targets, is_classification = check_targets(y, _num_samples(X)), is_classifier(estimator)
    if targets.shape[1:] == (1,):
        targets = targets.ravel()
    if not is_classification:
        targets = np.reshape(regression_targets(targets, None).targets, targets.shape)  # type: ignore[arg-type]
    elif targets.dtype == object:  # scikit-learn rejects numbers of dtype object as labels
        converted = np.array(targets.tolist())
        is_exact = converted.tolist() == targets.tolist()  # NumPy rounds some mixes of integers
        targets = converted if is_exact else targets
    methods = ["predict"] if scoring is None else _methods_for(get_scorer(scoring), estimator)
    folds: Iterable[Fold] | None
    folds = make_folds(
        cv, X, targets, groups, is_classification and targets.ndim == 1, random_state
    )
    groups = None if groups is None else np.asarray(groups)
    if folds is None:
        folds = (Fold(*rows) for rows in LeaveOneOut().split(targets))
    else:
        check_disjoint_folds(folds)
    held_out = predict_out_of_fold(estimator, X, targets, folds, groups, methods)
    return score_out_of_fold(held_out, X, targets, is_classification, groups, scoring, level)


def score_out_of_fold(
    held_out: OutOfFold,
    X: Any,
    y: Array,
    is_classification: bool,
    groups: Array | None = None,
    scoring: Any = None,
    level: float = 0.95,
) -> ErrorEstimate:
    """Return the error of out-of-fold predictions. `X`, `y` and `groups` hold all the rows."""
    if scoring is None:
        scoring = "accuracy" if is_classification else RMSE
    _check_finite(held_out)
    clusters = confidence.cluster_ids(held_out.rows, held_out.folds, groups)
    if not clusters.any():
        raise ValueError(
            f"cv tests only one {'row' if groups is None else 'group'}, which gives no interval. "
            "Use folds that test more."
        )
    truth, predictions = (
        each.reshape(len(clusters), -1) for each in (y[held_out.rows], held_out.predictions)
    )
    if scoring == "accuracy" and is_classification:
        return error_rate((predictions != truth).any(axis=1), clusters, level)
    is_plain_mean = scoring != RMSE or y.ndim == 1  # scikit-learn takes each output's root
    if isinstance(scoring, str) and scoring in _POWERS and is_plain_mean and not is_classification:
        return mean_loss(np.abs(predictions - truth), scoring, clusters, level)
    classes = np.unique(y) if is_classification else None
    return _by_scorer(get_scorer(scoring), held_out, X, y, classes, clusters, level)


def _check_finite(held_out: OutOfFold) -> None:
    for method, response in held_out.responses.items():
        if response.dtype.kind == "f" and len(invalid := np.argwhere(~np.isfinite(response))):
            raise ValueError(
                f"The estimator's {method} gave {response[tuple(invalid[0])]} for row "
                f"{held_out.rows[invalid[0, 0]]} when it was held out, so there is no error to "
                "measure. Use settings that predict every row."
            )


def error_rate(
    is_wrong: Array, clusters: Positions, level: float, weights: Floats | None = None
) -> ErrorEstimate:
    """Return the misclassification rate, with its interval."""
    losses = is_wrong.astype(np.float64)
    rate = float(np.average(losses, weights=weights))
    return ErrorEstimate(rate, *confidence.rate_interval(losses, clusters, level, weights))


def mean_loss(
    residuals: Floats,
    scoring: str,
    clusters: Positions,
    level: float,
    weights: Floats | None = None,
) -> ErrorEstimate:
    """Return the mean absolute error, mean squared error or RMSE, with its interval."""
    power, unit = _POWERS[scoring], float(residuals.max()) or 1.0  # so that no square overflows
    losses = ((residuals / unit) ** power).mean(axis=1)
    interval = confidence.loss_interval(losses, clusters, level, weights)
    means = np.array([np.average(losses, weights=weights), *interval])
    values = np.sqrt(means) * unit if scoring == RMSE else means * unit**power
    return ErrorEstimate(*values.tolist())


def _methods_for(scorer: Any, estimator: Any) -> list[str]:
    """Return `predict`, and the estimator's other methods that the scorer may call."""
    needed = getattr(scorer, "_response_method", None)
    if needed is None:
        others = ("predict_proba", "decision_function")
        return ["predict", *(name for name in others if hasattr(estimator, name))]
    needed = [needed] if isinstance(needed, str) else needed
    if not (available := [name for name in needed if hasattr(estimator, name)]):
        raise ValueError(
            f"scoring needs {' or '.join(needed)}, which this {type(estimator).__name__} lacks. "
            "Choose a scoring that needs only predict."
        )
    return list(dict.fromkeys(["predict", available[0]]))


def _by_scorer(
    scorer: Any,
    held_out: OutOfFold,
    X: Any,
    y: Array,
    classes: Array | None,
    clusters: Positions,
    level: float,
) -> ErrorEstimate:
    """Return the error under any scorer, with an interval from a jackknife over the clusters."""
    best = 0.0 if getattr(scorer, "_sign", 1) < 0 else 1.0

    def error(kept: Array | slice) -> float:
        rows = held_out.rows[kept]
        queries = take_rows(X.tocsr() if hasattr(X, "tocsr") else X, rows)
        responses = {method: response[kept] for method, response in held_out.responses.items()}
        return best - float(
            scorer(make_cached_estimator(queries, responses, classes), queries, y[rows])
        )

    whole = error(slice(None))
    parts = (np.random.default_rng(0).permutation(clusters.max() + 1) % _JACKKNIFE_PARTS)[clusters]
    kept = [parts != part for part in range(parts.max() + 1)]
    if classes is not None:  # a score may need every class, however rare
        present = len(np.unique(y[held_out.rows]))
        kept = [rows for rows in kept if len(np.unique(y[held_out.rows[rows]])) == present]
    partial = np.array([error(rows) for rows in kept])
    if len(partial) < 2 or not np.isfinite([whole, *partial]).all():
        raise ValueError(
            "scoring has no value on the rows that cv tests, or none once a few of them are left "
            "out. Use another scoring, or more rows and groups of each class."
        )
    half_width = confidence.jackknife_half_width(partial, level)
    low = max(whole - half_width, 0.0) if whole >= 0 else whole - half_width
    return ErrorEstimate(whole, low, whole + half_width)
