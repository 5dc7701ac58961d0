"""The training rows behind each answer. A model gets `explain` from `ExplainingEstimator`."""

from nearkin.models.common.row_labels import RowLabels
from nearkin.models.explain.base import ExplainingEstimator
from nearkin.models.explain.novelty import unusualness
from nearkin.models.explain.types import Attributions, Queries, ReferenceSet

__all__ = [
    "Attributions",
    "ExplainingEstimator",
    "Queries",
    "ReferenceSet",
    "RowLabels",
    "unusualness",
]
