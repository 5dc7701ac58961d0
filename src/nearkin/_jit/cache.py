"""A compile cache that cannot go stale and never stops a kernel from running.

Numba's own cache watches only the file that defines a function, so it misses a change in a
callee; it also shares one index file among all signatures, which processes that start together
can mix up. Here each (kernel, signature, CPU) has a file of its own, written by an atomic rename.
The file opens with a checksum over its content and the source of every kernel, so one comparison
rejects both stale and damaged entries.
"""

import contextlib
import hashlib
import os
import pickle
import secrets
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps

_PACKAGE = Path(__file__).parent.parent
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# A distance's formula is compiled into a kernel elsewhere, and so needs no decorator of its own.
_COMPILED_PACKAGES = ("_jit", "metrics")


@cache
def sources_digest() -> bytes:
    """Hash every module that can reach compiled code, and the tools that compile it."""
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__} {np.__version__}".encode())
    for path in sorted(_PACKAGE.rglob("*.py")):
        source = path.read_bytes()
        if path.parent.name in _COMPILED_PACKAGES or b"nearkin._jit.compile" in source:
            digest.update(source)
    return digest.digest()


def _checksum(payload: bytes) -> bytes:
    return hashlib.sha256(sources_digest() + payload).digest()


class KernelCache(NullCache):
    """The cache of one kernel, in the folder that Numba would choose for it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _store(self) -> Any:
        try:
            return CompileResultCacheImpl(self._function)
        except RuntimeError:  # no folder is writable
            return None

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = repr((signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK))
        name = f"{self._store.filename_base}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbk"
        return Path(self._store.locator.get_cache_path()) / name

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self._store is None:
            return None
        try:
            entry = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        if checksum != _checksum(payload):
            return None
        context.refresh()
        return self._store.rebuild(context, pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._store is None or compiled.library.has_dynamic_globals:
            return
        payload = dumps(self._store.reduce(compiled))
        path = self._path(signature, compiled.codegen)
        draft = path.with_suffix(f".{os.getpid()}-{secrets.token_hex(4)}")
        with contextlib.suppress(OSError):
            try:
                draft.write_bytes(_checksum(payload) + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
