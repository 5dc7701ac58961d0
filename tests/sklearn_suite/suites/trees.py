"""scikit-learn's tests of `KDTree` and `BallTree`.

They mostly use its private classes for float64 and float32. Ours stand in for the first. The second
stay scikit-learn's, so the cases that compare the two hold our answers against theirs.
"""

from importlib import import_module

import nearkin
from nearkin.models.trees.base import BinaryTree

MODULES = [
    f"sklearn.neighbors.tests.{name}"
    for name in ("test_kd_tree", "test_ball_tree", "test_neighbors_tree")
]
MIN_PERCENT = 97


def install(patch, watch):
    for module, name in (("_kd_tree", "KDTree"), ("_ball_tree", "BallTree")):
        for theirs in (name, f"{name}64"):
            patch.setattr(
                import_module(f"sklearn.neighbors.{module}"), theirs, getattr(nearkin, name)
            )
    watch(BinaryTree, "_set_arguments")


DIFFERENCES = [
    (
        r"test_query_haversine\[BallTree-",
        "The latitude .* is beyond",
        "The case's latitudes lie beyond the poles. We refuse those, as they are mostly degrees.",
    ),
    (
        r"test_(kd|ball)_tree_numerical_consistency\[\d+-(euclidean|chebyshev|minkowski)\]",
        r"Arrays are not equal[\s\S]*\[\d+\]: ",
        "Their algorithm's order: the rows within a radius, unsorted, as their tree meets them.",
    ),
    (
        r"test_ball_tree_numerical_consistency\[\d+-(jaccard|dice|r|sokal)",
        r"Arrays are not equal[\s\S]*\[0, 0\]: 0 \(ACTUAL\)",
        "Their algorithm's order: all rows are at distance 0. We return the first five.",
    ),
]
