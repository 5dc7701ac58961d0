"""The steps of `fit`: warn of leakage, fit a model that tunes itself, and assess it."""

import math
import warnings
from typing import Any, NamedTuple

from nearkin._exceptions import LeakageWarning
from nearkin.cli.inputs.class_flags import ClassOptions, ClassSettings
from nearkin.cli.inputs.declared_types import with_declared_types
from nearkin.cli.inputs.labeled_table import LabeledTable
from nearkin.cli.inputs.model_metadata import model_notes
from nearkin.cli.inputs.training_table import TrainingTable
from nearkin.cli.output import leakage_warnings
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.workflows.estimator_from_flags import ModelOptions
from nearkin.evaluation.assess import FOLDS, Assessment, Dataset, assess, outer_folds
from nearkin.evaluation.leakage import find_drift, find_leakage
from nearkin.evaluation.overlap import count_shared_rows
from nearkin.model_selection import progress
from nearkin.model_selection.folds import Fold
from nearkin.models.explain import RowLabels
from nearkin.preprocessing import read_table
from nearkin.preprocessing.extreme_warnings import warn_of_extremes
from nearkin.preprocessing.text_columns import find_text_columns
from nearkin.preprocessing.typed_table import column_types


class Fit(NamedTuple):
    """A model that was fitted on all training rows, and what is known of it."""

    model: Any
    assessment: Assessment
    notes: dict[str, Any]  # for its file
    folds: list[Fold]  # on which it was assessed; there are none with a validation table


def fit_and_assess(
    training: TrainingTable,
    settings: ModelOptions,
    class_options: ClassOptions,
    validation: LabeledTable | None,
) -> Fit:
    """Fit the model that the flags ask for, and measure it on held-out rows."""
    classes = class_options.for_table(training)
    X = with_declared_types(training)
    data = Dataset(X, training.targets, training.groups, training.times, training.weights)
    if validation:
        folds = []
        n_shared = count_shared_rows(training.X, data.y, validation.X, validation.targets)
        leakage_warnings.warn_of_overlap(n_shared, training.table, validation.table)
    else:
        folds = outer_folds(data, training.is_classification, settings.seed)
        _check_neighbors(data, settings)
    n_fits = 1 + len(folds)
    model = settings.estimator(training, classes, n_fits)
    if not settings.distances.are_precomputed:
        _warn_of_leakage(training, folds, reads_text=settings.name != "knn")

    with (
        in_terms_of(training.table, training.positions, True, training.target_position),
        warnings.catch_warnings(action="ignore", category=LeakageWarning),  # given above
        progress.step(0, n_fits),
    ):
        model.fit(data.X, data.y, sample_weight=data.weights, groups=data.fit_groups)
    model._row_labels = RowLabels(training.row_names, "polars")
    model._column_types = column_types(training.X)  # the command line shows times in UTC
    if training.kept:
        model._carry(training.kept_values)

    tested, test_set = validation or training, None
    if validation:
        test_set = Dataset(
            validation.X, validation.targets, validation.groups, weights=validation.weights
        )
    with in_terms_of(tested.table, tested.positions, not validation, tested.target_position):
        if validation and not training.is_classification:
            warn_of_extremes(validation.targets)
        assessment = assess(
            model,
            data,
            test_set,
            settings.seed,
            rule=classes.rule,
            positive=classes.positive,
            importances=True,
        )
    if callable(model.scoring):  # a file can hold the score's name, but no function
        model.set_params(scoring=settings.scoring_name(training))
    return Fit(model, assessment, _notes(training, classes, assessment), folds)


def _notes(training: TrainingTable, classes: ClassSettings, found: Assessment) -> dict[str, Any]:
    roles, columns = training.roles, [training.target, *training.features, *training.kept]
    notes = model_notes(columns, training.values.options, roles.id, found.error) | found.notes()
    more = {"weights": roles.weights, "decision": classes.rule and classes.rule.to_dict()}
    return notes | {name: value for name, value in more.items() if value}


def _warn_of_leakage(training: TrainingTable, folds: list[Fold], reads_text: bool) -> None:
    X, y, is_classification = training.X, training.targets, training.is_classification
    table = read_table(X)
    text = training.text_columns if reads_text else find_text_columns(table)
    if text and not reads_text:
        leakage_warnings.warn_of_text_in_knn([X.columns[at] for at in text])
    found = find_leakage(table, y, is_classification, training.groups, folds, text)
    leakage_warnings.warn_of_findings(found, X, training.roles, offers_text=reads_text)
    if folds and not training.roles.groups and not training.roles.time:
        seen = X.hstack(training.kept_values)  # a kept column may be the date
        column = find_drift(read_table(seen), y, is_classification, folds, found, X.width)
        if column is not None:
            leakage_warnings.warn_of_drift(seen.columns[column])


def _check_neighbors(data: Dataset, settings: ModelOptions) -> None:
    n_rows = len(data.y)
    largest_k = n_rows - math.ceil(n_rows / FOLDS) - 1
    if (k := max(settings.neighbors, default=1)) > largest_k and data.held_out_by == "random":
        raise ValueError(
            f"-k {k} is too large for {n_rows:,} rows, as some are held out to tune the model and "
            f"to measure its error. Use {largest_k:,} at most."
        )
