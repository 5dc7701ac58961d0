"""The training rows behind each answer.

``base``         `explain`, which a model gets from `ExplainingEstimator`
``differences``  its column ``differs_in``
``novelty``      its column ``unusualness``
``comparables``  `comparables`, which a model gets from `ComparingEstimator`
``conditions``   its arguments ``same`` and ``before``
``shapley``      its adjustments
``types``        what a model provides to both
``departures``   the cells in which a row departs from its nearest rows, for ``nearkin outliers``
``contexts``     the distance under which rows are nearest, for each column
"""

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
