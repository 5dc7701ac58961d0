"""The steps of `fit`: warn of leakage, fit a model that tunes itself, and assess it."""

import math
import warnings
from typing import Any

from nearkin._exceptions import LeakageWarning
from nearkin.cli.inputs.labeled_table import LabeledTable
from nearkin.cli.inputs.training_table import TrainingTable
from nearkin.cli.output import leakage_warnings
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.workflows.estimator_from_flags import ModelOptions
from nearkin.evaluation.assess import FOLDS, Assessment, Dataset, assess, outer_folds
from nearkin.evaluation.leakage import find_leakage
from nearkin.evaluation.overlap import count_shared_rows
from nearkin.model_selection import progress
from nearkin.models.explain import RowLabels
from nearkin.preprocessing import read_table
from nearkin.preprocessing.extreme_warnings import warn_of_extremes


def fit_and_assess(
    training: TrainingTable, settings: ModelOptions, validation: LabeledTable | None
) -> tuple[Any, Assessment]:
    """Return the model, fitted on all training rows, and its error on held-out rows."""
    data = Dataset(training.X, training.targets, training.groups, training.times)
    if validation:
        folds = []
        n_shared = count_shared_rows(data.X, data.y, validation.X, validation.targets)
        leakage_warnings.warn_of_overlap(n_shared, training.table, validation.table)
    else:
        folds = outer_folds(data, training.is_classification, settings.seed)
        _check_neighbors(data, settings)
    n_fits = 1 + len(folds)
    model = settings.estimator(training, n_fits)
    if not settings.distances.are_precomputed:
        table = read_table(data.X)
        found = find_leakage(table, data.y, training.is_classification, data.groups, folds)
        leakage_warnings.warn_of_findings(found, data.X, training.roles)

    with (
        in_terms_of(training.table, training.positions, True, training.target_position),
        warnings.catch_warnings(action="ignore", category=LeakageWarning),  # given above
        progress.step(0, n_fits),
    ):
        model.fit(data.X, data.y, groups=data.fit_groups)
    model._row_labels = RowLabels(training.row_names, "polars")

    tested, test_set = validation or training, None
    if validation:
        test_set = Dataset(validation.X, validation.targets, validation.groups)
    with in_terms_of(tested.table, tested.positions, not validation, tested.target_position):
        if validation and not training.is_classification:
            warn_of_extremes(validation.targets)
        return model, assess(model, data, test_set, settings.seed, importances=True)


def _check_neighbors(data: Dataset, settings: ModelOptions) -> None:
    n_rows = len(data.y)
    largest_k = n_rows - math.ceil(n_rows / FOLDS) - 1
    if (k := max(settings.neighbors, default=1)) > largest_k and data.held_out_by == "random":
        raise ValueError(
            f"-k {k} is too large for {n_rows:,} rows, as some are held out to tune the model and "
            f"to measure its error. Use {largest_k:,} at most."
        )
