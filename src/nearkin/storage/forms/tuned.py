"""The stored form of the tuned estimators: the scores, the choice and its two fitted parts."""

from functools import partial

from nearkin._state.estimators import restore_model, store_model
from nearkin._state.fields import Fields, State, require
from nearkin.model_selection.knn_cv import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearkin.model_selection.knn_cv_base import TunedKNeighbors
from nearkin.models.neighbors.classification import KNeighborsClassifier
from nearkin.models.neighbors.regression import KNeighborsRegressor
from nearkin.preprocessing import TableEncoder
from nearkin.preprocessing.state import restore_table, store_table
from nearkin.storage.forms.registry import register


def _store(tuned: TunedKNeighbors) -> State:
    return {
        "encoder": tuned.encoder_ and store_model(tuned.encoder_),
        "model": store_model(tuned.model_),
        "table": tuned._table and store_table(tuned._table),
        "results": tuned.cv_results_,
        "chosen": tuned.best_index_,
        "n_splits": tuned.n_splits_,
    }


def _restore(model_class: type, tuned: TunedKNeighbors, state: Fields) -> None:
    results, chosen = state.part("results"), state.get("chosen", int)
    settings = results.items("params", dict)
    scores = results.array("mean_test_score", "f", len(settings), finite=False)
    require(0 <= chosen < len(settings), "the chosen setting is not among those tried")
    tuned.cv_results_ = state.get("results", dict)
    tuned.best_index_, tuned.n_splits_ = chosen, state.get("n_splits", int)
    tuned.best_params_, tuned.best_score_ = dict(settings[chosen]), float(scores[chosen])

    tuned.model_ = restore_model(state.part("model"), model_class)
    tuned.encoder_ = tuned._table = None
    is_scaled = tuned.best_params_.get("scaling") not in (None, "none")
    require(state.has("encoder") or not is_scaled, "the encoder is missing")
    if state.has("encoder"):
        tuned.encoder_ = encoder = restore_model(state.part("encoder"), TableEncoder)
        fits = len(encoder.sources_) == tuned.model_.n_features_in_
        require(fits, "the encoder and the training rows differ in width")
        shape = tuned.model_.n_samples_fit_, encoder.n_features_in_
        tuned._table = restore_table(state.part("table"), *shape)


register(KNeighborsClassifierCV, _store, partial(_restore, KNeighborsClassifier))
register(KNeighborsRegressorCV, _store, partial(_restore, KNeighborsRegressor))
