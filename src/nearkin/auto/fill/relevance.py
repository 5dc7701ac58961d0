"""How much each column, taken alone, tells about a target.

The measure is the correlation ratio: the share of the target's variance that lies between the
column's categories, or between bins of its numbers. It sees a relation of any shape. What as many
random groups would explain is taken off, so a column with many values gains nothing by that.
"""

import numpy as np

from nearkin._typing import Array, Floats

_MAX_BINS = 32


def groups_of(values: Floats, is_category: bool) -> Array:
    """Number a column's categories or bins from 1. A missing value gets 0."""
    is_known, groups = ~np.isnan(values), np.zeros(len(values), np.int32)
    known = values[is_known]
    count = int(np.clip(np.sqrt(len(known)) / 2, 3, _MAX_BINS))
    if not is_category and len(np.unique(known)) > count:
        edges = np.sort(known)[np.arange(1, count) * len(known) // count]
        # Bins have about equal counts, and a very common value, such as 0, has one to itself.
        common = edges[1:][edges[1:] == edges[:-1]]
        known = edges.searchsorted(known) + common.searchsorted(known, side="right")
    groups[is_known] = np.unique(known, return_inverse=True)[1] + 1
    return groups


def correlation_ratios(groups: Array, y: Array, is_class: bool) -> Floats:
    """Return a share from 0 to 1 for each line of `groups`. A missing value explains nothing.

    `y` holds centred numbers, or classes that are numbered from 0.
    """
    total = _sums_of_squares(np.ones(len(y), np.int32), y, is_class)[1]
    ratios = np.zeros(len(groups))
    for at, own in enumerate(groups if total > 0 else ()):
        between, within, n_groups, n_rows = _sums_of_squares(own, y, is_class)
        if n_rows > n_groups:
            ratios[at] = max(0, between - within * (n_groups - 1) / (n_rows - n_groups)) / total
    return ratios


def _sums_of_squares(groups: Array, y: Array, is_class: bool) -> tuple[float, float, int, int]:
    """Return those between and within the groups, and the numbers of groups and of their rows."""
    y, groups = y[groups > 0], groups[groups > 0]
    if not len(y):
        return 0, 0, 0, 0
    sizes = np.bincount(groups)
    if is_class:  # as for one-hot targets, but only the pairs that occur are counted
        pairs, counts = np.unique(groups + len(sizes) * y, return_counts=True)
        by_group = (np.square(counts) / sizes[pairs % len(sizes)]).sum()
        squares, by_mean = float(len(y)), np.square(np.bincount(y)).sum() / len(y)
    else:
        by_group = (np.square(np.bincount(groups, y)) / np.maximum(sizes, 1)).sum()
        squares, by_mean = float(y @ y), y.sum() ** 2 / len(y)
    return by_group - by_mean, squares - by_group, int(np.count_nonzero(sizes)), len(y)
