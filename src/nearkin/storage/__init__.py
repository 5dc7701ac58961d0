"""The model file, which holds arrays and JSON, and never code. The manual specifies it.

`model_file` has `save` and `load`, and `archive` is the zip container. Each estimator gives and
takes its own state, as the plain values that `nearkin._state` encodes and checks.
"""

from nearkin._state.errors import ModelFileError, NewerFileError, UnsavableModelError
from nearkin.storage.model_file import load, read_model, save, write_model

__all__ = [
    "ModelFileError",
    "NewerFileError",
    "UnsavableModelError",
    "load",
    "read_model",
    "save",
    "write_model",
]
