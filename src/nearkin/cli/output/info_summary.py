"""The summary of `info`, as plain values for its JSON, and as text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from nearkin._amounts import pluralize
from nearkin.cli.inputs.model_metadata import has_intervals
from nearkin.cli.output.error_summary import error_facts
from nearkin.cli.output.model_summary import describe_model, describe_target, model_facts
from nearkin.cli.output.terminal import Summary, facts
from nearkin.io.messages import format_list

_MAX_NAMES_SHOWN = 30


def summarize(path: Path, model: Any, notes: dict[str, Any]) -> Summary:
    """Return the JSON of `info`."""
    return {
        "model_file": str(path),
        "bytes": path.stat().st_size,
        "holds_training_rows": model._describe().holds_rows,
        "description": " ".join(repr(model).split()),
        **describe_model(model, notes),
        "predict_flags": _predict_flags(model),
    }


def _predict_flags(model: Any) -> list[str]:
    """Return the flags of `predict` that this model can serve."""
    info = model._describe()
    if info.has_rows_in_folder:
        return ["--probabilities"] if info.task == "classification" else []
    has_one_output = info.task is not None and info.n_outputs == 1
    offers = {
        "--interval": has_intervals(model),
        "--probabilities": has_one_output and hasattr(model, "predict_proba"),
        "--comparables": has_one_output and hasattr(model, "comparables"),
        "--explain": has_one_output,
    }
    return [flag for flag, is_offered in offers.items() if is_offered]


def render(summary: Summary) -> Iterator[RenderableType]:
    yield facts(_facts(summary))


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    holding = "; training rows are in the file" * summary["holds_training_rows"]
    yield "File", f"{summary['model_file']} ({summary['bytes']:,} bytes){holding}"
    yield "Estimator", summary["description"]
    if summary["task"]:
        yield "Target", describe_target(summary)
        yield "Task", summary["task"]
    if summary["training_rows"]:
        named = f", named by {summary['id']}" if summary["id"] else ""
        yield "Fitted on", pluralize(summary["training_rows"], "row") + named
    for kind in ("number", "category", "text", "boolean", "date", "vector"):
        if names := [column["name"] for column in summary["columns"] if column["kind"] == kind]:
            yield f"{kind.capitalize()} columns", format_list(names, _MAX_NAMES_SHOWN)
    yield from model_facts(summary)
    if summary["error"]:
        yield from error_facts(summary)
    if summary["predict_flags"]:
        yield "Offers", f"predict {', '.join(summary['predict_flags'])}"
