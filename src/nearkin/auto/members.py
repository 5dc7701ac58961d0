"""The models that a blend can hold.

Every member fits numeric targets, with classes one-hot encoded, and its score is a constant (the
*base*) plus a contribution from each training row. Both the scores and the explanations of members
can therefore be averaged. To add a member, subclass `Member` and list it in `MEMBER_SPECS`.
"""

import warnings
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

from nearkin._exceptions import NoNeighborsWarning
from nearkin._state.estimators import restore_model, store_model
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.learned_metric import LearnedMetric
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.model_selection.knn_cv import KNeighborsRegressorCV
from nearkin.models.explain import Queries
from nearkin.models.local.regressor import LocalRegressor
from nearkin.models.neighbors.regression import KNeighborsRegressor
from nearkin.models.rbf.regressor import RBFNetworkRegressor
from nearkin.models.svm.classifier import SVC

_MAX_TUNING_QUERIES = 4000
_LOCAL_NEIGHBORS, _LOCAL_ALPHA = 500, 0.03
_MAX_LOCAL_COORDINATES = 120
_MAX_SVM_WORK = 20_000  # rows x one-vs-rest SVMs
_SVM_C = 3.0


class FitContext(NamedTuple):
    """What every member is fitted with, besides its coordinates."""

    training: TrainingSet
    seed: int
    n_jobs: int | None


class Member(ABC):
    """One model of a blend, with the learned metric under which it works.

    *Coordinates* are the table's encoded columns, and `sources` gives the table's column behind
    each. The public methods take them unweighted. The private ones, which a subclass overrides,
    take them weighted by the metric.
    """

    family: ClassVar[str]  # its name in the argument `models`
    estimator_class: ClassVar[type]  # of the fitted estimators
    supports_regression: ClassVar[bool] = True
    has_estimator_per_class: ClassVar[bool] = False

    def __init__(self, metric: LearnedMetric, sources: Positions) -> None:
        self.metric, self.sources = metric, sources
        self.estimators: list[Any] = []

    @staticmethod
    def is_affordable(coordinates: Array, training: TrainingSet) -> bool:
        """Return whether the member is quick enough on these rows for ``models="auto"``."""
        return True

    def fit(self, coordinates: Array, context: FitContext) -> Self:
        """Fit the member on the coordinates of the context's training rows."""
        self.estimators = self._fit(self.metric.apply(coordinates, self.sources), context)
        return self

    def scores(self, queries: Array) -> Floats:
        """Return the scores, of shape (queries, outputs)."""
        return self._scores(self.metric.apply(queries, self.sources))

    def contributions(self, queries: Array, outputs: Positions) -> tuple[Floats, Floats]:
        """Split query i's score ``outputs[i]`` into each training row's part and a constant."""
        return self._contributions(self.metric.apply(queries, self.sources), outputs)

    def set_n_jobs(self, n_jobs: int | None) -> None:
        for estimator in filter(None, self.estimators):
            estimator.n_jobs = n_jobs

    def store(self) -> State:
        models = [estimator and store_model(estimator) for estimator in self.estimators]
        return {"distance": self.metric.store(), "models": models}

    @classmethod
    def restore(cls, state: Fields, sources: Positions, n_columns: int) -> Self:
        stored = state.items("models", dict | None)
        is_complete = any(stored) and (cls.has_estimator_per_class or len(stored) == 1)
        require(is_complete, "a blend lacks a model")
        member = cls(LearnedMetric.restore(state.part("distance"), n_columns), sources)
        member.estimators = [m and restore_model(Fields(m), cls.estimator_class) for m in stored]
        return member

    @abstractmethod
    def _fit(self, rows: Array, context: FitContext) -> list[Any]:
        """Return the fitted estimators."""

    def _scores(self, points: Array) -> Floats:
        return self.estimators[0].predict(points)

    def _contributions(self, points: Array, outputs: Positions) -> tuple[Floats, Floats]:
        return self.estimators[0]._influence(points, outputs)


class RBFMember(Member):
    """An RBF network with the kernel and the ridge penalty for which its metric was learned."""

    family, estimator_class = "rbf", RBFNetworkRegressor

    def _fit(self, rows: Array, context: FitContext) -> list[Any]:
        network = RBFNetworkRegressor(
            kernel="laplace" if self.metric.power == 1 else "inverse_multiquadric",
            width=1.0,
            alpha=self.metric.alpha,
            p=self.metric.power,
            random_state=context.seed,
            n_jobs=context.n_jobs,
        )
        return [network.fit(rows, context.training.targets, context.training.weights)]


class KNeighborsMember(Member):
    """k-nearest neighbours with triangular weights, and k tuned on the squared error."""

    family, estimator_class = "knn", KNeighborsRegressor

    def _fit(self, rows: Array, context: FitContext) -> list[Any]:
        training, cv = context.training, None
        if len(rows) == 1:
            return [KNeighborsRegressor(1).fit(rows, training.targets)]
        groups = training.groups if training.has_several_groups else None
        if len(rows) > _MAX_TUNING_QUERIES:
            splitter = ShuffleSplit if groups is None else GroupShuffleSplit
            test_size = min(0.2, _MAX_TUNING_QUERIES / len(rows))
            cv = splitter(1, test_size=test_size, random_state=context.seed)
        search = KNeighborsRegressorCV(
            weights="triangular",
            metric="manhattan",
            scaling=None,
            cv=cv,
            scoring="neg_mean_squared_error",
            n_jobs=context.n_jobs,
        )
        with warnings.catch_warnings():
            # The warning concerns the smallest k tried, which the user neither chose nor can raise.
            warnings.simplefilter("ignore", NoNeighborsWarning)
            return [search.fit(rows, training.targets, training.weights, groups).model_]

    def _contributions(self, points: Array, outputs: Positions) -> tuple[Floats, Floats]:
        """Spread the few neighbours that the estimator lists into a dense matrix."""
        (knn,) = self.estimators
        contributions, base = np.zeros((len(points), knn.n_samples_fit_)), np.empty(len(points))
        for batch in knn._attributions(points, knn._reference_set(), Queries(points, points), None):
            is_wanted, query_ids = outputs[batch.queries] == batch.output, batch.listed.query_ids()
            is_used = is_wanted[query_ids]
            cells = batch.queries[query_ids[is_used]], batch.listed.rows[is_used]
            contributions[cells] = batch.contributions[is_used]
            base[batch.queries[is_wanted]] = batch.base[is_wanted]
        return contributions, base


class LocalMember(Member):
    """A local linear regression on each query's nearest rows."""

    family, estimator_class = "local", LocalRegressor

    @staticmethod
    def is_affordable(coordinates: Array, training: TrainingSet) -> bool:
        return coordinates.shape[1] <= _MAX_LOCAL_COORDINATES

    def _fit(self, rows: Array, context: FitContext) -> list[Any]:
        k = min(len(rows), _LOCAL_NEIGHBORS)
        local = LocalRegressor(n_neighbors=k, alpha=_LOCAL_ALPHA, n_jobs=context.n_jobs, copy=False)
        return [local.fit(rows, context.training.targets, context.training.weights)]


class SVMMember(Member):
    """One-vs-rest support vector machines, whose margins -1 and 1 become the scores 0 and 1.

    Two classes share one machine. A class that has no rows, or all of them, has None for a machine.
    """

    family, estimator_class = "svm", SVC
    supports_regression, has_estimator_per_class = False, True

    @staticmethod
    def is_affordable(coordinates: Array, training: TrainingSet) -> bool:
        n_classes = training.targets.shape[1]
        return len(coordinates) * (1 if n_classes == 2 else n_classes) <= _MAX_SVM_WORK

    def _fit(self, rows: Array, context: FitContext) -> list[Any]:
        training, in_class = context.training, context.training.targets.T > 0
        self._first_target = training.targets[0].copy()
        gamma = 0.5 / (float(rows.var(axis=0, dtype=np.float64).sum()) or 1.0)
        return [
            SVC(C=_SVM_C, gamma=gamma, n_jobs=context.n_jobs).fit(rows, y, training.weights)
            if y.any() and not y.all()
            else None
            for y in (in_class[1:] if len(in_class) == 2 else in_class)
        ]

    def _scores(self, points: Array) -> Floats:
        if not any(self.estimators):  # a fold's training rows may all be of one class
            return np.tile(self._first_target, (len(points), 1))
        margins = [
            np.full(len(points), -1.0) if machine is None else machine.decision_function(points)
            for machine in self.estimators
        ]
        return (1 + np.column_stack([-margins[0], *margins] if len(margins) == 1 else margins)) / 2

    def _contributions(self, points: Array, outputs: Positions) -> tuple[Floats, Floats]:
        machines = self.estimators
        n_rows = next(filter(None, machines)).shape_fit_[0]
        contributions, base = np.zeros((len(points), n_rows)), np.full(len(points), -1.0)
        for output in np.unique(outputs):
            # A lone machine scores both classes. Among several, each has its class as label 1.
            machine, side = (machines[0], output) if len(machines) == 1 else (machines[output], 1)
            if machine:
                ids = np.flatnonzero(outputs == output)
                sides = np.full(len(ids), side)
                contributions[ids], base[ids] = machine._influence(points[ids], sides)
        return contributions / 2, (1 + base) / 2


class MetricSpec(NamedTuple):
    """A metric to learn, as the arguments of `LeaveOneOutLoss` and `learn_metric`."""

    power: int
    is_isotropic: bool = False
    is_for_knn: bool = False


# The kNN member's metric. Whatever the blend, `explain` and the intervals measure distance by it.
REFERENCE_METRIC = MetricSpec(1, is_for_knn=True)
_MANHATTAN, _EUCLIDEAN, _ISOTROPIC = MetricSpec(1), MetricSpec(2), MetricSpec(2, is_isotropic=True)


class MemberSpec(NamedTuple):
    """A member to try: a kind of model, under a kind of metric."""

    member_class: type[Member]
    metric: MetricSpec
    prior: float  # its blend weight before any evidence, relative to the others'

    @property
    def family(self) -> str:
        return self.member_class.family

    @property
    def title(self) -> str:
        """The member's name for people, such as "rbf (learned Manhattan)"."""
        weights = "isotropic" if self.metric.is_isotropic else "learned"
        return f"{self.family} ({weights} {'Manhattan' if self.metric.power == 1 else 'Euclidean'})"


# The most useful come first, since a time budget drops the last. The keys are those of `blend_` and
# of the model file, and so must never change.
MEMBER_SPECS = {
    "rbf_manhattan": MemberSpec(RBFMember, _MANHATTAN, prior=3.0),
    "knn_manhattan": MemberSpec(KNeighborsMember, REFERENCE_METRIC, prior=0.5),
    "rbf_euclidean": MemberSpec(RBFMember, _EUCLIDEAN, prior=2.0),
    "rbf_even": MemberSpec(RBFMember, _ISOTROPIC, prior=2.0),
    "local_euclidean": MemberSpec(LocalMember, _EUCLIDEAN, prior=1.0),
    "svm_even": MemberSpec(SVMMember, _ISOTROPIC, prior=1.0),
}


def check_models(models: Any, is_classification: bool) -> list[str]:
    """Check the argument `models`, and return the names of the members that it asks for."""
    usable = {
        name: spec.family
        for name, spec in MEMBER_SPECS.items()
        if is_classification or spec.member_class.supports_regression
    }
    families = list(dict.fromkeys(usable.values()))
    wanted = families if models == "auto" else [models] if isinstance(models, str) else list(models)
    if not wanted or not all(family in families for family in wanted):
        raise ValueError(f"models must be 'auto' or a list of some of {families}, not {models!r}.")
    return [name for name, family in usable.items() if family in wanted]
