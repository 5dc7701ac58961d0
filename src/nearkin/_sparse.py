"""Stands in for `scipy.sparse`, which is slow to import, until a sparse matrix is made."""

import sys
from importlib import import_module
from typing import Any


def issparse(value: Any) -> bool:
    """Whoever has a sparse matrix has imported SciPy's module already."""
    return "scipy.sparse" in sys.modules and import_module("scipy.sparse").issparse(value)


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # the import system asks for `__path__`
        raise AttributeError(name)
    return getattr(import_module("scipy.sparse"), name)
