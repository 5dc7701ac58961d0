"""Turns the name given to --scoring into one of scikit-learn's scorers that suits the target."""

from typing import Any

from sklearn import metrics

from nearkin.io.messages import quote

_FOR_NUMBERS = (
    "neg_root_mean_squared_error",
    "neg_mean_squared_error",
    "neg_mean_absolute_error",
    "neg_median_absolute_error",
    "neg_mean_absolute_percentage_error",
    "r2",
)
_FOR_CLASSES = (
    "accuracy",
    "balanced_accuracy",
    "neg_log_loss",
    "neg_brier_score",
    "roc_auc",
    "f1_macro",
    "f1_weighted",
    "matthews_corrcoef",
)
# These judge one class. scikit-learn's own scorers of these names take it to be the number 1.
_FOR_ONE_CLASS = ("average_precision", "f1", "precision", "recall")
_SHORT_NAMES = {
    "auc": "roc_auc",
    "rmse": "neg_root_mean_squared_error",
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "mape": "neg_mean_absolute_percentage_error",
}


def scoring_name(typed: str, is_classification: bool) -> str:
    """Return scikit-learn's name for the score. The prefix neg_ may be left out."""
    name = typed.strip().lower().replace("-", "_")
    offered = (*_FOR_CLASSES, *_FOR_ONE_CLASS) if is_classification else _FOR_NUMBERS
    for candidate in (name, f"neg_{name}", _SHORT_NAMES.get(name, name)):
        if candidate in offered:
            return candidate
    kind = "classes" if is_classification else "numbers"
    raise ValueError(
        f"--scoring {quote(typed)} is no score for {kind}. Use one of "
        f"{', '.join(each.removeprefix('neg_') for each in offered)}."
    )


def scorer_for(name: str, classes: list[str], positive: str | None) -> Any:
    """Return the argument `scoring` of a model. `classes` is empty for regression."""
    if name == "roc_auc" and len(classes) > 2:
        return "roc_auc_ovr"
    if name == "neg_brier_score" and len(classes) == 2:
        return metrics.make_scorer(
            metrics.brier_score_loss,
            response_method="predict_proba",
            greater_is_better=False,
            pos_label=positive,
        )
    if name not in _FOR_ONE_CLASS:
        return name
    if name == "average_precision":
        if len(classes) > 2:
            raise ValueError("--scoring average_precision is for two classes. Use roc_auc.")
        score = metrics.average_precision_score
        return metrics.make_scorer(score, response_method="predict_proba", pos_label=positive)
    if positive is None:
        raise ValueError(f"--scoring {name} judges one class. Name it with --positive.")
    score = getattr(metrics, f"{name}_score")
    return metrics.make_scorer(
        score, labels=[positive], average="macro", pos_label=None, zero_division=0
    )
