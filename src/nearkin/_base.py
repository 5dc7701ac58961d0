"""What every layer shares: the warning class and the names of array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Positions = NDArray[np.int64]


class NearkinWarning(UserWarning):
    """The base of every warning that nearkin gives."""
