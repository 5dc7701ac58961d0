"""SciPy's kd-tree classes, on nearkin's search. Using them does not import scikit-learn.

`kdtree` has the classes and `checks` their arguments' checks. A `point_set` holds the points and
their indexes, and `few_queries` is its short path. `containers` turns answers into Python's lists
and sets, and `nodes` is the view of a tree's nodes.
"""

from nearkin.spatial.kdtree import KDTree, cKDTree

__all__ = ["KDTree", "cKDTree"]
