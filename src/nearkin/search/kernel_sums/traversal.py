"""Sums a kernel over the kd-tree, to within atol + rtol * sum.

A query walks the tree, nearer child first. Each node is dropped, estimated, split, or read.

*The shift.* Terms are added as exp(log weight - decay - shift). The shift is the logarithm of some
part of the sum, and rises when a larger part turns up. So the sum is at least 1 in these units, and
never underflows, however far the query lies from the rows.

*Dropping.* Beyond the `cutoff`, all rows together would add less than a small share of
exp(shift). That share is a quarter of rtol, or what rounding would lose anyway.

*Estimating.* With t the squared distance, a node's box gives the least and the greatest t of its
rows, so their mean kernel lies between K(greatest) and K(least). Under the Euclidean distance their
mean t is known too: that of the centre, plus the squared spread. As K is convex in t, their mean
kernel is then at least K(mean t), by Jensen's inequality, and at most the chord between the two
ends at mean t. This gap shrinks with the square of the node's width, and not just with its width.

The middle of the two bounds is off by half their gap at most. The errors may add up to atol plus
the rest of rtol times a lower bound of the sum. A node may take a share of what is left of that:
its share of the weight that is still to be visited.

Each query is summed alone and in a fixed order, so its answer depends on no other query.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel, read_only, routine
from nearkin._jit.simd import lane, load, not_above, store, where, zeros
from nearkin._jit.simd_exp import exponential
from nearkin._jit.threads import checkpoint
from nearkin._typing import Array, Floats
from nearkin.metrics.norms import Euclidean, Norm, combine, finish, term, total_limit
from nearkin.search.indexes.kd_boxes import node_number
from nearkin.search.indexes.kd_build import LEAF_ROWS, MAX_DEPTH, Tree
from nearkin.search.indexes.kd_tree import VALUES_BETWEEN_CHECKPOINTS
from nearkin.search.kernel_sums.kernels import (
    EPANECHNIKOV,
    ROUNDING,
    TOPHAT,
    decay,
    height,
    is_compact,
    reach,
)
from nearkin.search.kernel_sums.moments import Moments

_LANES = 8  # of the kernel's formulas, which would not fit in the registers for a whole leaf
_ALL_LANES = (1 << _LANES) - 1
_MAX_BLOCK = 16  # leaves that are read at once
_HOPELESS = 64  # an error this many times too large is seldom mended by splitting a block
_SETTLED, _READ, _SPLIT = range(3)
_COLUMNS_BETWEEN_LOOKS = 8  # at whether a row can still be within the cutoff

_NO_SHIFT = -1e308  # finite, so that it can be taken from the -inf of a weight of 0
_HEADROOM = 4.0  # how far a term may exceed the shift, which then rises less often
_MAX_ATOL = 1e250  # far below the gap of a node whose upper bound `exponential` has clipped
_MEAN_MARGIN = 1e-12  # covers the rounding of a node's mean t, relative to its greatest

# The squared arc over the squared chord, in powers of the latter, highest first.
_ARC_SERIES = tuple(2 / (n * n * math.comb(2 * n, n)) for n in range(12, 0, -1))
_MAX_SERIES_CHORD = 0.25  # squared

# One query's sum so far. `least` is a lower bound of the whole sum, and `spent` bounds the error.
_TALLY = np.dtype([(name, float) for name in ("shift", "sum", "least", "spent", "atol", "cutoff")])
# A far child that waits, with the weight of all that waited before it.
_DEFERRED = np.dtype([("first", np.int64), ("stop", np.int64), ("weight_before", float)])
_LANE_NUMBERS = np.arange(4.0)


class Window(NamedTuple):
    """A kernel, its bandwidth and the tolerances, as the traversal reads them."""

    kind: int
    scale: float  # of differences, for an extreme bandwidth. A power of two rounds nothing
    bandwidth: float  # times the scale
    edge: float  # the least total that is not within one bandwidth
    is_euclidean: bool  # whether a total is a squared length
    is_spherical: bool  # whether that length is a chord of the unit sphere, and the arc is meant
    log_atol: float
    rtol: float  # for estimates
    negligible: float  # the decay beyond the shift at which rows are dropped
    block: int  # a node of this many leaves is read whole, since tests of its parts cost more


def make_window(
    kind: int,
    bandwidth: float,
    norm: Norm,
    is_spherical: bool,
    moments: Moments,
    log_atol: float,
    rtol: float,
) -> Window:
    exponent = min(max(math.frexp(bandwidth)[1], -1000), 1000)
    scale = 1.0 if is_spherical or abs(exponent) <= 20 else math.ldexp(1.0, -exponent)
    if not is_spherical:
        edge = _least_total(norm, bandwidth * scale)
    else:
        edge = (2 * math.sin(bandwidth / 2)) ** 2 if bandwidth <= math.pi else 5.0
    root = node_number(0, len(moments.row_weights))
    negligible = moments.log_weights[root] - math.log(max(min(rtol, 1.0) / 4, ROUNDING))
    n_columns = moments.centers.shape[1]
    block = min(max(1 if is_compact(kind) else 2, n_columns // 2), _MAX_BLOCK)
    is_euclidean = isinstance(norm, Euclidean)
    geometry = scale, bandwidth * scale, edge, is_euclidean, is_spherical
    return Window(kind, *geometry, log_atol, 0.75 * rtol, float(negligible), block)


def _least_total(norm: Norm, distance: float) -> float:
    """A row is within this distance just if its total is below the result, whatever rounds."""
    total = norm.term(distance)
    while norm.finish(total) >= distance:
        total = math.nextafter(total, 0)
    while norm.finish(total) < distance:
        total = math.nextafter(total, math.inf)
    return total


def tree_log_sums(
    tree: Tree, boxes: Floats, moments: Moments, norm: Norm, window: Window, queries: Floats
) -> tuple[Floats, int]:
    """Return the logarithm of each query's sum, and the number of leaves read."""
    queries, out = read_only(queries), np.empty(len(queries))
    scratch = np.empty(1, _TALLY), np.empty(MAX_DEPTH, _DEFERRED), np.empty(_MAX_BLOCK * LEAF_ROWS)
    done = leaves_read = 0
    while done < len(queries):
        checkpoint()
        done, leaves = _sum(tree, boxes, moments, norm, window, queries, done, out, *scratch)
        leaves_read += leaves
    return out, leaves_read


@kernel
def _sum(
    tree: Tree,
    boxes: Floats,
    moments: Moments,
    norm: Norm,
    window: Window,
    queries: Floats,
    query: int,
    out: Floats,
    tallies: Array,
    deferred: Array,
    totals: Floats,
) -> tuple[int, int]:
    """Answer queries from `query` on, until a checkpoint is due.

    Returns the next query, and the number of leaves read.
    """
    tally = tallies[0]
    leaves_read = visits = 0
    max_steps = VALUES_BETWEEN_CHECKPOINTS // (LEAF_ROWS * queries.shape[1]) + 1
    while query < len(queries) and leaves_read + visits < max_steps:
        point = queries[query]
        _start(window, tally)
        first, stop, n_deferred, weight_deferred = 0, len(tree.splits), 0, 0.0
        while True:
            visits += 1
            node = np.uint64(node_number(first, stop))
            step = _settle(boxes, moments, norm, window, node, point, weight_deferred, tally)
            if step != _SETTLED:
                if stop - first > (window.block if step == _SPLIT else _MAX_BLOCK):
                    middle = (first + stop) >> 1
                    split = tree.splits[np.uint64(middle)]
                    value = point[np.uint64(split.column)]
                    goes_left = value - split.left_max < split.right_min - value
                    far = deferred[np.uint64(n_deferred)]
                    far.first, far.stop = (middle, stop) if goes_left else (first, middle)
                    far.weight_before = weight_deferred
                    weight_deferred += moments.weights[np.uint64(node_number(far.first, far.stop))]
                    n_deferred += 1
                    first, stop = (first, middle) if goes_left else (middle, stop)
                    continue
                _read(tree, moments, norm, window, first, stop, point, totals, tally)
                leaves_read += stop - first
            if n_deferred == 0:
                break
            n_deferred -= 1
            far = deferred[np.uint64(n_deferred)]
            first, stop, weight_deferred = far.first, far.stop, far.weight_before
        out[query] = math.log(tally.sum) + tally.shift
        query += 1
    return query, leaves_read


@inlined
def _start(window: Window, tally: Any) -> None:
    tally.sum = tally.least = tally.spent = 0.0
    if is_compact(window.kind):
        tally.shift, tally.cutoff = 0.0, np.nextafter(window.edge, 0.0)
        tally.atol = math.exp(window.log_atol)
    else:
        tally.shift, tally.cutoff, tally.atol = _NO_SHIFT, math.inf, 0.0


@routine
def _raise_shift(norm: Norm, window: Window, tally: Any, shift: float) -> float:
    """Move to a larger shift, and return the factor that converts the old units."""
    factor = math.exp(tally.shift - shift)
    tally.sum *= factor
    tally.least *= factor
    tally.spent *= factor
    tally.shift, tally.atol = shift, min(math.exp(window.log_atol - shift), _MAX_ATOL)
    # On the sphere this takes an arc for a chord, which is on the safe side.
    farthest = reach(window.kind, window.negligible - shift) * window.bandwidth
    tally.cutoff = total_limit(norm, farthest)
    return factor


@inlined
def _settle(
    boxes: Floats,
    moments: Moments,
    norm: Norm,
    window: Window,
    node: Any,
    point: Floats,
    weight_deferred: float,
    tally: Any,
) -> int:
    """Drop a node or add an estimate of it, if the tolerances allow, and return the next step."""
    # Rounding keeps order, so these bound the totals of the rows as `_read` computes them.
    near = far = 0.0
    for column in range(len(point)):
        above, below = (
            point[column] - boxes[node, 0, column],
            boxes[node, 1, column] - point[column],
        )
        near = combine(norm, near, term(norm, min(min(above, below), 0.0) * window.scale))
        far = combine(norm, far, term(norm, max(above, below) * window.scale))
    weight = moments.weights[node]
    if near > tally.cutoff or weight == 0:
        return _SETTLED
    if window.kind == TOPHAT and far < window.edge:
        tally.sum += weight
        return _SETTLED
    has_mean = window.is_euclidean and not window.is_spherical and window.kind != TOPHAT
    is_linear = has_mean and window.kind == EPANECHNIKOV and far < window.edge
    is_exact = window.rtol == 0 and window.log_atol == -math.inf
    # If no part of a node can be dropped or estimated, tests of its parts are wasted.
    otherwise = _READ if far <= tally.cutoff < math.inf else _SPLIT
    if (is_exact and not is_linear and near < far) or far == math.inf:
        return otherwise

    inner, near_share = far, 1.0  # where the lower bound is taken, and the chord's near end's part
    if has_mean and near < far:
        mean = (moments.spreads[node] * window.scale) ** 2
        for column in range(len(point)):
            offset = point[column] - boxes[node, 0, column] - moments.centers[node, column]
            mean += (offset * window.scale) ** 2
        if is_linear:
            tally.sum += weight * max(1.0 - mean / window.bandwidth**2, 0.0)
            return _SETTLED
        margin = far * _MEAN_MARGIN
        inner, near_share = min(mean + margin, far), min((far - mean + margin) / (far - near), 1.0)

    lanes = load(_LANE_NUMBERS, 0, 4)
    totals = where(lanes == 0.0, near, where(lanes == 1.0, inner, far))
    if is_compact(window.kind):
        values = _heights(norm, window, totals) * weight
    else:
        logs = moments.log_weights[node] - decay(window.kind, _squares(norm, window, totals))
        if lane(logs, 1) > tally.shift + _HEADROOM:
            _raise_shift(norm, window, tally, lane(logs, 1))
        values = exponential(logs - tally.shift)
    lower = lane(values, 1)
    upper = near_share * lane(values, 0) + (1 - near_share) * lane(values, 2)
    error = max(upper - lower, 0.0) / 2
    tally.least = max(tally.least, tally.sum - tally.spent + lower)
    left = tally.atol + window.rtol * tally.least - tally.spent
    allowed = left * (weight / (weight + weight_deferred))
    if error > allowed:
        return otherwise if error > _HOPELESS * allowed else _SPLIT
    tally.sum += lower + error
    tally.spent += error
    return _SETTLED


@inlined
def _read(
    tree: Tree,
    moments: Moments,
    norm: Norm,
    window: Window,
    first: int,
    stop: int,
    point: Floats,
    leaf_totals: Floats,
    tally: Any,
) -> None:
    """Add the rows of leaves [first, stop)."""
    for leaf in range(first, stop):
        lanes = _totals(tree, norm, window, leaf, point, tally.cutoff)
        store(leaf_totals, (leaf - first) * LEAF_ROWS, lanes)
    sums = zeros(np.float64, _LANES)
    for slot in range(first * LEAF_ROWS, stop * LEAF_ROWS, _LANES):
        totals = load(leaf_totals, slot - first * LEAF_ROWS, _LANES)
        if not not_above(totals, tally.cutoff):
            continue
        if is_compact(window.kind):
            sums += _heights(norm, window, totals) * load(moments.row_weights, slot, _LANES)
            continue
        logs = load(moments.row_log_weights, slot, _LANES)
        logs = logs - decay(window.kind, _squares(norm, window, totals))
        if not_above(logs, tally.shift + _HEADROOM) != _ALL_LANES:
            largest = tally.shift
            for position in range(_LANES):
                largest = max(largest, lane(logs, position))
            sums *= _raise_shift(norm, window, tally, largest)
        sums += exponential(logs - tally.shift)
    even = odd = 0.0
    for position in range(0, _LANES, 2):
        even, odd = even + lane(sums, position), odd + lane(sums, position + 1)
    tally.sum += even + odd


@inlined
def _totals(tree: Tree, norm: Norm, window: Window, leaf: int, point: Floats, cutoff: float) -> Any:
    """The totals of a leaf's rows. They may be left unfinished once all are beyond the cutoff."""
    totals = zeros(np.float64, LEAF_ROWS)
    for start in range(0, len(point), _COLUMNS_BETWEEN_LOOKS):
        if start and not not_above(totals, cutoff):
            break
        for column in range(start, min(start + _COLUMNS_BETWEEN_LOOKS, len(point))):
            values = load(tree.leaves, (leaf * len(point) + column) * LEAF_ROWS, LEAF_ROWS)
            diffs = values - point[np.uint64(column)]
            if window.scale == 1:
                totals = combine(norm, totals, term(norm, diffs))
            else:
                totals = combine(norm, totals, term(norm, diffs * window.scale))
    return totals


@inlined
def _heights(norm: Norm, window: Window, totals: Any) -> Any:
    squares = min(_squares(norm, window, totals), 1.0)
    return where(totals < window.edge, height(window.kind, squares), 0.0)


@inlined
def _squares(norm: Norm, window: Window, totals: Any) -> Any:
    """The squared distances in bandwidths, for a vector of totals."""
    if window.is_spherical:
        totals = _squared_arcs(totals)
    elif not window.is_euclidean:
        distances = finish(norm, totals)
        totals = distances * distances
    return totals * (1 / window.bandwidth**2)


@inlined
def _squared_arcs(squared_chords: Any) -> Any:
    """Halve the arcs until a series serves, since LLVM's arc sine takes one lane at a time."""
    squares, factor = min(squared_chords, 4.0), 1.0
    while not_above(_MAX_SERIES_CHORD, squares):
        squares, factor = squares / (2.0 + math.sqrt(4.0 - squares)), 4 * factor
    series = squares * 0.0
    for coefficient in _ARC_SERIES:
        series = series * squares + coefficient
    return series * squares * factor
