"""Plots what "near" means: the weight of each column, and the unit ball of a distance."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from nearkin._typing import Floats
from nearkin.evaluation.wording import format_amount
from nearkin.plot import style
from nearkin.plot.ticks import space_out
from nearkin.preprocessing.table import name_text


def column_weights(model: Any, *, n: int | None = 20, ax: Axes | None = None) -> Axes:
    """Draw a bar for each column's weight in a learned distance, the largest on top.

    Parameters
    ----------
    model : FeatureWeighter, AutoClassifier, AutoRegressor or dict
        A fitted model, whose ``weights_`` are drawn, or a dict of weights by column name.
    n : int or None, default=20
        The largest number of bars. The axis label counts the columns left out. None draws all.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from nearkin import plot
    >>> ax = plot.column_weights({"age": 0.3, "area": 1.0, "rooms": 0.05}, n=2)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['area', 'age']
    """
    if n is not None and (not isinstance(n, Integral) or n < 1):
        raise ValueError(f"n must be a whole number of 1 or more, or None for all, not {n!r}.")
    if hasattr(type(model), "weights_"):
        check_is_fitted(model)
    weights = getattr(model, "weights_", model)
    if not isinstance(weights, Mapping) or not weights:
        raise TypeError(
            f"model is a {type(model).__name__} without weights. Give a FeatureWeighter, an "
            "AutoClassifier, an AutoRegressor, or a dict of weights by column name."
        )
    for name, weight in weights.items():
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise ValueError(f"Column {name!r} has the weight {weight!r}. Use a number from 0 up.")
    ranked = sorted(weights, key=lambda name: -weights[name])
    shown, rest = ranked[:n], ranked[len(ranked[:n]) :]

    ax = style.get_axes(ax, (6.4, 0.9 + 0.26 * max(len(shown), 3)))
    bars = ax.barh(range(len(shown)), [weights[name] for name in shown], 0.7, color=style.BLUE)
    ax.bar_label(bars, fmt=_format_weight, padding=3, fontsize="small")
    is_unnamed = all(name == at for at, name in enumerate(weights))  # an array's positions
    names = [f"x{name}" if is_unnamed else style.as_label(name_text(name), 28) for name in shown]
    ax.set_yticks(range(len(shown)), names)
    ax.tick_params(axis="y", length=0)
    ax.set(ylim=(len(shown) - 0.4, -0.6), xlim=(0, 1.12 * (weights[shown[0]] or 1)))
    label = "weight in the distance"
    if rest:
        label += f"\n({len(rest):,} more, none above {_format_weight(weights[rest[0]])})"
    ax.set_xlabel(label)
    space_out(ax.xaxis)
    return ax


def _format_weight(weight: float) -> str:
    if weight < 0.01:
        return f"{weight:.1g}"
    return f"{weight:.2f}" if weight < 100 else format_amount(weight)


def unit_balls(p: Sequence[float] = (0.5, 1, 2, 4, math.inf), *, ax: Axes | None = None) -> Axes:
    """Draw the points at Lp (Minkowski) distance 1 from the origin, for each order p.

    Parameters
    ----------
    p : float or sequence of float, default=(0.5, 1, 2, 4, inf)
        The orders to draw, each above 0. 1 is Manhattan, 2 is Euclidean and infinity is Chebyshev.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from nearkin import plot
    >>> ax = plot.unit_balls([1, 3])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['p = 1 (Manhattan)', 'p = 3']
    """
    orders = np.ravel(p).tolist()
    if not orders or not all(isinstance(order, int | float) and order > 0 for order in orders):
        raise ValueError(f"p must hold numbers above 0, such as (1, 2, math.inf), not {p!r}.")
    ax, handles = style.get_axes(ax, (5.6, 4)), []
    known = {1: " (Manhattan)", 2: " (Euclidean)", math.inf: " (Chebyshev)"}
    for at, order in enumerate(orders):
        handles += ax.plot(
            *_outline(order),
            color=style.COLORS[at % len(style.COLORS)],
            linestyle=style.DASHES[at % len(style.DASHES)],
            linewidth=2,
            label=f"p = {order:g}{known.get(order, '')}".replace("inf", "∞"),
        )
    ax.set(aspect="equal", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    ax.set(xlabel="difference in one column", ylabel="difference in another")
    ax.grid(alpha=0.3)
    style.add_title(ax, "The points at distance 1")
    style.add_legend(ax, handles, beside=True)
    return ax


def _outline(order: float) -> tuple[Floats, Floats]:
    """Return the unit circle of an Lp distance, by mirroring the eighth from top to diagonal."""
    short = np.linspace(0, 0.5 ** (1 / order), 100)
    long = np.ones(len(short)) if order == math.inf else (1 - short**order) ** (1 / order)
    x, y = np.r_[short, long[::-1]], np.r_[long, short[::-1]]
    return np.r_[x, x[::-1], -x, -x[::-1]], np.r_[y, -y[::-1], -y, y[::-1]]
