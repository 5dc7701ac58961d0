"""The categories of one column, each with a code: its position in the one-hot encoding."""

from dataclasses import dataclass

import numpy as np

from nearkin._exceptions import warn
from nearkin._typing import Positions
from nearkin.preprocessing.columns import Kind, label_text
from nearkin.preprocessing.table import Table

MAX_CATEGORIES = 100
NO_CODE = -1


@dataclass(frozen=True)
class Categories:
    """The known values of a category column."""

    texts: tuple[str, ...]  # a value's code is its position here
    pooled: bool  # whether all other values share one further code
    text_only: bool  # False if some values were given as numbers, dates or booleans

    @property
    def n_codes(self) -> int:
        return len(self.texts) + self.pooled

    def codes(self, table: Table, column: int) -> Positions:
        """Return each row's code: `NO_CODE` if missing, or if unknown and there is no pool."""
        values = table.values[:, column]
        present = ~np.isnan(values)
        if column in table.labels:
            texts, inverse = table.labels[column].texts, values[present].astype(np.intp)
        else:  # categories that were numbers or booleans at fit may come back as plain ones
            distinct, inverse = np.unique(values[present], return_inverse=True)
            is_boolean = table.kinds[column] is Kind.BOOLEAN
            texts = tuple(map(label_text, distinct.astype(bool) if is_boolean else distinct))
        code_of = {text: code for code, text in enumerate(self.texts)}
        other = len(self.texts) if self.pooled else NO_CODE
        codes = np.full(len(values), NO_CODE)
        codes[present] = np.array([code_of.get(text, other) for text in texts], np.int64)[inverse]
        return codes


def fit_categories(table: Table, column: int) -> Categories:
    """Give codes to the commonest values, at most `MAX_CATEGORIES`, and pool the rest.

    Equally common values are kept or pooled together. Any choice among them would depend on their
    spelling or on the order of the rows.
    """
    values, labels = table.values[:, column], table.labels[column]
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp))
    cutoff = 0
    if np.count_nonzero(counts) > MAX_CATEGORIES:
        cutoff = np.partition(counts, -MAX_CATEGORIES - 1)[-MAX_CATEGORIES - 1]
    kept = np.flatnonzero(counts > cutoff)
    if cutoff > 1 and not len(kept):
        warn(
            f"{table.describe_column(column)} has more than {MAX_CATEGORIES} equally common "
            f"values, so it adds nothing to distances; group its values into fewer categories"
        )
    return Categories(tuple(labels.texts[code] for code in kept), bool(cutoff), labels.text_only)
