"""Sequential minimal optimisation, over whatever columns of the kernel matrix are in a cache.

With signs y and coefficients b = y * alpha, the soft-margin dual is

    maximise  y'b - b'Kb / 2    where  sum(b) = 0  and  lower <= b <= upper.

Its gradient y - Kb is each row's *residual*. A step raises the coefficient with the largest
residual among those that can rise, and lowers another by as much: the one that gains most by the
second-order rule of Fan, Chen and Lin (2005). The optimum is reached when no row that can rise has
a larger residual than a row that can fall; the difference is the *violation*.

A missing column is fetched along with those likeliest to be needed next, since a block of columns
costs far less than each alone. Unless the source can fill them at once, `take_steps` returns and
asks for them. What is cached never changes which steps are taken.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel, routine
from nearkin._jit.simd import lane, load, lowest_bit, not_above, store
from nearkin._typing import Array, Floats, Positions
from nearkin.models.svm.kernels.loops import LANES, zero_lanes
from nearkin.models.svm.kernels.matrix import ColumnSource, fill_at_once

_MIN_CURVATURE = 1e-12  # stands in for that of equal rows, or of a kernel that is not definite


class DualState(NamedTuple):
    """Arrays padded to whole vectors, with rows that can move neither way."""

    coefficients: Floats
    residuals: Floats
    lower: Floats
    upper: Floats
    diagonal: Floats
    up_mask: Floats  # 0 for a row that can rise, else infinity: a mask that vectors can add
    low_mask: Floats


class ColumnCache(NamedTuple):
    """Columns in slots. A hand goes round, and evicts those unused since its last visit."""

    columns: Floats
    slot_of: Positions  # -1 for a column that is absent
    owners: Positions  # -1 for an empty slot
    was_used: Array
    hand: Positions
    wanted: Positions  # a request: the columns, the slots that they go to, and how urgent each is
    wanted_slots: Positions
    urgencies: Floats


@kernel
def start_state(state: DualState, given: tuple[Floats, ...]) -> None:
    """Fill a state of zeros from the unpadded values of its first fields."""
    for field in range(len(given)):
        target, values = state[field], given[field]
        for row in range(len(values)):
            target[row] = values[row]
    for row in range(len(state.residuals)):
        _bar(state, row)


@inlined
def _bar(state: DualState, row: int) -> None:
    state.up_mask[row] = 0.0 if state.coefficients[row] < state.upper[row] else np.inf
    state.low_mask[row] = 0.0 if state.coefficients[row] > state.lower[row] else np.inf


@kernel
def take_steps(
    state: DualState,
    cache: ColumnCache,
    source: ColumnSource,
    tolerance: float,
    most_steps: int,
    most_wanted: int,
) -> tuple[int, int, float, float]:
    """Step until the violation is below `tolerance`, a column is missing, or `most_steps` are made.

    Returns the number of steps and of columns wanted, the highest residual of a row that can rise,
    and the lowest of one that can fall.
    """
    coefficients, residuals, lower, upper, diagonal, _, _ = state
    steps, size, rising_slot, falling_slot = 0, 0.0, 0, 0
    while True:
        rising, highest, lowest = _update(state, cache.columns, rising_slot, falling_slot, size)
        if not highest - lowest >= tolerance or steps == most_steps:
            return steps, 0, highest, lowest

        missing, rising_slot = rising, cache.slot_of[rising]
        if rising_slot >= 0:
            falling = _best_partner(state, cache.columns, rising_slot, rising)
            missing, falling_slot = falling, cache.slot_of[falling]
        if rising_slot < 0 or falling_slot < 0:
            count = _choose_wanted(state, cache, missing, (highest + lowest) / 2, most_wanted)
            _make_room(cache, count, rising_slot)
            if not fill_at_once(
                source, cache.wanted[:count], cache.columns, cache.wanted_slots[:count]
            ):
                return steps, count, highest, lowest
            size = 0.0
            continue
        cache.was_used[rising_slot] = cache.was_used[falling_slot] = True

        curvature = diagonal[rising] + diagonal[falling] - 2 * cache.columns[rising_slot, falling]
        size = (highest - residuals[falling]) / max(curvature, _MIN_CURVATURE)
        headroom = upper[rising] - coefficients[rising]
        legroom = coefficients[falling] - lower[falling]
        size = min(size, headroom, legroom)
        # A coefficient that reaches its bound must equal it exactly.
        coefficients[rising] = upper[rising] if size == headroom else coefficients[rising] + size
        coefficients[falling] = lower[falling] if size == legroom else coefficients[falling] - size
        _bar(state, rising)
        _bar(state, falling)
        steps += 1


@inlined
def _lanes_above(values: Any, limits: Any) -> int:
    """A word with a bit for each such lane. A new best is rare, so a branch on it is cheap."""
    return not_above(values, limits) ^ ((1 << LANES) - 1)


@inlined
def _largest(values: Any) -> tuple[int, float]:
    best, value = 0, -np.inf
    for position in range(LANES):
        if lane(values, position) > value:
            best, value = position, lane(values, position)
    return best, value


@inlined
def _update(
    state: DualState, columns: Floats, rising_slot: int, falling_slot: int, size: float
) -> tuple[int, float, float]:
    """Apply the last step to the residuals, and in the same pass find their extremes."""
    count = len(state.residuals)
    rising, highest, lowest = 0, -np.inf, zero_lanes() + np.inf
    for at in range(0, count, LANES):
        residuals = load(state.residuals, at, LANES)
        if size != 0:
            raised = load(columns, rising_slot * count + at, LANES)
            lowered = load(columns, falling_slot * count + at, LANES)
            residuals = residuals - size * (raised - lowered)
            store(state.residuals, at, residuals)
        can_rise = residuals - load(state.up_mask, at, LANES)
        if _lanes_above(can_rise, highest):
            position, highest = _largest(can_rise)
            rising = at + position
        lowest = min(residuals + load(state.low_mask, at, LANES), lowest)
    return rising, highest, -_largest(0.0 - lowest)[1]


@inlined
def _best_partner(state: DualState, columns: Floats, slot: int, rising: int) -> int:
    count, highest, own = len(state.residuals), state.residuals[rising], state.diagonal[rising]
    falling, best = 0, 0.0
    for at in range(0, count, LANES):
        can_fall = load(state.residuals, at, LANES) + load(state.low_mask, at, LANES)
        slopes = max(highest - can_fall, 0.0)
        shared = load(columns, slot * count + at, LANES)
        curvatures = max(own + load(state.diagonal, at, LANES) - 2.0 * shared, _MIN_CURVATURE)
        if _lanes_above(slopes * slopes, best * curvatures):
            position, best = _largest(slopes * slopes / curvatures)
            falling = at + position
    return falling


@routine
def _choose_wanted(
    state: DualState, cache: ColumnCache, missing: int, middle: float, most: int
) -> int:
    """List the missing column, then the absent ones whose rows press hardest to move."""
    wanted, urgencies = cache.wanted, cache.urgencies
    wanted[0], urgencies[0], count, least = missing, np.inf, 1, -np.inf
    for at in range(0, len(state.residuals) if most > 1 else 0, LANES):
        excess = load(state.residuals, at, LANES) - middle
        upwards = excess - load(state.up_mask, at, LANES)
        pressures = max(upwards, 0.0 - excess - load(state.low_mask, at, LANES))
        candidates = _lanes_above(pressures, least)
        while candidates:
            position = lowest_bit(candidates)
            candidates &= candidates - 1
            row, urgency = at + position, lane(pressures, position)
            if urgency > least and cache.slot_of[row] < 0 and row != missing:
                count = min(count + 1, most)
                place = count - 1
                while urgencies[place - 1] < urgency:
                    wanted[place], urgencies[place] = wanted[place - 1], urgencies[place - 1]
                    place -= 1
                wanted[place], urgencies[place] = row, urgency
                if count == most:
                    least = urgencies[count - 1]
    return count


@routine
def _make_room(cache: ColumnCache, count: int, kept_slot: int) -> None:
    slot = cache.hand[0]
    for position in range(count):
        while cache.was_used[slot] or slot == kept_slot:
            cache.was_used[slot] = False
            slot = (slot + 1) % len(cache.owners)
        if cache.owners[slot] >= 0:
            cache.slot_of[cache.owners[slot]] = -1
        column = cache.wanted[position]
        cache.owners[slot], cache.slot_of[column], cache.was_used[slot] = column, slot, True
        cache.wanted_slots[position] = slot
        slot = (slot + 1) % len(cache.owners)
    cache.hand[0] = slot
    for position in range(1, count):  # these are guesses, and the first to go unless they are used
        cache.was_used[cache.wanted_slots[position]] = False
