"""The models that a blend can hold.

Every member fits numeric targets, with classes one-hot encoded, and its score is a constant (the
*base*) plus a contribution from each training row. Both the scores and the explanations of members
can therefore be averaged. To add a member, subclass `Member` and list it in `specs`.

``base``        what a blend needs of a member
``ridge``       the default member
``estimators``  the members that are public estimators under a weighted distance
``specs``       each member's name and metric, and the argument `models`
"""

from nearkin.auto.members.base import Dimensions, FitContext, Member
from nearkin.auto.members.specs import MEMBER_SPECS, MetricSpec, check_models

__all__ = ["MEMBER_SPECS", "Dimensions", "FitContext", "Member", "MetricSpec", "check_models"]
