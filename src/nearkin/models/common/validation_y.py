"""Checks what a user says about the training rows (targets and weights) and makes voters of it."""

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

from nearkin._exceptions import warn
from nearkin._typing import Array, Floats
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.preprocessing.precision import MAX_EXACT_INTEGER, warn_of_rounded_integers

ClassWeight = str | Mapping[Any, float] | Sequence[Mapping[Any, float]] | None
Coded = tuple[Array, Array]  # an output's sorted classes, and each row's position among them


def check_targets(y: ArrayLike | None, n_rows: int) -> Array:
    """`y` as an array (n,) or (n, outputs) with no gaps."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if hasattr(y, "to_numpy"):  # scikit-learn would turn pandas' nullable integers into floats
        y = y.to_numpy()
    targets = check_array(y, ensure_2d=False, dtype=None, ensure_all_finite=False, input_name="y")
    if targets.dtype.kind == "f" and isinstance(y, list | tuple):
        targets = _narrowed(np.array(y, dtype=object), targets)
    if len(targets) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(targets)} "
            "targets. Give one target for each row."
        )
    # Conversion drops a mask, and turns a NaN among text into the text "nan".
    became_text = targets.dtype.kind in "US" and not isinstance(y, np.ndarray)
    check_no_missing("y", np.array(y, dtype=object) if became_text else targets)
    _refuse_masked("y", y)
    return targets


def _narrowed(numbers: Array, converted: Array) -> Array:
    """`converted`, unless NumPy rounded integers to put these Python numbers in one type."""
    is_large = converted.dtype.kind == "f" and (np.abs(converted) >= MAX_EXACT_INTEGER).any()
    return numbers if is_large and converted.tolist() != numbers.tolist() else converted


def check_no_missing(name: str, values: Array) -> None:
    """Raise an error that names the first row with no usable value."""
    if values.dtype.kind not in "fOmM":
        return
    is_gap = np.vectorize(_is_gap)(values) if values.dtype == object else ~np.isfinite(values)
    if is_gap.any():
        where = tuple(np.argwhere(is_gap)[0])
        raise ValueError(
            f"Input {name} contains NaN, infinity or a missing value: row {where[0]} holds "
            f"{values[where]}. Drop such rows, or fill them in."
        )


def _refuse_masked(name: str, values: Any) -> None:
    if np.ma.is_masked(values):
        row = np.argwhere(np.atleast_1d(values.mask))[0, 0]
        raise ValueError(
            f"Input {name} contains a missing value: row {row} is masked. Drop such rows, or fill "
            "them in."
        )


def _is_gap(value: object) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return not np.isfinite(value)
    if isinstance(value, Decimal):
        return not value.is_finite()
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def _refuse_times(name: str, values: Array) -> None:
    """NumPy would turn them into a count of whatever unit they happen to be stored in."""
    types = set(map(type, values.flat)) if values.dtype == object else {values.dtype.type}
    if any(issubclass(each, date | timedelta | np.datetime64 | np.timedelta64) for each in types):
        raise ValueError(
            f"{name} holds dates or durations, but must hold numbers. Convert them to a unit of "
            "your choice, such as days since a start date."
        )


def check_sample_weight(
    sample_weight: ArrayLike | None, n_rows: int, may_all_be_zero: bool = False
) -> Floats | None:
    """A copy of `sample_weight` as an array (n,)."""
    if sample_weight is None:
        return None
    _refuse_masked("sample_weight", sample_weight)
    given = np.asarray(sample_weight)
    _refuse_times("sample_weight", given)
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
    _refuse_overflow("sample_weight", float(weights.max()) * n_rows)
    return weights


def _refuse_overflow(name: str, largest_sum: float) -> None:
    if largest_sum == np.inf:
        raise ValueError(f"{name} holds values too large to add up. Divide it by a constant.")


def _largest_total(weights: Floats | None, n_rows: int) -> float:
    return n_rows * (1.0 if weights is None else float(weights.max()))


def regression_targets(targets: Array, sample_weight: Floats | None) -> TrainingTargets:
    """Voters on numbers, from checked targets and weights."""
    _refuse_times("y", targets)
    try:
        numbers = np.array(targets, dtype=np.float64, order="C").reshape(len(targets), -1)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs numbers in y ({error}). To predict labels, use a classifier."
        ) from None
    warn_of_rounded_integers(targets, "y")
    check_no_missing("y", numbers)  # text such as "nan" has only now become one
    _refuse_overflow(
        "y", float(np.abs(numbers).max()) * _largest_total(sample_weight, len(numbers))
    )
    return TrainingTargets(len(numbers), targets=numbers, sample_weight=sample_weight)


def flatten_single_output(targets: Array) -> Array:
    """A classifier's one column of labels as (n,), with scikit-learn's warning."""
    if targets.ndim == 1 or targets.shape[1] > 1:
        return targets
    warn(
        "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
        DataConversionWarning,
    )
    return targets.ravel()


def class_targets(
    targets: Array, sample_weight: Floats | None, class_weight: ClassWeight
) -> tuple[list[Array], list[TrainingTargets]]:
    """Each output's sorted classes and its voters, from checked targets and weights."""
    columns = targets.reshape(len(targets), -1).T
    return encoded_class_targets(list(map(encode_labels, columns)), sample_weight, class_weight)


def encoded_class_targets(
    outputs: list[Coded], sample_weight: Floats | None, class_weight: ClassWeight
) -> tuple[list[Array], list[TrainingTargets]]:
    """As `class_targets`, from labels that are already encoded."""
    all_voters = []
    wishes = _for_each_output(class_weight, len(outputs))
    for (classes, labels), wish in zip(outputs, wishes, strict=True):
        factors = _class_factors(wish, classes) if isinstance(wish, Mapping) else None
        if factors is not None:
            largest = float(factors.max()) * _largest_total(sample_weight, len(labels))
            _refuse_overflow("class_weight", largest)
        voters = TrainingTargets(
            len(labels),
            labels=labels,
            n_classes=len(classes),
            sample_weight=sample_weight,
            class_weight=factors,
            is_balanced=wish == "balanced",
        )
        if factors is not None and not voters.overall(None).any():
            raise ValueError("class_weight leaves all rows a weight of zero. Raise it for a class.")
        all_voters.append(voters)
    return [classes for classes, _ in outputs], all_voters


def class_multipliers(voters: TrainingTargets) -> Floats:
    """Each class's factor on its rows' weights. Balanced ones keep the total weight as it is."""
    if not voters.is_balanced:
        return np.ones(voters.n_classes) if voters.class_weight is None else voters.class_weight
    assert voters.labels is not None
    totals = np.bincount(voters.labels, voters.sample_weight)
    share = totals.sum() / np.count_nonzero(totals)
    return np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0)


def encode_labels(column: Array) -> Coded:
    if column.dtype == object and all(isinstance(label, Real | np.bool_) for label in column):
        column = _narrowed(column, np.array(column.tolist()))
    try:
        classes, labels = np.unique(column, return_inverse=True)
    except TypeError:
        raise ValueError(
            "y mixes labels that cannot be sorted together, such as numbers and text. "
            "Convert them all to text."
        ) from None
    if classes.dtype.kind == "f":  # refuses fractions; twice over, or it warns of many classes
        check_classification_targets(np.repeat(classes, 2))
    return classes, labels.astype(np.int32)


def _for_each_output(class_weight: ClassWeight, n_outputs: int) -> Sequence[Any]:
    if class_weight is None or isinstance(class_weight, str):
        return [class_weight] * n_outputs
    wishes = [class_weight] if isinstance(class_weight, Mapping) else class_weight
    if len(wishes) != n_outputs or not all(isinstance(wish, Mapping) for wish in wishes):
        raise ValueError(
            f"y has {n_outputs} output(s), so class_weight must be 'balanced' or a list of "
            f"{n_outputs} dict(s), one for each."
        )
    return wishes


def _class_factors(wish: Mapping[Any, float], classes: Array) -> Floats:
    names = classes.tolist()
    unknown = wish.keys() - set(names)
    # A fold may lack a class. An unknown name beside a class that has no weight is a misspelling.
    if unknown and not wish.keys() >= set(names):
        raise ValueError(
            f"class_weight names {sorted(unknown, key=repr)}, which y does not hold. "
            f"Its classes are {names[:20]}{' and more' if len(names) > 20 else ''}."
        )
    factors = np.array([wish.get(name, 1.0) for name in names], dtype=np.float64)
    is_bad = ~np.isfinite(factors) | (factors < 0)
    if is_bad.any():
        raise ValueError(
            f"class_weight is {factors[is_bad][0]} for class {names[is_bad.argmax()]!r}. "
            "Weights must be finite and 0 or more."
        )
    return factors
