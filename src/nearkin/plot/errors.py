"""Plots errors: against the number of neighbours, and between the bounds of Cover and Hart."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator
from sklearn.base import clone

from nearkin.evaluation import bayes_bounds
from nearkin.metrics.registry import params_taken_by
from nearkin.model_selection.knn_cv_base import InMemoryKNeighborsCV
from nearkin.plot import style
from nearkin.plot.data import subsample
from nearkin.plot.model_slice import is_fitted
from nearkin.plot.ticks import space_out

_Curves = dict[Any, list[tuple[Any, float]]]

_TRAINING_ROWS_SCORED = 5000
_ERROR_NAMES = {
    "accuracy": "wrong answers",
    "balanced_accuracy": "wrong answers, mean over classes",
    "r2": "variance left unexplained",
}


def error_by_k(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the training and the validation error against K, and mark the chosen K.

    K is the number of neighbours. Each weighting gets its own pair of lines, under the chosen
    distance and scaling. The error is the loss that ``model.scoring`` negates, or else 1 minus that
    score.

    Parameters
    ----------
    model : KNeighborsClassifierCV or KNeighborsRegressorCV
        The validation errors come from its ``cv_results_``. If it is not fitted, a clone is fitted.
    X : data frame or array-like of shape (n_samples, n_features)
        The model's training rows. Up to 5,000 of them are scored for the training error.
    y : array-like of shape (n_samples,)
        The target of each row.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifierCV, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KNeighborsClassifierCV(n_neighbors=[1, 5, 15, 45]).fit(X, y)
    >>> ax = plot.error_by_k(model, X, y)
    >>> ax.get_xticks().tolist()
    [1.0, 5.0, 15.0, 45.0]
    """
    if not isinstance(model, InMemoryKNeighborsCV):
        raise TypeError(
            "model must be a KNeighborsClassifierCV or a KNeighborsRegressorCV, not "
            f"{type(model).__name__}."
        )
    model = model if is_fitted(model) else clone(model).fit(X, y)
    best, n_rows = model.best_params_, len(y)
    name, perfect = _error_scale(model)
    validation = _scores(model, best)
    training = _scores(_scored_on_training_rows(model, X, y), best)

    ax, handles = style.get_axes(ax), []
    weightings = sorted(validation, key=lambda weighting: weighting != best["weights"])
    for at, weighting in enumerate(weightings):
        suffix = f", {style.as_label(getattr(weighting, '__name__', weighting))} weights"
        for part, scores, color, marker in (
            ("validation", validation[weighting], style.BLUE, "o"),
            ("training", training[weighting], style.ORANGE, "s"),
        ):
            ks, values = np.array(sorted((n_rows if k == "all" else k, v) for k, v in scores)).T
            handles += ax.plot(
                ks,
                perfect - values,
                color=color,
                linestyle=style.DASHES[at % len(style.DASHES)],
                linewidth=1.1 if at else 1.8,
                marker="" if at and len(ks) > 1 else marker,
                markersize=3.5,
                label=part + suffix * (len(weightings) > 1),
            )
    k = best["n_neighbors"]
    ring: dict[str, Any] = {"ms": 11, "mfc": "none", "mec": style.INK, "label": f"chosen: K = {k}"}
    handles += ax.plot(n_rows if k == "all" else k, perfect - model.best_score_, "o", **ring)
    ax.set(xscale="log", xlabel="K, the number of neighbours", ylabel=name)
    is_wide = ks.max() > 1000 * ks.min()
    ax.xaxis.set_major_locator(LogLocator(subs=(1,) if is_wide else (1, 2, 5)))
    if len(ks) <= 8:
        ax.set_xticks(ks)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_locator(NullLocator())
    space_out(ax.xaxis)
    is_share = name in _ERROR_NAMES.values()
    ax.yaxis.set_major_formatter(style.percent_tick if is_share else style.AmountFormatter())
    ax.grid(axis="y", alpha=0.3)
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + 0.08 * len(handles) * (top - bottom))  # room for the legend
    style.add_legend(ax, handles)
    return ax


def _error_scale(model: InMemoryKNeighborsCV) -> tuple[str, float]:
    """Return the error's name, and the score at which the error is 0."""
    scoring = model._scoring
    if not isinstance(scoring, str):
        return ("loss", 0) if getattr(scoring, "_sign", 1) < 0 else ("1 - score", 1)
    if scoring.startswith("neg_"):
        return scoring.removeprefix("neg_").replace("_", " "), 0
    return _ERROR_NAMES.get(scoring, f"1 - {scoring}"), 1


def _scored_on_training_rows(model: InMemoryKNeighborsCV, X: Any, y: Any) -> InMemoryKNeighborsCV:
    """Return a clone whose one fold is scored on its training rows, for all K in one search."""
    metric, rows = model.best_params_["metric"], np.arange(len(y))
    tried = [setting["n_neighbors"] for setting in model.cv_results_["params"]]
    rescored = clone(model).set_params(
        cv=[(rows, subsample(rows, _TRAINING_ROWS_SCORED))],
        n_neighbors=list(dict.fromkeys(tried)),
        metric=[metric],
        metric_params=params_taken_by(metric, model.metric_params or {}),
        scaling=[model.best_params_["scaling"]],
        selection="best",
    )
    return rescored.fit(X, y)


def _scores(model: InMemoryKNeighborsCV, best: dict[str, Any]) -> _Curves:
    """Return for each weighting its pairs of K and score, at the best distance and scaling."""
    curves: _Curves = {}
    results = model.cv_results_
    distances = {repr((each["metric"], each["scaling"])) for each in results["params"]}
    for setting, score in zip(results["params"], results["mean_test_score"], strict=True):
        if len(distances) == 1 or all(setting[key] == best[key] for key in ("metric", "scaling")):
            curves.setdefault(setting["weights"], []).append((setting["n_neighbors"], score))
    return curves


def bayes_error_bounds(
    knn_error: float, n_classes: int, n_neighbors: int = 1, *, ax: Axes | None = None
) -> Axes:
    """Draw the Cover-Hart bounds, and the range of Bayes errors that a kNN error allows.

    The Bayes error is the lowest that any classifier can reach on the same columns. The bounds are
    asymptotic: they hold as the number of training rows grows without limit.

    Parameters
    ----------
    knn_error : float
        The leave-one-out misclassification rate of kNN with uniform weights, from 0 to 1. A rate
        above that of a blind guess, ``1 - 1 / n_classes``, counts as that.
    n_classes : int
        The number of classes, at least 2.
    n_neighbors : int, default=1
        The number of neighbours with which the error was measured. Above 1 it must be odd, and
        there must be two classes.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    See Also
    --------
    nearkin.bayes_error_bounds : The same bounds as numbers.

    References
    ----------
    T. M. Cover and P. E. Hart, "Nearest neighbor pattern classification", IEEE Transactions on
    Information Theory 13(1), 21-27, 1967.

    Examples
    --------
    >>> from nearkin import plot
    >>> ax = plot.bayes_error_bounds(0.18, n_classes=2)
    >>> ax.get_title(loc="left")
    'Best possible error: 10.0% to 18.0%'
    """
    low, high = bayes_bounds.bayes_error_bounds(knn_error, n_classes, n_neighbors)
    top = min(1 - 1 / n_classes, max(3 * high, 0.02))  # a small error would be lost in the corner
    errors = np.linspace(0, top, 101)
    lowest = [bayes_bounds.bayes_error_bounds(each, n_classes, n_neighbors).low for each in errors]

    ax, method = style.get_axes(ax), f"{n_neighbors}-NN"
    ax.fill_betweenx(errors, lowest, errors, color=style.BLUE, alpha=0.15, linewidth=0)
    handles = ax.plot(lowest, errors, color=style.BLUE, label=f"{method} at its worst")
    handles += ax.plot(errors, errors, "--", color=style.BLUE, label=f"{method} at its best")
    bar: dict[str, Any] = {"color": style.RED, "linewidth": 2.5, "clip_on": False}
    handles += ax.plot([low, high], [high, high], "o-", label=f"measured: {knn_error:.1%}", **bar)
    ax.vlines([low, high], 0, high, color=style.RED, linestyle=":", linewidth=1)
    ax.set(xlim=(0, top), ylim=(0, top), xlabel="best possible error", ylabel=f"error of {method}")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(style.percent_tick)
        space_out(axis)
    style.add_title(ax, f"Best possible error: {low:.1%} to {high:.1%}")
    ax.legend(handles=handles, loc="lower right", frameon=False, fontsize="small")
    return ax
