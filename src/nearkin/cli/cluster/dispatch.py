"""`fit` and `neighbors` on a folder: they refuse flags, connect, and only then load the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from nearkin.cli.cluster.connect import connected, refuse_flags
from nearkin.cli.output.progress import working
from nearkin.cli.output.terminal import send_json, show

if TYPE_CHECKING:
    from nearkin.cli.inputs.column_roles import Roles
    from nearkin.cli.workflows.estimator_from_flags import ModelOptions

_FOLDER = "a folder of Parquet files"
_ON_READING = ("sheet", "header_row", "skip_row", "numeric", "missing")
_ON_TEXT = ("encoding", "separator", "decimal", "date_order")
_ON_JUDGING = ("report", "groups", "time", "validation", "time_budget")


def fit(
    context: typer.Context,
    folder: Path,
    output: Path | None,
    roles: "Roles",
    recipe: "ModelOptions",
) -> None:
    refuse_flags(context, (*_ON_JUDGING, *_ON_READING, *_ON_TEXT), _FOLDER)
    if recipe.model not in (None, "knn"):
        raise ValueError(f"--model {recipe.model} does not apply to {_FOLDER}; only knn does.")
    given = context.params
    with working("Fitting"), connected(given["scheduler"], recipe.threads) as client:
        from nearkin.cli.cluster.fit import FitRequest, fit_folder
        from nearkin.cli.cluster.parquet_folder import Folder
        from nearkin.cli.output import fit_summary

        order = FitRequest(
            given["target"], given["task"] and str(given["task"]), roles, recipe, output
        )
        summary = fit_folder(client, Folder(folder), order)
    if given["as_json"]:
        send_json(summary)
    else:
        show(fit_summary.render(summary))


@contextmanager
def search_in(context: typer.Context, folder: Path, *how: Any) -> Iterator[Any]:
    """`how` is what `FolderSearch` takes after the folder."""
    refuse_flags(context, _ON_READING, _FOLDER)
    with connected(context.params["scheduler"], context.params["threads"]) as client:
        from nearkin.cli.cluster.neighbors import FolderSearch
        from nearkin.cli.cluster.parquet_folder import Folder

        yield FolderSearch(client, Folder(folder), *how)
