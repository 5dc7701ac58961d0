"""Decodes a stream of bytes into blocks of whole lines.

charset-normalizer names the encoding, and `io.TextIOWrapper` decodes. A pipe can be read only once,
and its rows are answered before it ends, so the library cannot be shown the whole input. It is
shown the first block that is not ASCII. The blocks before it read the same in each encoding.
"""

import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import charset_normalizer

from nearkin.io import limits

BLOCK_BYTES = 1 << 22


def read_blocks(stream: IO[bytes], encoding: str | None, source: str) -> Iterator[str]:
    """Yield the stream's text in blocks of whole lines, each of which ends in a line feed."""
    pieces = _decode(stream, encoding, source)
    pending = ""
    for piece in chain([next(pieces, "").removeprefix("\ufeff")], pieces):
        pending += piece
        if len(pending) >= BLOCK_BYTES:
            # Carriage returns at the very end are held back, since a line feed may follow.
            if end := max(pending.rfind("\n"), pending.rstrip("\r").rfind("\r")) + 1:
                yield _with_line_feeds(pending[:end])
            pending = pending[end:]
            limits.check_line(len(pending), source)
    if pending:
        yield _with_line_feeds(pending.removesuffix("\n") + "\n")


def prepend(head: bytes, rest: IO[bytes]) -> IO[bytes]:
    """Return a stream that gives `head`, which was read from `rest`, and then the remainder."""
    return io.BufferedReader(_Prepended(head, rest))


class _Prepended(io.RawIOBase):
    """The raw stream behind `prepend`. Closing it leaves the other stream open."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or int(self._rest.readinto(buffer))


def _with_line_feeds(text: str) -> str:
    """Replace all line ends by LF. Python's `csv` module writes CR CR LF on Windows, if misused."""
    return re.sub(r"\r\r?\n|\r", "\n", text) if "\r" in text else text


def _decode(stream: IO[bytes], encoding: str | None, source: str) -> Iterator[str]:
    """Yield the stream's text in pieces of bounded length."""
    line = 1
    while (block := stream.read(BLOCK_BYTES)) and not encoding and block.isascii():
        line += block.count(b"\n")
        yield block.decode()
    encoding = encoding or _detect_encoding(block, source)
    try:
        text = io.TextIOWrapper(prepend(block, stream), encoding, "surrogateescape", newline="")
        while piece := text.read(BLOCK_BYTES):
            piece.encode()  # This fails at an escaped byte, which tells the line of the error.
            line += piece.count("\n")
            yield piece
    except LookupError:
        raise ValueError(
            f"--encoding '{encoding}' is not known. Examples are utf-8, cp1251 and shift-jis."
        ) from None
    except UnicodeError as error:
        if isinstance(error, UnicodeEncodeError):
            line += piece.count("\n", 0, error.start)
            source = f"{source}, line {line},"
        raise ValueError(f"{source} is not {encoding} text. Try another --encoding.") from None


def _detect_encoding(block: bytes, source: str) -> str:
    """Return the first of UTF-8, UTF-16 with a byte-order mark and Windows-1252 that fits."""
    end = len(block)
    if end == BLOCK_BYTES:  # The library rejects a sample that ends inside a character.
        end = next((at for at in range(end, 0, -2) if block[at - 1] < 0x80), end)
    match = charset_normalizer.from_bytes(
        block[:end],
        # A wider choice garbles short UTF-8 files.
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        # The library ranks encodings by how much some chunks resemble prose, which garbles tables
        # in valid UTF-8. With one chunk of one character, it only checks that all bytes decode.
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,  # A cell that says "charset=..." declares nothing.
    ).best()
    if match is None:
        raise ValueError(
            f"{source} is not text in UTF-8, UTF-16 or Windows-1252. If it is a CSV or TSV "
            "file, name its encoding with --encoding."
        )
    return match.encoding.replace("_", "-")
