"""What all plots share: colours, safe labels, legends and new axes."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, ScalarFormatter

from nearkin._typing import Array

# Okabe and Ito's colours for colour-blind readers, without the yellow, which is lost on white.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
COLORS = (BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", RED, "#333333")
GREY, INK = "#999999", "#222222"
DASHES = ("-", "--", "-.", ":")

_MAX_ENTRIES_INSIDE = 6
_ENTRIES_PER_COLUMN = 16
_DIRECTION_MARKS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def escape_controls(text: str) -> str:
    """Return text on one line, with control characters and text-direction marks escaped."""
    return "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in ("Cc", "Cs", "Cn")
        or unicodedata.bidirectional(character) in _DIRECTION_MARKS
        else character
        for character in " ".join(text.split())
    )


def as_label(name: Any, max_length: int = 32) -> str:
    """Return a user's text as a label: shortened, and never rendered as a formula."""
    text = escape_controls(str(name))
    if len(text) > max_length:  # names that start alike often differ at the end
        tail = max_length // 3
        text = f"{text[: max_length - tail - 1]}…{text[-tail:]}"
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def get_axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """Return `ax`, or the axes of a new figure of this size, in the common style."""
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    return grid_of_axes(ax, (1, 1), size)[0, 0]


def grid_of_axes(ax: Any, shape: tuple[int, int], size: tuple[float, float] | None) -> Array:
    """Return `ax`, or the axes of a new figure of this size, as an array of this shape."""
    if ax is None:
        from matplotlib import pyplot  # picks a backend, which a caller with axes may not want

        ax = pyplot.subplots(*shape, figsize=size, layout="constrained")[1]
    axes = np.array(ax, dtype=object)
    if axes.size != math.prod(shape):
        raise ValueError(
            f"ax holds {axes.size} axes, but this picture needs {math.prod(shape)}. Make them with "
            f"plt.subplots({shape[0]}, {shape[1]}), or leave ax out."
        )
    for each in axes.flat:
        each.spines[["top", "right"]].set_visible(False)
    return axes.reshape(shape)


def add_legend(
    ax: Axes, handles: Sequence[Any], title: str | None = None, beside: bool = False
) -> None:
    """Add a legend in the emptiest corner, or beside the axes if it is long."""
    placement: dict[str, Any] = {"loc": "best", "framealpha": 0.9, "edgecolor": "#DDDDDD"}
    if beside or len(handles) > _MAX_ENTRIES_INSIDE:
        placement = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    ax.legend(handles=handles, title=title, **placement, **legend_style(len(handles)))


def legend_style(n_entries: int) -> dict[str, Any]:
    """Return the legend arguments that suit this number of entries."""
    return {
        "fontsize": "small" if n_entries <= _ENTRIES_PER_COLUMN else "x-small",
        "title_fontsize": "small",
        "ncols": math.ceil(n_entries / _ENTRIES_PER_COLUMN),
        "alignment": "left",
        "columnspacing": 0.6,
        "handletextpad": 0.5,
    }


def add_title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="medium")


class AmountFormatter(ScalarFormatter):
    """Formats ticks such as 2007 and 250k, with no offset or factor for the reader to miss."""

    def __init__(self) -> None:
        super().__init__(useOffset=False)
        self.set_powerlimits((-5, 15))

    def __call__(self, x: float, pos: int | None = None) -> str:
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        largest = max(-low, high)
        if x and 1e5 <= largest < 1e15 and high - low > largest / 100:
            return EngFormatter(sep="")(x).replace("G", "B")
        return super().__call__(x, pos)


def percent_tick(share: float, _: Any) -> str:
    return f"{round(share * 100, 6):g}%"
