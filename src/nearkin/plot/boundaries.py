"""The regions into which a classifier cuts the plane of two columns."""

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
from nearkin.plot.choosing import Slice, complete_rows, data_for, pick_columns
from nearkin.plot.data import AxisData, Data
from nearkin.plot.style import COLORS, GREY, INK, add_legend, add_title, grid_of_axes, one_axes
from nearkin.plot.target import Target
from nearkin.preprocessing import TableEncoder

_STEPS = 300
_CELLS_PER_BATCH = 1 << 22
_TINT = 0.22
_MAX_PANELS, _PANELS_PER_LINE = 12, 4
_ROOM_FOR_A_NAME = 8  # steps from a region's middle to its edge


def decision_boundary(
    model: Any, X: Any, y: Any, *, columns: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Shade the plane of two columns by the predicted class, under the rows.

    Parameters
    ----------
    model : classifier
        If it is fitted, any further columns are held at their median or commonest value, and the
        title says so. If not, a copy is fitted on the two columns alone.
    X : data frame or array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    columns : two names or positions, default=None
        None takes the two that say most about `y`.
    ax : Axes, default=None

    Returns
    -------
    ax : Axes
    """
    _check_classifier(model)
    data = data_for(model, X)
    target = Target(y, len(data), is_classification=True)
    view = Slice.of(model, data, target, pick_columns(data, target, columns, 2))
    predictions = _predictions(view)
    ax = one_axes(ax)
    _draw(ax, view, predictions, target)
    add_title(ax, view.caveat)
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
    """Draw kNN's decision boundary for each K, side by side.

    Parameters
    ----------
    X, y, columns
        As in `decision_boundary`.
    n_neighbors : list of up to 12 int, default=(1, 5, 25)
    model : classifier with a parameter ``n_neighbors``, or a pipeline that ends in one
        Copied, and fitted on the two columns for each K. None is a plain vote by Euclidean
        distance, after `TableEncoder` has standardised the columns.
    ax : array of Axes, default=None
        One for each K.

    Returns
    -------
    axes : ndarray of shape (len(n_neighbors),)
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
    data = Data(X)
    target = Target(y, len(data), is_classification=True)
    shown = pick_columns(data, target, columns, 2)
    views = [Slice.of(clone(model).set_params(**{parameter: k}), data, target, shown) for k in ks]
    all_predictions = list(map(_predictions, views))

    n_lines = 1 if ax is not None else -(-len(ks) // _PANELS_PER_LINE)
    across = -(-len(ks) // n_lines)
    axes = grid_of_axes(ax, (n_lines, across), (3 * across + 1.5, 3.2 * n_lines)).ravel()
    for spare in axes[len(ks) :]:
        spare.remove()
    for panel, k, view, predictions in zip(axes, ks, views, all_predictions, strict=False):
        _draw(panel, view, predictions, target, n_ticks=4, s=13)
        add_title(panel, f"K = {k}")
    for panel in np.delete(axes, slice(None, None, across)):
        panel.set_ylabel("")
        panel.tick_params(labelleft=False)
    add_legend(axes[across - 1], target.handles(), target.title, beside=True)
    return axes[: len(ks)]


def _check_classifier(model: Any) -> None:
    if not hasattr(model, "__sklearn_tags__") or not is_classifier(model):
        raise TypeError(
            f"model must be a classifier, not {type(model).__name__}. local_fit draws a regressor."
        )


def _predictions(view: Slice) -> Array:
    """At the middle of each cell of the plane, as an image with its first line at the bottom."""
    lines, repeats = zip(*(_grid_line(view.data.column(at)) for at in view.shown), strict=True)
    across, up = np.meshgrid(*lines)
    points = np.column_stack([across.ravel(), up.ravel()])
    batches = np.array_split(points, 1 + len(points) * len(view.inputs) // _CELLS_PER_BATCH)
    answers = np.concatenate([view.model.predict(view.rows(*batch.T)) for batch in batches])
    if answers.size != len(points):
        raise ValueError("model predicts several outputs, but a picture shows one.")
    return answers.reshape(across.shape)[np.ix_(*repeats[::-1])]


def _grid_line(column: AxisData) -> tuple[Floats, Positions]:
    """The values to ask about, and which of them each step takes. A category is asked once."""
    low, high = column.extent()
    middles = low + (np.arange(_STEPS) + 0.5) / _STEPS * (high - low)
    return np.unique(middles if column.levels is None else middles.round(), return_inverse=True)


def _draw(
    ax: Axes, view: Slice, predictions: Array, target: Target, n_ticks: int = 6, **dots: Any
) -> None:
    first, second = map(view.data.column, view.shown)
    extent = (*first.placed(first.extent()), *second.placed(second.extent()))
    predicted, regions = np.unique(predictions, return_inverse=True)
    look_of = dict(zip(target.classes.tolist(), target.look_of_class, strict=True))
    # A model may answer with a class that y lacks, such as its label for outliers.
    looks = [
        target.looks[look_of[each]] if each in look_of else None for each in predicted.tolist()
    ]
    tints = to_rgba_array([look.color if look else GREY for look in looks], alpha=_TINT)
    frame: dict[str, Any] = {"origin": "lower", "extent": extent}
    ax.imshow(tints[regions], aspect="auto", interpolation="nearest", **frame)

    for region, look in enumerate(looks if len(looks) > 1 else []):
        inside = regions == region
        # Blurring by under a cell rounds off the steps of the grid.
        blurred = ndimage.gaussian_filter(inside.astype(np.float64), 0.7)
        if blurred.max() > 0.5:
            ax.contour(blurred, [0.5], colors="#555555", linewidths=0.5, zorder=0.5, **frame)
        if look and look.color != GREY and len(target.looks) > len(COLORS):
            _name_region(ax, inside, look.name)
    rows = target.sample(complete_rows(view.data, view.shown))
    target.scatter(ax, first.spots(0), second.spots(1), rows, **dots)
    first.label(ax.xaxis, n_ticks=n_ticks)
    second.label(ax.yaxis, n_ticks=n_ticks)
    ax.set(xlim=extent[:2], ylim=extent[2:])


def _name_region(ax: Axes, inside: Array, name: str) -> None:
    """Where colours repeat, the widest part of each region carries its name."""
    room = ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]
    if room.max() >= _ROOM_FOR_A_NAME:
        up, across = np.unravel_index(room.argmax(), room.shape)
        halo = withStroke(linewidth=2, foreground="white")
        ax.text(
            float(across / _STEPS),
            float(up / _STEPS),
            name,
            transform=ax.transAxes,
            ha="center",
            va="center",
            color=INK,
            fontsize="x-small",
            path_effects=[halo],
            clip_on=True,
        )
