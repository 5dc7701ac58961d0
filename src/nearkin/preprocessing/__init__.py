"""Data frames to numbers: column kinds, missing values and scaling.

There are two steps. `read_table` turns any frame or array into a `Table`, and learns nothing from
the rows. `fit_encoding` learns scales, imputed values and categories from a `Table`. `TableEncoder`
does both. It also accepts a `Table`, so cross-validation should read the input once and pass
``table.take(rows)``: that is faster, and every fold sees the same column kinds.
"""

from nearkin.preprocessing.columns import Kind
from nearkin.preprocessing.encoder import TableEncoder
from nearkin.preprocessing.encoding import Encoding, fit_encoding
from nearkin.preprocessing.scaling import SCALINGS, Scaler, check_scaling, fit_scaler
from nearkin.preprocessing.table import Table, read_table

__all__ = [
    "SCALINGS",
    "Encoding",
    "Kind",
    "Scaler",
    "Table",
    "TableEncoder",
    "check_scaling",
    "fit_encoding",
    "fit_scaler",
    "read_table",
]
