"""What `fit` and `info` both say about a model, as plain values and in words."""

from collections.abc import Iterator
from typing import Any

from nearkin.cli.inputs.model_metadata import fitted_columns, kept_columns
from nearkin.cli.output.error_summary import measures_in
from nearkin.cli.output.terminal import Summary
from nearkin.evaluation.wording import format_amount
from nearkin.io.messages import format_list, quote
from nearkin.report.choices import choices_in_words, model_choices

_MAX_COLUMNS_SHOWN = 8
_MIN_WEIGHT_SHOWN = 0.05


def describe_model(model: Any, notes: dict[str, Any]) -> Summary:
    """Return the JSON keys that come from the model file. Those that do not apply are None."""
    info, columns = model._describe(), _columns(model, notes)
    has_classes = info.task == "classification" and info.n_outputs == 1
    return {
        "estimator": type(model).__name__,
        "target": notes.get("target"),
        "task": info.task,
        "classes": model.classes_.astype(str).tolist() if has_classes else None,
        "training_rows": info.n_rows,
        "id": notes.get("id"),
        "columns": columns,
        "kept": [column.name for column in kept_columns(model, notes)],
        "row_weights": notes.get("weights"),
        "class_weight": _class_weight(model),
        "scoring": scoring if isinstance(scoring := getattr(model, "scoring", None), str) else None,
        **model_choices(model),
        "column_weights": _column_weights(model, [column["name"] for column in columns]),
        "importances": notes.get("importances"),
        **measures_in(notes),
    }


def _columns(model: Any, notes: dict[str, Any]) -> list[dict[str, Any]]:
    codebook = model._describe().codebook
    categories = codebook.categories if codebook else {}
    return [
        {
            "name": str(column.name),
            "kind": "text" if column.is_text else column.kind,
            "unit": column.unit or None,
            "categories": list(column.known or ())
            if column.kind == "category" and not column.is_text
            else None,
            "pooled": position in categories and categories[position].pooled,
        }
        for position, column in enumerate(fitted_columns(model, notes))
    ]


def _class_weight(model: Any) -> dict[str, float] | str | None:
    given = getattr(model, "class_weight", None)
    if isinstance(given, dict):
        return {str(label): float(weight) for label, weight in given.items()}
    return given if isinstance(given, str) else None


def _column_weights(model: Any, names: list[str]) -> dict[str, float] | None:
    if not isinstance(weights := getattr(model, "weights_", None), dict):
        return None
    return dict(sorted(zip(names, weights.values(), strict=True), key=lambda item: -item[1]))


def describe_target(summary: Summary) -> str:
    classes = f": {format_list(summary['classes'])}" if summary["classes"] else ""
    return (summary["target"] or "(its name was not saved)") + classes


def _setting_facts(summary: Summary) -> Iterator[tuple[str, str]]:
    """Yield labelled lines on what the model was asked to keep, to weight and to be tuned for."""
    if summary["kept"]:
        yield "Kept", f"{format_list(summary['kept'], 12)}, to show and to filter comparables by"
    if summary["row_weights"]:
        yield "Weighted", f"rows by {quote(summary['row_weights'])}, in fitting and in the measures"
    if given := summary["class_weight"]:
        how = (
            given if isinstance(given, str) else ", ".join(f"{c} x{w:g}" for c, w in given.items())
        )
        yield "Weighted", f"classes ({how}), so the probabilities overstate the favoured ones"
    if summary["scoring"]:
        yield "Tuned for", summary["scoring"].removeprefix("neg_")


def model_facts(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield labelled lines on the chosen settings, the blend and which columns count."""
    yield from _setting_facts(summary)
    yield from choices_in_words(summary)
    if summary["importances"]:
        yield "Importance", _importances_in_words(summary)
    elif any(
        (summary["column_weights"] or {}).values()
    ):  # all that a model from Python or from 0.1.0 knows
        yield "Distance", _weights_in_words(summary["column_weights"])


def _importances_in_words(summary: Summary) -> str:
    """List the columns whose worth is more than twice its standard error."""
    loss = "log loss" if summary["task"] == "classification" else "error"
    importances = summary["importances"]
    shown = [
        f"{each['column']} {format_amount(each['increase'], digits=2)} "
        f"+/- {format_amount(each['standard_error'], digits=1)}"
        for each in importances
        if each["increase"] > 2 * each["standard_error"]
    ][:_MAX_COLUMNS_SHOWN]
    if not shown:
        return f"no column clearly raises the {loss} when it is shuffled"
    n_others = len(importances) - len(shown)
    others = f"; less, or not clearly, for the other {n_others:,}" * bool(n_others)
    return f"{', '.join(shown)} (the rise in the {loss} when a column is shuffled){others}"


def _weights_in_words(weights: dict[str, float]) -> str:
    large = [f"{name} {value:.2f}" for name, value in weights.items() if value >= _MIN_WEIGHT_SHOWN]
    shown = large[:_MAX_COLUMNS_SHOWN]
    n_others = len(weights) - len(shown)
    others = f"; less for the other {n_others:,}" * bool(n_others)
    return f"{', '.join(shown)} (weights in the distance, which do not show importance){others}"
