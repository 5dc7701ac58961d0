"""The stored forms of the RBF networks: the training data and the solved network.

Loading solves nothing. The rows and centres pass the same checks as a user's.
"""

from typing import Any

import numpy as np

from nearkin._state.errors import NewerFileError
from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Floats
from nearkin.metrics import InputKind
from nearkin.metrics.gower import GowerMetric
from nearkin.metrics.points import Points, SparseRows
from nearkin.models.common import stored_rows as stored
from nearkin.models.common.stored_targets import restore_coded_labels, restore_sample_weight
from nearkin.models.common.validation_y import check_sample_weight
from nearkin.models.rbf.base import RBFNetwork
from nearkin.models.rbf.classifier import RBFNetworkClassifier
from nearkin.models.rbf.kernels import KERNELS
from nearkin.models.rbf.network import Centers, Network, Trend
from nearkin.models.rbf.probabilities import Link
from nearkin.models.rbf.regressor import RBFNetworkRegressor
from nearkin.models.rbf.training import Fit
from nearkin.storage.forms.registry import register


def _store(model: Any) -> State:
    fit = model._fit
    network, positions = fit.network, fit.network.centers.positions
    stored.require_same_distance(model)
    require_unchanged("kernel", model.kernel == network.kernel.name)
    return {
        **stored.store_points(fit.sample.rows),
        **stored.store_names(model),
        **stored.store_learned(model._metric),
        "sample_weight": model._sample_weight,
        **({"skips_weight_zero": True} if model._skips_weight_zero else {}),
        "centers": (
            stored.store_points(network.centers.points)
            if positions is None
            else {"positions": positions}
        ),
        "width": network.widths,
        "alpha": fit.alpha,
        "weights": network.weights,
        "trend": {
            "origin": network.trend.origin,
            "directions": network.trend.directions,
            "weights": network.trend_weights,
        },
        "left_out": fit.left_out,
    }


def _restore_rows(model: RBFNetwork, state: Fields) -> Points:
    if isinstance(model.kernel, str) and model.kernel not in KERNELS:
        raise NewerFileError(f"the kernel {model.kernel!r}")
    asked, rows = stored.asked_metric(model), stored.restore_points(state)
    if isinstance(asked, GowerMetric):
        rows = stored.table_of_codes(rows, state.part("codebook"))
    rows = model._check_rows(rows, stored.restore_learned(asked, state), copy=False)
    stored.restore_names(model, state)
    return rows


def _restore_fit(
    model: RBFNetwork, state: Fields, rows: Points, targets: Floats, weights: Floats | None
) -> Fit:
    # In a file of 0.1.0, the distance learned from the rows of weight 0 too.
    model._fit_metric(rows, weights if state.get("skips_weight_zero", bool | None) else None)
    centers, outputs = _restore_centers(model, state.part("centers"), rows), targets.shape[1]
    widths = state.get("width", float | np.ndarray)
    if isinstance(widths, np.ndarray):
        widths = _floats(state, "width", len(centers))
    alpha = state.get("alpha", float)
    require(np.all((widths > 0) & (widths < np.inf)), "a width is not positive")
    require(0 <= alpha < np.inf, "alpha is negative or not finite")

    part, trend = state.part("trend"), Trend()
    if KERNELS[model.kernel].is_spline:
        columns = rows.shape[1]
        trend = Trend(_floats(part, "origin", columns), _floats(part, "directions", None, columns))
    terms = 1 if trend.directions is None else 1 + len(trend.directions)
    sample, units = model._sample(rows, targets, weights, trend)
    network = Network(
        centers,
        sample.kernel,
        widths,
        trend,
        _floats(state, "weights", outputs, len(centers)),
        _floats(part, "weights", outputs, terms),
    )
    left_out = None
    if state.has("left_out"):
        require(centers.positions is not None, "the centres are not the rows")
        left_out = _floats(state, "left_out", len(sample), outputs)
    return Fit(network, alpha, sample, units, left_out)


def _restore_centers(model: RBFNetwork, state: Fields, rows: Points) -> Centers:
    metric = model._metric
    if state.has("positions") or metric.input_kind is InputKind.DISTANCES:
        positions = state.array("positions", "i", None).astype(np.int64)
        require(positions.min() >= 0 and positions.max() < len(rows), "a centre is no row")
        return Centers.at(rows, positions, metric)
    points = stored.restore_points(state)
    require(points.shape[1] == rows.shape[1], "the centres and the rows differ in their columns")
    points = points if isinstance(points, np.ndarray) else SparseRows.of(points)
    return Centers(model._checked(points, "centers", metric), metric)


def _floats(state: Fields, name: str, *shape: int | None) -> Floats:
    return np.ascontiguousarray(state.array(name, "f", *shape), np.float64)


def _store_regressor(model: RBFNetworkRegressor) -> State:
    return {**_store(model), "targets": model._targets}


def _restore_regressor(model: RBFNetworkRegressor, state: Fields) -> None:
    rows = _restore_rows(model, state)
    targets = model._read_targets(
        state.get("targets", np.ndarray), restore_sample_weight(state), len(rows)
    )
    fit = _restore_fit(model, state, rows, targets, model._sample_weight)
    model._keep(fit, model._targets.ndim == 1)


def _store_classifier(model: RBFNetworkClassifier) -> State:
    outputs = [
        {
            "classes": classes,
            "codes": codes,
            "power": link.power,
            "softness": link.softness,
            **({"absent": list(link.absent)} if link.absent else {}),
        }
        for classes, codes, link in zip(model._classes, model._codes, model._links, strict=True)
    ]
    return {**_store(model), "outputs": outputs}


def _restore_link(state: Fields, n_classes: int) -> Link:
    power, softness = state.get("power", float), state.get("softness", float)
    absent = tuple(state.items("absent", int)) if state.has("absent") else ()
    require(1e-9 < power < 1e9 and 1e-9 < softness < 1e9, "a link is wrong")
    require(set(absent) < set(range(n_classes)), "the classes without weight are wrong")
    return Link(power, softness, absent)


def _restore_classifier(model: RBFNetworkClassifier, state: Fields) -> None:
    rows = _restore_rows(model, state)
    outputs = [Fields(output) for output in state.items("outputs", dict)]
    require(outputs, "there are no classes")
    coded = [restore_coded_labels(output, len(rows)) for output in outputs]
    model._links = list(map(_restore_link, outputs, (len(classes) for classes, _ in coded)))
    model._sample_weight = check_sample_weight(restore_sample_weight(state), len(rows))
    one_hot = model._encode([classes for classes, _ in coded], [codes for _, codes in coded])
    model._keep(_restore_fit(model, state, rows, one_hot, model._sample_weight))


register(RBFNetworkRegressor, _store_regressor, _restore_regressor)
register(RBFNetworkClassifier, _store_classifier, _restore_classifier)
