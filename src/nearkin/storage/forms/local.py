"""The stored form of `LocalRegressor`: its training data, and what fitting chose and learned."""

import math

import numpy as np

from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import Fields, State, require
from nearkin.models.common.stored_rows import fit_on_stored_rows, store_rows
from nearkin.models.common.stored_targets import restore_sample_weight
from nearkin.models.local.regressor import LocalRegressor
from nearkin.models.local.settings import LocalSettings
from nearkin.storage.forms.registry import register


def _store(model: LocalRegressor) -> State:
    for name, now, fitted in zip(
        LocalSettings._fields, LocalSettings.of(model), model._settings, strict=True
    ):
        require_unchanged(name, now == fitted)
    rows, targets, weights = model._training_data()
    return {
        **store_rows(model, rows),
        "targets": targets,
        "sample_weight": weights,
        **({} if model._space.is_whole else {"skips_weight_zero": True}),
        "span": model.span_,
        "alpha": model.alpha_,
        "robust_weights": model.robust_weights_,
    }


def _restore(model: LocalRegressor, state: Fields) -> None:
    model._validate_params()
    asked = LocalSettings.of(model)
    span = state.get("span", float) if asked.span == "auto" else asked.span
    alpha = state.get("alpha", float) if asked.alpha == "auto" else asked.alpha
    weights = restore_sample_weight(state)
    # With nothing left to choose or to reweigh, a fit only checks and indexes the rows.
    model.set_params(span=span, alpha=alpha, robust_iterations=0)
    # In a file of 0.1.0, rows of weight 0 count in the scaling and as neighbors.
    model._counts_weight_zero = not state.get("skips_weight_zero", bool | None)
    fit_on_stored_rows(model, state, state.get("targets", np.ndarray), weights)
    del model._counts_weight_zero
    model.set_params(**asked._asdict())._settings = asked
    asked.check(model.n_samples_fit_, math.prod(model._targets.shape[1:]))
    if asked.robust_iterations:
        robustness = state.array("robust_weights", "f", model.n_samples_fit_).astype(np.float64)
        require(robustness.min() >= 0 and robustness.max() <= 1, "a robust weight is out of range")
        combined = robustness if weights is None else robustness * weights
        require(combined.any(), "no row has a weight")
        model.robust_weights_ = robustness


register(LocalRegressor, _store, _restore)
