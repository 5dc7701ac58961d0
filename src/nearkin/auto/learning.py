"""The steps that a fold and the final fit share: learning the metrics, and fitting the members."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from nearkin._jit.threads import run, thread_count
from nearkin._typing import Array
from nearkin.auto.budget import share_of_time
from nearkin.auto.members import MEMBER_SPECS, FitContext, Member, MetricSpec
from nearkin.auto.ridge.solvers import MAX_DIRECT_ROWS
from nearkin.metric_learning.feature_transform import FeatureTransform, fit_feature_transform
from nearkin.metric_learning.learned_metric import LearnedMetric
from nearkin.metric_learning.loss import LeaveOneOutLoss
from nearkin.metric_learning.optimize import learn_metric, sample_rows
from nearkin.metric_learning.scales.kernel import ScaledKernel
from nearkin.metric_learning.scales.learn import learn_kernel
from nearkin.model_selection import progress

Result = TypeVar("Result")


class Learned(NamedTuple):
    """What is learned from some training rows before the members are fitted."""

    transform: FeatureTransform
    coordinates: Array  # of those rows
    metrics: dict[MetricSpec, LearnedMetric | ScaledKernel]

    def fit_member(self, name: str, context: FitContext) -> Member:
        member_class, spec, _ = MEMBER_SPECS[name]
        return member_class.fit(
            self.metrics[spec], self.transform.sources, self.coordinates, context
        )

    def column_weights(self, spec: MetricSpec) -> LearnedMetric:
        """Return one of the metrics as a plain weight for each column."""
        if isinstance(metric := self.metrics[spec], LearnedMetric):
            return metric
        n_columns = len(self.transform.codebook.kinds)
        return metric.column_weights(self.coordinates, self.transform.sources, n_columns)


def learn(
    context: FitContext, specs: Iterable[MetricSpec], effort: float, deadline: float
) -> Learned:
    """Fit the feature transform, and learn these metrics side by side."""
    training, random = context.training.for_metric_learning(), np.random.RandomState(context.seed)
    transform, rows = fit_feature_transform(training, random)
    sample, specs = sample_rows(len(rows), random), list(dict.fromkeys(specs))
    threads = thread_count(context.n_jobs)
    n_turns = -(-len(specs) // threads)

    def learn_one(at: int) -> LearnedMetric | ScaledKernel:
        power, is_scaled, is_isotropic, is_for_knn = specs[at]
        own_deadline = share_of_time(deadline, 1 / (n_turns - at // threads))
        if is_scaled:
            return learn_kernel(
                transform, rows, training, power, context.seed, effort, own_deadline
            )
        loss = LeaveOneOutLoss(transform, rows, training, sample, power)
        return learn_metric(loss, is_isotropic, is_for_knn, deadline=own_deadline)

    metrics = run(learn_one, range(len(specs)), threads)
    return Learned(transform, rows, dict(zip(specs, metrics, strict=True)))


def are_all_scaled(names: list[str]) -> bool:
    return all(MEMBER_SPECS[name].metric.is_scaled for name in names)


def for_each_member(
    work: Callable[[str], Result], names: list[str], context: FitContext
) -> dict[str, Result]:
    """Direct solvers use one thread each, so they run side by side. Other members take turns."""
    are_direct = are_all_scaled(names) and len(context.training.y) <= MAX_DIRECT_ROWS

    def in_step(at: int) -> Result:
        with progress.step(at, len(names)):
            return work(names[at])

    results = run(in_step, range(len(names)), thread_count(context.n_jobs) if are_direct else 1)
    return dict(zip(names, results, strict=True))
