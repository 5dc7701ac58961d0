"""The models that a blend can hold. Each gives scores that are sums over the training rows.

All regress on numbers, with classes one-hot, so that their scores and explanations can be averaged.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

from nearkin._exceptions import NoNeighborsWarning
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.optimize import LearnedMetric
from nearkin.metric_learning.training_set import Examples
from nearkin.model_selection.knn_cv import KNeighborsRegressorCV
from nearkin.models.explain import Queries
from nearkin.models.local.regressor import LocalRegressor
from nearkin.models.neighbors.regression import KNeighborsRegressor
from nearkin.models.rbf.regressor import RBFNetworkRegressor
from nearkin.models.svm.classifier import SVC

FAMILIES = ("rbf", "knn", "local", "svm")
_MAX_TUNING_QUERIES = 4000
_LOCAL_NEIGHBORS, _LOCAL_ALPHA = 500, 0.03
_MAX_LOCAL_COORDINATES = 120
_MAX_SVM_WORK = 20_000  # rows x machines
_SVM_COST = 3.0


class FitContext(NamedTuple):
    examples: Examples
    seed: int
    n_jobs: int | None


def _rbf(rows: Array, learned: LearnedMetric, task: FitContext) -> list[Any]:
    kernel = "laplace" if learned.power == 1 else "inverse_multiquadric"
    model = RBFNetworkRegressor(
        kernel=kernel,
        width=1.0,
        alpha=learned.alpha,
        p=learned.power,
        random_state=task.seed,
        n_jobs=task.n_jobs,
    )
    return [model.fit(rows, task.examples.targets, task.examples.weights)]


def _knn(rows: Array, learned: LearnedMetric, task: FitContext) -> list[Any]:
    _, targets, _, weights, groups = task.examples
    if len(rows) == 1:
        return [KNeighborsRegressor(1).fit(rows, targets)]
    groups = groups if groups is not None and np.ptp(groups) else None
    cv = None
    if len(rows) > _MAX_TUNING_QUERIES:
        splitter = ShuffleSplit if groups is None else GroupShuffleSplit
        cv = splitter(
            1, test_size=min(0.2, _MAX_TUNING_QUERIES / len(rows)), random_state=task.seed
        )
    tuned = KNeighborsRegressorCV(
        weights="triangular",
        metric="manhattan",
        scaling=None,
        cv=cv,
        scoring="neg_mean_squared_error",
        n_jobs=task.n_jobs,
    )
    with warnings.catch_warnings():
        # Of the smallest k that is tried, which the user neither chose nor can raise.
        warnings.simplefilter("ignore", NoNeighborsWarning)
        return [tuned.fit(rows, targets, weights, groups).model_]


def _local(rows: Array, learned: LearnedMetric, task: FitContext) -> list[Any]:
    model = LocalRegressor(
        n_neighbors=min(len(rows), _LOCAL_NEIGHBORS),
        alpha=_LOCAL_ALPHA,
        n_jobs=task.n_jobs,
        copy=False,
    )
    return [model.fit(rows, task.examples.targets, task.examples.weights)]


def _svm(rows: Array, learned: LearnedMetric, task: FitContext) -> list[Any]:
    """A machine for each class against the rest. Two classes need one."""
    marks = task.examples.targets.T > 0
    gamma = 0.5 / (float(rows.var(axis=0, dtype=np.float64).sum()) or 1.0)
    return [
        SVC(C=_SVM_COST, gamma=gamma, n_jobs=task.n_jobs).fit(rows, each, task.examples.weights)
        if np.ptp(each * 1)
        else None
        for each in (marks[1:] if len(marks) == 2 else marks)
    ]


class MetricSpec(NamedTuple):
    """One that members use. `learn` says what the last two do."""

    power: int
    is_even: bool = False
    is_local: bool = False


DISTANCES = {
    "neighbours": MetricSpec(1, is_local=True),
    "manhattan": MetricSpec(1),
    "euclidean": MetricSpec(2),
    "even": MetricSpec(2, is_even=True),
}


class MemberSpec(NamedTuple):
    title: str  # for people
    family: str
    distance: str
    fit: Callable[[Array, LearnedMetric, FitContext], list[Any]]
    prior: float  # its share of a blend before any evidence, relative to the others'


# The most useful first, since a time budget drops the last. The keys are those of `blend_` and of
# the model file, and so are kept for good.
MEMBER_SPECS = {
    "rbf_manhattan": MemberSpec("rbf (learned Manhattan)", "rbf", "manhattan", _rbf, 3.0),
    "knn_manhattan": MemberSpec("knn (learned Manhattan)", "knn", "neighbours", _knn, 0.5),
    "rbf_euclidean": MemberSpec("rbf (learned Euclidean)", "rbf", "euclidean", _rbf, 2.0),
    "rbf_even": MemberSpec("rbf (even Euclidean)", "rbf", "even", _rbf, 2.0),
    "local_euclidean": MemberSpec("local (learned Euclidean)", "local", "euclidean", _local, 1.0),
    "svm_even": MemberSpec("svm (even Euclidean)", "svm", "even", _svm, 1.0),
}


def member_names(models: Any, is_classification: bool) -> list[str]:
    """From the argument `models`."""
    usable = [family for family in FAMILIES if is_classification or family != "svm"]
    wanted = usable if models == "auto" else [models] if isinstance(models, str) else list(models)
    if not wanted or not all(family in usable for family in wanted):
        raise ValueError(f"models must be 'auto' or a list of some of {usable}, not {models!r}.")
    return [name for name, recipe in MEMBER_SPECS.items() if recipe.family in wanted]


def is_affordable(family: str, rows: Array, task: FitContext) -> bool:
    """Whether a family is quick enough on these rows to be tried unasked."""
    n_outputs = task.examples.targets.shape[1]
    if family == "svm":
        return len(rows) * (1 if n_outputs == 2 else n_outputs) <= _MAX_SVM_WORK
    return family != "local" or rows.shape[1] <= _MAX_LOCAL_COORDINATES


class Member(NamedTuple):
    name: str
    learned: LearnedMetric
    models: list[Any]  # one; or a support vector machine for each class, None for an absent one

    def scores(self, queries: Array, sources: Positions) -> Floats:
        """(queries, outputs)"""
        points = self.learned.stretch(queries, sources)
        if MEMBER_SPECS[self.name].family != "svm":
            return self.models[0].predict(points)
        margins = [
            np.full(len(points), -1.0) if each is None else each.decision_function(points)
            for each in self.models
        ]
        return (1 + np.column_stack([-margins[0], *margins] if len(margins) == 1 else margins)) / 2

    def influence(
        self, queries: Array, sources: Positions, columns: Positions
    ) -> tuple[Floats, Floats]:
        """Each training row's part in query i's score ``columns[i]``, and the base."""
        points = self.learned.stretch(queries, sources)
        family = MEMBER_SPECS[self.name].family
        if family == "svm":
            return _influence_of_machines(self.models, points, columns)
        if family == "knn":
            return _influence_of_votes(self.models[0], points, columns)
        return self.models[0]._influence(points, columns)

    def set_threads(self, n_jobs: int | None) -> None:
        for model in filter(None, self.models):
            model.n_jobs = n_jobs


def _influence_of_votes(model: Any, points: Array, columns: Positions) -> tuple[Floats, Floats]:
    parts, base = np.zeros((len(points), model.n_samples_fit_)), np.empty(len(points))
    for account in model._attributions(
        points, model._reference_set(), Queries(points, points), None
    ):
        is_wanted, owners = columns[account.queries] == account.output, account.listed.query_ids()
        chosen = is_wanted[owners]
        places = account.queries[owners[chosen]], account.listed.rows[chosen]
        parts[places] = account.contributions[chosen]
        base[account.queries[is_wanted]] = account.base[is_wanted]
    return parts, base


def _influence_of_machines(
    machines: list[Any], points: Array, columns: Positions
) -> tuple[Floats, Floats]:
    n_rows = next(filter(None, machines)).shape_fit_[0]
    parts, base = np.zeros((len(points), n_rows)), np.full(len(points), -1.0)
    for column in np.unique(columns):
        # A lone machine scores both its classes. One of many scores its second, which is its own.
        machine, side = (machines[0], column) if len(machines) == 1 else (machines[column], 1)
        if machine:
            asked = columns == column
            parts[asked], base[asked] = machine._influence(
                points[asked], np.full(asked.sum(), side)
            )
    return parts / 2, (1 + base) / 2
