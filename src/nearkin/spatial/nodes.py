"""The nodes that `tree`, `indices` and `size` show.

They divide the points as `leafsize` and `balanced_tree` ask, for code that walks them to group or
draw the points. No search reads them, so they are only made when they are first asked for.
"""

from functools import cached_property, total_ordering

import numpy as np

from nearkin._typing import Floats, Positions


class Node:
    """A node of a `cKDTree`. It has the points ``tree.indices[start_idx:end_idx]``.

    Those in `lesser` are below `split` on the axis `split_dim`, and those in `greater` are not. In
    a leaf, `split_dim` is -1 and the two children are None.
    """

    def __init__(self, rows: Floats, order: Positions, start: int, end: int, level: int) -> None:
        self._rows, self._order = rows, order
        self.start_idx, self.end_idx, self.children, self.level = start, end, end - start, level
        self.split_dim, self.split = -1, 0.0
        self.lesser: Node | None = None
        self.greater: Node | None = None

    @property
    def indices(self) -> Positions:
        return self._order[self.start_idx : self.end_idx]

    @property
    def data_points(self) -> Floats:
        return self._rows[self.indices]

    def _divide(self, is_balanced: bool) -> list["Node"]:
        """Split the widest axis and return the children, unless all points are the same."""
        points, indices = self.data_points, self.indices
        axis = int(np.ptp(points, axis=0).argmax())
        values = points[:, axis]
        low, high, half = values.min(), values.max(), len(values) // 2
        if low == high:
            return []
        split = np.partition(values, half)[half] if is_balanced else (low + high) / 2
        self.split_dim, self.split = axis, float(max(split, np.nextafter(low, high)))
        is_lesser = values < self.split
        indices[:] = np.concatenate([indices[is_lesser], indices[~is_lesser]])
        middle = self.start_idx + int(is_lesser.sum())
        self.lesser = Node(self._rows, self._order, self.start_idx, middle, self.level + 1)
        self.greater = Node(self._rows, self._order, middle, self.end_idx, self.level + 1)
        return [self.lesser, self.greater]


def build_nodes(rows: Floats, leafsize: int, is_balanced: bool) -> list[Node]:
    """All the nodes, with the root first."""
    nodes = [Node(rows, np.arange(len(rows)), 0, len(rows), 0)]
    for node in nodes:
        if node.children > leafsize:
            nodes += node._divide(is_balanced)
    return nodes


@total_ordering
class NodeView:
    """A node of a `KDTree`. Nodes can be compared, so that they can go in a heap."""

    def __init__(self, node: Node | None = None) -> None:
        self._node = node or Node(np.empty((0, 0)), np.empty(0, np.int64), 0, 0, 0)
        self.children = self._node.children

    def __lt__(self, other: object) -> bool:
        return id(self) < id(other)


class LeafView(NodeView):
    """A leaf, with the positions of its points in `idx`."""

    @property
    def idx(self) -> Positions:
        return self._node.indices


class InnerView(NodeView):
    """A node that is split into `less` and `greater`, at `split` on the axis `split_dim`."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.split_dim, self.split = node.split_dim, node.split

    @cached_property
    def less(self) -> NodeView:
        return view_of(self._node.lesser)

    @cached_property
    def greater(self) -> NodeView:
        return view_of(self._node.greater)


def view_of(node: Node | None) -> NodeView:
    return InnerView(node) if node and node.split_dim >= 0 else LeafView(node)
