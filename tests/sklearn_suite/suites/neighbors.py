"""scikit-learn's tests of its nearest-neighbour estimators and graphs."""

from importlib import import_module

import nearkin
from nearkin.models.neighbors.base import NeighborsBase
from nearkin.models.neighbors.queries import KNeighborsMixin

MODULES = [
    f"sklearn.neighbors.tests.{name}"
    for name in ("test_neighbors", "test_graph", "test_neighbors_pipeline")
]
MIN_PERCENT = 97


def install(patch, watch):
    # Imported first, these keep scikit-learn's own search, and so stay an independent check.
    for user in ("sklearn.cluster", "sklearn.manifold"):
        import_module(user)
    neighbors = import_module("sklearn.neighbors")
    for name in set(nearkin.__all__) & set(neighbors.__all__):
        patch.setattr(neighbors, name, getattr(nearkin, name))
    patch.setattr(neighbors._base, "KNeighborsMixin", KNeighborsMixin)
    watch(NeighborsBase, "_check_rows", "_check_queries")


DIFFERENCES = [
    (
        r"test_auto_algorithm\[",
        "assert 'brute' == '(kd|ball)_tree'",
        "Their choice of algorithm, in the private _fit_method: a tree for ten rows.",
    ),
    (
        r"test_k_and_radius_neighbors_(train_is_not_query|duplicates)\b",
        r"ACTUAL: array\(\[0\., 1\.\]\)\s+DESIRED: array\(\[1, 0\]\)",
        "Their algorithms' order: rows within a radius come unsorted. Ours come by distance.",
    ),
    (
        r"test_precomputed_sparse_invalid\[",
        "DID NOT RAISE ValueError",
        "Their algorithm needs k + 1 entries a row for X=None. We need only k other rows.",
    ),
    (
        r"test_neighbors_metrics\[.*-(haversine|mahalanobis|minkowski|seuclidean)\]",
        "DID NOT RAISE ValueError",
        "Their choice of algorithm: their kd-tree refuses these distances. Ours searches them.",
    ),
    (
        r"test_neighbors_validate_parameters\[",
        "^ValueError: Haversine distance only valid in 2 dimensions",
        "Their brute force refuses haversine on three columns at the first query. We do so at fit.",
    ),
    (
        r"test_(kneighbors|radius_neighbors)_brute_backend\[.*-mahalanobis\]",
        "VI in metric_params is not positive semi-definite",
        "The case's VI has negative eigenvalues, so it defines no distance. We refuse it.",
    ),
]
