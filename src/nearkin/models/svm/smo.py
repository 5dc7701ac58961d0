"""Sequential minimal optimisation, over whatever columns of the kernel matrix are in a cache.

``dual`` states the problem. Its *gradient* is linear - Kb, which is -y * G in LIBSVM's notation. A
row's *slope* is its gradient less epsilon above 0, and plus epsilon below 0. So a coefficient of 0
has one slope upwards and another downwards, and a step that reaches 0 ends there.

The rows whose coefficients can rise form the set I_up, and those whose coefficients can fall form
I_low. A step changes a *working set* of two rows. It raises the coefficient of i, the row in I_up
with the largest slope, and lowers that of j by as much. The row j is the one in I_low that gains
most, by the second-order rule of Fan, Chen and Lin (2005). The optimum is reached when the largest
slope in I_up, `g_max`, is no more than the smallest in I_low, `g_min`. Their difference is the
*violation*.

For wide rows a block of columns costs far less than each alone, so a missing column is fetched
along with those likeliest to be needed next. Unless the source can fill them at once, `take_steps`
returns and asks for them. What is cached never changes which steps are taken.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel, routine
from nearkin._jit.simd import lane, load, lowest_bit, not_above, store, zeros
from nearkin._typing import Floats, Positions
from nearkin.models.svm.kernels.loops import LANES
from nearkin.models.svm.kernels.matrix import ColumnSource, fill_at_once

_MIN_CURVATURE = 1e-12  # LIBSVM's tau, for equal rows or a kernel that is not definite
_EVICTION_CHOICES = 32


class DualState(NamedTuple):
    """The variables of the dual problem, padded to whole SIMD vectors with rows in neither set."""

    coefficients: Floats
    gradient: Floats
    lower: Floats
    upper: Floats
    diagonal: Floats
    # The slope upwards is gradient - up_mask, and that downwards is gradient + low_mask. A mask is
    # plus or minus epsilon, or infinity for a row outside the set, so SIMD code needs no branch.
    up_mask: Floats
    low_mask: Floats


class ColumnCache(NamedTuple):
    """Columns of the kernel matrix in slots.

    A hand goes round the slots. Once all are full, it looks at the next few, and evicts the column
    of the row that violates least. That is mostly a row which has settled at a bound for good.
    """

    columns: Floats
    slot_of: Positions  # -1 for a column that is absent
    column_of: Positions  # -1 for an empty slot
    hand: Positions
    requested: Positions  # the columns to fetch, with the slot and the priority of each
    requested_slots: Positions
    priorities: Floats


@kernel
def start_state(state: DualState, given: tuple[Floats, ...], epsilon: float) -> None:
    """Fill a state of zeros from the unpadded values of its first fields."""
    for field in range(len(given)):
        target, values = state[field], given[field]
        for row in range(len(values)):
            target[row] = values[row]
    for row in range(len(state.gradient)):
        _update_masks(state, row, epsilon)


@inlined
def _update_masks(state: DualState, row: int, epsilon: float) -> None:
    """Record whether a row is in I_up and in I_low, and what a move either way costs."""
    coefficient = state.coefficients[row]
    up_cost = epsilon if coefficient >= 0 else -epsilon
    low_cost = epsilon if coefficient <= 0 else -epsilon
    state.up_mask[row] = up_cost if coefficient < state.upper[row] else np.inf
    state.low_mask[row] = low_cost if coefficient > state.lower[row] else np.inf


@kernel
def take_steps(
    state: DualState,
    cache: ColumnCache,
    source: ColumnSource,
    epsilon: float,
    tolerance: float,
    max_steps: int,
    max_requested: int,
) -> tuple[int, int, float, float]:
    """Take SMO steps until the violation is below `tolerance`, or `max_steps` are taken.

    It also stops for a missing column that only Python can fill. Returns the number of steps, the
    number of columns that are requested, `g_max` and `g_min`.
    """
    coefficients, gradient, lower, upper, diagonal, _, low_mask = state
    steps, size, slot_i, slot_j = 0, 0.0, 0, 0
    while True:
        i, g_max, g_min = _update_gradient(state, cache.columns, slot_i, slot_j, size)
        if not g_max - g_min >= tolerance or steps == max_steps:
            return steps, 0, g_max, g_min

        missing, slot_i = i, cache.slot_of[i]
        if slot_i >= 0:
            j = _select_j(state, cache.columns, slot_i, i)
            missing, slot_j = j, cache.slot_of[j]
        if slot_i < 0 or slot_j < 0:
            middle = (g_max + g_min) / 2
            count = _request_columns(state, cache, missing, middle, max_requested)
            _assign_slots(state, cache, count, middle, slot_i)
            if not fill_at_once(
                source, cache.requested[:count], cache.columns, cache.requested_slots[:count]
            ):
                return steps, count, g_max, g_min
            size = 0.0
            continue

        curvature = diagonal[i] + diagonal[j] - 2 * cache.columns[slot_i, j]
        size = (g_max - (gradient[j] + low_mask[j])) / max(curvature, _MIN_CURVATURE)
        bound_i = upper[i] if coefficients[i] >= 0 else 0.0
        bound_j = lower[j] if coefficients[j] <= 0 else 0.0
        room_i, room_j = bound_i - coefficients[i], coefficients[j] - bound_j
        size = min(size, room_i, room_j)
        # A coefficient that reaches its bound must equal it exactly.
        coefficients[i] = bound_i if size == room_i else coefficients[i] + size
        coefficients[j] = bound_j if size == room_j else coefficients[j] - size
        _update_masks(state, i, epsilon)
        _update_masks(state, j, epsilon)
        steps += 1


@inlined
def _lanes_above(values: Any, limits: Any) -> int:
    """Return a bit mask of the lanes above their limits. It is rarely set, so is cheap to test."""
    return not_above(values, limits) ^ ((1 << LANES) - 1)


@inlined
def _largest(values: Any) -> tuple[int, float]:
    """Return the first lane with the largest value, and that value."""
    best, value = 0, -np.inf
    for position in range(LANES):
        if lane(values, position) > value:
            best, value = position, lane(values, position)
    return best, value


@inlined
def _update_gradient(
    state: DualState, columns: Floats, slot_i: int, slot_j: int, size: float
) -> tuple[int, float, float]:
    """Apply the last step to the gradient, and in the same pass find i, `g_max` and `g_min`."""
    count = len(state.gradient)
    i, g_max, g_min = 0, -np.inf, zeros(np.float64, LANES) + np.inf
    for at in range(0, count, LANES):
        gradient = load(state.gradient, at, LANES)
        if size != 0:
            column_i = load(columns, slot_i * count + at, LANES)
            column_j = load(columns, slot_j * count + at, LANES)
            gradient = gradient - size * (column_i - column_j)
            store(state.gradient, at, gradient)
        in_up = gradient - load(state.up_mask, at, LANES)
        if _lanes_above(in_up, g_max):
            position, g_max = _largest(in_up)
            i = at + position
        g_min = min(gradient + load(state.low_mask, at, LANES), g_min)
    return i, g_max, -_largest(0.0 - g_min)[1]


@inlined
def _select_j(state: DualState, columns: Floats, slot: int, i: int) -> int:
    """Return the row in I_low with which a step on i would gain most."""
    count, diagonal_i = len(state.gradient), state.diagonal[i]
    j, best, g_max = 0, 0.0, state.gradient[i] - state.up_mask[i]
    for at in range(0, count, LANES):
        in_low = load(state.gradient, at, LANES) + load(state.low_mask, at, LANES)
        gaps = max(g_max - in_low, 0.0)
        column_i = load(columns, slot * count + at, LANES)
        diagonal = load(state.diagonal, at, LANES)
        curvatures = max(diagonal_i + diagonal - 2.0 * column_i, _MIN_CURVATURE)
        if _lanes_above(gaps * gaps, best * curvatures):
            position, best = _largest(gaps * gaps / curvatures)
            j = at + position
    return j


@routine
def _request_columns(
    state: DualState, cache: ColumnCache, missing: int, middle: float, limit: int
) -> int:
    """Request the missing column, and the absent ones of the most violating rows.

    Returns how many were requested, which is at most `limit`.
    """
    requested, priorities = cache.requested, cache.priorities
    requested[0], priorities[0], count, threshold = missing, np.inf, 1, -np.inf
    for at in range(0, len(state.gradient) if limit > 1 else 0, LANES):
        excess = load(state.gradient, at, LANES) - middle
        upwards = excess - load(state.up_mask, at, LANES)
        violations = max(upwards, 0.0 - excess - load(state.low_mask, at, LANES))
        candidates = _lanes_above(violations, threshold)
        while candidates:
            position = lowest_bit(candidates)
            candidates &= candidates - 1
            row, priority = at + position, lane(violations, position)
            if priority > threshold and cache.slot_of[row] < 0 and row != missing:
                count = min(count + 1, limit)
                rank = count - 1
                while priorities[rank - 1] < priority:
                    requested[rank], priorities[rank] = requested[rank - 1], priorities[rank - 1]
                    rank -= 1
                requested[rank], priorities[rank] = row, priority
                if count == limit:
                    threshold = priorities[count - 1]
    return count


@routine
def _assign_slots(
    state: DualState, cache: ColumnCache, count: int, middle: float, kept_slot: int
) -> None:
    """Give each requested column a slot, evicting any column but that in `kept_slot`.

    At most half the slots are requested, so each request has its own choice of at least two.
    """
    hand, n_slots = cache.hand[0], len(cache.column_of)
    for position in range(count):
        slot, least = -1, np.inf
        for _ in range(min(_EVICTION_CHOICES, n_slots // count)):
            seen, row = hand, cache.column_of[hand]
            hand = hand + 1 if hand + 1 < n_slots else 0
            if row < 0:
                slot = seen
                break
            excess = state.gradient[row] - middle
            violation = max(excess - state.up_mask[row], -excess - state.low_mask[row])
            if seen != kept_slot and (slot < 0 or violation < least):
                slot, least = seen, violation
        if cache.column_of[slot] >= 0:
            cache.slot_of[cache.column_of[slot]] = -1
        column = cache.requested[position]
        cache.column_of[slot], cache.slot_of[column] = column, slot
        cache.requested_slots[position] = slot
    cache.hand[0] = hand
