"""What `smooth` says of its fit."""

import math
from collections.abc import Iterator

import numpy as np
from rich.console import RenderableType

from nearkin._amounts import AmountStyle
from nearkin.cli.output.terminal import facts
from nearkin.cli.workflows.smooth import Smoothing
from nearkin.io.messages import quote
from nearkin.models.local.window import rows_in_span

_MODELS = ("mean", "line", "quadratic"), ("mean", "plane", "quadratic")


def render_smoothing(smoothing: Smoothing) -> Iterator[RenderableType]:
    yield facts(_lines(smoothing))


def _lines(smoothing: Smoothing) -> Iterator[tuple[str, str]]:
    data, model = smoothing.data, smoothing.model
    assert model.span_ is not None

    def amount(value: float) -> str:
        return AmountStyle.for_values([value], data.target.unit).text(value)

    n_rows, shape = model.n_samples_fit_, _MODELS[len(data.along) - 1][model.degree]
    yield "Smoothed", f"{quote(data.target.name)} along {data.names}, from {n_rows:,} rows"
    chosen = ", chosen by cross-validation" * (model.span == "auto")
    neighbors = "all" if model.span_ >= 1 else f"the nearest {rows_in_span(model.span_, n_rows):,}"
    yield "Span", f"{model.span_:.4g}{chosen}: a {shape} through {neighbors} rows"
    n_parameters, (noise,) = model._fit_statistics()
    yield "Equivalent parameters", f"{n_parameters:,.2f}"
    yield "Residual standard error", "unknown" if math.isnan(noise) else amount(noise)
    if model.robust_weights_ is not None:
        is_rejected = np.zeros(len(data.y), bool)
        is_rejected[data.is_complete] = model.robust_weights_ == 0
        yield "Left out as outliers", data.count_rows(is_rejected) if is_rejected.any() else "none"
    if error := float(model.interpolation_error_):
        yield "Interpolation error", f"{amount(error)}, the largest measured against exact fits"
