"""What the kNN classifier and regressor share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

from sklearn.utils._param_validation import Interval, StrOptions

from nearkin._base import Array
from nearkin.models.base import NeighborsBase
from nearkin.models.queries import KNeighborsMixin
from nearkin.models.voters import Voters
from nearkin.models.voting import Answers, Question, ask
from nearkin.models.weights import WEIGHTINGS, Weighting


class KNeighborsPredictor(KNeighborsMixin, NeighborsBase):
    """A searcher, and voters who answer from its neighbours."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), StrOptions({"all"}), None],
        "weights": [StrOptions(set(WEIGHTINGS)), callable, None],
        "ties": [StrOptions({"first", "share"})],
    }

    weights: Weighting
    ties: str

    def _index_voters(self, rows: Array, all_voters: Sequence[Voters]) -> None:
        self._index(rows)
        self._voters = [replace(each, group_of=self._searcher.group_of) for each in all_voters]

    def _ask(self, queries: Array | None, wants_probabilities: bool = False) -> Iterator[Answers]:
        k = self._check_k(None, queries)
        ks = None if self.n_neighbors == "all" else [k]
        question = Question(ks, [self.weights], self.ties == "share", wants_probabilities)
        return ask(self._searcher, self._voters, queries, question, self.n_jobs)

    def _count(self, queries: Array | None) -> int:
        return self._searcher.n_rows if queries is None else len(queries)
