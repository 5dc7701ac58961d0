"""Held-out rows beside their comparables: typical ones, and those that were predicted worst."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.utils import get_tags

from nearkin._amounts import AmountStyle, cell_text
from nearkin._typing import Array, Floats
from nearkin.evaluation.ranking import class_position
from nearkin.models.common.row_labels import without_row_labels
from nearkin.report.cards import Card, CardStyle, Comparable, make_card
from nearkin.report.findings import Findings

_N_COMPARABLES, _N_WORST, _N_TYPICAL_CLASSES = 5, 8, 2


class Example(NamedTuple):
    """A held-out row's card, and its true target as text."""

    card: Card
    truth: str


def typical_rows(findings: Findings) -> list[Example]:
    """Return rows that were predicted neither well nor badly.

    For a number it is one row with a middling target. For classes there is one of the positive
    class and one of the commonest other, or else one of each of the two commonest.
    """
    truth, misses = findings.truth, _misses(findings)
    if not findings.is_classification:
        low, high = np.quantile(truth, [0.25, 0.75], method="nearest")
        middling = np.flatnonzero((low <= truth) & (truth <= high))
        return _examples(
            findings, [middling[np.abs(misses - np.median(misses))[middling].argmin()]]
        )
    ranking = findings.assessment.ranking
    labels, codes, counts = np.unique(truth.astype(str), return_inverse=True, return_counts=True)
    order = np.lexsort((-counts, labels != (ranking and ranking.positive)))
    members = (np.flatnonzero(codes == code) for code in order[:_N_TYPICAL_CLASSES])
    medians = [rows[np.argsort(misses[rows], kind="stable")[len(rows) // 2]] for rows in members]
    return _examples(findings, medians)


def worst_rows(findings: Findings) -> list[Example]:
    """Return the rows with the largest errors, or whose true class was given the least chance."""
    wrong = np.flatnonzero(findings.truth != findings.assessment.predictions)
    order = np.argsort(-_misses(findings)[wrong], kind="stable")
    return _examples(findings, wrong[order[:_N_WORST]].tolist())


def _misses(findings: Findings) -> Floats:
    """Return how far off each held-out prediction is."""
    found = findings.assessment
    if not findings.is_classification:
        return np.abs(findings.truth - found.predictions)
    if found.probabilities is None:
        return (findings.truth != found.predictions).astype(np.float64)
    return 1 - (found.probabilities * findings.is_class).sum(axis=1)


def _examples(findings: Findings, places: list[int]) -> list[Example]:
    """Return the examples at these places among the held-out rows."""
    found, style, tested = findings.assessment, _card_style(findings), findings.tested
    examples = []
    for at in places:
        row, probabilities = int(found.rows[at]), None
        if found.probabilities is not None:
            probabilities = dict(zip(findings.model.classes_, found.probabilities[at], strict=True))
        truth = (style.amounts.text if style.amounts else str)(tested.y[row])
        source = f" of {tested.source or 'the validation set'}" if findings.validation else ""
        card = make_card(
            style,
            f"Row {cell_text(tested.names[row])}{source}",
            tested.cells(row),
            found.predictions[at],
            _comparables(findings, row),
            probabilities=probabilities,
            remarks=[
                f"The true value of {findings.target} is {truth}.{_place_in_list(findings, at)}"
            ],
        )
        examples.append(Example(card, truth))
    return examples


def _place_in_list(findings: Findings, at: int) -> str:
    """Return a sentence to append on a row's rank. For a rare class, a low chance may rank high."""
    found = findings.assessment
    if found.ranking is None or found.ranking.positive is None or found.probabilities is None:
        return ""
    label = found.ranking.positive
    chances = found.probabilities[:, class_position(findings.model.classes_, label)]
    percent = 100 * np.count_nonzero(chances < chances[at]) // len(chances)
    return f" Its chance of {label} is above that of {percent}% of the tested rows."


def _card_style(findings: Findings) -> CardStyle:
    training, amounts = findings.training, None
    if not findings.is_classification:
        amounts = AmountStyle.for_values(training.y, findings.unit)
    features = [] if get_tags(findings.model).input_tags.pairwise else training.X.columns
    worth = {each.column: each.increase for each in findings.assessment.importances or ()}
    features.sort(key=lambda name: -worth.get(name, 0))
    pinned = [] if training.kept is None else training.kept.columns
    return CardStyle(findings.target, amounts, features, pinned, findings.units)


def _comparables(findings: Findings, row: int) -> list[Comparable]:
    """Return the comparables of a row of the tested table."""
    model, training = without_row_labels(findings.model), findings.training
    # Any warning on this row was given already, and a card shows if it has few comparables.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        query = findings.tested.X[row : row + 1]
        frame = model.comparables(query, _N_COMPARABLES, where=_in_reach(findings, row))
    has_grid = not findings.is_classification and "adjusted" in frame.columns
    return [
        Comparable(
            training.names[line["row"]],
            line["distance"],
            training.y[line["row"]],
            training.cells(line["row"]),
            {name: line[f"adjustment_{name}"] for name in training.X.columns if has_grid},
        )
        for line in frame.iter_rows(named=True)
    ]


def _in_reach(findings: Findings, row: int) -> Array | None:
    """Return the training rows that could be known if this row were new."""
    training = findings.training
    if findings.validation:
        return None
    if training.times is not None:
        return training.times < training.times[row]
    groups = np.arange(len(training.y)) if training.groups is None else training.groups
    return groups != groups[row]
