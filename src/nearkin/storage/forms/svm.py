"""The stored form of `SVC`: the solution itself, so that loading solves nothing."""

import numpy as np

from nearkin._state.errors import NewerFileError
from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import LABEL_KINDS, Fields, State, require
from nearkin.metrics.points import Points
from nearkin.models.common import stored_rows as rows
from nearkin.models.common.calibration import Calibration
from nearkin.models.common.stored_targets import store_calibration
from nearkin.models.svm.classifier import SVC
from nearkin.models.svm.inputs import as_points
from nearkin.models.svm.kernels.functions import FORMULAS, make_kernel
from nearkin.models.svm.model import SVMModel
from nearkin.models.svm.one_vs_one import Trained
from nearkin.storage.forms.registry import register


def _store(model: SVC) -> State:
    machine, calibration, typical = model._machine, model._calibration, model._typical_rows
    asked = make_kernel(model.kernel, model._gamma, model.coef0, model.degree)
    require_unchanged("kernel, degree or coef0", asked == machine.kernel)
    return {
        **({} if machine.vectors is None else rows.store_points(machine.vectors)),
        **rows.store_names(model),
        "typical": None if typical is None else rows.store_points(typical),
        "n_rows": model.shape_fit_[0],
        "support": machine.support,
        "counts": machine.counts,
        "coefficients": machine.coefficients,
        "intercepts": machine.intercepts,
        "zero_votes_second": machine.zero_votes_second,
        "gamma": model._gamma,
        "classes": model.classes_,
        "class_factors": model.class_weight_,
        "steps": model.n_iter_,
        "converged": model.fit_status_ == 0,
        "calibration": None if calibration is None else store_calibration(calibration),
    }


def _restore(model: SVC, state: Fields) -> None:
    if isinstance(model.kernel, str) and model.kernel not in {*FORMULAS, "precomputed"}:
        raise NewerFileError(f"the kernel {model.kernel!r}")
    require(isinstance(model.kernel, str), "the kernel has no name")
    model._check_fitted_settings(("degree", "coef0"))
    classes = state.array("classes", LABEL_KINDS, None)
    n_classes, n_rows = len(classes), state.get("n_rows", int)
    n_pairs = n_classes * (n_classes - 1) // 2
    support = state.array("support", "i", None).astype(np.int64)
    require(0 <= support.min() <= support.max() < n_rows, "a support vector is not a training row")
    counts = state.array("counts", "i", n_classes).astype(np.int64)
    adds_up = 0 <= counts.min() <= counts.max() < len(support) == counts.sum()
    require(adds_up, "the classes' counts of support vectors are wrong")
    gamma = state.get("gamma", float)
    require(0 <= gamma < np.inf, "'gamma' is out of range")

    vectors = None if model.kernel == "precomputed" else _vectors(state, len(support))
    machine = SVMModel(
        make_kernel(model.kernel, gamma, model.coef0, model.degree),
        support,
        vectors,
        counts,
        np.array(state.array("coefficients", "f", n_classes - 1, len(support)), np.float64),
        np.array(state.array("intercepts", "f", n_pairs), np.float64),
        bool(state.get("zero_votes_second", bool | None)),
    )
    trained = Trained(machine, state.array("steps", "i", n_pairs), state.get("converged", bool))
    factors = state.array("class_factors", "f", n_classes)
    shape = n_rows, n_rows if vectors is None else vectors.shape[1]
    model._adopt(trained, _calibration(state, n_classes), classes, factors, gamma, shape)
    rows.restore_names(model, state)
    model._typical_rows = None
    if state.has("typical") and vectors is not None:
        model._typical_rows = as_points(rows.restore_points(state.part("typical")), "typical rows")
        require(model._typical_rows.shape[1] == shape[1], "the typical rows have other columns")


def _vectors(state: Fields, count: int) -> Points:
    vectors = as_points(rows.restore_points(state), "support vectors")
    require(len(vectors) == count, f"there are {len(vectors)} support vectors, not {count}")
    return vectors


def _calibration(state: Fields, n_classes: int) -> Calibration | None:
    if not state.has("calibration"):
        return None
    stored = state.part("calibration")
    slope = stored.get("slope", float)
    require(0 <= slope < np.inf, "'slope' is out of range")
    return Calibration(slope, stored.array("biases", "f", n_classes))


register(SVC, _store, _restore)
