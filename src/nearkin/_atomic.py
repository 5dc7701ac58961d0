"""Writing a file so that it is either the old one or the whole new one."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

AnyPath = str | os.PathLike[str]


@contextmanager
def atomic_write(path: AnyPath) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `path` once the block ends without an error.

    Otherwise it acts like `open`: it follows links, keeps an old file's permissions, refuses a
    read-only file, and writes straight to a device or pipe.
    """
    if Path(path).exists() and not Path(path).is_file():
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))

    draft = target.with_name(f".nearkin-{secrets.token_hex(8)}.tmp")
    try:
        file = draft.open("xb")
    except OSError as error:  # the draft's name would mean nothing to the user
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        # Closing a text wrapper closes its file, so the block gets a handle of its own.
        with naming_a_full_disk(path), file, open(file.fileno(), "wb", closefd=False) as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.close()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def naming_a_full_disk(path: AnyPath) -> Iterator[None]:
    """A failed write does not say where it went."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and not error.filename:
            error.filename = os.fspath(path)
        raise
