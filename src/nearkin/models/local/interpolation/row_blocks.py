"""Sums tricube-weighted powers of one or two columns around scattered points, in one pass.

The general smoother shares its work among queries that lie close together. Vertices are far apart,
so each would pay for a distance to nearly every row. Here the rows are sorted into *blocks* of
equal size, each with its bounding box, and no weight is ever stored.

If a neighbourhood holds as many rows as m blocks, its radius is at least the m-th smallest distance
to a box's near side, and at most the m-th smallest to a box's far corner. So only the rows of the
blocks that reach between those bounds are ranked, and the radius is still exact.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin._jit.compile import aligned_zeros, inlined, kernel, read_only, routine
from nearkin._jit.simd import lane, load, multiply_add, store, where, zeros
from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Floats, Positions
from nearkin.models.common.window_kernels import tricube
from nearkin.models.local.kth_smallest import count_to_kth
from nearkin.models.local.window import Window
from nearkin.search.ties import tie_floor

_BLOCK, _LANES = 64, 4
_POWERS, _TARGET_POWERS = 5, 3  # what a quadratic needs, counting from 0
_TABLE = _POWERS * _POWERS
_U, _V = _BLOCK, 2 * _BLOCK  # where a block's offsets follow its weights
_MAX_PASSES = 100
_ROWS_PER_TASK, _MIN_ROWS_FOR_THREADS = 1 << 24, 1 << 19  # summed over the points


class RowBlocks(NamedTuple):
    """The rows in blocks. The last is filled up with copies of a row. One column gets a second."""

    order: Positions  # the row in each place, without the copies
    columns: Floats  # (2, places)
    boxes: Floats  # (4, blocks): the lowest of each column, and then the highest
    n_columns: int

    @classmethod
    def of(cls, rows: Floats) -> Self:
        """Cut the rows into strips along the first column, and those along the second."""
        order, n_blocks = np.argsort(rows[:, 0]), -(-len(rows) // _BLOCK)
        if rows.shape[1] == 2:
            length = _BLOCK * math.isqrt(n_blocks)
            second = rows[:, 1].take(order)
            for start in range(0, len(rows), length):
                strip = slice(start, start + length)
                order[strip] = order[strip].take(np.argsort(second[strip]))
        columns = aligned_zeros((2, n_blocks * _BLOCK), np.float64)
        columns[: rows.shape[1], : len(rows)] = rows.take(order, axis=0).T
        columns[:, len(rows) :] = columns[:, [len(rows) - 1]]
        starts = np.arange(0, columns.shape[1], _BLOCK)
        boxes = np.vstack([end.reduceat(columns, starts, 1) for end in (np.minimum, np.maximum)])
        return cls(order, columns, boxes, rows.shape[1])

    def arranged(self, values: Floats) -> Floats:
        """Return a value for each row in the order of the blocks, with 0 for the copies."""
        out = aligned_zeros(self.columns.shape[1:], np.float64)
        out[: len(values)] = values.take(self.order)
        return out

    def sums(
        self,
        points: Floats,
        window: Window,
        weights: Floats,
        targets: Floats,
        is_squared: bool,
        threads: int,
    ) -> tuple[Floats, Floats]:
        """Return the sums around each point, and the kernel's widths, which are NaN on failure.

        With (u, v) a row's offset from the point in widths, ``sums[point, 0, i, j]`` is the sum of
        kernel * weight * u^i * v^j, and ``sums[point, 1, i, j]`` has the target as a factor too.
        `is_squared` squares the kernel. `weights` and `targets` come from `arranged`.
        """
        pairs = np.zeros((len(points), 2))
        pairs[:, : self.n_columns] = points
        out = np.empty((len(points), 2, _POWERS, _POWERS))
        widths = np.full(len(points), window.bandwidth or math.nan)
        k = 0 if window.bandwidth else window.n_neighbors
        given = tuple(map(read_only, (self.columns, self.boxes, weights, targets)))
        settings = self.n_columns, len(self.order), k, window.inflation, is_squared

        def sum_at(chunk: slice) -> None:
            shapes = (2, self.boxes.shape[1]), weights.shape, (3 * _BLOCK,), (2 * _TABLE * _LANES,)
            scratch = (aligned_zeros(shape, np.float64) for shape in shapes)
            _sum(*given, *settings, *scratch, pairs[chunk], widths[chunk], out[chunk])  # type: ignore[arg-type, call-arg]

        cost = (k or len(self.order)) + 2 * self.boxes.size
        threads = threads if cost * len(points) >= _MIN_ROWS_FOR_THREADS else 1
        run(sum_at, chunk_slices(len(points), _ROWS_PER_TASK // cost, threads), threads)
        return out, widths


@kernel
def _sum(
    columns: Floats,
    boxes: Floats,
    weights: Floats,
    targets: Floats,
    n_columns: int,
    n_rows: int,
    k: int,
    inflation: float,
    is_squared: bool,
    bounds: Floats,
    squares: Floats,
    terms: Floats,
    lanes: Floats,
    points: Floats,
    widths: Floats,
    out: Floats,
) -> None:
    """With a `k` of 0, `widths` are given. The arrays from `bounds` to `lanes` are scratch."""
    near, far = bounds[0], bounds[1]
    for point in range(len(points)):
        x, y = points[point, 0], points[point, 1]
        for block in range(len(near)):
            left, right = boxes[0, block] - x, x - boxes[2, block]
            below, above = boxes[1, block] - y, y - boxes[3, block]
            near[block] = _square(max(left, right, 0.0), max(below, above, 0.0))
            far[block] = _square(min(left, right), min(below, above))
        if k:
            square = _squared_radius(columns, n_rows, k, near, far, x, y, squares)
            widths[point] = math.sqrt(square) * inflation
        width = widths[point]
        for at in range(len(lanes)):
            lanes[at] = 0
        for block in range(len(near)):
            if not near[block] < width * width:
                continue
            for at in range(0, _BLOCK, _LANES):
                place = block * _BLOCK + at
                u = (load(columns[0], place, _LANES) - x) * (1 / width)
                if n_columns == 1:
                    distance = abs(u)
                else:
                    v = (load(columns[1], place, _LANES) - y) * (1 / width)
                    distance = math.sqrt(multiply_add(u, u, v * v))
                    store(terms, _V + at, v)
                weight = where(distance < tie_floor(1.0), tricube(distance), 0.0)
                weight = weight * weight if is_squared else weight
                store(terms, _U + at, u)
                store(terms, at, weight * load(weights, place, _LANES))
            of_block = targets[block * _BLOCK :]
            _add_powers(terms, of_block, 0, lanes)
            if n_columns == 2:  # written out, so that each call is compiled for its own power
                _add_powers(terms, of_block, 1, lanes)
                _add_powers(terms, of_block, 2, lanes)
                _add_powers(terms, of_block, 3, lanes)
                _add_powers(terms, of_block, 4, lanes)
        for at in range(2 * _TABLE):
            sums, total = load(lanes, at * _LANES, _LANES), 0.0
            for each in range(_LANES):
                total += lane(sums, each)
            out[point, at // _TABLE, at % _TABLE // _POWERS, at % _POWERS] = total


@inlined
def _square(first: Any, second: Any) -> Any:
    return first * first + second * second


@inlined
def _add_powers(terms: Floats, targets: Floats, j: int, lanes: Floats) -> None:
    """Add a block's sums for the power j of v, after multiplying its weights by one more v."""
    s0 = s1 = s2 = s3 = s4 = t0 = t1 = t2 = zeros(np.float64, _LANES)
    for at in range(0, _BLOCK, _LANES):
        w0, u = load(terms, at, _LANES), load(terms, _U + at, _LANES)
        if j:
            w0 = w0 * load(terms, _V + at, _LANES)
            store(terms, at, w0)
        w1, target = w0 * u, load(targets, at, _LANES)
        w2 = w1 * u
        s0, s1, s2 = s0 + w0, multiply_add(w0, u, s1), multiply_add(w1, u, s2)
        s3, s4 = multiply_add(w2, u, s3), multiply_add(w2 * u, u, s4)
        t0, t1 = multiply_add(w0, target, t0), multiply_add(w1, target, t1)
        t2 = multiply_add(w2, target, t2)
    # The compiler drops the sums that are not needed.
    _add(lanes, 0, j, _POWERS, 0, s0)
    _add(lanes, 1, j, _POWERS, 0, s1)
    _add(lanes, 2, j, _POWERS, 0, s2)
    _add(lanes, 3, j, _POWERS, 0, s3)
    _add(lanes, 4, j, _POWERS, 0, s4)
    _add(lanes, 0, j, _TARGET_POWERS, _TABLE, t0)
    _add(lanes, 1, j, _TARGET_POWERS, _TABLE, t1)
    _add(lanes, 2, j, _TARGET_POWERS, _TABLE, t2)


@inlined
def _add(lanes: Floats, i: int, j: int, n_powers: int, table: int, sums: Any) -> None:
    if i + j < n_powers:
        at = (table + i * _POWERS + j) * _LANES
        store(lanes, at, load(lanes, at, _LANES) + sums)


@routine
def _squared_radius(
    columns: Floats, n_rows: int, k: int, near: Floats, far: Floats, x: float, y: float, out: Floats
) -> float:
    """Return the k-th smallest squared distance from (x, y), or NaN. `out` is scratch."""
    n_copies = columns.shape[1] - n_rows
    low = count_to_kth(near, -(-k // _BLOCK), near[len(near) // 2], _MAX_PASSES)
    high = count_to_kth(far, -(-(k + n_copies) // _BLOCK), low, _MAX_PASSES)
    if not low <= high < math.inf:
        return math.nan
    count = 0
    for block in range(len(near)):
        size = min(_BLOCK, n_rows - block * _BLOCK)
        if far[block] < low:
            k -= size
        elif near[block] <= high:
            for at in range(0, _BLOCK, _LANES):
                u = load(columns[0], block * _BLOCK + at, _LANES) - x
                v = load(columns[1], block * _BLOCK + at, _LANES) - y
                store(out, count + at, _square(u, v))
            count += size
    return count_to_kth(out[:count], k, (low + high) / 2, _MAX_PASSES)
