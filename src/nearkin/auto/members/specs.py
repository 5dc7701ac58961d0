"""Each member's name, with the kind of model and the kind of metric that it stands for."""

from typing import Any, NamedTuple

from nearkin.auto.members.base import Member
from nearkin.auto.members.estimators import KNeighborsMember, LocalMember, RBFMember, SVMMember
from nearkin.auto.members.ridge import RidgeMember


class MetricSpec(NamedTuple):
    """A metric to learn: a `ScaledKernel` if it `is_scaled`, and otherwise a `LearnedMetric`."""

    power: int
    is_scaled: bool = False
    is_isotropic: bool = False
    is_for_knn: bool = False


SCALED_MANHATTAN, KNN_METRIC = MetricSpec(1, is_scaled=True), MetricSpec(1, is_for_knn=True)
_EUCLIDEAN, _ISOTROPIC = MetricSpec(2), MetricSpec(2, is_isotropic=True)


class MemberSpec(NamedTuple):
    """A member to try: a kind of model, under a kind of metric."""

    member_class: type[Member]
    metric: MetricSpec
    # Its blend weight before any evidence, relative to the others'. One of 0 is never fitted, and
    # is only read from the model files of 0.1.0.
    prior: float

    @property
    def family(self) -> str:
        return self.member_class.family

    @property
    def title(self) -> str:
        """The member's name for people, such as "rbf (learned Manhattan)"."""
        power, is_scaled, is_isotropic, _ = self.metric
        weights = "scaled" if is_scaled else "isotropic" if is_isotropic else "learned"
        return f"{self.family} ({weights} {'Manhattan' if power == 1 else 'Euclidean'})"


# The most useful come first, since a time budget drops the last. The keys are those of `blend_` and
# of the model file, and so must never change.
MEMBER_SPECS = {
    "rbf_scaled_manhattan": MemberSpec(RidgeMember, SCALED_MANHATTAN, prior=3.5),
    "rbf_scaled_euclidean": MemberSpec(RidgeMember, MetricSpec(2, is_scaled=True), prior=3.5),
    "knn_manhattan": MemberSpec(KNeighborsMember, KNN_METRIC, prior=0.5),
    "local_euclidean": MemberSpec(LocalMember, _EUCLIDEAN, prior=1.0),
    "svm_even": MemberSpec(SVMMember, _ISOTROPIC, prior=1.0),
    "rbf_manhattan": MemberSpec(RBFMember, MetricSpec(1), prior=0),
    "rbf_euclidean": MemberSpec(RBFMember, _EUCLIDEAN, prior=0),
    "rbf_even": MemberSpec(RBFMember, _ISOTROPIC, prior=0),
}


def check_models(models: Any, is_classification: bool) -> list[str]:
    """Check the argument `models`, and return the names of the members that it asks for."""
    usable = {
        name: spec.family
        for name, spec in MEMBER_SPECS.items()
        if spec.prior and (is_classification or spec.member_class.supports_regression)
    }
    families = list(dict.fromkeys(usable.values()))
    wanted = ["rbf"] if models == "auto" else [models] if isinstance(models, str) else list(models)
    if not wanted or not all(family in families for family in wanted):
        raise ValueError(f"models must be 'auto' or a list of some of {families}, not {models!r}.")
    return [name for name, family in usable.items() if family in wanted]


def reference_metric(names: list[str]) -> MetricSpec:
    """Return the metric behind `weights_`, and behind the distances that a model shows."""
    specs = {MEMBER_SPECS[name].metric for name in names}
    return SCALED_MANHATTAN if SCALED_MANHATTAN in specs and KNN_METRIC not in specs else KNN_METRIC
