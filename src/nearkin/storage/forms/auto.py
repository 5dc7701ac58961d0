"""The stored forms of `FeatureWeighter` and the automatic models: all that they learned."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from nearkin._state.errors import NewerFileError
from nearkin._state.estimators import restore_model, store_model
from nearkin._state.fields import Fields, State, require
from nearkin.auto.base import AutoModel
from nearkin.auto.blending import Blend
from nearkin.auto.classifier import AutoClassifier, ProbabilityCalibrator
from nearkin.auto.conformal import N_TERMS, Spread
from nearkin.auto.members import MEMBER_SPECS, Member
from nearkin.auto.regressor import AutoRegressor
from nearkin.metric_learning.feature_transform import Coordinates
from nearkin.metric_learning.optimize import LearnedMetric
from nearkin.metric_learning.target_transform import Scale
from nearkin.metric_learning.weighter import FeatureWeighter
from nearkin.models.common.calibration import Calibration
from nearkin.models.common.stored_rows import restore_names, store_names
from nearkin.models.common.stored_targets import restore_labels, store_calibration
from nearkin.models.local.regressor import LocalRegressor
from nearkin.models.neighbors.regression import KNeighborsRegressor
from nearkin.models.rbf.regressor import RBFNetworkRegressor
from nearkin.models.svm.classifier import SVC
from nearkin.preprocessing import state as tables
from nearkin.preprocessing.value_ranges import Ranges
from nearkin.storage.forms.registry import register

_MODEL_CLASSES = {
    "rbf": RBFNetworkRegressor,
    "knn": KNeighborsRegressor,
    "local": LocalRegressor,
    "svm": SVC,
}
# The file's names for the scales of a target, whose own are shown to people and may change.
SCALES = {"linear": "prediction", "sqrt": "square root", "log": "logarithm", "asinh": "asinh"}


def _store_coordinates(model: Any, coordinates: Coordinates) -> State:
    # The codebook has the names as text, but `weights_` gives a frame's integers back as they came.
    numbers = [int(name) if isinstance(name, Integral) else None for name in model._columns or ()]
    return {
        **store_names(model),
        "column_numbers": numbers if any(each is not None for each in numbers) else None,
        "codebook": tables.store_codebook(coordinates.codebook),
        "encoding": tables.store_encoding(coordinates.encoding),
        "bends": coordinates.bends,
        "means": [{"column": at, "means": means} for at, means in coordinates.means.items()],
        "ranges": None if model._ranges is None else np.array(model._ranges),
    }


def _restore_coordinates(model: Any, state: Fields) -> Coordinates:
    encoding = tables.restore_encoding(state.part("encoding"))
    model.n_features_in_ = len(encoding.kinds)
    restore_names(model, state)
    codebook = tables.restore_codebook(state.part("codebook"), model.n_features_in_)
    model._columns = codebook.names
    if codebook.names and state.has("column_numbers"):
        numbers = state.items("column_numbers", int | None, len(codebook.names))
        pairs = zip(codebook.names, numbers, strict=True)
        model._columns = tuple(text if number is None else number for text, number in pairs)
    bends, means = state.array("bends", "f", 3, len(encoding.sources)), {}
    require((bends[2, bends[1] > 0] > 0).all(), "a column's spread is not positive")
    for each in map(Fields, state.items("means", dict)):
        column = each.get("column", int)
        require(column in codebook.categories, "a column of numbers has means by category")
        means[column] = each.array("means", "f", len(codebook.categories[column].texts) + 1, None)
    if state.has("ranges"):
        model._ranges = Ranges(*state.array("ranges", "f", 2, model.n_features_in_))
    return Coordinates(codebook, encoding, bends, means)


def _store_learned(learned: LearnedMetric) -> State:
    return {"weights": learned.weights, "alpha": learned.alpha, "power": learned.power}


def _restore_learned(state: Fields, width: int) -> LearnedMetric:
    learned = LearnedMetric(
        state.array("weights", "f", width), _number(state, "alpha"), state.get("power", int)
    )
    require(learned.weights.min() >= 0 and learned.power in (1, 2), "a learned distance is invalid")
    return learned


def _number(state: Fields, name: str, above: float = -math.inf) -> float:
    value = state.get(name, float)
    require(above < value < math.inf, f"{name!r} is out of range")
    return value


def _store_weighter(model: FeatureWeighter) -> State:
    return {
        **_store_coordinates(model, model._coordinates),
        "distance": _store_learned(model._learned),
        "output": tables.chosen_output(model),
    }


def _restore_weighter(model: FeatureWeighter, state: Fields) -> None:
    model._coordinates = _restore_coordinates(model, state)
    model._learned = _restore_learned(state.part("distance"), model.n_features_in_)
    model.set_output(transform=state.get("output", str | None))


def _store_blend(model: AutoModel) -> State:
    blend = model._blend
    members = [
        {
            "name": name,
            "share": blend.shares[name],
            "distance": _store_learned(learned),
            "models": [each and store_model(each) for each in models],
        }
        for name, learned, models in blend.members
    ]
    return {
        **_store_coordinates(model, blend.coordinates),
        "members": members,
        "distance": _store_learned(blend.reference_metric),
        "rows": model._searcher.take(slice(None)),
        "table": tables.store_table(model._table),
        "positions": model._positions,
        "n_splits": model.n_splits_,
    }


def _restore_blend(model: AutoModel, state: Fields, y: Any, n_outputs: int) -> None:
    coordinates, stored = _restore_coordinates(model, state), state.items("members", dict)
    width, sources = model.n_features_in_, coordinates.sources
    members = [_restore_member(Fields(each), width) for each in stored]
    shares = {each["name"]: _number(Fields(each), "share", above=0) for each in stored}
    require(0 < len(shares) == len(members), "the blend is empty, or holds a model twice")
    blend = Blend(coordinates, members, shares, _restore_learned(state.part("distance"), width))
    rows = state.array("rows", "f", len(y), int(blend.reference_metric.factors(sources)[1].sum()))
    trial = np.zeros((1, len(sources)), np.float32)
    for member in members:
        require(member.scores(trial, sources).shape == (1, n_outputs), "a model has other outputs")
    model._positions = None
    if state.has("positions"):
        model._positions = positions = state.array("positions", "i", len(y))
        require((np.diff(positions, prepend=-1) > 0).all(), "'positions' are out of order")
    model.n_splits_ = state.get("n_splits", int)
    model._adopt(blend, rows, tables.restore_table(state.part("table"), len(y), width), y)


def _restore_member(state: Fields, width: int) -> Member:
    name = state.get("name", str)
    if name not in MEMBER_SPECS:
        raise NewerFileError(f"a blend with the model {name!r}")
    model_class = _MODEL_CLASSES[MEMBER_SPECS[name].family]
    stored = state.items("models", dict | None)
    require(any(stored) and (model_class is SVC or len(stored) == 1), "a blend lacks a model")
    models = [each and restore_model(Fields(each), model_class) for each in stored]
    return Member(name, _restore_learned(state.part("distance"), width), models)


def _ascending(state: Fields, name: str) -> Any:
    return np.sort(state.array(name, "f", None))


def _store_classifier(model: AutoClassifier) -> State:
    return {
        **_store_blend(model),
        "classes": model.classes_,
        "codes": np.searchsorted(model.classes_, model._y).astype(np.int32),
        "softness": model._calibration.softness,
        "calibration": store_calibration(model._calibration.softmax),
        "surprises": model._surprises,
    }


def _restore_classifier(model: AutoClassifier, state: Fields) -> None:
    labels, calibration = restore_labels(state), state.part("calibration")
    model.classes_ = classes = state.get("classes", np.ndarray)
    softmax = Calibration(
        _number(calibration, "slope"), calibration.array("biases", "f", len(classes))
    )
    model._calibration = ProbabilityCalibrator(_number(state, "softness", above=1e-9), softmax)
    model._surprises = _ascending(state, "surprises")
    _restore_blend(model, state, labels, len(classes))


def _store_regressor(model: AutoRegressor) -> State:
    scale, spread = model._scale, model._spread
    return {
        **_store_blend(model),
        "targets": model._y,
        "scale": {
            "shape": {shape: name for name, shape in SCALES.items()}[scale.shape],
            "unit": scale.unit,
            "center": scale.center,
            "spread": scale.spread,
            "smears": scale.smears,
            "is_signed": scale.is_signed,
            "ceiling": scale.ceiling,
        },
        "widths": {
            "typical_remoteness": spread.typical_remoteness,
            "known_remoteness": spread.known_remoteness,
            "lowest": spread.lowest,
            "highest": spread.highest,
            "factors": spread.factors,
        },
        "misses": model._misses,
    }


def _restore_regressor(model: AutoRegressor, state: Fields) -> None:
    scale, spread = state.part("scale"), state.part("widths")
    if (shape := scale.get("shape", str)) not in SCALES:
        raise NewerFileError(f"a target on the scale {shape!r}")
    model._scale = Scale(
        SCALES[shape],
        _number(scale, "unit", above=0),
        _number(scale, "center"),
        _number(scale, "spread", above=0),
        scale.array("smears", "f", None),
        scale.get("is_signed", bool),
        scale.get("ceiling", float),
    )
    require(model._scale.ceiling > 0, "'ceiling' is out of range")
    model._spread = Spread(
        _number(spread, "typical_remoteness", above=0),
        _number(spread, "known_remoteness", above=0),
        _number(spread, "lowest"),
        _number(spread, "highest"),
        spread.array("factors", "f", N_TERMS),
    )
    model._misses = _ascending(state, "misses")
    _restore_blend(model, state, state.array("targets", "f", None), 1)


register(FeatureWeighter, _store_weighter, _restore_weighter)
register(AutoClassifier, _store_classifier, _restore_classifier)
register(AutoRegressor, _store_regressor, _restore_regressor)
