"""Where the held-out predictions went wrong: by class, and row by row."""

from typing import Any, NamedTuple

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.models.explain import Queries, ReferenceSet
from nearkin.models.explain.differences import differences
from nearkin.plot.data import subsample
from nearkin.plot.style import format_number
from nearkin.plot.target import pool_rare_classes
from nearkin.report.findings import Findings

_MAX_CLASSES = 20
_ROWS_SHOWN, _NEIGHBORS, _CANDIDATES = 8, 4, 1000


class Confusion(NamedTuple):
    """A confusion matrix, ready to be shown."""

    names: list[str]
    counts: list[list[int]]  # a line for each true class
    right: list[int]  # correct predictions; less than the diagonal where classes share a line


class Neighbor(NamedTuple):
    """A training row near a badly predicted one, as text."""

    name: str
    target: str
    distance: str
    differs_in: str


class Mistake(NamedTuple):
    """A badly predicted row and its nearest training rows, as text."""

    name: str
    truth: str
    prediction: str
    neighbors: list[Neighbor]


def confusion(truth: Array, predictions: Array) -> Confusion:
    """Return the confusion matrix. The rarest of many classes share its last line and column."""
    classes, labels = np.unique(np.stack([truth, predictions]), return_inverse=True)
    kept, lines = pool_rare_classes(np.bincount(labels[0], minlength=len(classes)), _MAX_CLASSES)
    names = list(map(str, classes[kept]))
    if len(kept) < len(classes):
        names.append(f"{len(classes) - len(kept):,} other classes")
    counts = np.zeros((len(names), len(names)), np.int64)
    np.add.at(counts, tuple(lines[labels]), 1)
    right = np.bincount(lines[labels[0]][truth == predictions], minlength=len(names))
    return Confusion(names, counts.tolist(), right.tolist())


def worst_rows(findings: Findings) -> list[Mistake]:
    """Return the held-out rows with the largest errors.

    For classes, these are the misclassified rows with the fewest neighbours of their own class.
    """
    truth, predictions, y = findings.truth, findings.predictions, findings.training.y
    wrong = np.flatnonzero(truth != predictions)
    if not len(wrong):
        return []
    if findings.is_classification:
        wrong = subsample(wrong, _CANDIDATES)
        _, _, distances, nearest = _nearest_others(findings, findings.held_out[wrong])
        agreeing = (y[nearest] == truth[wrong, None]).sum(axis=1)
        order = np.lexsort((distances.mean(axis=1), agreeing))
    else:
        order = np.argsort(-np.abs(truth - predictions)[wrong], kind="stable")
    wrong = wrong[order[:_ROWS_SHOWN]]
    rows = findings.held_out[wrong]
    reference, queries, distances, nearest = _nearest_others(findings, rows)
    query_ids = np.repeat(np.arange(len(rows)), nearest.shape[1])
    texts = differences(reference, queries, findings.training.X.columns, query_ids, nearest.ravel())

    def shown(value: Any) -> str:
        return str(value) if findings.is_classification else format_number(value)

    neighbors = [
        Neighbor(str(findings.training.names[row]), shown(y[row]), f"{distance:.3g}", text)
        for row, distance, text in zip(nearest.ravel().tolist(), distances.flat, texts, strict=True)
    ]
    mistakes, k = [], nearest.shape[1]
    for at, row in enumerate(rows.tolist()):
        name, own = str(findings.tested.names[row]), neighbors[at * k : (at + 1) * k]
        mistakes.append(Mistake(name, shown(truth[wrong[at]]), shown(predictions[wrong[at]]), own))
    return mistakes


def _nearest_others(
    findings: Findings, rows: Positions
) -> tuple[ReferenceSet, Queries, Floats, Positions]:
    """Find the nearest training rows of these tested rows, other than the rows themselves."""
    # `explain` would not do: the final model has seen these rows, and may list only the row itself.
    model = findings.model
    reference, queries = model._reference_set(), model._explained_queries(findings.tested.X[rows])
    count = min(_NEIGHBORS, len(findings.training.y) - 1)
    exclude = None if findings.validation else rows
    distances, nearest = reference.searcher.nearest(queries.points, count, exclude, model.n_jobs)
    return reference, queries, distances, nearest
