"""What only the estimators on k nearest rows offer: approximate search, and adding rows."""

from numbers import Real
from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Hidden, Interval, StrOptions

from nearkin._typing import Floats
from nearkin.metrics import InputKind, make_metric
from nearkin.metrics.points import Points
from nearkin.models.common.validation_x import read_queries
from nearkin.models.neighbors.algorithm_names import approximating
from nearkin.models.neighbors.base import NeighborsBase
from nearkin.models.neighbors.from_estimator import are_same_distance
from nearkin.search import Searcher
from nearkin.search.indexes.hnsw import HnswSpec
from nearkin.search.planner import Algorithm


class KNeighborsBase(NeighborsBase):
    _own_constraints: ClassVar[dict[str, Any]] = {
        "algorithm": [
            *NeighborsBase._parameter_constraints["algorithm"],
            StrOptions({"hnsw"}),
            Hidden(HnswSpec),
        ],
        "recall": [Interval(Real, 0, 1, closed="neither")],
    }

    n_neighbors: Any
    recall: float

    def _resolve_algorithm(self) -> Algorithm:
        if isinstance(self.algorithm, HnswSpec):  # a stored graph
            return self.algorithm
        if self.algorithm == "hnsw":
            return approximating(self.n_neighbors, self.recall)
        return super()._resolve_algorithm()

    def _adopt(self, searcher: Searcher) -> None:
        super()._adopt(searcher)
        self.recall_ = searcher.recall

    def _check_can_grow(self) -> None:
        self._validate_params()
        asked = make_metric(self.metric, self.p, self.metric_params)
        if asked.input_kind in (InputKind.DISTANCES, InputKind.TABLE):
            raise ValueError(
                f"partial_fit does not take metric={asked.name!r}, under which new rows change "
                "how the others are read. Call fit on all rows."
            )
        if self.__sklearn_is_fitted__() and not are_same_distance(asked, self._asked_metric):
            raise ValueError(
                "metric, p or metric_params changed after this model was fitted. Call fit on all "
                "rows."
            )

    def _check_new_rows(self, X: ArrayLike) -> Points:
        return read_queries(self, X, self._metric)

    def _add_rows(self, rows: Points, sample_weight: Floats | None = None) -> None:
        """`sample_weight` is that of all rows, the new ones included."""
        how = self._asked_metric, self._resolve_algorithm(), self.n_jobs
        self._adopt(self._searcher.with_rows(rows, *how, sample_weight))
