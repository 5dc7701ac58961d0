"""Splits the difference between two predictions among the columns, by their Shapley values.

Change a start row into an end row one column at a time, and credit each column with the step that
the prediction then takes. The steps add up to the whole difference, in whatever order the columns
go. A column's Shapley value is its mean step over all orders. A row on the way is a *mixture*: it
has the end's values in some columns, and the start's in the others.

With m differing columns there are 2^m mixtures. For a small m all are predicted. Otherwise a few
orders are drawn, each with its reverse. Such an antithetic pair is exact for any effect of one or
two columns, so only interactions among three or more are estimated.
"""

import math
import zlib
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.preprocessing import Table

_MAX_EXACT_COLUMNS = 8
# A pair's sample has about this many mixtures, or fewer if they are wide and so slow to predict.
_SAMPLED_MIXTURES, _SAMPLED_VALUES = 128, 1 << 14
_VALUES_PER_BATCH, _MIXTURES_PER_BATCH = 1 << 20, 1 << 15


class _Design(NamedTuple):
    """The mixtures to predict, and the steps between them that make each column's value.

    Mixtures are numbered from 2. The start is 0, and the end is 1.
    """

    is_changed: Array  # (mixtures, m)
    before: Positions  # (m, steps): the mixture from which each step goes
    after: Positions
    weights: Floats  # (m, steps)

    @classmethod
    def exact(cls, m: int) -> Self:
        subsets, bits = np.arange(1 << m), 1 << np.arange(m)
        is_changed = subsets[:, None] & bits > 0
        before = np.array([subsets[~each] for each in is_changed.T])
        by_size = np.array([1 / (m * math.comb(m - 1, size)) for size in range(m)])
        numbers = np.r_[0, subsets[1:-1] + 1, 1]
        weights = by_size[is_changed.sum(axis=1)[before]]
        return cls(is_changed[1:-1], numbers[before], numbers[before + bits[:, None]], weights)

    @classmethod
    def sampled(cls, m: int, n_mixtures: int) -> Self:
        random = np.random.RandomState(m)  # whose stream is the same in every release of NumPy
        n_drawn = max(1, round(n_mixtures / (2 * (m - 1))))
        drawn = np.array([random.permutation(m) for _ in range(n_drawn)])
        turns = np.vstack([drawn, m - 1 - drawn])  # (orders, m): when each column changes
        is_changed = (turns[:, None] < np.arange(1, m)[:, None]).reshape(-1, m)
        on_the_way = 2 + np.arange(len(is_changed)).reshape(len(turns), m - 1)
        numbers = np.pad(on_the_way, ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1)))
        before, after = (np.take_along_axis(numbers, turns + step, 1).T for step in (0, 1))
        return cls(is_changed, before, after, np.full(before.shape, 1 / len(turns)))


def column_order(table: Table) -> Positions:
    """Return an order of the columns that rests on their values, and not on their positions.

    Sampled orders are permutations of this one, so that rearranging a table changes no estimate.
    """
    if len(table.kinds) <= _MAX_EXACT_COLUMNS:
        return np.arange(len(table.kinds))

    def key(column: int) -> tuple[int, int, str]:
        bits = np.nan_to_num(table.values[:, column] + 0.0, nan=np.pi).view(np.uint64)
        # The sum does not depend on the order of the rows either. The others break its ties.
        total = int((bits ^ (bits >> np.uint64(32))).sum())
        return total, zlib.crc32(bits.tobytes()), names[column] if names else ""

    names = table.text_names
    return np.array(sorted(range(len(table.kinds)), key=key))


def shapley_values(
    predict: Callable[[Array], Floats],
    starts: Array,
    ends: Array,
    at_starts: Floats,
    at_ends: Floats,
    sources: Positions,
    order: Positions,
) -> Floats:
    """Return each column's part of ``at_ends - at_starts``, of shape (pairs, outputs, columns).

    `starts` and `ends` are encoded rows, with the predictions `at_starts` and `at_ends`, each of
    shape (pairs, outputs). `predict` gives those of other encoded rows.
    `sources` has the column of each coordinate, and `order` is from `column_order`.
    """
    places = np.argsort(order)[sources]
    pairs, coordinates = np.nonzero((starts != ends) & ~(np.isnan(starts) & np.isnan(ends)))
    differs = np.zeros((len(starts), len(order)), bool)
    differs[pairs, places[coordinates]] = True
    slots, counts = np.maximum(differs.cumsum(axis=1) - 1, 0), differs.sum(axis=1)

    values = np.zeros((len(starts), at_starts.shape[1], len(order)))
    max_mixtures = max(1, min(_MIXTURES_PER_BATCH, _VALUES_PER_BATCH // len(sources)))
    n_sampled = min(_SAMPLED_MIXTURES, _SAMPLED_VALUES // len(sources))
    for m in np.unique(counts[counts > 0]).tolist():
        design = _Design.exact(m) if m <= _MAX_EXACT_COLUMNS else _Design.sampled(m, n_sampled)
        alike, n_mixtures = np.flatnonzero(counts == m), len(design.is_changed)
        for span in chunk_slices(len(alike), max_mixtures // max(1, n_mixtures)):
            batch = alike[span]
            slot_of = slots[batch][:, places]  # which of its pair's m columns a coordinate is in
            predictions = [at_starts[batch, None], at_ends[batch, None]]
            for part in chunk_slices(n_mixtures, max_mixtures):
                is_changed = design.is_changed[part].take(slot_of, axis=1).swapaxes(0, 1)
                mixtures = np.where(is_changed, ends[batch, None], starts[batch, None])
                found = predict(mixtures.reshape(-1, len(sources)))
                predictions.append(found.reshape(len(batch), -1, at_starts.shape[1]))
            columns = order[np.nonzero(differs[batch])[1]].reshape(len(batch), m)
            values[batch[:, None], :, columns] = _mean_steps(design, np.hstack(predictions))
    return values


def _mean_steps(design: _Design, predictions: Floats) -> Floats:
    """Turn predictions (pairs, mixtures, outputs) into Shapley values (pairs, m, outputs)."""
    total = np.zeros((len(predictions), len(design.weights), predictions.shape[2]))
    # One step at a time, so that the rounding does not depend on the size of the batch.
    for before, after, weights in zip(
        design.before.T, design.after.T, design.weights.T, strict=True
    ):
        total += weights[:, None] * (predictions[:, after] - predictions[:, before])
    return total
