"""SciPy's tests of its kd-trees."""

from importlib import import_module

import nearkin.spatial
from nearkin.spatial.nodes import Node

MODULES = ["scipy.spatial.tests.test_kdtree"]
MIN_PERCENT = 97


def install(patch, watch):
    spatial = import_module("scipy.spatial")
    for name in nearkin.spatial.__all__:
        patch.setattr(spatial, name, getattr(nearkin.spatial, name))
    patch.setattr(spatial._ckdtree, "cKDTreeNode", Node)
    watch(nearkin.spatial.cKDTree, "__init__")


DIFFERENCES = [
    (
        r"test_kdtree_weights\[",
        "no attribute '_build_weights'",
        "Their private _build_weights, which sums the weights of their nodes.",
    ),
    (
        r"test_ckdtree_parallel\[",
        "DID NOT RAISE.*NotImplementedError",
        "They refuse workers=-1 where the number of cores is unknown. We then use one thread.",
    ),
]
