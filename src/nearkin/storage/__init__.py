"""The model file: arrays and JSON, and never code. docs/model-file.md specifies it.

``archive``     the container: a zip of one JSON manifest and some arrays
``values``      Python values to JSON and back
``fields``      checked access to what a file says
``forms``       what is stored for each class; a new estimator adds one form there
``model_file``  `save` and `load`, which join the above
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
