"""The members that are public estimators, each under a distance with a weight for each column."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

from nearkin._exceptions import NoNeighborsWarning
from nearkin._state.estimators import restore_model, store_model
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.members.base import Dimensions, FitContext, Member
from nearkin.metric_learning.learned_metric import LearnedMetric
from nearkin.model_selection.knn_cv import KNeighborsRegressorCV
from nearkin.models.explain import Queries
from nearkin.models.local.regressor import LocalRegressor
from nearkin.models.neighbors.regression import KNeighborsRegressor
from nearkin.models.rbf.regressor import RBFNetworkRegressor
from nearkin.models.svm.classifier import SVC

_MAX_TUNING_QUERIES = 4000
_LOCAL_NEIGHBORS, _LOCAL_ALPHA = 500, 0.03
_SVM_C = 3.0


class EstimatorMember(Member):
    """Estimators, with the learned metric under which they work.

    The public methods take unweighted coordinates. The private ones, which a subclass overrides,
    take them weighted by the metric.
    """

    estimator_class: ClassVar[type]  # of the fitted estimators
    has_estimator_per_class: ClassVar[bool] = False

    def __init__(self, metric: LearnedMetric, sources: Positions) -> None:
        self.metric, self.sources = metric, sources
        self.estimators: list[Any] = []

    @classmethod
    def fit(
        cls, metric: LearnedMetric, sources: Positions, coordinates: Array, context: FitContext
    ) -> Self:
        member = cls(metric, sources)
        member.estimators = member._fit(metric.apply(coordinates, sources), context)
        return member

    def scores(self, queries: Array) -> Floats:
        return self._scores(self.metric.apply(queries, self.sources))

    def contributions(self, queries: Array, outputs: Positions) -> tuple[Floats, Floats]:
        return self._contributions(self.metric.apply(queries, self.sources), outputs)

    def set_n_jobs(self, n_jobs: int | None) -> None:
        for estimator in filter(None, self.estimators):
            estimator.n_jobs = n_jobs

    def store(self) -> State:
        models = [estimator and store_model(estimator) for estimator in self.estimators]
        return {"distance": self.metric.store(), "models": models}

    @classmethod
    def restore(cls, state: Fields, dimensions: Dimensions) -> Self:
        sources, n_columns, _ = dimensions
        stored = state.items("models", dict | None)
        is_complete = any(stored) and (cls.has_estimator_per_class or len(stored) == 1)
        require(is_complete, "a blend lacks a model")
        member = cls(LearnedMetric.restore(state.part("distance"), n_columns), sources)
        member.estimators = [m and restore_model(Fields(m), cls.estimator_class) for m in stored]
        return member

    def _fit(self, rows: Array, context: FitContext) -> list[Any]:
        """Return the fitted estimators."""
        raise NotImplementedError

    def _scores(self, points: Array) -> Floats:
        return self.estimators[0].predict(points)

    def _contributions(self, points: Array, outputs: Positions) -> tuple[Floats, Floats]:
        return self.estimators[0]._influence(points, outputs)


class RBFMember(EstimatorMember):
    """An RBF network from a model file of 0.1.0. In a fit, `RidgeMember` takes its place."""

    family, estimator_class = "rbf", RBFNetworkRegressor


class KNeighborsMember(EstimatorMember):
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


class LocalMember(EstimatorMember):
    """A local linear regression on each query's nearest rows."""

    family, estimator_class = "local", LocalRegressor

    def _fit(self, rows: Array, context: FitContext) -> list[Any]:
        k = min(len(rows), _LOCAL_NEIGHBORS)
        local = LocalRegressor(n_neighbors=k, alpha=_LOCAL_ALPHA, n_jobs=context.n_jobs, copy=False)
        return [local.fit(rows, context.training.targets, context.training.weights)]


class SVMMember(EstimatorMember):
    """One-vs-rest support vector machines, whose margins -1 and 1 become the scores 0 and 1.

    Two classes share one machine. A class that has no rows, or all of them, has None for a machine.
    """

    family, estimator_class = "svm", SVC
    supports_regression, has_estimator_per_class = False, True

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
