"""Plots a scatter matrix: the rows as points, in every pair of a few columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nearkin._typing import Array
from nearkin.plot import style
from nearkin.plot.column_choice import find_columns, informative_columns
from nearkin.plot.data import AxisData, PlotData
from nearkin.plot.target import Target, dot_size

_DEFAULT_COLUMNS, _MAX_COLUMNS = 4, 10
_BINS = 20
_MAX_OVERLAID = 4
_CLASSES_PER_PANEL = 5


def scatter_pairs(X: Any, y: Any, *, columns: Sequence[Any] | None = None, ax: Any = None) -> Array:
    """Draw a scatter plot of each pair of columns, with histograms on the diagonal.

    Parameters
    ----------
    X : data frame or array-like of shape (n_samples, n_features)
        The rows to draw. They may hold text, dates and missing values.
    y : array-like of shape (n_samples,)
        The target, which colours the points. Text, booleans and a few small whole numbers that
        repeat are drawn as classes. Other numbers get a colour bar.
    columns : sequence of str or int, default=None
        The names or positions of 2 to 10 columns to draw. None takes the four that are most
        informative about ``y``.
    ax : array-like of matplotlib.axes.Axes of shape (n_columns, n_columns), default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    axes : ndarray of shape (n_columns, n_columns)
        The axes of each panel. Those above the diagonal are switched off.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import plot
    >>> X, y = load_iris(return_X_y=True)
    >>> plot.scatter_pairs(X, y, columns=[0, 2, 3]).shape
    (3, 3)
    """
    data = PlotData(X)
    target = Target(y, len(data))
    if columns is None:
        shown = informative_columns(data, target, _DEFAULT_COLUMNS)
    else:
        shown = find_columns(data, columns)
    if not 2 <= (count := len(shown)) <= _MAX_COLUMNS:
        raise ValueError(
            f"Pairs need 2 to {_MAX_COLUMNS} columns whose values vary, but "
            f"{'X has' if columns is None else 'columns names'} {count}."
        )
    return draw_pairs(data, target, shown, ax)


def draw_pairs(data: PlotData, target: Target, shown: list[int], ax: Any) -> Array:
    """Draw the scatter matrix of the `shown` columns, and return its axes."""
    count = len(shown)
    side = max(5.0, 1.7 * count + 0.6)
    axes = style.grid_of_axes(ax, (count, count), (side, side))
    drawn, rows = [data.column(at) for at in shown], target.sample(np.arange(len(data)))
    coordinates = [column.jittered(seed) for seed, column in enumerate(drawn)]
    for (row, col), panel in np.ndenumerate(axes):
        if col > row:
            panel.set_axis_off()
            continue
        if col == row:
            _histograms(panel, drawn[col], target)
        else:
            size = dot_size(len(rows)) / 2
            target.scatter(panel, coordinates[col], coordinates[row], rows, s=size)
            drawn[row].label(panel.yaxis, max_length=20, n_ticks=4)
            panel.set_ylim(drawn[row].to_axis(drawn[row].extent()))
        drawn[col].label(panel.xaxis, max_length=20, n_ticks=3)
        panel.set_xlim(drawn[col].to_axis(drawn[col].extent()))
        panel.tick_params(labelsize="small", labelbottom=row == count - 1, labelleft=col == 0)
        panel.xaxis.label.set(visible=row == count - 1, fontsize="small")
        panel.yaxis.label.set(visible=col == 0, fontsize="small")

    corner = axes[0, -1]
    if len(target.styles) > _CLASSES_PER_PANEL * (count - 1):  # too many for the empty corner
        below = {"loc": "outside lower center", "ncols": 3, "fontsize": "x-small", "frameon": False}
        corner.figure.legend(handles=target.handles(), title=target.title, **below)
    elif target.is_classification:
        handles, options = target.handles(), style.legend_style(len(target.styles))
        legend = corner.legend(handles=handles, title=target.title, loc=1, frameon=False, **options)
        legend.set_in_layout(False)  # it may reach over the other empty panels
    else:
        target.color_bar(corner, cax=corner.inset_axes((0.2, 0, 0.08, 1)))
    return axes


def _histograms(ax: Axes, column: AxisData, target: Target) -> None:
    """Draw a histogram for each class: overlaid, or stacked for categories and many classes."""
    values = column.to_axis(column.values)
    low, high = column.to_axis(column.extent(margin=0))
    if not np.any(values % 1 > 0) and (column.levels or high - low < 2 * _BINS):
        edges = np.arange(np.ceil(low) - 0.5, high + 1)  # a bin for each whole number
    else:
        edges = np.linspace(low, high, _BINS + 1)
    parts = [(values[target.codes == at], each.color) for at, each in enumerate(target.styles)]
    is_stacked, floor = column.levels is not None or len(parts) > _MAX_OVERLAID, 0
    for members, color in parts or [(values, style.GREY)]:
        counts = np.histogram(members[~np.isnan(members)], edges)[0]
        if is_stacked:
            widths = np.diff(edges)
            ax.bar(edges[:-1] + widths / 2, counts, 0.85 * widths, floor, color=color)
            floor = floor + counts
        else:
            ax.stairs(counts, edges, fill=True, color=color, alpha=0.25, linewidth=0)
            ax.stairs(counts, edges, color=color, linewidth=1)
    ax.set(yticks=[], ylabel="rows")
