"""The stored forms of the neighbour estimators: what they were fitted on.

An index suits one CPU and is quick to build, so loading fits again. That also puts a file's arrays
through the same checks as a user's before any kernel sees them.
"""

import numpy as np

from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import Fields, State
from nearkin.models.common.stored_rows import fit_on_stored_rows, store_rows
from nearkin.models.common.stored_targets import restore_labels, restore_sample_weight
from nearkin.models.common.validation_y import encoded_class_targets
from nearkin.models.neighbors.classification import KNeighborsClassifier, RadiusNeighborsClassifier
from nearkin.models.neighbors.graph import KNeighborsTransformer, RadiusNeighborsTransformer
from nearkin.models.neighbors.outlier_label import outlier_labels
from nearkin.models.neighbors.partial_fit import with_declared
from nearkin.models.neighbors.regression import KNeighborsRegressor, RadiusNeighborsRegressor
from nearkin.models.neighbors.unsupervised import NearestNeighbors
from nearkin.storage.forms.registry import register


def _store_search(model: NearestNeighbors) -> State:
    return store_rows(model, model._searcher.all_rows())


def _store_regressor(model: KNeighborsRegressor) -> State:
    rows, targets, weights = model._training_data()
    return {**store_rows(model, rows), "targets": targets, "sample_weight": weights}


def _restore_regressor(model: KNeighborsRegressor, state: Fields) -> None:
    fit_on_stored_rows(model, state, state.get("targets", np.ndarray), restore_sample_weight(state))


def _store_classifier(model: KNeighborsClassifier) -> State:
    rows, weights = model._searcher.all_rows(), model._voters[0].sample_weight
    classes, voters = encoded_class_targets(model._coded_outputs(), weights, model.class_weight)
    for asked, fitted in zip(voters, model._voters, strict=True):
        same_factors = np.array_equal(asked.class_weight, fitted.class_weight)  # type: ignore[arg-type]
        require_unchanged("class_weight", same_factors and asked.is_balanced == fitted.is_balanced)
    outputs = [
        {"classes": each, "codes": voted.labels}
        for each, voted in zip(classes, voters, strict=True)
    ]
    return {**store_rows(model, rows), "outputs": outputs, "sample_weight": weights}


def _store_radius_classifier(model: RadiusNeighborsClassifier) -> State:
    asked = outlier_labels(model.outlier_label, model._all_classes(), model._voters)
    require_unchanged("outlier_label", asked == model.outlier_label_)
    return _store_classifier(model)


def _restore_classifier(model: KNeighborsClassifier, state: Fields) -> None:
    stored = [Fields(output) for output in state.items("outputs", dict)]
    columns = list(map(restore_labels, stored))
    labels = columns[0] if len(columns) == 1 else np.column_stack(columns)
    # Until the classes that no row has are back, weights for them would pass for misspellings.
    class_weight, model.class_weight = model.class_weight, None
    fit_on_stored_rows(model, state, labels, restore_sample_weight(state))
    model.class_weight = class_weight
    model._validate_params()
    listed = [output.get("classes", np.ndarray) for output in stored]
    outputs = with_declared(model._coded_outputs(), listed if len(listed) > 1 else listed[0])
    classes, voters = encoded_class_targets(outputs, model._voters[0].sample_weight, class_weight)
    model._set_classes(classes)
    model._fit_outliers(classes, voters)
    model._set_targets(voters)


register(NearestNeighbors, _store_search, fit_on_stored_rows)
register(KNeighborsTransformer, _store_search, fit_on_stored_rows)
register(RadiusNeighborsTransformer, _store_search, fit_on_stored_rows)
register(KNeighborsRegressor, _store_regressor, _restore_regressor)
register(RadiusNeighborsRegressor, _store_regressor, _restore_regressor)
register(KNeighborsClassifier, _store_classifier, _restore_classifier)
register(RadiusNeighborsClassifier, _store_radius_classifier, _restore_classifier)
