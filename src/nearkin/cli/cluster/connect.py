"""Decides whether a command needs a Dask cluster, and connects to one. Dask loads only then."""

from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import typer

import nearkin
from nearkin.cli.cluster.folder_listing import describe_log, misnamed_parquet_files, parquet_files


def is_folder(table: Path, scheduler: str | None) -> bool:
    """Return whether `table` is a folder of Parquet files. Any other folder is an error."""
    if scheduler and not table.is_dir():
        raise ValueError(f"--scheduler needs a folder of Parquet files, and {table} is no folder.")
    if not table.is_dir():
        return False
    names = parquet_files(table)
    if message := describe_log(table, names):
        raise ValueError(message)
    if not names:
        has_others = misnamed_parquet_files(table)
        advice = "Add .parquet to its files' names" if has_others else "Name a table, or add some"
        raise ValueError(f"{table} is a folder with no .parquet file. {advice}.")
    return True


def check_flags_absent(context: typer.Context, names: Iterable[str], subject: str) -> None:
    """Raise an error if the user gave one of these flags, which do not apply to `subject`.

    `names` are the names of the command function's parameters.
    """
    flags = {parameter.name: parameter.opts[-1] for parameter in context.command.params}
    for name in names:
        if context.params[name] not in (None, (), []):
            raise ValueError(f"{flags[name]} does not apply to {subject}. Leave it out.")


@contextmanager
def connected(scheduler: str | None, threads: int | None) -> Iterator[Any]:
    """Connect to `scheduler` or to a new local cluster, and yield the client for it."""
    if scheduler and threads:
        raise ValueError(
            "--threads does not apply with --scheduler: a cluster's threads are fixed when its "
            "workers start (dask worker --nthreads N). Leave it out."
        )
    # This import comes first because, without Dask, its error says how to install it.
    from nearkin.distributed.cluster import local_cluster  # isort: skip
    from distributed import Client, KilledWorker

    with ExitStack() as stack:
        address = scheduler or stack.enter_context(local_cluster(threads))
        try:
            client = stack.enter_context(Client(address))
        except (OSError, ValueError) as error:
            raise ValueError(
                f"--scheduler {scheduler}: no Dask scheduler answers there ({error}). Give its "
                "address, such as tcp://127.0.0.1:8786."
            ) from None
        if scheduler:
            _check_same_version(client)
        try:
            yield client
        except KilledWorker:
            raise ValueError(
                "Workers keep dying on one task, probably for lack of memory. Give them more, or "
                "split the folder into smaller files."
            ) from None
        except CancelledError:
            raise ValueError("The cluster gave up the work, or the connection was lost.") from None


def _check_same_version(client: Any) -> None:
    """Raise an error unless the scheduler and all workers have this version of nearkin."""

    def version() -> str | None:  # nested, so that it is pickled by value and runs anywhere
        try:
            return __import__("nearkin").__version__
        except ModuleNotFoundError:
            return None

    versions = {"the scheduler": client.run_on_scheduler(version), **client.run(version)}
    for process, found in versions.items():
        if found != nearkin.__version__:
            raise ValueError(
                f"This is nearkin {nearkin.__version__}, but {process} has {found or 'none'}. Run "
                f'there: pip install "nearkin[dask]=={nearkin.__version__}"'
            )
