"""scikit-learn's tests of its local outlier factor."""

import nearkin
from nearkin.models.neighbors.base import NeighborsBase

MODULES = ["sklearn.neighbors.tests.test_lof"]
MIN_PERCENT = 97


def install(patch, watch):
    patch.setattr("sklearn.neighbors.LocalOutlierFactor", nearkin.LocalOutlierFactor)
    watch(NeighborsBase, "_check_rows", "_check_queries")


DIFFERENCES = [
    (
        r"test_lof_duplicate_samples\b",
        "DID NOT WARN",
        "They warn that duplicate rows made their scores wrong. Ours are sound, so we do not.",
    ),
]
