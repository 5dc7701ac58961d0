"""Repeatable samples of a table, from which an index learns its centre and scale."""

import numpy as np

from nearkin._typing import Floats, Positions
from nearkin.search.mapped import Rows

_SAMPLE_ROWS = 512
_SAMPLE_VALUES = 1 << 18


def repeatable_sample(n_rows: int, size: int) -> Positions:
    """Up to `size` ascending positions, the same at every call."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def sample_of(rows: Rows) -> Floats:
    size = min(_SAMPLE_ROWS, max(32, _SAMPLE_VALUES // rows.shape[1]))
    return rows[repeatable_sample(len(rows), size)].astype(np.float64)


def center_and_unit(rows: Rows) -> tuple[Floats, float]:
    """The columns' medians, and a typical row's largest difference from them."""
    sample = sample_of(rows)
    center = np.median(sample, axis=0)
    sizes = np.abs(sample - center).max(axis=1)
    return center, max(float(np.median(sizes[sizes > 0])), 1e-300) if sizes.any() else 1.0
