"""What `info` says: one summary of plain values, printed as JSON or as text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from nearkin.cli.output.error_summary import error_facts
from nearkin.cli.output.model_summary import describe_model, model_facts
from nearkin.cli.output.terminal import Summary, facts
from nearkin.cli.workflows.prediction_columns import (
    has_intervals,
    has_several_outputs,
    holds_its_rows,
)
from nearkin.io.messages import format_list, pluralize
from nearkin.models.neighbors.base import NeighborsBase
from nearkin.storage.folder_model import FolderModel

_MAX_NAMES_SHOWN = 30


def summarize(path: Path, model: Any, notes: dict[str, Any]) -> Summary:
    return {
        "model_file": str(path),
        "bytes": path.stat().st_size,
        "holds_training_rows": holds_its_rows(model) or isinstance(model, NeighborsBase),
        "description": " ".join(repr(model).split()),
        **describe_model(model, notes),
        "predict_flags": _predict_flags(model),
    }


def _predict_flags(model: Any) -> list[str]:
    has_one_output = hasattr(model, "predict") and not has_several_outputs(model)
    offers = {
        "--interval": has_intervals(model),
        "--probabilities": has_one_output and hasattr(model, "predict_proba"),
        "--explain": has_one_output,
    }
    if isinstance(model, FolderModel):
        offers = {"--probabilities": model.task == "classification"}
    return [flag for flag, is_offered in offers.items() if is_offered]


def render(summary: Summary) -> Iterator[RenderableType]:
    yield facts(_facts(summary))


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    holding = "; training rows are in the file" * summary["holds_training_rows"]
    yield "File", f"{summary['model_file']} ({summary['bytes']:,} bytes){holding}"
    yield "Estimator", summary["description"]
    if summary["task"]:
        target = summary["target"] or "(its name was not saved)"
        yield (
            "Target",
            target + (f": {format_list(summary['classes'])}" if summary["classes"] else ""),
        )
        yield "Task", summary["task"]
    if summary["training_rows"]:
        named = f", named by {summary['id']}" if summary["id"] else ""
        yield "Fitted on", pluralize(summary["training_rows"], "row") + named
    for kind in ("number", "category", "boolean", "date"):
        if names := [column["name"] for column in summary["columns"] if column["kind"] == kind]:
            yield f"{kind.capitalize()} columns", format_list(names, _MAX_NAMES_SHOWN)
    yield from model_facts(summary)
    if summary["error"]:
        yield from error_facts(summary["error"])
    if summary["predict_flags"]:
        yield "Offers", f"predict {', '.join(summary['predict_flags'])}"
