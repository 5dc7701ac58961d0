"""A card shows one prediction beside its comparables, in a grid as an appraiser writes it.

`make_card` chooses the lines of the grid and words them. The macro in card.html draws the result.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from nearkin._amounts import AmountStyle, cell_text

_MAX_LINES = 9  # besides the pinned ones; with these, two cards fit on a printed page
_MAX_CLASSES = 6


class Comparable(NamedTuple):
    """A training row near a query."""

    row: Any  # its name
    distance: float
    target: Any
    columns: Mapping[str, Any]  # its own values
    adjustments: Mapping[str, float]  # by column; empty for classes


@dataclass(frozen=True)
class CardStyle:
    """What the cards of one model share."""

    target: str
    amounts: AmountStyle | None  # how the target is written; None for classes
    features: Sequence[str]  # the most important first
    pinned: Sequence[str] = ()  # columns that always have a line, such as an address
    units: Mapping[str, str] = field(default_factory=dict)


class GridLine(NamedTuple):
    """One column of the table, as text: its value in the query and in each comparable."""

    label: str
    query: str
    values: list[str]
    adjustments: list[str]  # empty texts where there is none


@dataclass(frozen=True)
class Card:
    """A prediction and its comparables, as text. Each list of texts has one for each comparable."""

    title: str
    target: str
    prediction: str
    remarks: Sequence[str]  # such as the interval
    cautions: Sequence[str]
    probabilities: list[tuple[str, float]]  # the likeliest class first
    names: list[str]
    distances: list[str]
    targets: list[str]
    lines: list[GridLine]
    adjusted: list[str]  # empty for classes
    summary: str


def make_card(
    style: CardStyle,
    title: str,
    query: Mapping[str, Any],
    prediction: Any,
    comparables: Sequence[Comparable],
    *,
    probabilities: Mapping[Any, float] | None = None,
    remarks: Sequence[str] = (),
    cautions: Sequence[str] = (),
) -> Card:
    """Return the card of a query, whose values by column are `query`."""
    amounts = style.amounts
    shown = amounts.text if amounts else str
    columns = _shown_columns(style, comparables)
    lines = []
    for name in columns:
        unit = style.units.get(name, "")
        values = [cell_text(each.columns[name], unit) for each in comparables]
        own = cell_text(query[name], unit) if name in query else ""
        lines.append(GridLine(name, own, values, [""] * len(comparables)))
    if n_others := len(set(style.features) - set(columns)):
        blank = [""] * len(comparables)
        own = "" if amounts else "not shown"
        lines.append(GridLine(f"{n_others:,} other columns", own, blank, blank.copy()))
    adjusted = []
    if amounts:
        for at, each in enumerate(comparables):
            for line, step in zip(lines, grid_steps(amounts, each, columns), strict=False):
                line.adjustments[at] = amounts.signed.text(step) if step else ""
        adjusted = [each.target + sum(each.adjustments.values()) for each in comparables]
    return Card(
        title,
        style.target,
        shown(prediction),
        remarks,
        cautions,
        _likeliest(probabilities or {}),
        [cell_text(each.row) for each in comparables],
        [f"{each.distance:.3g}" for each in comparables],
        [shown(each.target) for each in comparables],
        lines,
        list(map(shown, adjusted)),
        _summary(amounts, prediction, comparables, adjusted),
    )


def grid_steps(amounts: AmountStyle, comparable: Comparable, columns: Sequence[str]) -> list[float]:
    """Return the adjustments for these columns and then for all others, rounded to add up."""
    others = dict(comparable.adjustments)
    steps = [others.pop(name, 0.0) for name in columns]
    return amounts.rounded_steps(comparable.target, [*steps, sum(others.values())])


def _shown_columns(style: CardStyle, comparables: Sequence[Comparable]) -> list[str]:
    """Return the pinned columns, and then those with the largest adjustments."""
    sizes = {
        name: sum(abs(each.adjustments.get(name, 0.0)) for each in comparables)
        for name in style.features
        if name not in style.pinned
    }
    ranked = sorted(sizes, key=lambda name: -sizes[name])
    # The sum of the others takes a line too.
    return [*style.pinned, *(ranked if len(ranked) <= _MAX_LINES else ranked[: _MAX_LINES - 1])]


def _likeliest(probabilities: Mapping[Any, float]) -> list[tuple[str, float]]:
    ranked = sorted(probabilities.items(), key=lambda each: -each[1])
    if len(ranked) > _MAX_CLASSES:
        rest = ranked[_MAX_CLASSES - 1 :]
        ranked[_MAX_CLASSES - 1 :] = [(f"{len(rest):,} other classes", sum(p for _, p in rest))]
    return [(str(label), probability) for label, probability in ranked]


def _summary(
    amounts: AmountStyle | None,
    prediction: Any,
    comparables: Sequence[Comparable],
    adjusted: list[float],
) -> str:
    if not comparables:
        return "No training row meets the conditions, so there are no comparables."
    if amounts is None:
        n_alike = sum(each.target == prediction for each in comparables)
        return f"Comparables of the predicted class: {n_alike} of {len(comparables)}."
    if len(adjusted) == 1:
        return ""
    low, high, mean = (amounts.text(each(adjusted)) for each in (min, max, fmean))
    if low == high == amounts.text(prediction):
        return (
            "Every adjusted value equals the prediction, since the model reproduces these rows "
            "exactly. Their agreement is no check on it."
        )
    return f"The adjusted values run from {low} to {high}, and their mean is {mean}."
