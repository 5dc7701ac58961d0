"""`write_report`: the report on a model that was made in Python."""

from __future__ import annotations  # keeps the signature in help() short

import errno
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from nearkin._atomic import AnyPath
from nearkin._exceptions import LeakageWarning, NearkinWarning, warn
from nearkin._snapshot import snapshot
from nearkin.evaluation.assess import Dataset, assess, outer_folds
from nearkin.evaluation.decision import DecisionRule
from nearkin.evaluation.leakage import warn_of_leakage
from nearkin.evaluation.overlap import count_shared_rows
from nearkin.evaluation.ranking import positive_class
from nearkin.models.common.validation_y import target_name
from nearkin.models.explain.comparables import ComparingEstimator
from nearkin.preprocessing.text_columns import text_columns_of
from nearkin.report.findings import Findings, Rows
from nearkin.report.inputs import UserTable, text_dates_of


def write_report(
    model: Any,
    X: Any,
    y: ArrayLike,
    path: AnyPath,
    *,
    target: str | None = None,
    groups: ArrayLike | None = None,
    times: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    validation: tuple[Any, ArrayLike] | None = None,
    positive: Any = None,
    threshold: float | None = None,
    costs: tuple[float, float] | None = None,
    random_state: int = 0,
) -> None:
    """Measure a model on held-out rows, and write the HTML page of ``nearkin fit --report``.

    Without ``validation``, a fresh copy of the model is fitted in each of up to five folds. The
    page shows rows of ``X``, so share it as you would the table.

    Parameters
    ----------
    model : AutoClassifier, AutoRegressor, KNeighborsClassifierCV or KNeighborsRegressorCV
        If it is fitted, ``X`` and ``y`` must be what it was fitted on, which is checked. If not, a
        clone is fitted on them. It is never changed. Other estimators are refused, since they have
        no comparables.
    X : data frame or array-like of shape (n_samples, n_features)
        The training rows. The page names them by their index labels, or else by their positions.
    y : array-like of shape (n_samples,)
        The target of each row.
    path : str or path-like
        The file to write. One that exists is replaced, once the page is complete.
    target : str, default=None
        What the page calls the target. None takes the name of ``y``, or else "y".
    groups : array-like of shape (n_samples,), default=None
        The group of each row, such as its patient. Whole groups are held out.
    times : array-like of shape (n_samples,), default=None
        The date or number that puts each row in time. Later rows are held out, and predicted from
        earlier ones. It cannot go with ``groups``.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row, in the folds' fits and in the measures. Give those with which the
        model was fitted.
    validation : tuple of (X, y), default=None
        Other rows and their targets, on which the model is measured instead. They are not weighted.
    positive : class label, default=None
        The class that is looked for. None takes the rarer of two, and all of three or more.
    threshold : float, default=None
        Show what comes of predicting ``positive`` wherever its probability is at least this.
    costs : tuple of (float, float), default=None
        The costs of a miss and of a false alarm, from which the threshold then follows.
    random_state : int, default=0
        The seed of the folds, and of the shuffling that shows which columns count.

    See Also
    --------
    estimate_error : The held-out error of any estimator, as numbers.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifierCV, write_report
    >>> X, y = load_iris(return_X_y=True)
    >>> write_report(KNeighborsClassifierCV(), X, y, "iris.html", target="species")
    """
    from nearkin.report.page import write_page  # loads Matplotlib

    _check_model(model, has_folds=validation is None)
    _check_path(path)
    if not isinstance(random_state, Integral) or random_state < 0:
        raise ValueError(f"random_state must be a whole number from 0 up, not {random_state!r}.")
    if validation is not None and not (isinstance(validation, tuple) and len(validation) == 2):
        raise TypeError("validation must be a tuple of rows and their targets, (X, y).")
    model, has_classes = snapshot(model), is_classifier(model)
    with _noting_warnings() as noted:
        training = UserTable.read(X, y, has_classes, dates=text_dates_of(model))
        data = training.dataset(groups, times, sample_weight)
        other = None if validation is None else training.read_validation(*validation, has_classes)
        rule = _decision_rule(data, has_classes, positive, threshold, costs)
        rows, other_rows = training.rows(data), other and other.rows()
        if is_fitted := hasattr(model, "n_features_in_"):
            training.check_was_fitted_on(model)
        text = text_columns_of(model, training.table)
        if not get_tags(model).input_tags.pairwise:
            folds = [] if other else outer_folds(data, has_classes, random_state)
            advice = "give it to write_report as times" if folds and times is None else None
            warn_of_leakage(
                training.table, data.y, has_classes, data.groups, folds, advice, text or None
            )
        if other_rows:
            _warn_of_overlap(rows, other_rows)
        if not is_fitted:
            with warnings.catch_warnings(action="ignore", category=LeakageWarning):  # given above
                model = clone(model).fit(
                    data.X, data.y, sample_weight=data.weights, groups=data.fit_groups
                )
        found = assess(
            model,
            data,
            other and other.dataset(),
            random_state,
            rule=rule,
            positive=positive,
            importances=True,
        )
    name = (target_name(y) or "y") if target is None else str(target)
    columns = training.column_lines(text)
    write_page(Findings(model, name, rows, other_rows, found, columns, rule, noted), path)


def _check_model(model: Any, has_folds: bool) -> None:
    if not isinstance(model, ComparingEstimator):
        raise TypeError(
            "model must be an AutoClassifier, AutoRegressor, KNeighborsClassifierCV or "
            f"KNeighborsRegressorCV, not {type(model).__name__}: the report shows comparables, "
            "which only these have. estimate_error measures any estimator."
        )
    cv = model.get_params()["cv"]
    if has_folds and not (cv is None or isinstance(cv, Integral) or hasattr(cv, "get_n_splits")):
        raise ValueError(
            "The model cannot be fitted again in each fold, since its cv is no splitter or number "
            "of folds. Give it one with set_params, or pass validation."
        )


def _check_path(path: AnyPath) -> None:
    """Fail before the long work, if the file clearly cannot be written."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a file's name, not {type(path).__name__}.")
    if Path(path).is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    if not Path(path).parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))


def _decision_rule(
    data: Dataset, has_classes: bool, positive: Any, threshold: Any, costs: Any
) -> DecisionRule | None:
    """Check the arguments on classes, and return the rule that they set, if any."""
    if not has_classes:
        if any(each is not None for each in (positive, threshold, costs)):
            raise ValueError("positive, threshold and costs are for classes, not for a regressor.")
        return None
    label = positive_class(data.y, np.unique(data.y), positive)
    if threshold is None and costs is None:
        return None
    if threshold is not None and costs is not None:
        raise ValueError("costs set the threshold, so give only one of the two.")
    if positive is None:
        raise ValueError("A threshold or costs need positive, the class that they are for.")
    if costs is None:
        return DecisionRule(label, threshold)
    if np.shape(costs) != (2,):
        raise ValueError(f"costs must be those of a miss and of a false alarm, not {costs!r}.")
    return DecisionRule.from_costs(label, *costs)


def _warn_of_overlap(training: Rows, validation: Rows) -> None:
    alike = validation.X.cast(training.X.schema, strict=False)  # 1 and 1.0 have different hashes
    if count := count_shared_rows(training.X, training.y, alike, validation.y):
        warn(
            f"{count:,} of the {len(validation.y):,} validation rows are also in X, so the error "
            "will look lower than it is on new rows. Take them out of one of the two.",
            LeakageWarning,
        )


@contextmanager
def _noting_warnings() -> Iterator[list[str]]:
    """Collect the text of nearkin's warnings for the page, and give each once after the block."""
    noted: list[str] = []
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield noted
    finally:
        for text, each in {str(each.message): each for each in caught}.items():
            if issubclass(each.category, NearkinWarning):
                noted.append(text)
            warn(each.message, each.category)
