"""Detects a block that Dask has computed again with other rows, or in another order.

When a worker is lost, what was derived from its blocks may survive on other workers: targets,
folds, positions, or part of a search. None of that matches a block that comes back changed.
"""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.tokenize import tokenize
from scipy import sparse

from nearkin._typing import Array


class Checksummed(NamedTuple):
    """A block, or a value derived from it, with the checksum of the block."""

    value: Any
    checksum: int


def with_checksum(block: Any) -> Checksummed:
    """Return `block` with the CRC-32 of its values."""
    checksum = 0
    for array in _contents(block):
        checksum = zlib.crc32(np.ascontiguousarray(array).ravel().view(np.uint8).data, checksum)
    return Checksummed(block, checksum)


def without_checksum(value: Any) -> Any:
    """Return the value inside a `Checksummed`, and any other value as it is."""
    return value.value if isinstance(value, Checksummed) else value


def checked_block(block: Checksummed, first_checksum: int) -> Any:
    """Return the rows of `block`, if its checksum is the one from its first computation."""
    _check_equal({block.checksum, first_checksum})
    return block.value


def call_checksummed(work: Any, *arguments: Any) -> Any:
    """Call `work` on arguments that must come from one version of a block.

    The result carries the arguments' checksum, if they have one.
    """
    checksums = {each.checksum for each in arguments if isinstance(each, Checksummed)}
    _check_equal(checksums)
    result = work(*map(without_checksum, arguments))
    return Checksummed(result, checksums.pop()) if checksums else result


def _check_equal(checksums: set[int]) -> None:
    if len(checksums) > 1:
        raise ValueError(
            "Dask computed a block of the table again, as it does when a worker is lost, and its "
            "rows or their order had changed, so they no longer line up with the first result. "
            "Give every random step a seed, or write the table to files that do not change and "
            "read it from there. Then fit again."
        )


def _contents(block: Any) -> Iterator[Array]:
    """Yield arrays whose bytes depend on the block's values, and not on its layout in memory."""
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
