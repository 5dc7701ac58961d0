"""Where the held-out predictions went wrong: by class, and row by row."""

from typing import Any, NamedTuple

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.models.explain import Queries, ReferenceSet
from nearkin.models.explain.differences import differences
from nearkin.plot.data import at_most
from nearkin.plot.style import amount
from nearkin.report.findings import Findings

_MAX_CLASSES = 20
_ROWS_SHOWN, _NEIGHBORS, _CANDIDATES = 8, 4, 1000


class Confusion(NamedTuple):
    names: list[str]
    counts: list[list[int]]  # a line for each true class
    right: list[int]  # not the diagonal where rare classes share a line


class Neighbor(NamedTuple):
    name: str
    target: str
    distance: str
    differs_in: str


class Mistake(NamedTuple):
    name: str
    truth: str
    prediction: str
    neighbors: list[Neighbor]


def confusion(truth: Array, predictions: Array) -> Confusion:
    """The rarest of many classes share the last line and column."""
    classes, labels = np.unique(np.stack([truth, predictions]), return_inverse=True)
    names, places = list(map(str, classes)), np.arange(len(classes))
    if len(classes) > _MAX_CLASSES:
        sizes = np.bincount(labels[0], minlength=len(classes))
        kept = np.sort(np.argsort(-sizes, kind="stable")[: _MAX_CLASSES - 1])
        names = [*map(str, classes[kept]), f"{len(classes) - len(kept):,} other classes"]
        places[:] = len(kept)
        places[kept] = np.arange(len(kept))
    counts = np.zeros((len(names), len(names)), np.int64)
    np.add.at(counts, tuple(places[labels]), 1)
    right = np.bincount(places[labels[0]][truth == predictions], minlength=len(names))
    return Confusion(names, counts.tolist(), right.tolist())


def worst_rows(findings: Findings) -> list[Mistake]:
    """The largest misses; for classes, the wrong rows that their neighbours most contradict."""
    truth, predictions, y = findings.truth, findings.predictions, findings.training.y
    wrong = np.flatnonzero(truth != predictions)
    if not len(wrong):
        return []
    if findings.is_classification:
        wrong = at_most(wrong, _CANDIDATES)
        _, _, distances, nearest = _nearest_others(findings, findings.held[wrong])
        agreeing = (y[nearest] == truth[wrong, None]).sum(axis=1)
        order = np.lexsort((distances.mean(axis=1), agreeing))
    else:
        order = np.argsort(-np.abs(truth - predictions)[wrong], kind="stable")
    wrong = wrong[order[:_ROWS_SHOWN]]
    rows = findings.held[wrong]
    cases, queries, distances, nearest = _nearest_others(findings, rows)
    asked = np.repeat(np.arange(len(rows)), nearest.shape[1])
    texts = differences(cases, queries, findings.training.X.columns, asked, nearest.ravel())

    def shown(value: Any) -> str:
        return str(value) if findings.is_classification else amount(value)

    return [
        Mistake(
            str(findings.judged.names[int(rows[at])]),
            shown(truth[wrong[at]]),
            shown(predictions[wrong[at]]),
            [
                Neighbor(str(findings.training.names[row]), shown(y[row]), f"{gap:.3g}", text)
                for row, gap, text in zip(nearest[at].tolist(), distances[at], words, strict=True)
            ],
        )
        for at, words in enumerate(texts.reshape(nearest.shape))
    ]


def _nearest_others(
    findings: Findings, rows: Positions
) -> tuple[ReferenceSet, Queries, Floats, Positions]:
    # Not `explain`: the final model has seen these rows, and may rest each answer on the row alone.
    model = findings.model
    cases, queries = model._reference_set(), model._explained_queries(findings.judged.X[rows])
    count = min(_NEIGHBORS, len(findings.training.y) - 1)
    skip = None if findings.validation else rows
    return cases, queries, *cases.searcher.nearest(queries.points, count, skip, model.n_jobs)
