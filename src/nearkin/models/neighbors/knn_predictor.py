"""What the kNN classifier and regressor share."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval, StrOptions

from nearkin._typing import Array
from nearkin.metrics.points import Points
from nearkin.models.common.column_order import column_names, warn_of_other_order
from nearkin.models.explain import RowLabels
from nearkin.models.neighbors.kneighbors_base import KNeighborsBase
from nearkin.models.neighbors.predictors import Predictor
from nearkin.models.neighbors.queries import KNeighborsMixin
from nearkin.models.neighbors.voting.contributions import NeighborWeights, say_of_nearest
from nearkin.models.neighbors.voting.knn import PredictionBatch, VoteSpec, predict_batches
from nearkin.models.neighbors.voting.plain_vote import plain_vote
from nearkin.models.neighbors.voting.targets import TrainingTargets


class KNeighborsPredictor(KNeighborsMixin, Predictor, KNeighborsBase):
    """The k nearest rows are the voters."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Predictor._parameter_constraints,
        **KNeighborsBase._own_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), StrOptions({"all"}), None],
        "ties": [StrOptions({"first", "share"})],
    }

    ties: str

    def _grow(
        self, X: ArrayLike, y: ArrayLike, rows: Points, all_voters: Sequence[TrainingTargets]
    ) -> None:
        """Add checked rows, given the voters of all."""
        warn_of_other_order(column_names(y), "y", self._output_names, "the earlier rows' targets")
        self._row_labels = self._row_labels.followed_by(
            RowLabels.of(X), self._searcher.n_rows, len(rows)
        )
        self._add_rows(rows, all_voters[0].sample_weight)
        self._set_targets(all_voters)

    def _ask(
        self, queries: Points | None, wants_probabilities: bool = False
    ) -> Iterator[PredictionBatch]:
        k = self._check_k(None, queries)
        ks = None if self.n_neighbors == "all" else [k]
        question = VoteSpec(ks, [self.weights], self.ties == "share", wants_probabilities)
        return predict_batches(self._searcher, self._voters, queries, question, self.n_jobs)

    def _answer_plainly(self, queries: Points | None) -> Array | None:
        if not isinstance(queries, np.ndarray) or len(queries) != 1:
            return None
        k: Any = self.n_neighbors
        is_plain = type(self.weights) is type(self.ties) is str and type(k) is int
        if not is_plain or (self.weights, self.ties) != ("uniform", "first"):
            return None
        searcher, (voters, *more) = self._searcher, self._voters
        if more or not 0 < k <= searcher.n_rows or searcher.is_sparse:
            return None
        return plain_vote(searcher, voters, queries, k, self.n_jobs)

    def _neighbor_weights(self, queries: Points | None) -> Iterator[NeighborWeights]:
        rule = self._check_k(None, queries), self.weights, self.ties == "share"
        return say_of_nearest(self._searcher, self._voters, queries, *rule, self.n_jobs)
