"""Plots the regions into which a classifier divides the plane of two columns."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patheffects import withStroke
from scipy import ndimage
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline

from nearkin._typing import Array, Floats, Positions
from nearkin.models.neighbors.classification import KNeighborsClassifier
from nearkin.plot.column_choice import complete_rows, pick_columns
from nearkin.plot.data import AxisData, PlotData
from nearkin.plot.model_slice import ModelSlice, model_data
from nearkin.plot.style import COLORS, GREY, INK, add_legend, add_title, get_axes, grid_of_axes
from nearkin.plot.target import Target
from nearkin.preprocessing import TableEncoder

_STEPS = 300
_CELLS_PER_BATCH = 1 << 22
_TINT = 0.22
_MAX_PANELS, _PANELS_PER_ROW = 12, 4
_MIN_RADIUS_FOR_NAME = 8  # steps from a region's middle to its edge


def decision_boundary(
    model: Any, X: Any, y: Any, *, columns: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Shade the plane of two columns by the predicted class, and draw the rows on top.

    Parameters
    ----------
    model : classifier
        Any scikit-learn classifier or pipeline. If it is fitted, its other columns are held at
        their median or commonest value, and the title says so. If not, a clone is fitted on the two
        columns alone. Dates and text that it cannot read go through a
        :class:`~nearkin.TableEncoder` first.
    X : data frame or array-like of shape (n_samples, n_features)
        The rows to draw. They may hold text, dates and missing values.
    y : array-like of shape (n_samples,)
        The class of each row.
    columns : sequence of two str or int, default=None
        The names or positions of the columns to draw. None takes the two that are most informative
        about ``y``, and prefers numeric ones.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    See Also
    --------
    boundaries_by_k : The same plot for several numbers of neighbours.
    local_fit : The counterpart for a regressor.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot.decision_boundary(KNeighborsClassifier(), X, y, columns=[2, 3])
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('x2', 'x3')
    """
    _check_classifier(model)
    data = model_data(model, X)
    target = Target(y, len(data), is_classification=True)
    view = ModelSlice.of(model, data, target, pick_columns(data, target, columns, 2))
    predictions = _predictions(view)
    ax = get_axes(ax)
    _draw(ax, view, predictions, target)
    add_title(ax, view.subtitle)
    add_legend(ax, target.handles(), target.title)
    return ax


def boundaries_by_k(
    X: Any,
    y: Any,
    n_neighbors: Sequence[int] = (1, 5, 25),
    *,
    model: Any = None,
    columns: Sequence[Any] | None = None,
    ax: Any = None,
) -> Array:
    """Draw the decision boundary of kNN for several numbers of neighbours, side by side.

    Parameters
    ----------
    X : data frame or array-like of shape (n_samples, n_features)
        The rows to draw. They may hold text, dates and missing values.
    y : array-like of shape (n_samples,)
        The class of each row.
    n_neighbors : sequence of int, default=(1, 5, 25)
        The number of neighbours, K, of each panel. There may be up to 12.
    model : classifier, default=None
        A classifier with the parameter ``n_neighbors``, or a pipeline that ends in one. For each K
        a clone is fitted on the two columns. None is an unweighted vote by Euclidean distance,
        after :class:`~nearkin.TableEncoder` has standardised the columns.
    columns : sequence of two str or int, default=None
        The names or positions of the columns to draw. None takes the two that are most informative
        about ``y``, and prefers numeric ones.
    ax : array-like of matplotlib.axes.Axes, default=None
        The axes to draw on, one for each K. None makes a new figure.

    Returns
    -------
    axes : ndarray of shape (len(n_neighbors),)
        The axes of each panel.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import plot
    >>> X, y = load_iris(return_X_y=True)
    >>> axes = plot.boundaries_by_k(X, y, [1, 15])
    >>> [ax.get_title(loc="left") for ax in axes]
    ['K = 1', 'K = 15']
    """
    ks = np.ravel(n_neighbors).tolist()
    if not 0 < len(ks) <= _MAX_PANELS or not all(isinstance(k, Integral) for k in ks):
        raise ValueError(f"n_neighbors must list 1 to {_MAX_PANELS} whole numbers, not {ks}.")
    if model is None:
        model = make_pipeline(TableEncoder(), KNeighborsClassifier(ties="share"))
    _check_classifier(model)
    parameter = f"{model.steps[-1][0]}__n_neighbors" if hasattr(model, "steps") else "n_neighbors"
    if parameter not in model.get_params():
        raise TypeError("model has no parameter n_neighbors. Give a kNN classifier.")
    data = PlotData(X)
    target = Target(y, len(data), is_classification=True)
    shown = pick_columns(data, target, columns, 2)
    models = [clone(model).set_params(**{parameter: k}) for k in ks]
    slices = [ModelSlice.of(each, data, target, shown) for each in models]
    all_predictions = list(map(_predictions, slices))

    n_rows = 1 if ax is not None else -(-len(ks) // _PANELS_PER_ROW)
    n_columns = -(-len(ks) // n_rows)
    axes = grid_of_axes(ax, (n_rows, n_columns), (3 * n_columns + 1.5, 3.2 * n_rows)).ravel()
    for spare in axes[len(ks) :]:
        spare.remove()
    for panel, k, view, predictions in zip(axes, ks, slices, all_predictions, strict=False):
        _draw(panel, view, predictions, target, n_ticks=4, s=13)
        add_title(panel, f"K = {k}")
    for panel in np.delete(axes, slice(None, None, n_columns)):
        panel.set_ylabel("")
        panel.tick_params(labelleft=False)
    add_legend(axes[n_columns - 1], target.handles(), target.title, beside=True)
    return axes[: len(ks)]


def _check_classifier(model: Any) -> None:
    if not hasattr(model, "__sklearn_tags__") or not is_classifier(model):
        raise TypeError(
            f"model must be a classifier, not {type(model).__name__}. local_fit draws a regressor."
        )


def _predictions(view: ModelSlice) -> Array:
    """Return the class at the centre of each grid cell, as an image with row 0 at the bottom."""
    lines, repeats = zip(*(_grid_line(view.data.column(at)) for at in view.shown), strict=True)
    across, up = np.meshgrid(*lines)
    points = np.column_stack([across.ravel(), up.ravel()])
    batches = np.array_split(points, 1 + len(points) * len(view.inputs) // _CELLS_PER_BATCH)
    predictions = np.concatenate([view.predict(*batch.T) for batch in batches])
    return predictions.reshape(across.shape)[np.ix_(*repeats[::-1])]


def _grid_line(column: AxisData) -> tuple[Floats, Positions]:
    """Return the distinct values along one side of the grid, and each step's index in them."""
    low, high = column.extent()
    middles = low + (np.arange(_STEPS) + 0.5) / _STEPS * (high - low)
    return np.unique(middles if column.levels is None else middles.round(), return_inverse=True)


def _draw(
    ax: Axes, view: ModelSlice, predictions: Array, target: Target, n_ticks: int = 6, **dots: Any
) -> None:
    """Draw the predicted regions and their outlines, and the rows on top."""
    first, second = map(view.data.column, view.shown)
    extent = (*first.to_axis(first.extent()), *second.to_axis(second.extent()))
    predicted, regions = np.unique(predictions, return_inverse=True)
    style_of = dict(zip(target.classes.tolist(), target.class_styles, strict=True))
    # A model may answer with a class that y lacks, such as its label for outliers.
    styles = [style_of.get(each) for each in predicted.tolist()]
    tints = to_rgba_array([style.color if style else GREY for style in styles], alpha=_TINT)
    placement: dict[str, Any] = {"origin": "lower", "extent": extent}
    ax.imshow(tints[regions], aspect="auto", interpolation="nearest", **placement)

    for region, style in enumerate(styles if len(styles) > 1 else []):
        inside = regions == region
        # Blurring by under a cell rounds off the steps of the grid.
        blurred = ndimage.gaussian_filter(inside.astype(np.float64), 0.7)
        if blurred.max() > 0.5:
            ax.contour(blurred, [0.5], colors="#555555", linewidths=0.5, zorder=0.5, **placement)
        if style and style.color != GREY and len(target.styles) > len(COLORS):
            _name_region(ax, inside, style.name)
    rows = target.sample(complete_rows(view.data, view.shown))
    target.scatter(ax, first.jittered(0), second.jittered(1), rows, **dots)
    first.label(ax.xaxis, n_ticks=n_ticks)
    second.label(ax.yaxis, n_ticks=n_ticks)
    ax.set(xlim=extent[:2], ylim=extent[2:])


def _name_region(ax: Axes, inside: Array, name: str) -> None:
    """Write a class's name in the widest part of its region, for plots where colours repeat."""
    radius = ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]
    if radius.max() >= _MIN_RADIUS_FOR_NAME:
        up, across = np.unravel_index(radius.argmax(), radius.shape)
        x, y = float(across / _STEPS), float(up / _STEPS)
        text = ax.text(x, y, name, transform=ax.transAxes, ha="center", va="center", clip_on=True)
        halo = withStroke(linewidth=2, foreground="white")
        text.set(color=INK, fontsize="x-small", path_effects=[halo])
