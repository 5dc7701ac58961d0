"""A table as blocks of whole rows on the workers, and the positions of those rows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate, compress, pairwise
from typing import Any

import dask
import numpy as np
from dask.dataframe.dispatch import concat
from distributed import Client, Future

from nearkin._exceptions import RowError
from nearkin._typing import Positions
from nearkin.distributed.cluster import gather_in_order, gather_map, submit
from nearkin.distributed.data.checksums import Checksummed, checked_block
from nearkin.distributed.data.row_order import RowOrder
from nearkin.distributed.worker_warnings import forward_warnings

RowIds = range | Positions  # the positions of a block's rows in the user's whole table

_QUOTED_OR_ROW = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")|\brow (\d+)""")


@dataclass(frozen=True)
class Blocks:
    """A table's blocks of rows on a cluster, none of which is empty."""

    client: Client
    futures: list[Future]
    lengths: list[int]
    row_ids: Sequence[range | Future]  # the `RowIds` of each block
    order: RowOrder = field(default_factory=RowOrder)

    @classmethod
    def from_checksummed(cls, client: Client, futures: list[Future]) -> "Blocks":
        """Return blocks that raise an error if they are computed again with another checksum."""
        summaries = gather_map(client, length_and_checksum, futures)
        lengths = [length for length, _ in summaries]
        checked = [
            submit(client, checked_block, future, checksum)
            for future, (_, checksum) in zip(futures, summaries, strict=True)
        ]
        return cls(client, checked, lengths, _ranges(lengths))._without_empty()

    def _without_empty(self) -> "Blocks":
        columns: list[Any] = [self.futures, self.lengths, self.row_ids]
        futures, lengths, row_ids = (list(compress(each, self.lengths)) for each in columns)
        return Blocks(self.client, futures, lengths, row_ids)

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @property
    def ranges(self) -> list[range]:
        """The positions of each block's rows, counted through these blocks."""
        return _ranges(self.lengths)

    def map(self, work: Any, *per_block: Sequence[Any], **shared: Any) -> list[Future]:
        """Submit `work` on each block, with its item of each list in `per_block`, and `shared`."""
        arguments = zip(self.futures, *per_block, strict=True)
        return [submit(self.client, work, *each, **shared) for each in arguments]

    def with_futures(self, futures: list[Future]) -> "Blocks":
        """Return blocks of other data about the same rows."""
        return replace(self, futures=futures)

    def align(self, name: str, values: Any) -> "Blocks":
        """Split `values`, which have an item for each row, into blocks of the same lengths.

        They are `Blocks` or an array in memory. Errors call them `name`.
        """
        given = values if isinstance(values, Blocks) else None
        if given and given.lengths == self.lengths:
            return given
        if given is None and not hasattr(values, "shape"):
            values = np.asarray(values)
        count = given.n_rows if given else count_rows(values) if values.shape else 1
        if count != self.n_rows:
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: {self.n_rows} and {count}. "
                f"Give {name} one value for each row."
            )
        if given is None:
            parts = [take_rows(values, slice(each.start, each.stop)) for each in self.ranges]
            # A task, unlike scattered data, can be run again when its worker is lost.
            return self.with_futures([submit(self.client, concat_blocks, part) for part in parts])
        ranges = given.ranges
        starts = [each.start for each in ranges]
        futures = []
        for wanted in self.ranges:
            first, last = np.searchsorted(starts, [wanted[0], wanted[-1]], side="right") - 1
            inside = slice(wanted.start - starts[first], wanted.stop - starts[first])
            futures.append(submit(self.client, _slice_of, inside, *given.futures[first : last + 1]))
        return self.with_futures(futures)

    def take(self, positions: Future) -> "Blocks":
        """Return the rows at some ascending positions, as blocks."""
        return self.take_per_block(
            [submit(self.client, _positions_in_block, positions, each) for each in self.ranges]
        )

    def fetch(self, ascending: Positions) -> Any:
        """Bring the rows at a few positions to the client."""
        parts = [_positions_in_block(ascending, each) for each in self.ranges]
        wanted = zip(self.futures, parts, strict=True)
        futures = [submit(self.client, take_rows, block, at) for block, at in wanted if len(at)]
        return concat_blocks(*gather_in_order(self.client, futures))

    def all_row_ids(self) -> Future:
        """Return a future of every row's position in the user's table."""
        return submit(self.client, np.concatenate, list(self.row_ids))

    def gather(self) -> Any:
        """Bring all rows to the client."""
        blocks = gather_in_order(self.client, self.futures)
        return concat_blocks(*blocks) if blocks else np.empty(0)

    def take_per_block(self, chosen: list[Future]) -> "Blocks":
        """Return some rows as blocks. `chosen` has the positions within each block."""
        lengths = gather_map(self.client, len, chosen)
        row_ids = [
            submit(self.client, _take_row_ids, *each)
            for each in zip(self.row_ids, chosen, strict=True)
        ]
        return Blocks(self.client, self.map(take_rows, chosen), lengths, row_ids)._without_empty()


def check_table(X: Any) -> None:
    """Raise an error unless `X` is a Dask array or data frame with rows and columns."""
    if not dask.is_dask_collection(X) or not hasattr(X, "ndim"):
        raise TypeError(
            f"X must be a Dask array or data frame, not a {type(X).__name__}. For rows that are in "
            "memory, use the estimator of the same name in nearkin."
        )
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but it has {X.ndim} dimension(s).")


def count_rows(block: Any) -> int:
    """Return the number of rows of an array, a sparse matrix or a data frame."""
    return int(block.shape[0])


def take_rows(block: Any, rows: slice | Positions) -> Any:
    """Return rows of an array or a data frame by position."""
    return getattr(block, "iloc", block)[rows]


def concat_blocks(*blocks: Any) -> Any:
    """Return the rows of `blocks` as one block, keeping masks and categories."""
    if len(blocks) == 1:
        return blocks[0]
    if hasattr(blocks[0], "iloc"):
        return concat(list(blocks), ignore_index=True)  # unlike pandas', it unites categories
    return (np.ma if any(map(np.ma.isMaskedArray, blocks)) else np).concatenate(blocks)


@contextmanager
def errors_in_table_rows(row_ids: RowIds) -> Iterator[None]:
    """Make an error about a block name the row by its position in the whole table.

    It also makes the worker forward its warnings to the client.
    """
    forward_warnings()

    def renamed(text: str) -> str:
        return _QUOTED_OR_ROW.sub(
            lambda found: f"row {row_ids[int(found[1])]}" if found[1] else found[0], text
        )

    try:
        yield
    except RowError as error:
        row = int(row_ids[error.row])
        raise RowError(error.template, renamed(error.place), row, error.column) from None
    except (TypeError, ValueError) as error:
        if (message := renamed(str(error))) == str(error):
            raise
        raise (TypeError if isinstance(error, TypeError) else ValueError)(message) from None


def length_and_checksum(block: Checksummed) -> tuple[int, int]:
    """Return a block's number of rows and its checksum."""
    return count_rows(block.value), block.checksum


def _ranges(lengths: list[int]) -> list[range]:
    return [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


def _slice_of(rows: slice, *blocks: Any) -> Any:
    return take_rows(concat_blocks(*blocks), rows).copy()


def _positions_in_block(positions: Positions, block: range) -> Positions:
    start, stop = np.searchsorted(positions, [block.start, block.stop])
    return positions[start:stop] - block.start


def _take_row_ids(row_ids: RowIds, rows: Positions) -> Positions:
    return row_ids.start + rows if isinstance(row_ids, range) else row_ids[rows]
