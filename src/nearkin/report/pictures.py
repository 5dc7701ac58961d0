"""The plots that suit a model, as SVG images.

Their text is left to the browser, which has fonts for more scripts than Matplotlib. An SVG in an
``img`` element can neither run a script nor fetch anything.
"""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from sklearn.utils import get_tags

from nearkin import plot
from nearkin._exceptions import RowError
from nearkin.evaluation.ranking import class_position, gains_curve
from nearkin.evaluation.wording import ranked_class
from nearkin.plot import style
from nearkin.plot.column_choice import informative_columns
from nearkin.plot.data import AxisData, PlotData, subsample
from nearkin.plot.pairs import draw_pairs
from nearkin.plot.target import MAX_POINTS, Target, dot_size
from nearkin.plot.ticks import space_out
from nearkin.preprocessing import Kind
from nearkin.report.classes import calibration
from nearkin.report.findings import Findings

_WIDTH, _HEIGHT = 4.8, 3.7  # inches: still legible when shrunk to a phone
_BARS, _PAIRED_COLUMNS = 15, 3
_MAX_ROWS_FOR_REGIONS = 20_000
_DIAGONAL: dict[str, Any] = {"color": "#666666", "linestyle": "--", "linewidth": 1}
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "nearkin"}


class Picture(NamedTuple):
    """An image with its title and caption."""

    title: str
    caption: str
    url: str  # a data URL


def residual_pictures(findings: Findings) -> list[Picture]:
    """Return the plots of a regressor's held-out predictions and residuals."""
    truth, predictions = findings.truth, findings.assessment.predictions
    residuals = truth - predictions
    largest = np.abs(residuals).argsort()[-20:]
    rows = np.union1d(subsample(np.arange(len(truth)), MAX_POINTS), largest)
    x_axis = AxisData("predicted", Kind.NUMBER, predictions[rows], None)

    def scatter(name: str, values: Any, slope: int, ax: Axes) -> None:
        ax = style.get_axes(ax)
        ax.scatter(x_axis.values, values[rows], dot_size(len(rows)), style.BLUE, alpha=0.45, lw=0)
        start = float(x_axis.values[0])
        ax.axline((start, start * slope), slope=slope, color=style.INK, linewidth=0.8)
        x_axis.label(ax.xaxis, n_ticks=4)
        AxisData(name, Kind.NUMBER, values, None).label(ax.yaxis)

    return [
        _picture(
            "True against predicted values",
            "Each dot is a held-out row. Perfect predictions would lie on the line.",
            partial(scatter, findings.target, truth, 1),
        ),
        _picture(
            "Residuals",
            "Above the line, the prediction was too low. Where the cloud widens, the model is less "
            "sure; where it bends, the model is biased.",
            partial(scatter, "truth minus prediction", residuals, 0),
        ),
    ]


def ranking_pictures(findings: Findings) -> list[Picture]:
    """Return the gains curve and the calibration plot: of the positive class, or else of all."""
    found, classes, is_class = findings.assessment, findings.model.classes_, findings.is_class
    if found.ranking is None or found.ranking.auc is None or found.probabilities is None:
        return []
    positive, probabilities = found.ranking.positive, found.probabilities
    weights, counts = findings.weights, is_class.sum(axis=0)
    wanted = np.flatnonzero(counts).tolist()
    if positive is not None:
        wanted = [class_position(classes, positive)]
    commonest = sorted(wanted, key=lambda at: -counts[at])[: len(style.COLORS) - 1]

    def gains(ax: Axes) -> None:
        ax = _share_axes(ax, 1, "rows taken, the likeliest first", "share of the class found")
        handles = []
        for at, color in zip(sorted(commonest), style.COLORS, strict=False):
            curve = gains_curve(is_class[:, at], probabilities[:, at], weights)
            name = style.as_label(classes[at], 24)
            handles += ax.plot(*curve, color=color, linewidth=2, label=name, clip_on=False)
        handles += ax.plot([0, 1], [0, 1], label="in random order", **_DIAGONAL)
        ax.legend(handles=handles, loc="lower right", frameon=False, fontsize="small")

    def calibrated(ax: Axes) -> None:
        pairs = is_class[:, wanted].ravel(), probabilities[:, wanted].ravel()
        predicted, observed, low, high = calibration(*pairs, np.repeat(weights, len(wanted)))
        top = min(1, 1.1 * max(predicted.max(), high.max()))
        ax = _share_axes(ax, top, "predicted chance", "how often it came true")
        ax.plot([0, top], [0, top], **_DIAGONAL)
        ax.vlines(predicted, low, high, color=style.BLUE, linewidth=1)
        ax.plot(predicted, observed, "o", color=style.BLUE, clip_on=False)

    label = ranked_class(found.ranking)
    only = f" These are the {len(commonest)} commonest classes." * (len(commonest) < len(wanted))
    return [
        _picture(
            "Gains: how much the top of the list holds",
            f"Sort the rows by their chance of {label}, and work down from the top. The faster "
            f"the curve rises, the sooner you have found its rows.{only}",
            gains,
        ),
        _picture(
            "Calibration: whether the chances come true",
            f"Each dot is a batch of rows that were given about the same chance of {label}. If "
            "its bar reaches the dashed line, that chance can be taken at its word. Above the "
            "line it was too low.",
            calibrated,
        ),
    ]


def _share_axes(ax: Axes, top: float, xlabel: str, ylabel: str) -> Axes:
    """Set up axes that both run from 0 to the share `top`, in per cent."""
    ax = style.get_axes(ax)
    ax.set(xlim=(0, top), ylim=(0, top), xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.3)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(style.percent_tick)
        space_out(axis)
    return ax


def importance_picture(findings: Findings) -> Picture | None:
    """Return a bar for what the held-out error loses without each column, if that was measured."""
    importances = findings.assessment.importances or []
    if len(importances) < 2:
        return None
    shown, n_others = importances[:_BARS], len(importances[_BARS:])
    rises = np.array([each.increase for each in shown])
    margins = 2 * np.array([each.standard_error for each in shown])
    loss = "log loss" if findings.is_classification else "typical error"

    def bars(ax: Axes) -> None:
        ax, places = style.get_axes(ax), np.arange(len(shown))
        colors = np.where(rises > margins, style.BLUE, "#CCCCCC").tolist()
        ax.barh(places, rises, 0.7, color=colors, xerr=margins, error_kw={"linewidth": 0.8})
        ax.axvline(0, color=style.INK, linewidth=0.8)
        ax.set_yticks(places, [style.as_label(each.column, 24) for each in shown])
        ax.tick_params(axis="y", length=0)
        ax.set_ylim(len(shown) - 0.4, -0.6)
        AxisData(f"rise in the {loss}", Kind.NUMBER, rises, None).label(ax.xaxis, n_ticks=4)

    return _picture(
        "Which columns count",
        "The thin lines show how sure each bar is. A grey bar may be chance."
        + f" The other {n_others:,} count for less." * bool(n_others),
        bars,
        height=0.9 + 0.22 * max(4, len(shown)),
    )


def model_pictures(findings: Findings) -> Iterator[Picture]:
    """Yield those plots of the model and its data that apply to it."""
    model, X = findings.model, findings.training.X
    y = pl.Series(findings.target, findings.training.y.tolist())
    is_tuned = hasattr(model, "cv_results_")
    if is_tuned and len({each["n_neighbors"] for each in model.cv_results_["params"]}) > 1:
        yield _picture(
            "How many neighbours",
            "With too few neighbours the model follows noise, and with too many it blurs real "
            "differences. These scores were used to choose K, so they are a little optimistic.",
            partial(plot.error_by_k, model, X, y),
        )
    if get_tags(model).input_tags.pairwise:
        return

    data = PlotData(X)
    target = Target(y, len(data), findings.is_classification)
    shown = informative_columns(data, target, _PAIRED_COLUMNS)
    if X.width == len(shown) == 1 and not findings.is_classification:
        draw = partial(plot.local_fit, model, X, y)
        yield _picture("The fit", "The prediction for each value.", draw)
    is_plane = X.width == len(shown) == 2 and len(X.drop_nulls()) > 0
    if is_plane and findings.is_classification and len(X) <= _MAX_ROWS_FOR_REGIONS:
        caption = "A new row gets the class whose colour lies under it."
        # The plane reaches past the rows, where a distance may be undefined, as beyond the poles.
        with suppress(RowError):
            draw = partial(plot.decision_boundary, model, X, y)
            yield _picture("Decision regions", caption, draw)
    if len(shown) > 1:
        yield _picture(
            "The most informative columns",
            "Each dot is a row. Where the colours separate, those two columns predict well.",
            partial(draw_pairs, data, target, shown),
            height=_WIDTH + 0.05 * len(target.styles),
            grid=len(shown),
        )


def _picture(
    title: str, caption: str, draw: Callable[..., Any], height: float = _HEIGHT, grid: int = 1
) -> Picture:
    """Render `draw(ax=...)` on a square grid of axes, with `grid` on each side."""
    image = io.BytesIO()
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # Warnings would be about glyphs that the browser has, or about the points of a plot's grid.
        warnings.simplefilter("ignore", UserWarning)
        figure = Figure((_WIDTH, height), layout="constrained")
        draw(ax=figure.subplots(grid, grid))
        for dots in figure.findobj(PathCollection):
            # A legend's dots stay vectors, since rasterised ones would vanish.
            dots.set_rasterized(any(dots in ax.collections for ax in figure.axes))
        figure.savefig(image, format="svg", dpi=200, metadata={"Date": None})
    encoded = base64.b64encode(image.getvalue()).decode()
    return Picture(title, caption, f"data:image/svg+xml;base64,{encoded}")
