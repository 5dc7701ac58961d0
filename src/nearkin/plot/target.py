"""Draws rows by their target: classes by colour and marker, and numbers along a colour bar."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from nearkin._typing import Floats, Positions
from nearkin.models.common.target_type import holds_classes
from nearkin.models.common.validation_y import check_targets, target_name
from nearkin.plot.data import subsample
from nearkin.plot.style import COLORS, GREY, AmountFormatter, as_label

# Eight shapes against seven colours, so that no two classes have both alike.
_MARKERS = "o^sDvPX*"
_MAX_STYLES = 28
MAX_POINTS = 3000


class ClassStyle(NamedTuple):
    """The legend label, colour and marker of one class."""

    name: str
    color: str
    marker: str


class Target:
    """The target values of a plot, and how each is drawn.

    For classes, `styles` lists the styles and `codes` gives each row's index in it. If there are
    too many classes, the rarest share the last style. For a numeric target both are empty.
    """

    def __init__(self, y: Any, n_rows: int, is_classification: bool | None = None) -> None:
        values = check_targets(y, n_rows)
        if values.size != n_rows:
            raise ValueError(f"y has {values.shape[1]} columns, but a picture shows one.")
        self.values = values = values.ravel()
        self.name = target_name(y)
        if is_classification is None:
            is_classification = holds_classes(values)
        self.is_classification = is_classification
        self.styles: list[ClassStyle] = []
        self.classes, self.codes = values[:0], np.empty(0, np.int64)
        if self.is_classification:
            self._style_classes()
        else:
            self.values = values.astype(np.float64)
            # A few extreme rows would leave all the others in one shade.
            self.norm = Normalize(*np.quantile(self.values, [0.01, 0.99]))

    def _style_classes(self) -> None:
        self.classes, labels = np.unique(self.values, return_inverse=True)
        styled, code_of_class = pool_rare_classes(np.bincount(labels), _MAX_STYLES)
        self.styles = [
            ClassStyle(as_label(name, 24), COLORS[at % len(COLORS)], _MARKERS[at % len(_MARKERS)])
            for at, name in enumerate(self.classes[styled])
        ]
        if n_pooled := len(self.classes) - len(styled):
            self.styles.append(ClassStyle(f"{n_pooled:,} other classes", GREY, "."))
        self.class_styles = [self.styles[code] for code in code_of_class]
        self.codes = code_of_class[labels]

    @property
    def title(self) -> str | None:
        return self.name and as_label(self.name, 24)

    def sample(self, rows: Positions) -> Positions:
        """Return few enough rows to tell apart, with some of each class however rare."""
        kept = subsample(rows, MAX_POINTS)
        if len(kept) == len(rows) or not self.is_classification:
            return kept
        of_each = [rows[self.codes[rows] == code][:10] for code in range(len(self.styles))]
        return np.unique(np.concatenate([kept, *of_each]))

    def scatter(self, ax: Axes, x: Floats, y: Floats, rows: Positions, **style: Any) -> None:
        """Draw these rows at their coordinates in `x` and `y`."""
        size = style.setdefault("s", dot_size(len(rows)))
        style.setdefault("linewidths", 0.3 if size > 12 else 0)  # a rim would swallow a small dot
        style.setdefault("edgecolors", "white")
        if not self.is_classification:
            style.update(c=self.values[rows], cmap="viridis", norm=self.norm)
            ax.scatter(x[rows], y[rows], **style)
            return
        counts = np.bincount(self.codes[rows])
        for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:  # rare on top
            members, (_, color, marker) = rows[self.codes[rows] == code], self.styles[code]
            ax.scatter(x[members], y[members], color=color, marker=marker, **style)

    def handles(self) -> list[Line2D]:
        """Return a legend entry for each class style."""
        return [
            Line2D([], [], color=color, marker=marker, linestyle="", markersize=5, label=name)
            for name, color, marker in self.styles
        ]

    def color_bar(self, ax: Axes, /, **where: Any) -> None:
        shades, label = ScalarMappable(self.norm, "viridis"), self.title or ""
        ax.figure.colorbar(shades, label=label, format=AmountFormatter(), extend="both", **where)


def pool_rare_classes(counts: Positions, limit: int) -> tuple[Positions, Positions]:
    """Return the classes that are shown by themselves, and a code below `limit` for every class.

    If there are too many classes, the rarest share the last code.
    """
    n_kept = len(counts) if len(counts) <= limit else limit - 1
    kept, codes = np.sort(np.argsort(-counts, kind="stable")[:n_kept]), np.full(len(counts), n_kept)
    codes[kept] = np.arange(n_kept)
    return kept, codes


def dot_size(n_points: int) -> float:
    """Return a marker size that shrinks as the number of points grows."""
    return float(np.clip(400 / np.sqrt(max(n_points, 1)), 7, 36))
