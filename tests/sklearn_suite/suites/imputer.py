"""scikit-learn's tests of `KNNImputer`, and its cases among those that all imputers share."""

from importlib import import_module

import nearkin

MODULES = ["sklearn.impute.tests.test_knn", "sklearn.impute.tests.test_common"]
KEYWORDS = "knn"
MIN_PERCENT = 100


def install(patch, watch):
    patch.setattr(import_module("sklearn.impute"), "KNNImputer", nearkin.KNNImputer)
    watch(nearkin.KNNImputer, "fit", "__sklearn_tags__")


DIFFERENCES = []
