"""One query among the training rows, joined to those behind its answer."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from nearkin._typing import Array, Floats, Positions
from nearkin.models.explain import ExplainingEstimator, RowLabels
from nearkin.plot import style
from nearkin.plot.choosing import (
    complete_rows,
    data_for,
    pick_columns,
    telling_columns,
)
from nearkin.plot.data import Data
from nearkin.plot.target import Target
from nearkin.preprocessing import read_table
from nearkin.preprocessing.columns import label_text

_COLUMNS_CONSIDERED = 10  # the most telling, of which the query may have gaps in some
_MAX_NAMED = 10
_NAME_HEIGHT = 0.058  # of the axes


def neighbors(
    model: Any,
    query: Any,
    X: Any,
    y: Any,
    *,
    n: int = 5,
    columns: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one query among the training rows, joined to those that most influence its answer.

    They are the rows that ``model.explain(query, n)`` lists, and a wider line is a larger
    contribution. The model uses all its columns, so other rows may look nearer in these two.

    Parameters
    ----------
    model : any fitted predictor of nearkin
    query : data frame or array-like of shape (1, n_features)
    X, y
        The rows and targets on which `model` was fitted.
    n : int, default=5
        The most rows to join. The first ten are named by their index label or position.
    columns : two names or positions, default=None
        None takes the two that say most about `y`, among those in which the query has a value.
    ax : Axes, default=None

    Returns
    -------
    ax : Axes
    """
    if not isinstance(model, ExplainingEstimator):
        raise TypeError(f"model must be one of nearkin's predictors, not {type(model).__name__}.")
    check_is_fitted(model)
    data = data_for(model, X)
    target = Target(y, len(data), is_classifier(model))
    places = _places(query, data)
    rows, sizes = _influential(model, query, n, target)
    if columns is None:
        offered = telling_columns(data, target, _COLUMNS_CONSIDERED)
        shown = [at for at in offered if not np.isnan(places[at])][:2]
        shown = shown if len(shown) == 2 else pick_columns(data, target, None, 2)
    else:
        shown = pick_columns(data, target, columns, 2)
    if gaps := [at for at in shown if np.isnan(places[at])]:
        raise ValueError(
            f"query has no known value in {data.table.title(gaps[0])}. Choose other columns."
        )

    first, second = map(data.column, shown)
    across, up, center = first.spots(0), second.spots(1), places[shown]
    drawable = complete_rows(data, shown)
    ax = style.one_axes(ax)
    target.scatter(ax, across, up, target.sample(drawable), alpha=0.4)
    is_drawn = np.isin(rows, drawable)
    joined, widths = rows[is_drawn], 0.6 + 1.8 * sizes[is_drawn] / (sizes.max() or 1)
    ends = np.column_stack([across, up])[joined]
    ax.add_collection(LineCollection([[center, end] for end in ends], colors=style.INK, lw=widths))
    target.scatter(ax, across, up, joined, s=45, edgecolors=style.INK, linewidths=1, zorder=3)
    star: dict[str, Any] = {"marker": "*", "mfc": "white", "mec": style.INK, "ls": ""}
    ax.plot(*center, ms=14, zorder=4, **star)
    first.label(ax.xaxis)
    second.label(ax.yaxis)
    _name_rows(ax, ends[:_MAX_NAMED], RowLabels.of(X).labels_of(joined[:_MAX_NAMED]))

    answer = np.ravel(model.predict(query))[0]
    title = (
        f"Predicted: {style.plain(answer) if target.is_classification else style.amount(answer)}"
    )
    if hidden := len(rows) - len(joined):
        title += f" ({hidden} of {len(rows)} rows have a gap here)"
    style.add_title(ax, title)
    style.add_legend(
        ax,
        [*target.handles(), Line2D([], [], label="query", ms=10, **star)],
        beside=target.is_classification,
    )
    if not target.is_classification:
        target.color_bar(ax, ax=ax)
    return ax


def _places(query: Any, data: Data) -> Floats:
    """Where the query lies along each column: NaN for a gap or a category that X lacks."""
    columns = [data.column(at) for at in range(data.table.shape[1])]
    table = read_table(query, data.table.names and [column.name for column in columns])
    if table.shape != (1, len(columns)):
        raise ValueError(
            f"query must be one row of {len(columns)} columns, such as X[:1], but has the shape "
            f"{table.shape}."
        )
    places = table.values[0].copy()
    for at, column in enumerate(columns):
        if at in data.table.labels and not np.isnan(places[at]):
            text = table.text(0, at) if at in table.labels else label_text(places[at])
            levels = data.table.labels[at].texts
            places[at] = levels.index(text) if text in levels else np.nan
        places[at] = column.placed(places[at])
    return places


def _influential(
    model: ExplainingEstimator, query: Any, n: int, target: Target
) -> tuple[Positions, Floats]:
    """The positions of the rows behind the answer, and the sizes of their contributions."""
    unlabeled = copy(model)
    unlabeled._row_labels = RowLabels()  # index labels may repeat, so they cannot find a row
    lines = nw.from_native(unlabeled.explain(query, n))
    rows = lines["row"].to_numpy()
    if rows.max() >= len(target.values) or np.any(
        target.values[rows] != lines["target"].to_numpy()
    ):
        raise ValueError("X and y must be the rows on which the model was fitted, in that order.")
    return rows, np.abs(lines["contribution"].to_numpy())


def _name_rows(ax: Axes, ends: Floats, labels: Array) -> None:
    """Neighbours lie too close for names beside them, so the names stand in a stack to one side."""
    if not len(ends):
        return
    ax.autoscale_view()
    spots = ax.transLimits.transform(ends)
    is_left = spots[:, 0].mean() > 0.5
    across = np.clip(spots[:, 0].min() - 0.12 if is_left else spots[:, 0].max() + 0.12, 0.2, 0.8)
    height = _NAME_HEIGHT * (len(ends) - 1)
    lowest = np.clip(spots[:, 1].mean() - height / 2, 0.04, 0.96 - height)
    for step, at in enumerate(np.argsort(spots[:, 1], kind="stable")):
        name = style.plain(labels[at], 18)
        ax.annotate(
            f"row {name}" if labels.dtype.kind in "iu" else name,
            ends[at],
            (across, lowest + step * _NAME_HEIGHT),
            textcoords="axes fraction",
            ha="right" if is_left else "left",
            va="center",
            fontsize="small",
            color=style.INK,
            bbox={"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.85},
            arrowprops={"arrowstyle": "-", "lw": 0.5, "color": "#666666", "relpos": (is_left, 0.5)},
            zorder=2.5,
        )
