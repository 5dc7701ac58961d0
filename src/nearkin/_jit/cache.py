"""A compile cache that cannot go stale and never stops a kernel from running.

Numba's own cache watches only the file that defines a function, so it misses a change in a
callee; it also shares one index file among all signatures, which processes that start together
can mix up. Here each (kernel, signature, CPU) has a file of its own, written by an atomic rename.
The file opens with a checksum over its content and the source of every kernel, so one comparison
rejects both stale and damaged entries.

The folders are Numba's. But Numba passes over one that it cannot write to, whereas here that is
still read, so that a cache filled while building a container serves any user of it.
"""

import contextlib
import hashlib
import os
import pickle
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import InTreeCacheLocator, NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

import nearkin

_PACKAGE = Path(__file__).parent.parent
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# A distance's formula is compiled into a kernel elsewhere, and so needs no decorator of its own.
_COMPILED_PACKAGES = ("_jit", "metrics")


@cache
def sources_digest() -> bytes:
    """Hash every module that can reach compiled code, and the tools that compile it."""
    versions = (module.__version__ for module in (nearkin, numba, llvmlite, np))
    digest = hashlib.sha256(" ".join(versions).encode())
    for folder, subfolders, names in os.walk(_PACKAGE):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        is_compiled = Path(folder).name in _COMPILED_PACKAGES
        for name in sorted(name for name in names if name.endswith(".py")):
            source = Path(folder, name).read_bytes()
            if is_compiled or b"nearkin._jit.compile" in source:
                digest.update(source)
    return digest.digest()


def _checksum(payload: bytes) -> bytes:
    return hashlib.sha256(sources_digest() + payload).digest()


def _folders(source: str) -> Iterator[Path]:
    """Where the kernels of a source file may be kept, in order of preference."""
    subfolder = InTreeCacheLocator.get_suitable_cache_subpath(source)
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, subfolder)
    if Path(source).is_file():
        yield Path(source).with_name("__pycache__")
    yield Path(user_cache_dir("numba", appauthor=False), subfolder)


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def writable_folder(source: str = __file__) -> Path | None:
    """The folder that new kernels of a source file are saved in, if there is one."""
    return next(filter(_is_writable, _folders(source)), None)


class KernelCache(NullCache):
    """The cache of one kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._source = function, function.__code__.co_filename

    def _file_name(self, signature: Any, codegen: Any) -> str:
        function = self._function
        python = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        place = function.__qualname__, function.__code__.co_firstlineno
        key = repr((place, signature, python, codegen.magic_tuple(), numba.config.BOUNDSCHECK))
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        return f"{Path(self._source).stem}.{function.__name__.strip('<>')}.{digest}.nbk"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context.codegen())
        for folder in _folders(self._source):
            if payload := _read(folder / name):
                # Numba would load all its typing rules first, which takes longer than importing
                # it. Machine code needs none of them, but may need the runtime that comes along.
                if b"NRT_" in payload:
                    context.refresh()
                return CompileResult._rebuild(context, *pickle.loads(payload))
            if _is_writable(folder):  # it would have been saved here
                break
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals or not (folder := writable_folder(self._source)):
            return
        # Loading a callee's environment imports its module, and only one with constants is used.
        *parts, environments = compiled._reduce()
        payload = dumps((*parts, [each for each in environments if each.consts]))
        path = folder / self._file_name(signature, compiled.codegen)
        draft = path.with_suffix(f".{os.getpid()}-{secrets.token_hex(4)}")
        with contextlib.suppress(OSError):
            try:
                draft.write_bytes(_checksum(payload) + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)


def _read(path: Path) -> bytes | None:
    """The content of an entry, unless it is absent, stale or damaged."""
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(payload) else None
