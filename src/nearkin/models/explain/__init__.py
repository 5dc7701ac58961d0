"""The training rows behind each answer.

To plug a model in:
1. Inherit `ExplainMixin`, set `_score_scale`, and in `fit` set ``self._origin = Origin.of(X)``.
2. `_cases()` returns ``Cases(searcher, targets, table, sources)``, with the raw training `Table`.
3. `_explained_queries(X)` returns ``Queries(coordinates for the searcher, raw Table)``.
4. `_influence(X, columns)` gets slices of the user's X, and each query's output or class position.
5. `save` stores `_row_labels`; `storage.forms.tables.store_table` stores a `Table`.

`unusualness(searcher, coordinates)` also serves by itself.
"""

from nearkin.models.common.row_labels import RowLabels
from nearkin.models.explain.mixin import ExplainMixin
from nearkin.models.explain.novelty import unusualness
from nearkin.models.explain.types import Attributions, Queries, ReferenceSet

__all__ = ["Attributions", "ExplainMixin", "Queries", "ReferenceSet", "RowLabels", "unusualness"]
