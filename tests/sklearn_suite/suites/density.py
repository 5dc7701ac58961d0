"""scikit-learn's tests of `KernelDensity`."""

from importlib import import_module

import nearkin

MODULES = ["sklearn.neighbors.tests.test_kde"]
MIN_PERCENT = 95


def install(patch, watch):
    neighbors = import_module("sklearn.neighbors")
    for name in ("KernelDensity", "KDTree"):
        patch.setattr(neighbors, name, getattr(nearkin, name))
    watch(nearkin.KernelDensity, "fit", "_fitted_tree")


DIFFERENCES = [
    (
        r"test_kde_algorithm_metric_choice\[haversine-",
        "The latitude .* is beyond",
        "The case's latitudes lie beyond the poles. We refuse those, as they are mostly degrees.",
    ),
]
