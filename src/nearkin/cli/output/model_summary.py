"""What `fit` and `info` both say of a model, as plain values and in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from nearkin.auto.members import MEMBER_SPECS
from nearkin.cli.inputs.metric_flags import takes_order
from nearkin.cli.inputs.model_metadata import fitted_columns
from nearkin.cli.output.terminal import Summary
from nearkin.cli.workflows.prediction_columns import has_several_outputs, holds_its_rows
from nearkin.metrics.registry import params_taken_by
from nearkin.models.svm.classifier import SVC
from nearkin.storage.folder_model import FolderModel

_WEIGHTS = {"uniform": "equal weights", "distance": "weights of 1/distance"}
_MAX_WEIGHTS_SHOWN = 8
_SLIGHT_WEIGHT = 0.05


def describe_model(model: Any, notes: dict[str, Any]) -> Summary:
    """From nothing but what the model's file holds. Keys that it has no use for are None."""
    task, columns, n_rows = _task(model), _columns(model, notes), _training_rows(model)
    has_classes = task == "classification" and not has_several_outputs(model)
    is_tuned = hasattr(model, "best_params_")
    return {
        "estimator": type(model).__name__,
        "target": notes.get("target"),
        "task": task,
        "classes": model.classes_.astype(str).tolist() if has_classes else None,
        "training_rows": n_rows,
        "id": notes.get("id"),
        "columns": columns,
        "blend": getattr(model, "blend_", None),
        "column_weights": _column_weights(model, [column["name"] for column in columns]),
        "chosen": _chosen(model, n_rows) if is_tuned else None,
        "settings_tried": len(model.cv_results_["params"]) if is_tuned else None,
        "error": notes.get("error"),
    }


def _task(model: Any) -> str | None:
    if isinstance(model, FolderModel):
        return model.task
    if not hasattr(model, "predict"):
        return None
    return "classification" if is_classifier(model) else "regression"


def _training_rows(model: Any) -> int | None:
    if isinstance(model, SVC):  # it keeps only its support vectors
        return int(model.shape_fit_[0])
    if holds_its_rows(model):
        return len(model._reference_set().targets)
    return getattr(model, "n_samples_fit_", None)


def _columns(model: Any, notes: dict[str, Any]) -> list[dict[str, Any]]:
    codebook = model._describe().codebook
    categories = codebook.categories if codebook else {}
    return [
        {
            "name": str(column.name),
            "kind": column.kind,
            "unit": column.unit or None,
            "categories": list(column.known or ()) if column.kind == "category" else None,
            "pooled": position in categories and categories[position].pooled,
        }
        for position, column in enumerate(fitted_columns(model, notes))
    ]


def _column_weights(model: Any, names: list[str]) -> dict[str, float] | None:
    if not isinstance(weights := getattr(model, "weights_", None), dict):
        return None
    return dict(sorted(zip(names, weights.values(), strict=True), key=lambda item: -item[1]))


def _chosen(model: Any, n_rows: int | None) -> dict[str, Any]:
    best = model.best_params_
    params = params_taken_by(best["metric"], model.metric_params or {})
    p = params.pop("p", model.p) if takes_order(best["metric"], params) else None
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


def model_facts(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if chosen := summary["chosen"]:
        params = ({} if chosen["p"] is None else {"p": chosen["p"]}) | chosen["metric_params"]
        listed = ", ".join(f"{name} = {value}" for name, value in params.items())
        settings = [
            f"K = {chosen['n_neighbors']}",
            _WEIGHTS.get(chosen["weights"], f"{chosen['weights']} weights"),
            f"{chosen['metric']} distance" + (f" ({listed})" if listed else ""),
            "no scaling" if chosen["scaling"] == "none" else f"{chosen['scaling']} scaling",
        ]
        yield "Chosen", f"{', '.join(settings)} (best of {summary['settings_tried']})"
    if blend := summary["blend"]:
        yield (
            "Blend",
            ", ".join(f"{share:.0%} {MEMBER_SPECS[name].title}" for name, share in blend.items()),
        )
    if weights := summary["column_weights"]:
        shown = [
            f"{name} {weight:.2f}" for name, weight in weights.items() if weight >= _SLIGHT_WEIGHT
        ]
        shown = shown[:_MAX_WEIGHTS_SHOWN]
        rest = (
            f"; less for the other {len(weights) - len(shown):,}"
            if len(weights) > len(shown)
            else ""
        )
        if shown:
            yield "Weights", ", ".join(shown) + rest
