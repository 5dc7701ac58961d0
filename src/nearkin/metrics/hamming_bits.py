"""The number of bits that differ, between rows of bits that are packed in unsigned integers.

Estimators convert their rows to floats, which would lose the bits. So it is not registered for
them, and only `nearkin.Index` offers it.
"""

import numpy as np

from nearkin._typing import Array, Floats
from nearkin.metrics.base import InputKind, Metric

_WORD_BYTES = 8


class HammingBitsMetric(Metric):
    """The number of bits that differ. Rows and queries are of one unsigned type."""

    name = "hamming_bits"
    input_kind = InputKind.UNSCALED
    allows_sparse = False
    has_triangle_inequality = True

    def pack(self, rows: Array) -> Array:
        """Rows as 64-bit words. They are copied only if they do not fill their last word."""
        if (row_bytes := rows.shape[1] * rows.itemsize) % _WORD_BYTES == 0:
            words = rows.view(np.int64)
            if words.flags.aligned:
                return words
        words = np.zeros((len(rows), -(-row_bytes // _WORD_BYTES)), np.int64)
        words.view(rows.dtype)[:, : rows.shape[1]] = rows
        return words

    def pairwise_into(self, queries: Array, rows: Array, out: Floats) -> None:
        for query, distances in zip(self.pack(queries), out, strict=True):
            distances[:] = np.bitwise_count((rows ^ query).view(np.uint64)).sum(axis=1)
