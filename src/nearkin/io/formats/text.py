"""Bytes to text, a block of whole lines at a time."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

import charset_normalizer

from nearkin.io import limits

BLOCK_BYTES = 1 << 22
# A wider choice garbles short UTF-8 files.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_blocks(stream: IO[bytes], encoding: str | None, source: str) -> Iterator[str]:
    """The stream's text, cut after line ends. Every line ends in a plain line feed."""
    pending, is_start = "", True
    for text in _decode(stream, encoding, source):
        pending += text.removeprefix("\ufeff") if is_start else text
        is_start = False
        # A line feed may yet follow the carriage returns at the very end.
        cut = max(pending.rfind("\n"), pending.rstrip("\r").rfind("\r")) + 1
        if cut:
            yield _with_line_feeds(pending[:cut])
            pending = pending[cut:]
        elif len(pending) > limits.MAX_ROW_CHARACTERS:
            raise ValueError(
                f"{source} has a line of more than the limit of {limits.MAX_ROW_CHARACTERS:,} "
                "characters. A table needs a line for each row."
            )
    if pending:
        yield _with_line_feeds(pending + "\n")


def _with_line_feeds(text: str) -> str:
    return re.sub(r"\r\r?\n|\r", "\n", text) if "\r" in text else text


def _decode(stream: IO[bytes], encoding: str | None, source: str) -> Iterator[str]:
    decoder = _decoder(encoding) if encoding else None
    lines = 0
    while True:
        block = stream.read(BLOCK_BYTES)
        if decoder is None and not block.isascii():  # ASCII tells nothing of the encoding
            encoding = _guess_encoding(block, source)
            decoder = _decoder(encoding)
        try:
            text = decoder.decode(block, final=not block) if decoder else block.decode()
        except UnicodeError as error:
            line = lines + block.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise ValueError(
                f"{source}, line {line}, is not {encoding} text. Try another --encoding."
            ) from None
        if not block:
            return
        lines += text.count("\n")
        yield text


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)  # refuses codecs that are not for text, such as hex
        return codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise ValueError(
            f"--encoding '{encoding}' is not known. Examples are utf-8, cp1251 and shift-jis."
        ) from None


def _guess_encoding(block: bytes, source: str) -> str:
    end = len(block)
    if end == BLOCK_BYTES:  # the block may end in the middle of a character
        end = next((at for at in range(end, 0, -2) if block[at - 1] < 0x80), end)
    # The library ranks encodings by how much a sample resembles prose, which garbles tables
    # in valid UTF-8. With next to no sample, the first encoding that fits every byte wins.
    match = charset_normalizer.from_bytes(
        block[:end],
        steps=1,
        chunk_size=1,
        threshold=100,
        cp_isolation=_USUAL_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise ValueError(
            f"{source} is not text in UTF-8, UTF-16 or Windows-1252. If it is a CSV or TSV "
            "file, name its encoding with --encoding."
        )
    return match.encoding.replace("_", "-")
