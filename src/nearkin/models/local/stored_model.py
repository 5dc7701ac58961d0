"""A fitted `LocalRegressor` as a model file holds it."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import Fields, State, require
from nearkin.models.common.stored_rows import fit_on_stored_rows, store_rows
from nearkin.models.common.stored_targets import restore_sample_weight
from nearkin.models.local.interpolation.smoother import InterpolatingSmoother, can_interpolate
from nearkin.models.local.interpolation.surface import Surface
from nearkin.models.local.settings import LocalSettings

if TYPE_CHECKING:
    from nearkin.models.local.regressor import LocalRegressor


def store(model: "LocalRegressor") -> State:
    for name, fitted in model._settings._asdict().items():
        require_unchanged(name, getattr(model, name) == fitted)
    surface = model._smoother.surface
    return {
        **store_rows(model, model._training.rows),
        "targets": model._targets,
        "sample_weight": model._sample_weight,
        **({} if model._training.keeps_all else {"skips_weight_zero": True}),
        "span": model.span_,
        "alpha": model.alpha_,
        "robust_weights": model.robust_weights_,
        **({} if surface is None else {"surface": surface.to_state()}),
    }


def restore(model: "LocalRegressor", state: Fields) -> None:
    settings = LocalSettings.of(model)
    span = state.get("span", float) if settings.span == "auto" else settings.span
    alpha = state.get("alpha", float) if settings.alpha == "auto" else settings.alpha
    weights = restore_sample_weight(state)
    # With nothing left to choose, reweigh or interpolate, a fit only checks and indexes the rows.
    model.set_params(span=span, alpha=alpha, robust_iterations=0, surface="direct")
    # In a file of 0.1.0, rows of weight 0 count in the scaling and as neighbours.
    model._counts_weight_zero = not state.get("skips_weight_zero", bool | None)
    fit_on_stored_rows(model, state, state.get("targets", np.ndarray), weights)
    del model._counts_weight_zero
    model.set_params(**settings._asdict())._settings = settings
    n_outputs, smoother = math.prod(model._targets.shape[1:]), model._smoother
    settings.check(model.n_samples_fit_, n_outputs)
    if settings.robust_iterations:
        robust = state.array("robust_weights", "f", model.n_samples_fit_).astype(np.float64)
        require(robust.min() >= 0 and robust.max() <= 1, "a robust weight is out of range")
        require((robust if weights is None else robust * weights).any(), "no row has a weight")
        model.robust_weights_ = robust
        smoother = replace(smoother, robustness=robust[model._training.kept])
    rows, surface = smoother.rows, None
    if settings.surface == "interpolate" and can_interpolate(rows, smoother.searcher.metric):
        if state.has("surface"):
            surface = Surface.from_state(state.part("surface"), rows.shape[1], n_outputs)
        smoother = InterpolatingSmoother.of(smoother, surface)
    model._set_smoother(smoother)
