"""Chooses the features of each column, and stores and restores them by the name of their kind."""

from collections.abc import Callable

import numpy as np

from nearkin._state.errors import NewerFileError
from nearkin._state.fields import Fields, State, require
from nearkin.metric_learning.features.base import ColumnFeatures, FittedColumn
from nearkin.metric_learning.features.dates import DateCycles, fit_dates
from nearkin.metric_learning.features.places import PlaceAxis, fit_place
from nearkin.metric_learning.features.ranks import Ranks, RanksAndMeans, fit_ranks
from nearkin.metric_learning.features.target_means import TargetMeans, high_cardinality_columns
from nearkin.metric_learning.features.text import TextFeatures, fit_text
from nearkin.metric_learning.features.vectors import VectorFeatures, fit_vectors
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.preprocessing.codebook import Codebook

_KINDS: tuple[type[ColumnFeatures], ...] = (
    TextFeatures,
    DateCycles,
    PlaceAxis,
    Ranks,
    RanksAndMeans,
    VectorFeatures,
    TargetMeans,  # for the category columns that no fitter takes
)

# Each is offered every column in turn, and returns None for one that is not of its kind.
Fitter = Callable[[TrainingSet, int, np.random.RandomState], FittedColumn | None]
_PLAIN_FITTERS: tuple[Fitter, ...] = (fit_vectors,)
_FITTERS: tuple[Fitter, ...] = (
    fit_vectors,
    fit_dates,
    fit_place,
    fit_text,
    fit_ranks,
)


def fit_features(
    training: TrainingSet, random: np.random.RandomState, is_plain: bool
) -> dict[int, FittedColumn]:
    """Fit the features of the columns that have any. With `is_plain`, only of vectors and means."""
    table, fits = training.table, {}
    fitters = _PLAIN_FITTERS if is_plain else _FITTERS
    for column in range(len(table.kinds)):
        offers = (fitter(training, column, random) for fitter in fitters)
        if fit := next(filter(None, offers), None):
            fits[column] = fit
    for column in high_cardinality_columns(table, [j for j in table.labels if j not in fits]):
        fits[column] = TargetMeans.fit(training, column, random)
    return fits


def store_features(features: dict[int, ColumnFeatures]) -> State:
    """Return the fields ``features`` and ``means``. Target means come last, in the second."""
    means, others = [], []
    for column, each in features.items():
        if isinstance(each, TargetMeans):
            means.append({"column": column, **each.store()})
        else:
            others.append({"column": column, "kind": each.kind, **each.store()})
    return {"means": means, **({"features": others} if others else {})}


def restore_features(state: Fields, codebook: Codebook) -> dict[int, ColumnFeatures]:
    others = map(Fields, state.items("features", dict) if state.has("features") else [])
    parts = [(part.get("kind", str), part) for part in others]
    parts += [(TargetMeans.kind, Fields(part)) for part in state.items("means", dict)]
    classes, features = {each.kind: each for each in _KINDS}, {}
    for kind, part in parts:
        if kind not in classes:
            raise NewerFileError(f"a column of the kind {kind!r}")
        column = part.get("column", int)
        require(0 <= column < len(codebook.kinds), "'column' is out of range")
        require(column not in features, "a column is encoded twice")
        features[column] = classes[kind].restore(part, codebook, column)
    return features
