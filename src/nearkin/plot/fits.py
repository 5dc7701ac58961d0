"""A regressor's curve along one column, with its band."""

from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats
from sklearn.base import is_regressor

from nearkin._typing import Floats
from nearkin.models.local.regressor import LocalRegressor
from nearkin.plot import style
from nearkin.plot.choosing import Slice, complete_rows, data_for, pick_columns
from nearkin.plot.data import AxisData
from nearkin.plot.target import Target, dot_size
from nearkin.preprocessing import Kind

_STEPS = 200


def local_fit(
    model: Any, X: Any, y: Any, *, column: Any = None, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Draw a regressor's curve along one column, over the rows.

    A `LocalRegressor` gets a pointwise confidence band for the curve, from its standard errors. A
    model with ``predict_interval`` gets the wider band for a new row. Others get no band.

    Parameters
    ----------
    model : regressor
        If it is fitted, any further columns are held at their median or commonest value, and the
        title says so. If not, a copy is fitted on the one column alone.
    X : data frame or array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    column : name or position, default=None
        None takes the one that says most about `y`.
    level : float, default=0.95
        Of the band.
    ax : Axes, default=None

    Returns
    -------
    ax : Axes
    """
    if not hasattr(model, "__sklearn_tags__") or not is_regressor(model):
        raise TypeError(
            f"model must be a regressor, not {type(model).__name__}. decision_boundary draws a "
            "classifier."
        )
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    data = data_for(model, X)
    target = Target(y, len(data), is_classification=False)
    shown = pick_columns(data, target, None, 1) if column is None else [data.find(column, "column")]
    view, along = Slice.of(model, data, target, shown), data.column(shown[0])
    steps = np.linspace(*along.extent(margin=0), _STEPS)
    curve, band, band_name = _curve(view.model, view.rows(steps), level)

    ax = style.one_axes(ax)
    rows, places = target.sample(complete_rows(data, shown)), along.placed(steps)
    dots = {"s": dot_size(len(rows)) / 1.5, "color": "#777777", "alpha": 0.5, "linewidths": 0}
    handles: list[Any] = [
        ax.scatter(along.spots(0)[rows], target.values[rows], label="rows", **dots),
        *ax.plot(places, curve, color=style.BLUE, linewidth=2, label="fit"),
    ]
    if band is not None:
        label = f"{level * 100:g}% {band_name}"
        handles += [ax.fill_between(places, *band, color=style.BLUE, alpha=0.2, lw=0, label=label)]
    along.label(ax.xaxis)
    AxisData(target.name or "y", Kind.NUMBER, target.values, None).label(ax.yaxis)
    style.add_title(ax, view.caveat)
    style.add_legend(ax, handles)
    return ax


def _curve(model: Any, rows: Any, level: float) -> tuple[Floats, Floats | None, str]:
    """The predictions, the band's lower and upper edges if there is one, and its name."""
    if np.size(curve := model.predict(rows)) != _STEPS:
        raise ValueError("model predicts several outputs, but a picture shows one.")
    curve = np.ravel(curve)
    if hasattr(model, "predict_interval"):
        return curve, model.predict_interval(rows, level).T, "interval for a new row"
    if isinstance(model[-1] if hasattr(model, "steps") else model, LocalRegressor):
        reach = stats.norm.ppf((1 + level) / 2) * np.ravel(model.predict(rows, return_std=True)[1])
        return curve, np.array([curve - reach, curve + reach]), "confidence band"
    return curve, None, ""
