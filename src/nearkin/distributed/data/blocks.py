"""A Dask collection as blocks of whole rows on the workers, and where each block's rows stand."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np
from dask.dataframe.dispatch import concat
from distributed import Client, Future

from nearkin._exceptions import RowError
from nearkin._typing import Positions
from nearkin.distributed.cluster import in_order, submit
from nearkin.distributed.data.checksums import Stamped, checked_block, stamped
from nearkin.distributed.data.row_order import RowOrder
from nearkin.distributed.worker_warnings import forward_warnings

Origin = range | Positions  # the positions of a block's rows in the user's table

_QUOTED_OR_ROW = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")|\brow (\d+)""")


@dataclass(frozen=True)
class Blocks:
    """A table's blocks of rows on a cluster, none of which is empty."""

    client: Client
    futures: list[Future]
    lengths: list[int]
    origins: Sequence[range | Future]
    order: RowOrder = field(default_factory=RowOrder)

    @classmethod
    def of(cls, client: Client, futures: list[Future]) -> "Blocks":
        return cls.of_stamped(client, [submit(client, stamped, each) for each in futures])

    @classmethod
    def of_stamped(cls, client: Client, futures: list[Future]) -> "Blocks":
        """A block that is computed again is used only if it has the checksum that it has now."""
        outlines = in_order(client, client.map(outline, futures, pure=False))
        lengths = [length for length, _ in outlines]
        checked = [
            submit(client, checked_block, future, checksum)
            for future, (_, checksum) in zip(futures, outlines, strict=True)
        ]
        return cls.without_empty(client, checked, lengths, _ranges(lengths))

    @classmethod
    def without_empty(
        cls, client: Client, futures: list[Future], lengths: list[int], origins: Sequence[Any]
    ) -> "Blocks":
        kept = np.flatnonzero(lengths).tolist()
        futures, lengths, origins = (
            [each[at] for at in kept] for each in (futures, lengths, origins)
        )
        return cls(client, futures, lengths, origins)

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @property
    def ranges(self) -> list[range]:
        """Each block's positions among these blocks."""
        return _ranges(self.lengths)

    def map(self, work: Any, *columns: Sequence[Any]) -> list[Future]:
        """Call `work` on each block, and on that block's item in each of `columns`."""
        return [
            submit(self.client, work, *each) for each in zip(self.futures, *columns, strict=True)
        ]

    def holding(self, futures: list[Future]) -> "Blocks":
        """Something else about the same rows."""
        return replace(self, futures=futures)

    def beside(self, name: str, values: Any) -> "Blocks":
        """`values`, which are blocks or an array with an item for each row, cut like the rows."""
        given = values if isinstance(values, Blocks) else None
        if given and given.lengths == self.lengths:
            return given
        if given is None and not hasattr(values, "shape"):
            values = np.asarray(values)
        count = given.n_rows if given else length_of(values) if values.shape else 1
        if count != self.n_rows:
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: {self.n_rows} and {count}. "
                f"Give {name} one value for each row."
            )
        if given is None:
            parts = [rows_of(values, slice(each.start, each.stop)) for each in self.ranges]
            # A task, unlike scattered data, can be run again when its worker is lost.
            return self.holding([submit(self.client, joined, part) for part in parts])
        ranges = given.ranges
        starts = [each.start for each in ranges]
        futures = []
        for wanted in self.ranges:
            first, last = np.searchsorted(starts, [wanted[0], wanted[-1]], side="right") - 1
            inside = slice(wanted.start - starts[first], wanted.stop - starts[first])
            futures.append(submit(self.client, _cut, inside, *given.futures[first : last + 1]))
        return self.holding(futures)

    def among(self, positions: Future) -> "Blocks":
        """The rows at some ascending positions."""
        return self.keeping([submit(self.client, _within, positions, each) for each in self.ranges])

    def fetch(self, ascending: Positions) -> Any:
        """Bring the rows at a few positions to the client."""
        parts = zip(self.futures, (_within(ascending, each) for each in self.ranges), strict=True)
        futures = [submit(self.client, rows_of, block, rows) for block, rows in parts if len(rows)]
        return joined(*in_order(self.client, futures))

    def positions(self) -> Future:
        """Each row's position in the user's table."""
        return submit(self.client, _concatenated, *self.origins)

    def gather(self) -> Any:
        """Bring all rows to the client."""
        return joined(*in_order(self.client, self.futures)) if self.futures else np.empty(0)

    def keeping(self, chosen: list[Future]) -> "Blocks":
        """The rows at some positions within each block."""
        lengths = in_order(self.client, self.client.map(len, chosen, pure=False))
        origins = [
            submit(self.client, _origin_of, *each)
            for each in zip(self.origins, chosen, strict=True)
        ]
        return Blocks.without_empty(self.client, self.map(rows_of, chosen), lengths, origins)


def check_table(X: Any) -> None:
    if not dask.is_dask_collection(X) or not hasattr(X, "ndim"):
        raise TypeError(
            f"X must be a Dask array or data frame, not a {type(X).__name__}. For rows that are in "
            "memory, use the estimator of the same name in nearkin."
        )
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but it has {X.ndim} dimension(s).")


def length_of(block: Any) -> int:
    return int(block.shape[0])


def rows_of(block: Any, rows: slice | Positions) -> Any:
    return getattr(block, "iloc", block)[rows]


def joined(*blocks: Any) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    if hasattr(blocks[0], "iloc"):
        return concat(list(blocks), ignore_index=True)  # unlike pandas', it unites categories
    return (np.ma if any(map(np.ma.isMaskedArray, blocks)) else np).concatenate(blocks)


@contextmanager
def rows_named(origin: Origin) -> Iterator[None]:
    """Let an error about a block name the row by its position in the whole table."""
    forward_warnings()

    def renamed(text: str) -> str:
        return _QUOTED_OR_ROW.sub(
            lambda found: f"row {origin[int(found[1])]}" if found[1] else found[0], text
        )

    try:
        yield
    except RowError as error:
        row = int(origin[error.row])
        raise RowError(error.complaint, renamed(error.place), row, error.column) from None
    except (TypeError, ValueError) as error:
        if (message := renamed(str(error))) == str(error):
            raise
        raise (TypeError if isinstance(error, TypeError) else ValueError)(message) from None


def outline(block: Stamped) -> tuple[int, int]:
    """A block's number of rows, and its checksum."""
    return length_of(block.value), block.checksum


def _concatenated(*origins: Origin) -> Positions:
    return np.concatenate([np.asarray(each) for each in origins])


def _ranges(lengths: list[int]) -> list[range]:
    return [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


def _cut(rows: slice, *blocks: Any) -> Any:
    return rows_of(joined(*blocks), rows).copy()


def _within(positions: Positions, block: range) -> Positions:
    start, stop = np.searchsorted(positions, [block.start, block.stop])
    return positions[start:stop] - block.start


def _origin_of(origin: Origin, rows: Positions) -> Positions:
    return origin.start + rows if isinstance(origin, range) else origin[rows]
