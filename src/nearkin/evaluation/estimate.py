"""The error that an estimator will make on new rows, with a confidence interval."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import LeaveOneOut
from sklearn.utils._param_validation import HasMethods, Interval, validate_params
from sklearn.utils.validation import _num_samples

from nearkin._typing import Array, Floats, Positions
from nearkin.evaluation import confidence
from nearkin.evaluation.out_of_fold import HeldOut, held_out_answers, take_rows
from nearkin.model_selection.cached_estimator import replaying
from nearkin.model_selection.folds import Fold, check_disjoint_folds, make_folds
from nearkin.models.common.validation_y import check_targets, regression_targets

_JACKKNIFE_PARTS = 40
_RMSE = "neg_root_mean_squared_error"
_POWERS = {_RMSE: 2, "neg_mean_squared_error": 2, "neg_mean_absolute_error": 1}


class ErrorEstimate(NamedTuple):
    """An error, where lower is better, and its confidence interval."""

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
    """Estimate the error on new rows, by fitting a fresh copy of `estimator` in each fold.

    Whatever the estimator tunes, it tunes again without the rows that judge it, so the
    cross-validation is nested. The answers of all folds are scored together.

    Parameters
    ----------
    estimator : classifier or regressor
        Any that follows scikit-learn's conventions. It is not changed.
    X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
        Whatever the estimator takes; under ``metric="precomputed"``, the square matrix.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
    cv : int, splitter or iterable of (train, test), default=5
        A number gives shuffled folds, stratified for classes. For rows in time order, give a
        `TimeSeriesSplit`. None is leave-one-out, or up to ten folds of whole `groups`.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay in one fold, and count as one piece of evidence in the interval.
        An estimator whose `fit` takes groups is given them too.
    scoring : str or callable, default=None
        None gives the misclassification rate or the RMSE. Under a scorer that negates a loss, such
        as "neg_log_loss", the error is that loss. Under any other it is 1 minus the score.
    level : float, default=0.95
        The interval's confidence.
    random_state : int, RandomState or None, default=0
        Shuffles the folds when `cv` is a number.

    Returns
    -------
    error, low, high : float
        As a named tuple.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier, estimate_error
    >>> X, y = [[x] for x in [*range(50), *range(100, 150)]], [0] * 50 + [1] * 50
    >>> error, low, high = estimate_error(KNeighborsClassifier(), X, y)
    >>> error, round(high, 2)
    (0.0, 0.06)
    """
    targets, is_classification = check_targets(y, _num_samples(X)), is_classifier(estimator)
    if targets.shape[1:] == (1,):
        targets = targets.ravel()
    if not is_classification:
        targets = np.reshape(regression_targets(targets, None).targets, targets.shape)  # type: ignore[arg-type]
    elif targets.dtype == object:  # numbers among objects are no labels to scikit-learn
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
    held = held_out_answers(estimator, X, targets, folds, groups, methods)
    return judge(held, X, targets, is_classification, groups, scoring, level)


def judge(
    held: HeldOut,
    X: Any,
    y: Array,
    is_classification: bool,
    groups: Array | None = None,
    scoring: Any = None,
    level: float = 0.95,
) -> ErrorEstimate:
    """The error of answers that were held out. `X`, `y` and `groups` hold all the rows."""
    if scoring is None:
        scoring = "accuracy" if is_classification else _RMSE
    _refuse_gaps(held)
    clusters = confidence.clusters_of(held.rows, held.folds, groups)
    if not clusters.any():
        raise ValueError(
            f"cv tests only one {'row' if groups is None else 'group'}, which gives no interval. "
            "Use folds that test more."
        )
    truth, predictions = (
        each.reshape(len(clusters), -1) for each in (y[held.rows], held.predictions)
    )
    if scoring == "accuracy" and is_classification:
        is_wrong = (predictions != truth).any(axis=1).astype(np.float64)
        rate = float(is_wrong.mean())
        return ErrorEstimate(rate, *confidence.rate_interval(is_wrong, clusters, level))
    is_plain_mean = scoring != _RMSE or y.ndim == 1  # scikit-learn takes each output's root
    if isinstance(scoring, str) and scoring in _POWERS and is_plain_mean and not is_classification:
        return _mean_miss(np.abs(predictions - truth), scoring, clusters, level)
    classes = np.unique(y) if is_classification else None
    return _by_scorer(get_scorer(scoring), held, X, y, classes, clusters, level)


def _refuse_gaps(held: HeldOut) -> None:
    for method, answer in held.answers.items():
        if answer.dtype.kind == "f" and len(gaps := np.argwhere(~np.isfinite(answer))):
            raise ValueError(
                f"The estimator's {method} gave {answer[tuple(gaps[0])]} for row "
                f"{held.rows[gaps[0, 0]]} when it was held out, so there is no error to measure. "
                "Use settings that answer for every row."
            )


def _mean_miss(misses: Floats, scoring: str, clusters: Positions, level: float) -> ErrorEstimate:
    power, unit = _POWERS[scoring], float(misses.max()) or 1.0  # so that no square leaves float64
    losses = ((misses / unit) ** power).mean(axis=1)
    means = np.array([losses.mean(), *confidence.loss_interval(losses, clusters, level)])
    values = np.sqrt(means) * unit if scoring == _RMSE else means * unit**power
    return ErrorEstimate(*values.tolist())


def _methods_for(scorer: Any, estimator: Any) -> list[str]:
    """`predict`, and what else the scorer may call."""
    wanted = getattr(scorer, "_response_method", None)
    if wanted is None:
        others = ("predict_proba", "decision_function")
        return ["predict", *(name for name in others if hasattr(estimator, name))]
    wanted = [wanted] if isinstance(wanted, str) else wanted
    if not (offered := [name for name in wanted if hasattr(estimator, name)]):
        raise ValueError(
            f"scoring needs {' or '.join(wanted)}, which this {type(estimator).__name__} lacks. "
            "Choose a scoring that judges its predictions."
        )
    return list(dict.fromkeys(["predict", offered[0]]))


def _by_scorer(
    scorer: Any,
    held: HeldOut,
    X: Any,
    y: Array,
    classes: Array | None,
    clusters: Positions,
    level: float,
) -> ErrorEstimate:
    best = 0.0 if getattr(scorer, "_sign", 1) < 0 else 1.0

    def error(kept: Array | slice) -> float:
        rows = held.rows[kept]
        queries = take_rows(X.tocsr() if hasattr(X, "tocsr") else X, rows)
        answers = {method: answer[kept] for method, answer in held.answers.items()}
        return best - float(scorer(replaying(queries, answers, classes), queries, y[rows]))

    whole = error(slice(None))
    parts = (np.random.default_rng(0).permutation(clusters.max() + 1) % _JACKKNIFE_PARTS)[clusters]
    kept = [parts != part for part in range(parts.max() + 1)]
    if classes is not None:  # a score may need every class, however rare
        present = len(np.unique(y[held.rows]))
        kept = [rows for rows in kept if len(np.unique(y[held.rows[rows]])) == present]
    partial = np.array([error(rows) for rows in kept])
    if len(partial) < 2 or not np.isfinite([whole, *partial]).all():
        raise ValueError(
            "scoring has no value on the rows that cv tests, or none once a few of them are left "
            "out. Use another scoring, or more rows and groups of each class."
        )
    reach = confidence.jackknife_reach(partial, level)
    low = max(whole - reach, 0.0) if whole >= 0 else whole - reach
    return ErrorEstimate(whole, low, whole + reach)
