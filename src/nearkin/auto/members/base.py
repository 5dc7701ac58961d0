"""What a blend needs of each of its models."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

from nearkin._state.fields import Fields, State
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.training_set import TrainingSet


class FitContext(NamedTuple):
    """What every member is fitted with, besides its coordinates."""

    training: TrainingSet
    seed: int
    n_jobs: int | None


class Dimensions(NamedTuple):
    """What a stored member is checked against."""

    sources: Positions  # the table's column behind each coordinate
    n_columns: int
    n_rows: int


class Member(ABC):
    """One model of a blend. It takes rows as *coordinates*, from a `FeatureTransform`."""

    family: ClassVar[str]  # its name in the argument `models`
    supports_regression: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def fit(cls, metric: Any, sources: Positions, coordinates: Array, context: FitContext) -> Self:
        """Return the member under a learned metric, fitted on the context's training rows."""

    @abstractmethod
    def scores(self, queries: Array) -> Floats:
        """Return the scores, of shape (queries, outputs)."""

    @abstractmethod
    def contributions(self, queries: Array, outputs: Positions) -> tuple[Floats, Floats]:
        """Split query i's score ``outputs[i]`` into each training row's part and a constant."""

    @abstractmethod
    def set_n_jobs(self, n_jobs: int | None) -> None: ...

    @abstractmethod
    def store(self) -> State: ...

    @classmethod
    @abstractmethod
    def restore(cls, state: Fields, dimensions: Dimensions) -> Self: ...
