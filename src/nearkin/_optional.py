"""Imports the modules that only an extra installs."""

from importlib import import_module
from typing import Any


def require_extra(module: str, extra: str, needed_by: str) -> Any:
    """Import a module that only an extra installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'{needed_by} needs {module} ({error}). Install it with: pip install "nearkin[{extra}]"'
        ) from error
