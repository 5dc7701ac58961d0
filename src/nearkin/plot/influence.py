"""Plots one query among the training rows, joined to those that drive its prediction."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from nearkin._typing import Array, Floats, Positions
from nearkin.evaluation.wording import format_amount
from nearkin.models.common.row_labels import without_row_labels
from nearkin.models.explain import ExplainingEstimator, RowLabels
from nearkin.plot import style
from nearkin.plot.column_choice import complete_rows, informative_columns, pick_columns
from nearkin.plot.data import PlotData
from nearkin.plot.model_slice import model_data
from nearkin.plot.target import Target
from nearkin.preprocessing import read_table
from nearkin.preprocessing.columns import label_text

_COLUMNS_CONSIDERED = 10  # the most informative; the query may lack values in some
_MAX_NAMED = 10
_NAME_HEIGHT = 0.058  # as a share of the axes' height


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
    """Draw one query among the training rows, joined to those that most affect its prediction.

    They are the rows that ``model.explain(query, n)`` lists, and a wider line is a larger
    contribution. The model uses all its columns, so other rows may look nearer in these two.

    Parameters
    ----------
    model : estimator
        A fitted nearkin classifier or regressor.
    query : data frame or array-like of shape (1, n_features)
        The row whose prediction is explained.
    X : data frame or array-like of shape (n_samples, n_features)
        The rows on which ``model`` was fitted, in the same order.
    y : array-like of shape (n_samples,)
        The targets on which ``model`` was fitted.
    n : int, default=5
        The largest number of rows to join. The first ten are named by index label or position.
    columns : sequence of two str or int, default=None
        The names or positions of the columns to draw. None takes the two that are most informative
        about ``y``, among those in which the query has a value.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KNeighborsClassifier().fit(X, y)
    >>> ax = plot.neighbors(model, [[6.0, 2.8, 4.4, 1.3]], X, y)
    >>> ax.get_title(loc="left")
    'Predicted: 1'
    """
    if not isinstance(model, ExplainingEstimator):
        raise TypeError(f"model must be one of nearkin's predictors, not {type(model).__name__}.")
    check_is_fitted(model)
    data = model_data(model, X)
    target = Target(y, len(data), is_classifier(model))
    coordinates = _query_coordinates(query, data)
    rows, sizes = _influential(model, query, n, target)
    if columns is None:
        candidates = informative_columns(data, target, _COLUMNS_CONSIDERED)
        shown = [at for at in candidates if not np.isnan(coordinates[at])][:2]
        shown = shown if len(shown) == 2 else pick_columns(data, target, None, 2)
    else:
        shown = pick_columns(data, target, columns, 2)
    if missing := [at for at in shown if np.isnan(coordinates[at])]:
        column = data.table.describe_column(missing[0])
        raise ValueError(f"query has no known value in {column}. Choose other columns.")

    first, second = map(data.column, shown)
    across, up, center = first.jittered(0), second.jittered(1), coordinates[shown]
    drawable = complete_rows(data, shown)
    ax = style.get_axes(ax)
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

    to_text = style.as_label if target.is_classification else format_amount
    title = f"Predicted: {to_text(np.ravel(model.predict(query))[0])}"
    if hidden := len(rows) - len(joined):
        title += f" ({hidden} of {len(rows)} rows have a missing value here)"
    style.add_title(ax, title)
    handles = [*target.handles(), Line2D([], [], label="query", ms=10, **star)]
    style.add_legend(ax, handles, beside=target.is_classification)
    if not target.is_classification:
        target.color_bar(ax, ax=ax)
    return ax


def _query_coordinates(query: Any, data: PlotData) -> Floats:
    """Return the query's coordinate in each column: NaN if missing or an unknown category."""
    columns = [data.column(at) for at in range(data.table.shape[1])]
    table = read_table(query, data.table.names and [column.name for column in columns])
    if table.shape != (1, len(columns)):
        raise ValueError(
            f"query must be one row of {len(columns)} columns, such as X[:1], but has the shape "
            f"{table.shape}."
        )
    coordinates = table.values[0].copy()
    for at, column in enumerate(columns):
        if at in data.table.labels and not np.isnan(coordinates[at]):
            text = table.text(0, at) if at in table.labels else label_text(coordinates[at])
            levels = data.table.labels[at].texts
            coordinates[at] = levels.index(text) if text in levels else np.nan
        coordinates[at] = column.to_axis(coordinates[at])
    return coordinates


def _influential(
    model: ExplainingEstimator, query: Any, n: int, target: Target
) -> tuple[Positions, Floats]:
    """Return the positions of the most influential rows, and their absolute contributions."""
    explanation = nw.from_native(without_row_labels(model).explain(query, n))
    rows = explanation["row"].to_numpy()
    fitted_targets = explanation["target"].to_numpy()
    if rows.max() >= len(target.values) or np.any(target.values[rows] != fitted_targets):
        raise ValueError("X and y must be the rows on which the model was fitted, in that order.")
    return rows, np.abs(explanation["contribution"].to_numpy())


def _name_rows(ax: Axes, ends: Floats, labels: Array) -> None:
    """Label the joined rows in a stack to one side, since they lie too close together."""
    if not len(ends):
        return
    ax.autoscale_view()
    fractions = ax.transLimits.transform(ends)
    is_left = fractions[:, 0].mean() > 0.5
    beside = fractions[:, 0].min() - 0.12 if is_left else fractions[:, 0].max() + 0.12
    height = _NAME_HEIGHT * (len(ends) - 1)
    lowest = np.clip(fractions[:, 1].mean() - height / 2, 0.04, 0.96 - height)
    for step, at in enumerate(np.argsort(fractions[:, 1], kind="stable")):
        name = style.as_label(labels[at], 18)
        ax.annotate(
            f"row {name}" if labels.dtype.kind in "iu" else name,
            ends[at],
            (np.clip(beside, 0.2, 0.8), lowest + step * _NAME_HEIGHT),
            textcoords="axes fraction",
            ha="right" if is_left else "left",
            va="center",
            fontsize="small",
            color=style.INK,
            bbox={"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.85},
            arrowprops={"arrowstyle": "-", "lw": 0.5, "color": "#666666", "relpos": (is_left, 0.5)},
            zorder=2.5,
        )
