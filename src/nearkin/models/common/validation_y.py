"""Validation of y, sample weights and class weights, and the `TrainingTargets` made of them."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from nearkin._amounts import MAX_EXACT_INTEGER
from nearkin._exceptions import warn
from nearkin._typing import Array, Floats
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.preprocessing.precision import warn_of_rounded_integers

ClassWeight = str | Mapping[Any, float] | Sequence[Mapping[Any, float]] | None
# An output's sorted classes, and each row's position among them.
EncodedLabels = tuple[Array, Array]


def check_targets(y: ArrayLike | None, n_rows: int) -> Array:
    """Return `y` as an array of shape (n,) or (n, outputs), with no missing values."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if hasattr(y, "to_numpy"):  # scikit-learn would turn pandas' nullable integers into floats
        y = y.to_numpy()
    targets = check_array(y, ensure_2d=False, dtype=None, ensure_all_finite=False, input_name="y")
    if targets.dtype.kind == "f" and isinstance(y, list | tuple):
        targets = _converted_if_exact(np.array(y, dtype=object), targets)
    if len(targets) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(targets)} "
            "targets. Give one target for each row."
        )
    # Conversion drops a mask, and turns a NaN among text into the text "nan".
    became_text = targets.dtype.kind in "US" and not isinstance(y, np.ndarray)
    check_no_missing("y", np.array(y, dtype=object) if became_text else targets)
    _check_not_masked("y", y)
    return targets


def _converted_if_exact(numbers: Array, converted: Array) -> Array:
    """Return `converted`, or the Python `numbers` if the conversion rounded an integer."""
    is_large = converted.dtype.kind == "f" and (np.abs(converted) >= MAX_EXACT_INTEGER).any()
    return numbers if is_large and converted.tolist() != numbers.tolist() else converted


def check_no_missing(name: str, values: Array) -> None:
    """Raise an error that names the first row with a missing or infinite value, if there is one."""
    if values.dtype.kind not in "fOmM":
        return
    is_bad = np.vectorize(_is_missing)(values) if values.dtype == object else ~np.isfinite(values)
    if is_bad.any():
        where = tuple(np.argwhere(is_bad)[0])
        raise ValueError(
            f"Input {name} contains NaN, infinity or a missing value: row {where[0]} holds "
            f"{values[where]}. Drop such rows, or fill them in."
        )


def _check_not_masked(name: str, values: Any) -> None:
    if np.ma.is_masked(values):
        row = np.argwhere(np.atleast_1d(values.mask))[0, 0]
        raise ValueError(
            f"Input {name} contains a missing value: row {row} is masked. Drop such rows, or fill "
            "them in."
        )


def _is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return not np.isfinite(value)
    if isinstance(value, Decimal):
        return not value.is_finite()
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def _check_no_times(name: str, values: Array) -> None:
    """Reject dates and durations, which NumPy would turn into counts of an arbitrary unit."""
    types = set(map(type, values.flat)) if values.dtype == object else {values.dtype.type}
    if any(issubclass(each, date | timedelta | np.datetime64 | np.timedelta64) for each in types):
        raise ValueError(
            f"{name} holds dates or durations, but must hold numbers. Convert them to a unit of "
            "your choice, such as days since a start date."
        )


def check_sample_weight(
    sample_weight: ArrayLike | None, n_rows: int, may_all_be_zero: bool = False
) -> Floats | None:
    """Return a validated copy of `sample_weight`, of shape (n,)."""
    if sample_weight is None:
        return None
    _check_not_masked("sample_weight", sample_weight)
    given = np.asarray(sample_weight)
    _check_no_times("sample_weight", given)
    weights = np.array(given, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows. "
            "Give one weight for each row."
        )
    is_bad = ~np.isfinite(weights) | (weights < 0)
    if is_bad.any():
        row = int(is_bad.argmax())
        raise ValueError(
            f"sample_weight is {weights[row]} in row {row}. Weights must be finite and 0 or more."
        )
    if not weights.any() and not may_all_be_zero:
        raise ValueError("sample_weight is zero for all rows. Give some a weight above 0.")
    _check_no_overflow("sample_weight", float(weights.max()) * n_rows)
    return weights


def _check_no_overflow(name: str, largest_sum: float) -> None:
    if largest_sum == np.inf:
        raise ValueError(f"{name} holds values too large to add up. Divide it by a constant.")


def _largest_total(weights: Floats | None, n_rows: int) -> float:
    return n_rows * (1.0 if weights is None else float(weights.max()))


def regression_targets(targets: Array, sample_weight: Floats | None) -> TrainingTargets:
    """Return a regressor's training targets, from validated `targets` and weights."""
    _check_no_times("y", targets)
    try:
        numbers = np.array(targets, dtype=np.float64, order="C").reshape(len(targets), -1)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs numbers in y ({error}). To predict labels, use a classifier."
        ) from None
    warn_of_rounded_integers(targets, "y")
    check_no_missing("y", numbers)  # text such as "nan" has only now become one
    largest = float(np.abs(numbers).max())
    _check_no_overflow("y", largest * _largest_total(sample_weight, len(numbers)))
    return TrainingTargets(len(numbers), targets=numbers, sample_weight=sample_weight)


def flatten_single_output(targets: Array) -> Array:
    """Return a single column of labels in the shape (n,), with scikit-learn's warning."""
    if targets.ndim == 1 or targets.shape[1] > 1:
        return targets
    warn(
        "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
        DataConversionWarning,
    )
    return targets.ravel()


def target_name(y: Any) -> str | None:
    """Return the name of a series, or None if y has none."""
    name = getattr(y, "name", None)
    return None if name is None or name == "" else str(name)


def class_targets(
    targets: Array, sample_weight: Floats | None, class_weight: ClassWeight
) -> tuple[list[Array], list[TrainingTargets]]:
    """Return each output's sorted classes and training targets, from validated input."""
    columns = targets.reshape(len(targets), -1).T
    return encoded_class_targets(list(map(encode_labels, columns)), sample_weight, class_weight)


def encoded_class_targets(
    outputs: list[EncodedLabels], sample_weight: Floats | None, class_weight: ClassWeight
) -> tuple[list[Array], list[TrainingTargets]]:
    """Return each output's classes and training targets, from labels that are already encoded."""
    all_targets = []
    per_output = _for_each_output(class_weight, len(outputs))
    for (classes, labels), requested in zip(outputs, per_output, strict=True):
        factors = _class_factors(requested, classes) if isinstance(requested, Mapping) else None
        if factors is not None:
            largest = float(factors.max()) * _largest_total(sample_weight, len(labels))
            _check_no_overflow("class_weight", largest)
        targets = TrainingTargets(
            len(labels),
            labels=labels,
            n_classes=len(classes),
            sample_weight=sample_weight,
            class_weight=factors,
            is_balanced=requested == "balanced",
        )
        if factors is not None:
            check_weight_is_left(targets)
        all_targets.append(targets)
    return [classes for classes, _ in outputs], all_targets


def check_weight_is_left(targets: TrainingTargets) -> None:
    if not targets.overall(None).any():
        raise ValueError("class_weight leaves all rows a weight of zero. Raise it for a class.")


def class_multipliers(targets: TrainingTargets) -> Floats:
    """Return each class's factor on its rows' weights. "balanced" keeps the total weight."""
    if not targets.is_balanced:
        return np.ones(targets.n_classes) if targets.class_weight is None else targets.class_weight
    assert targets.labels is not None
    totals = np.bincount(targets.labels, targets.sample_weight)
    share = totals.sum() / np.count_nonzero(totals)
    return np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0)


def encode_labels(column: Array) -> EncodedLabels:
    """Return the sorted classes of one output, and each row's position among them."""
    if column.dtype == object and all(isinstance(label, Real | np.bool_) for label in column):
        column = _converted_if_exact(column, np.array(column.tolist()))
    try:
        classes, labels = np.unique(column, return_inverse=True)
    except TypeError:
        raise ValueError(
            "y mixes labels that cannot be sorted together, such as numbers and text. "
            "Convert them all to text."
        ) from None
    if classes.dtype.kind == "f":  # rejects fractions; doubled to avoid a "many classes" warning
        check_classification_targets(np.repeat(classes, 2))
    return classes, labels.astype(np.int32)


def _for_each_output(class_weight: ClassWeight, n_outputs: int) -> Sequence[Any]:
    """Return the `class_weight` argument as one entry for each output."""
    if class_weight is None or isinstance(class_weight, str):
        return [class_weight] * n_outputs
    per_output = [class_weight] if isinstance(class_weight, Mapping) else class_weight
    if len(per_output) != n_outputs or not all(isinstance(each, Mapping) for each in per_output):
        raise ValueError(
            f"y has {n_outputs} output(s), so class_weight must be 'balanced' or a list of "
            f"{n_outputs} dict(s), one for each."
        )
    return per_output


def _class_factors(requested: Mapping[Any, float], classes: Array) -> Floats:
    """Return the weight of each class from a dict. A class that it omits gets 1."""
    names = classes.tolist()
    unknown = requested.keys() - set(names)
    # A fold may lack a class. An unknown name beside a class that has no weight is a misspelling.
    if unknown and not requested.keys() >= set(names):
        raise ValueError(
            f"class_weight names {sorted(unknown, key=repr)}, which y does not hold. "
            f"Its classes are {names[:20]}{' and more' if len(names) > 20 else ''}."
        )
    factors = np.array([requested.get(name, 1.0) for name in names], dtype=np.float64)
    is_bad = ~np.isfinite(factors) | (factors < 0)
    if is_bad.any():
        raise ValueError(
            f"class_weight is {factors[is_bad][0]} for class {names[is_bad.argmax()]!r}. "
            "Weights must be finite and 0 or more."
        )
    return factors
