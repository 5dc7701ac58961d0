"""Working space that a thread keeps from one single query to the next.

Allocating it, and Numba's working out its type, would take as long as searching a thousand rows.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from nearkin._jit.compile import pretyped

Scratch = TypeVar("Scratch", bound=tuple[Any, ...])

_MAX_KEPT_K = 128


class KeptScratch(threading.local):
    """Each thread's scratch for a single query, with the k that it was made for."""

    _k: int | None = None
    _both: tuple[Any, Any]

    def get(
        self, make: Callable[[int, int], Scratch], k: int, n_queries: int
    ) -> tuple[Scratch, Any]:
        """Return ``make(k, n_queries)``, and the same as an argument for a kernel."""
        if n_queries > 1 or k > _MAX_KEPT_K:
            return (scratch := make(k, n_queries)), scratch
        if k != self._k:
            self._both, self._k = ((scratch := make(k, 1)), pretyped(scratch)), k
        return self._both
