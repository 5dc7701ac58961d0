"""Finds the row of an id, within one segment.

Consecutive integers need no table, and text has a dict. Other integers have a hash table with
linear probing. A slot holds a row's number plus 1, or 0 if it is free, and the id itself is read
from that row. Slots are packed, with only as many bits as that number needs. So four bytes a row
leave a table of 30,000 rows half free, and one of a million rows over a third.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from nearkin._jit.compile import inlined, kernel, read_only
from nearkin._typing import Array, Positions
from nearkin.serving.ids import is_consecutive

_WORD_BITS = 32
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NO_WORDS = np.empty(0, np.uint32)


class _IntegerTable(NamedTuple):
    """The table of integer ids. It has no slots if they are consecutive."""

    lowest: int
    highest: int
    words: Array  # uint32, with one to spare
    slot_bits: int
    n_slots: int

    def find(self, own: Array, first_row: int, wanted: Array, rows: Positions) -> None:
        """Write the row of each wanted id that is among the segment's `own`."""
        _find(own, first_row, read_only(np.ascontiguousarray(wanted)), rows, *self)


class _TextTable(NamedTuple):
    """The table of ids that are Python objects."""

    row_of: dict[int | str, int]

    def find(self, own: Array, first_row: int, wanted: Array, rows: Positions) -> None:
        found = np.array([self.row_of.get(value, -1) for value in wanted.tolist()], np.int64)
        np.copyto(rows, found + first_row, where=found >= 0)


IdTable = _IntegerTable | _TextTable


def id_table(ids: Array) -> IdTable:
    """Make the table of a segment's ids. Of rows with the same id, it finds the last."""
    if ids.dtype == object:
        return _TextTable(dict(zip(ids.tolist(), range(len(ids)), strict=True)))
    if is_consecutive(ids):
        return _IntegerTable(int(ids[0]), int(ids[-1]), _NO_WORDS, 0, 0)
    slot_bits = len(ids).bit_length()
    n_slots = max(len(ids) * _WORD_BITS // slot_bits, len(ids) * 5 // 4)
    words = np.zeros(n_slots * slot_bits // _WORD_BITS + 2, np.uint32)
    _fill(ids, words, slot_bits, n_slots)
    return _IntegerTable(int(ids.min()), int(ids.max()), words, slot_bits, n_slots)


@inlined
def _probe(ids: Array, words: Array, slot_bits: int, n_slots: int, value: int) -> tuple[int, int]:
    """The slot for an id, and its content: that id's row plus 1, or else 0."""
    half, mixed = np.uint64(32), np.uint64(value) * _MULTIPLIER
    mixed = (mixed ^ (mixed >> half)) * _MULTIPLIER
    slot = int64(((mixed >> half) * np.uint64(n_slots)) >> half)
    while True:
        word, shift = np.uint64((slot * slot_bits) >> 5), (slot * slot_bits) & 31
        pair = int64(words[word]) | (int64(words[word + np.uint64(1)]) << 32)
        content = (pair >> shift) & ((1 << slot_bits) - 1)
        if content == 0 or ids[np.uint64(content - 1)] == value:
            return slot, content
        slot = slot + 1 if slot + 1 < n_slots else 0


@kernel
def _fill(ids: Array, words: Array, slot_bits: int, n_slots: int) -> None:
    for row in range(len(ids) - 1, -1, -1):
        slot, content = _probe(ids, words, slot_bits, n_slots, ids[row])
        if content == 0:
            word, pair = (slot * slot_bits) >> 5, (row + 1) << ((slot * slot_bits) & 31)
            words[word] |= pair & 0xFFFFFFFF
            words[word + 1] |= pair >> 32


@kernel
def _find(
    ids: Array,
    first_row: int,
    wanted: Array,
    rows: Positions,
    lowest: int,
    highest: int,
    words: Array,
    slot_bits: int,
    n_slots: int,
) -> None:
    for at in range(len(wanted)):
        value = wanted[at]
        if value < lowest or value > highest:
            continue
        if n_slots == 0:
            rows[at] = first_row + (value - lowest)
            continue
        _, content = _probe(ids, words, slot_bits, n_slots, value)
        if content:
            rows[at] = first_row + content - 1
