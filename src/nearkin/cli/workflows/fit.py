"""Fits a model that tunes itself, and measures its error on rows that the tuning never saw."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from nearkin._exceptions import LeakageWarning, warn
from nearkin._jit.blas import limit_blas
from nearkin._typing import Positions
from nearkin.cli.inputs.labeled_table import Labeled
from nearkin.cli.inputs.training_table import Training
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.workflows import holding_out
from nearkin.cli.workflows.cautions import warn_of_flattery, warn_of_overlap
from nearkin.cli.workflows.estimator_from_flags import ModelOptions
from nearkin.evaluation.measures import LEVEL, HeldOutError, as_one_fold, error_of, measure_of
from nearkin.evaluation.out_of_fold import HeldOut, held_out_answers
from nearkin.model_selection import progress
from nearkin.model_selection.folds import Fold
from nearkin.models.explain import RowLabels
from nearkin.preprocessing import TableEncoder
from nearkin.preprocessing.extremes import ExtremeValueWarning

_RIDGE_PENALTIES = np.logspace(-3, 4, 15)


@dataclass(frozen=True)
class FitResult:
    model: Any  # fitted on all training rows
    error: HeldOutError
    judged: Labeled  # the validation table, or else the training table
    held: HeldOut  # the rows of `judged` that were held out, and the predictions for them


def learn(training: Training, recipe: ModelOptions, validation: Labeled | None = None) -> FitResult:
    folds = holding_out.outer_folds(training, recipe.seed)
    if validation:
        warn_of_overlap(training, validation)
    else:
        _check_neighbors(training, recipe)
    n_fits = 1 if validation else 1 + len(folds)
    model = recipe.estimator(training, n_fits)
    rivals = {"constant_guess": _constant_guess(training)}
    if not recipe.distances.are_precomputed:
        warn_of_flattery(training, [] if validation else folds)
        rivals["linear_model"] = _linear_model(training)

    X, y = training.X, training.targets
    with (
        in_terms_of(training.table, training.positions, is_fitting=True),
        warnings.catch_warnings(action="ignore", category=LeakageWarning),  # given above
    ):
        with progress.step(0, n_fits), _cells_named_as_in_file(training):
            model.fit(X, y, groups=_kept_together(training))
        model._row_labels = RowLabels(training.row_names, "polars")
        # An automatic model leaves out rows whose target is a fill value, so none is judged by.
        usable = getattr(model, "_positions", None)
        usable = np.arange(len(y)) if usable is None else usable
        training_error = _on_own_rows(model, training, usable, recipe.seed)

    if validation:
        judged, answers = validation, _on_validation(model, rivals, training, validation)
        clusters = validation.groups
    else:
        judged = Labeled(training.table, training.positions, X, y, training.groups)
        folds = [Fold(*(side[np.isin(side, usable)] for side in fold)) for fold in folds]
        folds = [fold for fold in folds if len(fold.train) and len(fold.test)]
        answers = _in_folds({"model": model, **rivals}, training, folds)
        clusters = holding_out.cluster_ids(training, answers["model"].rows)
    errors = {
        name: error_of(held, judged.targets, training.is_classification, clusters)
        for name, held in answers.items()
    }
    error = HeldOutError(
        measure_of(training.is_classification),
        *errors["model"],
        LEVEL,
        test_rows=len(answers["model"].rows),
        constant_guess=errors["constant_guess"].error,
        training=training_error,
        linear_model=errors["linear_model"].error if "linear_model" in errors else None,
        held_out_by="validation" if validation else training.roles.held_out_by,
        folds=1 if validation else len(folds),
    )
    return FitResult(model, error, judged, answers["model"])


@contextmanager
def _cells_named_as_in_file(training: Training) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        yield
    for warning in (each.message for each in caught):
        if isinstance(warning, ExtremeValueWarning):
            (target_at,) = training.table.find([training.target.name], "for --target")
            position = target_at if warning.column is None else training.positions[warning.column]
            warn(warning.complaint.replace("{row}", training.table.place(position, warning.row)))
        else:
            warn(warning)


def _check_neighbors(training: Training, recipe: ModelOptions) -> None:
    n_rows = len(training.y)
    largest_k = n_rows - math.ceil(n_rows / holding_out.FOLDS) - 1
    if (k := max(recipe.neighbors, default=1)) > largest_k and _kept_together(training) is None:
        raise ValueError(
            f"-k {k} is too large for {n_rows:,} rows, as some are held out to choose and to "
            f"measure the error. Use {largest_k:,} at most."
        )


def _kept_together(training: Training) -> Positions | None:
    return training.groups if training.times is None else training.times


def _constant_guess(training: Training) -> Any:
    return DummyClassifier() if training.is_classification else DummyRegressor()


class _Logistic(LogisticRegression):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        # Each step is a few small products, in which BLAS and OpenMP threads wait for each other.
        with limit_blas(), threadpool_limits(1, user_api="openmp"):
            return super().fit(X, y, sample_weight)


def _linear_model(training: Training) -> Any:
    linear = _Logistic(max_iter=300) if training.is_classification else RidgeCV(_RIDGE_PENALTIES)
    return make_pipeline(TableEncoder(), linear)


def _on_own_rows(model: Any, training: Training, usable: Positions, seed: int) -> float:
    rows = np.random.default_rng(seed).permutation(usable)[: holding_out.ENOUGH_ROWS]
    with warnings.catch_warnings(action="ignore"):
        held = as_one_fold(model.predict(training.X[rows]))
    return error_of(held, training.targets[rows], training.is_classification, None).error


def _in_folds(
    estimators: dict[str, Any], training: Training, folds: list[Fold]
) -> dict[str, HeldOut]:
    """Each estimator's answers, fitted and tuned afresh for each fold."""
    X, y, groups = training.X, training.targets, _kept_together(training)
    parts: dict[str, list[HeldOut]] = {name: [] for name in estimators}
    with (
        in_terms_of(training.table, training.positions, is_fitting=True),
        warnings.catch_warnings(action="ignore"),  # the fit on all rows gave those that matter
    ):
        for number, fold in enumerate(folds, 1):
            is_constant = (y[fold.train] == y[fold.train[0]]).all()  # as with a very rare class
            with progress.step(number, 1 + len(folds)):
                for name, estimator in estimators.items():
                    used = _constant_guess(training) if is_constant else estimator
                    parts[name].append(held_out_answers(used, X, y, [fold], groups))
    rows = np.concatenate([fold.test for fold in folds])
    numbers = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
    return {
        name: HeldOut(rows, numbers, {"predict": np.concatenate([one.predictions for one in each])})
        for name, each in parts.items()
    }


def _on_validation(
    model: Any, rivals: dict[str, Any], training: Training, validation: Labeled
) -> dict[str, HeldOut]:
    X: pl.DataFrame = validation.X
    with in_terms_of(validation.table, validation.positions, is_fitting=False):
        answers = {"model": as_one_fold(model.predict(X))}
    with warnings.catch_warnings(action="ignore"):
        for name, rival in rivals.items():
            answers[name] = as_one_fold(rival.fit(training.X, training.targets).predict(X))
    return answers
