"""What is stored for each class.

A model is stored as its class's name, its constructor's arguments and a state. A form's `store`
lists the state as plain values under names of the file's own, and its `restore` checks them and
fills a new, unfitted model. Those names and their meanings are kept for good, however the class
changes inside. A field added later must be optional, or come with a new format version.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from nearkin.storage.fields import Fields
from nearkin.storage.forms import tables
from nearkin.tables import TableEncoder


class Form(NamedTuple):
    model_class: type
    store: Callable[[Any], dict[str, Any]]
    restore: Callable[[Any, Fields], None]


FORMS = {
    "TableEncoder": Form(TableEncoder, tables.store_encoder, tables.restore_encoder),
}

# Arguments that only steer fitting. One that is not plain data is stored as a description.
DESCRIBED_ARGUMENTS = ("cv", "scoring", "random_state")
