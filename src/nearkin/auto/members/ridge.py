"""The member that the automatic models use by default."""

from typing import Self

from nearkin._jit.threads import thread_count
from nearkin._state.fields import Fields, State
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.members.base import Dimensions, FitContext, Member
from nearkin.auto.ridge.network import RidgeNetwork
from nearkin.metric_learning.scales.kernel import ScaledKernel


class RidgeMember(Member):
    """An RBF network with a centre at every row, under a kernel with learned scales."""

    family = "rbf"

    def __init__(self, network: RidgeNetwork, n_jobs: int | None = None) -> None:
        self.network, self._n_jobs = network, n_jobs

    @classmethod
    def fit(
        cls, metric: ScaledKernel, sources: Positions, coordinates: Array, context: FitContext
    ) -> Self:
        threads = thread_count(context.n_jobs)
        return cls(RidgeNetwork.fit(metric, coordinates, context.training, threads), context.n_jobs)

    def scores(self, queries: Array) -> Floats:
        return self.network.predict(queries, thread_count(self._n_jobs))

    def contributions(self, queries: Array, outputs: Positions) -> tuple[Floats, Floats]:
        return self.network.contributions(queries, outputs, thread_count(self._n_jobs))

    def set_n_jobs(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs

    def store(self) -> State:
        return self.network.store()

    @classmethod
    def restore(cls, state: Fields, dimensions: Dimensions) -> Self:
        return cls(RidgeNetwork.restore(state, len(dimensions.sources), dimensions.n_rows))
