"""What a fitted model chose, as plain values and in words."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.cli.distances import takes_order
from nearkin.metrics.registry import params_taken_by

_WEIGHTS = {"uniform": "equal weights", "distance": "weights of 1/distance"}
_MOST_WEIGHTS_SHOWN = 8
_SLIGHT_WEIGHT = 0.05


def describe_model(model: Any) -> dict[str, Any]:
    """Keys that a model has no use for are None."""
    is_tuned = hasattr(model, "best_params_")
    is_blend = hasattr(model, "blend_")
    is_weighted = isinstance(getattr(model, "weights_", None), dict)
    weights = sorted(model.weights_.items(), key=lambda item: -item[1]) if is_weighted else None
    return {
        "blend": model.blend_ if is_blend else None,
        "column_weights": weights and {str(name): weight for name, weight in weights},
        "chosen": _chosen(model) if is_tuned else None,
        "settings_tried": len(model.cv_results_["params"]) if is_tuned else None,
    }


def _chosen(model: Any) -> dict[str, Any]:
    chosen = dict(model.best_params_)
    chosen["scaling"] = chosen["scaling"] or "none"
    params = params_taken_by(chosen["metric"], model.metric_params or {})
    if takes_order(chosen["metric"], params):
        p = params.pop("p", model.p)
        chosen["p"] = "inf" if p == math.inf else p
    if params:
        chosen["metric_params"] = {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in params.items()
        }
    return chosen


def model_facts(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if chosen := summary["chosen"]:
        params = ({"p": chosen["p"]} if "p" in chosen else {}) | chosen.get("metric_params", {})
        listed = ", ".join(f"{name} = {value}" for name, value in params.items())
        settings = [
            f"K = {chosen['n_neighbors']}",
            _WEIGHTS.get(chosen["weights"], f"{chosen['weights']} weights"),
            f"{chosen['metric']} distance" + (f" ({listed})" if listed else ""),
            "no scaling" if chosen["scaling"] == "none" else f"{chosen['scaling']} scaling",
        ]
        yield "Chosen", f"{', '.join(settings)} (best of {summary['settings_tried']})"
    if blend := summary["blend"]:
        yield "Blend", ", ".join(f"{share:.0%} {name}" for name, share in blend.items())
    if weights := summary["column_weights"]:
        shown = [
            f"{name} {weight:.2f}" for name, weight in weights.items() if weight >= _SLIGHT_WEIGHT
        ]
        shown = shown[:_MOST_WEIGHTS_SHOWN]
        rest = (
            f"; less for the other {len(weights) - len(shown):,}"
            if len(weights) > len(shown)
            else ""
        )
        if shown:
            yield "Weights", ", ".join(shown) + rest
