"""Keeps a fit within its `time_budget`.

Learning can stop at any moment, but a solve cannot. So the rows are first cut down until the solves
are expected to take a third of the budget, and learning gets the time that is left.
"""

import time
from bisect import bisect_right

import numpy as np

from nearkin._exceptions import warn
from nearkin.auto.ridge.network import rows_per_cell
from nearkin.metric_learning.training_set import FitInput

_SHARE_FOR_ROWS = 0.33
_MIN_ROWS, _MIN_ROWS_PER_CLASS = 1000, 10
# In seconds, fitted to timings of whole fits on AVX2.
_PER_CELL = 1.5e-6  # of the table: checking, encoding and indexing it, on one thread
_PER_PAIR, _PER_PAIR_AND_COLUMN = 16e-9, 0.25e-9  # of rows that are solved together
_MAX_USEFUL_THREADS = 4


def share_of_time(deadline: float, share: float) -> float:
    """Return the moment at which this share of the time until `deadline` will have passed."""
    now = time.monotonic()
    return now + (deadline - now) * share


def within_budget(checked: FitInput, deadline: float, threads: int, seed: int) -> FitInput:
    """Return the input with a random sample of its rows, if there is no time for all."""
    training, seconds = checked.training, (deadline - time.monotonic()) * _SHARE_FOR_ROWS
    n_rows, n_columns = training.table.shape
    per_pair = (_PER_PAIR + _PER_PAIR_AND_COLUMN * n_columns) / min(threads, _MAX_USEFUL_THREADS)

    def cost(count: int) -> float:
        return count * (n_columns * _PER_CELL + rows_per_cell(count) * per_pair)

    if n_rows <= _MIN_ROWS or cost(n_rows) <= seconds:
        return checked
    count = max(_MIN_ROWS, bisect_right(range(1, n_rows), seconds, key=cost))
    order = np.random.default_rng(seed).permutation(n_rows)
    rows = order[:count]
    if training.is_classification:  # so that no rare class is lost
        labels = training.class_indices[order]
        firsts = (order[labels == label][:_MIN_ROWS_PER_CLASS] for label in np.unique(labels))
        rows = np.concatenate([rows, *firsts])
    rows = np.unique(rows)
    warn(
        f"To keep within the time budget, the model is fitted on a random {len(rows):,} of the "
        f"{n_rows:,} rows. Only those can be listed as comparables or in explanations."
    )
    return checked._replace(training=training.take(rows), positions=checked.positions[rows])
