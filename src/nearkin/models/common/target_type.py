"""The one rule for whether a target holds classes or amounts, where the user has not said which.

It imports only NumPy, so that the command line can apply it before the slower libraries load.
"""

import numpy as np

from nearkin._typing import Array

MAX_CODES = 12
ROWS_PER_CODE = 5
_CODE_LIMIT = 1000  # larger whole numbers are more often years or prices


def holds_classes(y: Array) -> bool:
    """Return whether a target, which has no missing values, looks like class labels.

    Text and booleans are classes. Numbers are classes if they look like codes: whole numbers
    between -999 and 999, with two distinct values, or with up to 12 that average five rows each.
    The dtype of the numbers does not matter, since a file has none, and a missing value is enough
    to turn a column of integers into floats.
    """
    if y.dtype == object:
        y = np.array(y.tolist())
    if y.dtype.kind not in "fiu":
        return True
    distinct = np.unique(y).astype(np.float64)
    are_codes = np.all(np.abs(distinct) < _CODE_LIMIT) and not np.any(distinct % 1)
    return bool(are_codes) and len(distinct) <= max(2, min(MAX_CODES, len(y) // ROWS_PER_CODE))
