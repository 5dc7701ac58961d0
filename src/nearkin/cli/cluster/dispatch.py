"""The entry points of ``fit`` and ``neighbors`` on a folder.

They check the flags and connect before they import the modules that need Dask.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from nearkin.cli.cluster.connect import check_flags_absent, connected
from nearkin.cli.output.progress import progress_bar
from nearkin.cli.output.terminal import print_summary

if TYPE_CHECKING:
    from nearkin.cli.inputs.column_roles import ColumnRoles
    from nearkin.cli.workflows.estimator_from_flags import ModelOptions

_FOLDER = "a folder of Parquet files"
_READING_FLAGS = ("sheet", "header_row", "skip_row", "numeric", "text", "missing")
_TEXT_FLAGS = ("encoding", "separator", "decimal", "date_order")
_IN_MEMORY_FLAGS = (
    *("report", "held_out", "keep", "weights", "groups", "time", "validation", "time_budget"),
    *("scoring", "class_weight", "positive", "threshold", "costs"),
)


def fit(
    context: typer.Context,
    folder: Path,
    output: Path | None,
    roles: "ColumnRoles",
    options: "ModelOptions",
) -> None:
    """Run ``nearkin fit`` on `folder`, and print its summary."""
    check_flags_absent(context, (*_IN_MEMORY_FLAGS, *_READING_FLAGS, *_TEXT_FLAGS), _FOLDER)
    if options.model not in (None, "knn"):
        raise ValueError(f"--model {options.model} does not apply to {_FOLDER}; only knn does.")
    params = context.params
    with (
        progress_bar("Fitting", logs=True),
        connected(params["scheduler"], options.threads) as client,
    ):
        from nearkin.cli.cluster.fit import fit_folder
        from nearkin.cli.cluster.parquet_folder import Folder
        from nearkin.cli.output import fit_summary

        summary = fit_folder(client, Folder(folder), params, output, roles, options)
    print_summary(summary, fit_summary.render, params["as_json"])


@contextmanager
def open_folder_search(context: typer.Context, folder: Path, *arguments: Any) -> Iterator[Any]:
    """Yield a `FolderSearch` of `folder`, made with the further `arguments`, while connected."""
    check_flags_absent(context, _READING_FLAGS, _FOLDER)
    with connected(context.params["scheduler"], context.params["threads"]) as client:
        from nearkin.cli.cluster.neighbors import FolderSearch
        from nearkin.cli.cluster.parquet_folder import Folder

        yield FolderSearch(client, Folder(folder), *arguments)
