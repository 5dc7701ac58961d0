"""The picture of ``nearkin smooth``: a curve with its band, or a contour map."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import distance_transform_edt

from nearkin._typing import Floats, Positions
from nearkin.models.local.regressor import LocalRegressor
from nearkin.plot import style
from nearkin.plot.data import AxisData, subsample
from nearkin.plot.fits import confidence_band, draw_curve
from nearkin.plot.target import MAX_POINTS, dot_size
from nearkin.preprocessing import Kind, Table

_SIZE = (8, 5)
_LEVEL = 0.95
_CURVE_STEPS, _MAP_STEPS, _CONTOURS = 2000, 150, 12
_MIN_REACH = 0.05  # how far the map goes beyond the rows, as a share of its sides
_MAX_OVERHANG = 0.3  # how far the axis follows the band beyond the targets, in their range


def smoothing_figure(model: LocalRegressor, X: Table, y: Floats, name: str) -> Figure:
    """Return a figure of a model that was fitted on the complete rows of X and y."""
    figure = Figure(figsize=_SIZE, layout="constrained")
    ax = style.get_axes(figure.subplots())
    columns = [AxisData.of(X, at) for at in range(X.shape[1])]
    rows = np.flatnonzero(~np.isnan(X.values).any(axis=1) & ~np.isnan(y))
    target = AxisData(name, Kind.NUMBER, y, None)
    if len(columns) == 1:
        _draw_curve(ax, model, columns[0], target, rows)
    else:
        _draw_map(ax, model, columns, target, rows)
    style.add_title(ax, f"Local regression of degree {model.degree}, span {model.span_:.4g}")
    return figure


def _draw_curve(
    ax: Axes, model: LocalRegressor, along: AxisData, target: AxisData, rows: Positions
) -> None:
    # The fit changes fastest where the rows are densest, so some of them join the even steps.
    steps = np.union1d(along.steps(_CURVE_STEPS), along.values[subsample(rows, _CURVE_STEPS)])
    curve, errors = model.predict(steps[:, None], return_std=True)
    band = None if np.isnan(errors).any() else confidence_band(curve, errors, _LEVEL)
    label = f"{_LEVEL:.0%} confidence band"
    draw_curve(ax, along, target, subsample(rows, MAX_POINTS), steps, curve, band, label)
    # Across a gap, the band may grow so wide that the rows would shrink to a line.
    low, high = target.extent(_MAX_OVERHANG)
    ax.set_ylim(max(low, ax.get_ylim()[0]), min(high, ax.get_ylim()[1]))


def _draw_map(
    ax: Axes, model: LocalRegressor, columns: list[AxisData], target: AxisData, rows: Positions
) -> None:
    """Draw contours near the rows. Far from them, the fit is only an extrapolation."""
    points = np.column_stack([column.values[rows] for column in columns])
    counts, edges = np.histogramdd(points, _MAP_STEPS - 1)
    reach = _MAP_STEPS * max(_MIN_REACH, 1.5 / math.sqrt(np.count_nonzero(counts)))
    # Between the values of a column that has few, such as a grade, no stripe may stay blank.
    gaps = [np.median(np.diff(np.flatnonzero(counts.any(axis=other)))) for other in (1, 0)]
    steps = 1 / np.maximum(reach, 0.75 * np.array(gaps))
    is_near = distance_transform_edt(np.pad(counts, (0, 1)) == 0, steps) <= 1
    nodes = np.stack(np.meshgrid(*edges, indexing="ij"), axis=-1)
    heights = np.ma.masked_all(is_near.shape)
    heights[is_near] = model.predict(nodes[is_near])

    shown = subsample(np.arange(len(points)), MAX_POINTS)
    at_rows, locator = model.predict(points[shown]), MaxNLocator(_CONTOURS)
    levels = locator.tick_values(*np.quantile(at_rows, [0.002, 0.998]))
    grid = *(column.to_axis(each) for column, each in zip(columns, edges, strict=True)), heights.T
    filled = ax.contourf(*grid, levels=levels, cmap="viridis", extend="both")
    ax.contour(*grid, levels=levels, colors="white", linewidths=0.4, linestyles="-", alpha=0.6)
    across, up = (column.to_axis(column.values[rows[shown]]) for column in columns)
    ax.scatter(across, up, dot_size(len(shown)) / 4, color=style.INK, alpha=0.4, linewidths=0)
    for column, axis in zip(columns, (ax.xaxis, ax.yaxis), strict=True):
        column.label(axis)
    label = f"{style.as_label(target.name)}, smoothed"
    ax.figure.colorbar(filled, label=label, format=style.AmountFormatter())
