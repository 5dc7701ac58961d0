"""What is stored for each class.

A model is stored as its class's name, its constructor's arguments and a state. Each module here
registers two functions for a class. One lists the state as plain values, under names of the file's
own, never those of a class's fields. The other checks those values and fills a new, unfitted model.
The names and their meanings are kept for good, however the class changes inside. A field added
later must be optional, or come with a new format version.
"""

from nearkin.storage.forms import (
    auto,
    folder,
    local,
    neighbors,
    rbf,
    samplers,
    svm,
    tables,
    tuned,
)
from nearkin.storage.forms.registry import FORMS, restore_model, store_model

__all__ = [
    "FORMS",
    "auto",
    "folder",
    "local",
    "neighbors",
    "rbf",
    "restore_model",
    "samplers",
    "store_model",
    "svm",
    "tables",
    "tuned",
]
