"""Works through a table a batch at a time, and warns once of what all its batches show."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator

from nearkin._exceptions import warn
from nearkin.io.raw_table import RawTable


def map_batches(
    process: Callable[[RawTable], Iterator[RawTable]],
    batches: Iterable[RawTable],
    findings: Callable[[], Iterable[str]],
) -> Iterator[RawTable]:
    """Yield what `process` makes of each batch. Then give the `findings` and its warnings.

    Warnings that differ only in their numbers, such as that of a row, count as the same.
    """
    messages: dict[str, str] = {}
    for parts in map(process, batches):
        while True:
            with warnings.catch_warnings(record=True) as caught:
                part = next(parts, None)
            for message in (str(warning.message) for warning in caught):
                messages.setdefault(re.sub(r"\d[\d,]*", "", message), message)
            if part is None:
                break
            yield part
    for message in [*findings(), *messages.values()]:
        warn(message)
