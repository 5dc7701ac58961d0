"""Tells whether a block that Dask has computed again still holds the same rows in the same order.

When a worker is lost, what was derived from its blocks may live on elsewhere: targets, folds,
positions, half a search. None of that fits a block that comes back changed.
"""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.tokenize import tokenize
from scipy import sparse

from nearkin._typing import Array


class Stamped(NamedTuple):
    """A block or something derived from it, with the block's checksum."""

    value: Any
    checksum: int


def stamped(block: Any) -> Stamped:
    checksum = 0
    for array in _contents(block):
        checksum = zlib.crc32(np.ascontiguousarray(array).ravel().view(np.uint8).data, checksum)
    return Stamped(block, checksum)


def unstamped(value: Any) -> Any:
    return value.value if isinstance(value, Stamped) else value


def checked_block(block: Stamped, first_checksum: int) -> Any:
    _check_equal({block.checksum, first_checksum})
    return block.value


def call_stamped(work: Any, *arguments: Any) -> Any:
    """Call `work` on arguments that stem from one version of a block, and pass their stamp on."""
    checksums = {each.checksum for each in arguments if isinstance(each, Stamped)}
    _check_equal(checksums)
    result = work(*map(unstamped, arguments))
    return Stamped(result, checksums.pop()) if checksums else result


def _check_equal(checksums: set[int]) -> None:
    if len(checksums) > 1:
        raise ValueError(
            "Dask computed a block of the table again, as it does when a worker is lost, and its "
            "rows or their order had changed, so they no longer line up with the first result. "
            "Give every random step a seed, or write the table to files that do not change and "
            "read it from there. Then fit again."
        )


def _contents(block: Any) -> Iterator[Array]:
    """Arrays whose bytes depend on the block's values, and not on its layout in memory."""
    if isinstance(block, pd.DataFrame):
        for _, column in block.items():
            yield from _contents(column)
    elif isinstance(block, pd.Series | pd.Index):
        if isinstance(block.dtype, np.dtype):
            yield from _contents(block.to_numpy())
        else:
            yield from _hashes(pd.Series(block))
    elif sparse.issparse(block):
        rows = block.tocsr()
        yield from (rows.indptr, rows.indices, rows.data)
    elif isinstance(block, np.ma.MaskedArray):
        yield np.ma.getmaskarray(block)
        yield from _contents(block.compressed())
    elif isinstance(block, np.ndarray):
        is_plain = not block.dtype.hasobject
        yield from [block] if is_plain else _hashes(pd.Series(block.ravel(), dtype=object))
    else:
        yield np.array(tokenize(block))


def _hashes(column: pd.Series) -> Iterator[Array]:
    try:
        yield pd.util.hash_pandas_object(column, index=False).to_numpy()
    except (TypeError, ValueError, NotImplementedError):  # lists and records cannot be hashed
        yield np.array([zlib.crc32(ascii(cell).encode()) for cell in column])
