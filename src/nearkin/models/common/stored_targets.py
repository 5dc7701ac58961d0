"""Labels, sample weights and calibrations, as a model file holds them."""

from nearkin._state.fields import LABEL_KINDS, Fields, State, require
from nearkin._typing import Array
from nearkin.models.common.calibration import Calibration


def restore_coded_labels(output: Fields, n_rows: int | None = None) -> tuple[Array, Array]:
    """Return one output's classes, and each row's position among them."""
    classes, codes = output.array("classes", LABEL_KINDS, None), output.array("codes", "iu", n_rows)
    require(codes.min() >= 0 and codes.max() < len(classes), "a row's class is unknown")
    return classes, codes


def restore_labels(output: Fields) -> Array:
    """Return each row's label in one output."""
    classes, codes = restore_coded_labels(output)
    return classes[codes]


def store_calibration(calibration: Calibration) -> State:
    """Return a calibration as plain values."""
    return {"slope": calibration.slope, "biases": calibration.biases}


def restore_sample_weight(state: Fields) -> Array | None:
    """Return the stored sample weights, or None if the model had none."""
    return state.array("sample_weight", "f", None) if state.has("sample_weight") else None
