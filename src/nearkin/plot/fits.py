"""Plots a regressor's curve along one column, with a band for its uncertainty."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats
from sklearn.base import is_regressor

from nearkin._typing import Floats, Positions
from nearkin.evaluation.confidence import check_level
from nearkin.models.local.regressor import LocalRegressor
from nearkin.plot import style
from nearkin.plot.column_choice import complete_rows, pick_columns
from nearkin.plot.data import AxisData
from nearkin.plot.model_slice import ModelSlice, model_data
from nearkin.plot.target import Target, dot_size
from nearkin.preprocessing import Kind

_STEPS = 200


def local_fit(
    model: Any, X: Any, y: Any, *, column: Any = None, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Draw a regressor's curve along one column, over the rows.

    A :class:`~nearkin.LocalRegressor` gets a pointwise confidence band for the curve, from its
    standard errors. A model with ``predict_interval`` gets the wider prediction interval for a new
    row. Other models get no band.

    Parameters
    ----------
    model : regressor
        Any scikit-learn regressor or pipeline. If it is fitted, its other columns are held at their
        median or commonest value, and the title says so. If not, a clone is fitted on the one
        column alone. Dates and text that it cannot read go through a
        :class:`~nearkin.TableEncoder` first.
    X : data frame or array-like of shape (n_samples, n_features)
        The rows to draw. They may hold text, dates and missing values.
    y : array-like of shape (n_samples,)
        The target of each row.
    column : str or int, default=None
        The name or position of the column along the x axis. None takes the one that is most
        informative about ``y``, and prefers a numeric one.
    level : float, default=0.95
        The coverage of the band, between 0 and 1.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from nearkin import LocalRegressor, plot
    >>> X = np.linspace(0, 6, 100).reshape(-1, 1)
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.2, 100)
    >>> ax = plot.local_fit(LocalRegressor(), X, y, level=0.9)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['rows', 'fit', '90% confidence band']
    """
    if not hasattr(model, "__sklearn_tags__") or not is_regressor(model):
        raise TypeError(
            f"model must be a regressor, not {type(model).__name__}. decision_boundary draws a "
            "classifier."
        )
    check_level(level)
    data = model_data(model, X)
    target = Target(y, len(data), is_classification=False)
    shown = pick_columns(data, target, None, 1) if column is None else [data.find(column, "column")]
    view, along = ModelSlice.of(model, data, target, shown), data.column(shown[0])
    steps = along.steps(_STEPS)
    curve = view.predict(steps)
    band, band_name = _band(view.model, view.rows(steps), curve, level)

    ax = style.get_axes(ax)
    rows, label = target.sample(complete_rows(data, shown)), f"{level * 100:g}% {band_name}"
    values = AxisData(target.name or "y", Kind.NUMBER, target.values, None)
    draw_curve(ax, along, values, rows, steps, curve, band, label)
    style.add_title(ax, view.subtitle)
    return ax


def draw_curve(
    ax: Axes,
    along: AxisData,
    target: AxisData,
    rows: Positions,
    steps: Floats,
    curve: Floats,
    band: Floats | None,
    label: str,
) -> None:
    """Draw these rows, and a curve over the `steps` with its band, which has this `label`."""
    positions = along.to_axis(steps)
    size = dot_size(len(rows)) / 1.5
    dots: dict[str, Any] = {"color": "#777777", "alpha": 0.5, "linewidths": 0}
    handles: list[Any] = [
        ax.scatter(along.jittered(0)[rows], target.values[rows], size, label="rows", **dots),
        *ax.plot(positions, curve, color=style.BLUE, linewidth=2, label="fit"),
    ]
    if band is not None:
        shading = ax.fill_between(positions, *band, color=style.BLUE, alpha=0.2, lw=0, label=label)
        handles.append(shading)
    along.label(ax.xaxis)
    target.label(ax.yaxis)
    style.add_legend(ax, handles)


def confidence_band(curve: Floats, standard_errors: Floats, level: float) -> Floats:
    """Return the lower and upper edges of a pointwise band."""
    half_width = stats.norm.ppf((1 + level) / 2) * standard_errors
    return np.array([curve - half_width, curve + half_width])


def _band(model: Any, rows: Any, curve: Floats, level: float) -> tuple[Floats | None, str]:
    """Return the lower and upper edges of the model's band, if it has one, and the band's name."""
    if hasattr(model, "predict_interval"):
        return model.predict_interval(rows, level).T, "interval for a new row"
    # Other libraries' regressors take return_std too, but theirs is no standard error of the fit.
    if isinstance(model[-1] if hasattr(model, "steps") else model, LocalRegressor):
        standard_errors = np.ravel(model.predict(rows, return_std=True)[1])
        return confidence_band(curve, standard_errors, level), "confidence band"
    return None, ""
