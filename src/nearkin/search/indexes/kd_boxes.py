"""The bounding boxes of the kd-tree's nodes, and other summaries of them.

Nodes are numbered from left to right. So leaf i is node 2 * i, and the node that splits just before
leaf i is node 2 * i - 1.
"""

from typing import Any

import numpy as np

from nearkin._jit.compile import inlined
from nearkin._typing import Array, Floats
from nearkin.search.indexes.kd_build import Tree


@inlined
def node_number(first: Any, stop: Any) -> Any:
    """The number of the node that has the leaves [first, stop). It also takes arrays."""
    return ((first + stop) >> 1) * 2 - (stop - first > 1)


def reduce_nodes(operation: np.ufunc, of_leaves: Array) -> Array:
    """Give each node a value: a leaf's own, or `operation` of its two children's."""
    levels = []
    first, stop = np.array([0]), np.array([len(of_leaves)])
    while (splits := stop - first > 1).any():
        first, stop = first[splits], stop[splits]
        middle = (first + stop) >> 1
        levels.append((first, middle, stop))
        first, stop = np.concatenate([first, middle]), np.concatenate([middle, stop])
    of_nodes = np.empty((2 * len(of_leaves) - 1, *of_leaves.shape[1:]), of_leaves.dtype)
    of_nodes[::2] = of_leaves
    for first, middle, stop in reversed(levels):
        of_nodes[2 * middle - 1] = operation(
            of_nodes[node_number(first, middle)], of_nodes[node_number(middle, stop)]
        )
    return of_nodes


def bounding_boxes(tree: Tree) -> Floats:
    """Each node's least and greatest value in each column, as (nodes, 2, columns)."""
    last = tree.leaves[-1, :, : len(tree.positions) - (len(tree.leaves) - 1) * tree.leaves.shape[2]]
    corners = []
    for extreme in (np.minimum, np.maximum):
        of_leaves = extreme.reduce(tree.leaves, axis=2)
        of_leaves[-1] = extreme.reduce(last, axis=1)
        corners.append(reduce_nodes(extreme, of_leaves))
    return np.stack(corners, axis=1, dtype=np.float64)


def in_leaves(tree: Tree, of_rows: Floats) -> Floats:
    """Lay out one value for each row as (leaves, rows a leaf), with 0 in the empty slots."""
    values = np.zeros((len(tree.leaves), tree.leaves.shape[2]))
    values.reshape(-1)[: len(of_rows)] = of_rows[tree.positions]
    return values
