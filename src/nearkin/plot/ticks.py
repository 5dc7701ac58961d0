"""Keeps tick labels from overlapping.

Matplotlib chooses ticks without measuring their labels. The room for them is known only when the
figure is drawn, after its layout and any resizing, so the measuring is done by a locator.
"""

import unicodedata
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import Locator

from nearkin._typing import Floats

# In units of the font's size.
_LINE_HEIGHT, _GAP_BETWEEN_WORDS, _MAX_OVERHANG = 1.2, 0.6, 0.7
_POINTS_PER_INCH = 72


def space_out(axis: Axis) -> None:
    """Make an axis skip ticks whenever their labels would overlap. Call it once they are set."""
    axis.set_major_locator(_SpacedLocator(axis.get_major_locator()))


class _SpacedLocator(Locator):
    """Gives another locator's ticks, or every second or third of them, so that the labels fit."""

    axis: Any

    def __init__(self, proposer: Locator) -> None:
        self.proposer = proposer

    def __call__(self) -> Any:  # an array, as Matplotlib's own locators give
        low, high = sorted(self.axis.get_view_interval())
        ticks, slack = np.asarray(self.proposer()), (high - low) * 1e-10
        ticks = ticks[(low - slack <= ticks) & (ticks <= high + slack)]
        for step in range(1, len(ticks)):
            for start in range(step):
                if len(kept := self._fitting(ticks[start::step])) > 1:
                    return kept
        return ticks[np.argsort(np.abs(ticks - (low + high) / 2))[:1]]

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return self.proposer.nonsingular(v0, v1)

    def view_limits(self, vmin: float, vmax: float) -> tuple[float, float]:
        return self.proposer.view_limits(vmin, vmax)

    def _fitting(self, ticks: Floats) -> Floats:
        """Return no ticks if their labels overlap, and else those that stay clear of other axes."""
        axis, ax = self.axis, self.axis.axes
        is_x, sample = axis.axis_name == "x", axis.get_major_ticks(1)[0].label1
        length = (ax.bbox.width if is_x else ax.bbox.height) * _POINTS_PER_INCH / ax.figure.dpi
        to_line = axis.get_transform().transform
        low, high = sorted(to_line(axis.get_view_interval()))
        places = (to_line(ticks) - low) / (high - low) * length

        font = sample.get_fontproperties().copy()
        labels = [text.split("\n") for text in axis.get_major_formatter().format_ticks(ticks)]
        size = font.get_size_in_points()
        if is_x == (sample.get_rotation() == 0):  # the text runs along the axis
            widths = [max(_width(line, font) for line in lines) for lines in labels]
            reach = (np.array(widths) + _GAP_BETWEEN_WORDS * size) / 2
        else:
            reach = np.array(list(map(len, labels))) * _LINE_HEIGHT * size / 2
        if np.any(np.abs(np.diff(places)) < reach[:-1] + reach[1:]):
            return ticks[:0]
        overhang = reach - np.minimum(places, length - places)
        return ticks[overhang <= _MAX_OVERHANG * size] if len(ax.figure.axes) > 1 else ticks


@lru_cache(maxsize=1024)
def _width(line: str, font: FontProperties) -> float:
    """Return the width of a line of text, in points."""
    # The font may lack the wide characters of Chinese or Japanese, which a browser will have.
    line = "".join("W" if unicodedata.east_asian_width(each) in "WF" else each for each in line)
    return text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]
