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
from nearkin.plot import style
from nearkin.plot.column_choice import informative_columns
from nearkin.plot.data import AxisData, PlotData, subsample
from nearkin.plot.pairs import draw_pairs
from nearkin.plot.target import MAX_POINTS, Target, dot_size
from nearkin.preprocessing import Kind
from nearkin.report.findings import Findings

_WIDTH, _HEIGHT = 4.8, 3.7  # inches: still legible when shrunk to a phone
_BARS, _PAIRED_COLUMNS = 15, 3
_MAX_ROWS_FOR_REGIONS = 20_000
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "nearkin"}


class Picture(NamedTuple):
    """An image with its title and caption."""

    title: str
    caption: str
    url: str  # a data URL


def residual_pictures(findings: Findings) -> list[Picture]:
    """Return the plots of a regressor's held-out predictions and residuals."""
    truth, predictions = findings.truth, findings.predictions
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


def model_pictures(findings: Findings) -> Iterator[Picture]:
    """Yield those plots of the model and its data that apply to it."""
    model, X = findings.model, findings.training.X
    y = pl.Series(findings.target, findings.training.y)
    if hasattr(model, "weights_") and X.width > 1:
        yield _picture(
            "Which columns count",
            "The weight of each column when rows are compared. A high weight does not show a "
            "cause, and columns that carry the same information may share their weight.",
            partial(plot.column_weights, model, n=_BARS),
            height=0.9 + 0.22 * max(4, min(X.width, _BARS)),
        )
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
