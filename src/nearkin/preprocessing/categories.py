"""Which values of a category column get an output column (a slot) of their own."""

from dataclasses import dataclass

import numpy as np

from nearkin._exceptions import warn
from nearkin._typing import Positions
from nearkin.preprocessing.columns import Kind, label_text
from nearkin.preprocessing.table import Table

MAX_CATEGORIES = 100
NO_SLOT = -1


@dataclass(frozen=True)
class Categories:
    """The slots of one column: one for each of `texts`, and one for all others if `pooled`."""

    texts: tuple[str, ...]
    pooled: bool
    text_only: bool

    @property
    def n_slots(self) -> int:
        return len(self.texts) + self.pooled

    def slots(self, table: Table, column: int) -> Positions:
        """Each row's slot. A gap has `NO_SLOT`; so has an unseen value, unless there is a pool."""
        values = table.values[:, column]
        present = ~np.isnan(values)
        if column in table.labels:
            texts, codes = table.labels[column].texts, values[present].astype(np.intp)
        else:  # categories that were numbers or booleans at fit may come back as plain ones
            distinct, codes = np.unique(values[present], return_inverse=True)
            is_boolean = table.kinds[column] is Kind.BOOLEAN
            texts = tuple(map(label_text, distinct.astype(bool) if is_boolean else distinct))
        slot_of = {text: slot for slot, text in enumerate(self.texts)}
        other = len(self.texts) if self.pooled else NO_SLOT
        slots = np.full(len(values), NO_SLOT)
        slots[present] = np.array([slot_of.get(text, other) for text in texts], np.int64)[codes]
        return slots


def fit_categories(table: Table, column: int) -> Categories:
    """Give slots to the commonest values, at most `MAX_CATEGORIES`, and pool the rest.

    Equally common values are kept or pooled together. Any choice among them would depend on their
    spelling or on the order of the rows.
    """
    values, labels = table.values[:, column], table.labels[column]
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp))
    cut = 0
    if np.count_nonzero(counts) > MAX_CATEGORIES:
        cut = np.partition(counts, -MAX_CATEGORIES - 1)[-MAX_CATEGORIES - 1]
    kept = np.flatnonzero(counts > cut)
    if cut > 1 and not len(kept):
        warn(
            f"{table.title(column)} has more than {MAX_CATEGORIES} equally common values, so it "
            "adds nothing to distances; group its values into fewer categories"
        )
    return Categories(tuple(labels.texts[code] for code in kept), bool(cut), labels.text_only)
