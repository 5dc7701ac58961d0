"""Opens a model file for a command, on a cluster if its rows are in a folder."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from nearkin._exceptions import warn
from nearkin._typing import Floats
from nearkin.cli.cluster.connect import connected
from nearkin.cli.inputs.far_values import longitude_units, training_summary
from nearkin.cli.output.messages import in_flags
from nearkin.cli.workflows.prediction_columns import PredictOptions
from nearkin.storage import read_model


class OpenModel(NamedTuple):
    """A model that is ready to predict."""

    model: Any
    notes: dict[str, Any]
    training: Floats | None  # rows with the ranges of the training table; see `far_values`
    longitudes: dict[int, float]  # from `longitude_units`


def load_model(path: Path) -> tuple[Any, dict[str, Any]]:
    """Return a file's model and its notes."""
    with warnings.catch_warnings(record=True) as caught:  # loading builds the index again
        model, notes = read_model(path)
    for warning in caught:
        warn(in_flags(str(warning.message)))
    return model, notes


@contextmanager
def open_predictor(
    path: Path, request: PredictOptions, scheduler: str | None, threads: int | None
) -> Iterator[OpenModel]:
    """Yield a file's model, checked against `request`."""
    model, notes = load_model(path)
    if not model._describe().has_rows_in_folder:
        if scheduler:
            raise ValueError(
                f"--scheduler is for a model fitted on a folder; {path} holds its rows."
            )
        if model._describe().task is None:
            raise ValueError(
                f"{path} holds a {type(model).__name__}, which makes no predictions of a target. "
                "Use it from Python, with nearkin.load."
            )
        getattr(model, "model_", model).set_params(n_jobs=threads)
        request.check(model)
        yield OpenModel(model, notes, training_summary(model), longitude_units(model))
        return
    with connected(scheduler, threads) as client:
        from nearkin.cli.cluster.model import check_predict_options, load_tuned_model, open_folder

        check_predict_options(model, request)
        tuned, training = load_tuned_model(client, open_folder(model), model, notes)
        yield OpenModel(tuned, notes, training, {})
