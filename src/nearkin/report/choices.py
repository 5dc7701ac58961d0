"""What a fitted model chose, as plain values and in words. The terminal shows the same."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from nearkin.auto.members import MEMBER_SPECS
from nearkin.metrics.registry import params_taken_by
from nearkin.model_selection.metric_inputs import takes_p

MISSING_VALUES = {
    "skipped": "values are left empty: two rows are compared on the columns that both have",
    "filled": "values are flagged, and missing numbers are filled with the column's typical value",
}
_WEIGHTS = {"uniform": "equal weights", "distance": "weights of 1/distance"}


def model_choices(model: Any) -> dict[str, Any]:
    """Return the blend or the tuned settings, under their keys in JSON. The other is None."""
    is_tuned = hasattr(model, "best_params_")
    return {
        "blend": getattr(model, "blend_", None),
        "chosen": _chosen(model) if is_tuned else None,
        "settings_tried": len(model.cv_results_["params"]) if is_tuned else None,
    }


def _chosen(model: Any) -> dict[str, Any]:
    """Return the settings that a tuned kNN model chose."""
    best, n_rows = model.best_params_, model._describe().n_rows
    params = params_taken_by(best["metric"], model.metric_params or {})
    p = params.pop("p", model.p) if takes_p(best["metric"], params) else None
    return {
        "n_neighbors": n_rows if best["n_neighbors"] == "all" else best["n_neighbors"],
        "weights": best["weights"],
        "metric": best["metric"],
        "scaling": best["scaling"] or "none",
        "p": p,
        "metric_params": {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in params.items()
        },
    }


def choices_in_words(choices: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield labelled lines on what `model_choices` returned."""
    if chosen := choices["chosen"]:
        params = ({} if chosen["p"] is None else {"p": chosen["p"]}) | chosen["metric_params"]
        listed = ", ".join(f"{name} = {_name(value)}" for name, value in params.items())
        weights = _name(chosen["weights"])
        settings = [
            f"K = {chosen['n_neighbors']}",
            _WEIGHTS.get(weights, f"{weights} weights"),
            f"{_name(chosen['metric'])} distance" + (f" ({listed})" if listed else ""),
            "no scaling" if chosen["scaling"] == "none" else f"{chosen['scaling']} scaling",
        ]
        yield "Chosen", f"{', '.join(settings)} (best of {choices['settings_tried']})"
    if blend := choices["blend"]:
        members = (f"{share:.0%} {MEMBER_SPECS[name].title}" for name, share in blend.items())
        yield "Blend", ", ".join(members)


def missing_value_handling(model: Any) -> str:
    """Return the key of `MISSING_VALUES` that holds for a model."""
    return "skipped" if model._describe().skips_missing else "filled"


def _name(setting: Any) -> str:
    """Return a setting as text. From Python, it may be a function."""
    return str(getattr(setting, "__name__", setting))
