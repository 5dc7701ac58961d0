"""What all pictures share: colours, plain labels, legends and new axes."""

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

_LONGEST_LEGEND_INSIDE = 6
_LEGEND_LINES = 16
_DIRECTION_MARKS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def visible(text: str) -> str:
    """One line, in which control characters and marks that turn text around are spelled out."""
    return "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in ("Cc", "Cs", "Cn")
        or unicodedata.bidirectional(character) in _DIRECTION_MARKS
        else character
        for character in " ".join(text.split())
    )


def plain(name: Any, longest: int = 32) -> str:
    """A user's text as a label: never a formula, and short enough to leave room for the picture."""
    text = visible(str(name))
    if len(text) > longest:  # names that start alike often differ at the end
        tail = longest // 3
        text = f"{text[: longest - tail - 1]}…{text[-tail:]}"
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def one_axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    return grid_of_axes(ax, (1, 1), size)[0, 0]


def grid_of_axes(ax: Any, shape: tuple[int, int], size: tuple[float, float] | None) -> Array:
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
    """In the emptiest corner, or beside the axes if it is long."""
    place: dict[str, Any] = {"loc": "best", "framealpha": 0.9, "edgecolor": "#DDDDDD"}
    if beside or len(handles) > _LONGEST_LEGEND_INSIDE:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    ax.legend(handles=handles, title=title, **place, **legend_style(len(handles)))


def legend_style(n_entries: int) -> dict[str, Any]:
    return {
        "fontsize": "small" if n_entries <= _LEGEND_LINES else "x-small",
        "title_fontsize": "small",
        "ncols": math.ceil(n_entries / _LEGEND_LINES),
        "alignment": "left",
        "columnspacing": 0.6,
        "handletextpad": 0.5,
    }


def add_title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="medium")


class Amounts(ScalarFormatter):
    """Ticks such as 2007 and 250k, with no offset or factor in a corner for the reader to miss."""

    def __init__(self) -> None:
        super().__init__(useOffset=False)
        self.set_powerlimits((-5, 15))

    def __call__(self, x: float, pos: int | None = None) -> str:
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        largest = max(-low, high)
        if x and 1e5 <= largest < 1e15 and high - low > largest / 100:
            return EngFormatter(sep="")(x).replace("G", "B")
        return super().__call__(x, pos)


def amount(value: float) -> str:
    """A number to four digits, or in full from a thousand up."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
