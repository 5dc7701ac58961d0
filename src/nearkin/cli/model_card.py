"""What `info` says: one summary of plain values, printed as JSON or as text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from sklearn.base import is_classifier

from nearkin.cli.answers import has_intervals, has_several_outputs, holds_its_rows
from nearkin.cli.error_summary import error_facts
from nearkin.cli.model_notes import fitted_columns
from nearkin.cli.model_summary import describe_model, model_facts
from nearkin.cli.terminal import Summary, facts
from nearkin.files.messages import some
from nearkin.models.samplers.base import Sampler
from nearkin.storage.forms.folder import FolderModel

_MOST_NAMES_SHOWN = 30


def summarise(path: Path, model: Any, notes: dict[str, Any]) -> Summary:
    predicts, by_class = hasattr(model, "predict"), is_classifier(model)
    has_one_output = predicts and not has_several_outputs(model)
    task = ("classification" if by_class else "regression") if predicts else None
    offers = {
        "--interval": has_intervals(model),
        "--probabilities": has_one_output and hasattr(model, "predict_proba"),
        "--explain": has_one_output,
    }
    if isinstance(model, FolderModel):
        task, offers = model.task, {"--probabilities": model.task == "classification"}
    return {
        "model_file": str(path),
        "bytes": path.stat().st_size,
        "estimator": " ".join(repr(model).split()),
        "target": notes.get("target"),
        "task": task,
        "classes": model.classes_.astype(str).tolist() if by_class and has_one_output else None,
        "rows": _rows_held(model),
        "id": notes.get("id"),
        "columns": [
            {
                "name": str(column.name),
                "kind": column.kind,
                "unit": column.unit or None,
                "categories": None if column.kind != "category" else list(column.known or ()),
            }
            for column in fitted_columns(model, notes)
        ],
        **describe_model(model),
        "error": notes.get("error"),
        "predict_flags": [flag for flag, is_offered in offers.items() if is_offered],
    }


def _rows_held(model: Any) -> int | None:
    if holds_its_rows(model):
        return len(model._cases().targets)
    return None if isinstance(model, Sampler) else getattr(model, "n_samples_fit_", None)


def render(summary: Summary) -> Iterator[RenderableType]:
    yield facts(_facts(summary))


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    yield "File", f"{summary['model_file']} ({summary['bytes']:,} bytes)"
    yield "Estimator", summary["estimator"]
    if summary["task"]:
        target = summary["target"] or "(its name was not saved)"
        yield "Target", target + (f": {some(summary['classes'])}" if summary["classes"] else "")
        yield "Task", summary["task"]
    if summary["rows"]:
        named = f", named by {summary['id']}" if summary["id"] else ""
        yield "Rows", f"{summary['rows']:,} training rows are in the file{named}"
    for kind in ("number", "category", "boolean", "date"):
        if names := [column["name"] for column in summary["columns"] if column["kind"] == kind]:
            yield f"{kind.capitalize()} columns", some(names, _MOST_NAMES_SHOWN)
    yield from model_facts(summary)
    if summary["error"]:
        yield from error_facts(summary["error"])
    if summary["predict_flags"]:
        yield "Offers", f"predict {', '.join(summary['predict_flags'])}"
