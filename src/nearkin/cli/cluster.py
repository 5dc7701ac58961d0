"""When a command works on a Dask cluster, and on which. Dask loads only if it does."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import typer

import nearkin

_SUFFIXES = (".parquet", ".parq", ".pq")


def is_folder(table: Path, scheduler: str | None) -> bool:
    if scheduler and not table.is_dir():
        raise ValueError(f"--scheduler needs a folder of Parquet files, and {table} is no folder.")
    if table.is_dir() and not parquet_files(table):
        raise ValueError(f"{table} is a folder with no .parquet file. Name a table, or add some.")
    return table.is_dir()


def parquet_files(folder: Path) -> list[str]:
    """With part.2 before part.10, and without the hidden and working files that writers leave."""
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    names = sorted(
        path.as_posix()
        for path in paths
        if path.suffix.lower() in _SUFFIXES and not any(part[0] in "._" for part in path.parts)
    )
    return sorted(names, key=lambda name: re.sub("[0-9]+", lambda run: run[0].zfill(20), name))


def refuse_flags(context: typer.Context, names: Iterable[str], subject: str) -> None:
    """`names` are the command's own for its parameters."""
    flags = {parameter.name: parameter.opts[-1] for parameter in context.command.params}
    for name in names:
        if context.params[name] not in (None, (), []):
            raise ValueError(f"{flags[name]} does not apply to {subject}. Leave it out.")


@contextmanager
def connected(scheduler: str | None, threads: int | None) -> Iterator[Any]:
    """A client, which is the current one meanwhile."""
    if scheduler and threads:
        raise ValueError(
            "--threads does not apply with --scheduler: a cluster's threads are fixed when its "
            "workers start (dask worker --nthreads N). Leave it out."
        )
    # Ours first: if Dask is absent, it gives the command that installs it.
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
            _require_same_release(client)
        try:
            yield client
        except KilledWorker:
            raise ValueError(
                "Workers keep dying on one task, probably for lack of memory. Give them more, or "
                "split the folder into smaller files."
            ) from None
        except CancelledError:
            raise ValueError("The cluster gave up the work, or the connection was lost.") from None


def _require_same_release(client: Any) -> None:
    def release() -> str | None:  # nested, so that it is sent whole and needs no nearkin to run
        try:
            return __import__("nearkin").__version__
        except ModuleNotFoundError:
            return None

    releases = {"the scheduler": client.run_on_scheduler(release), **client.run(release)}
    for place, found in releases.items():
        if found != nearkin.__version__:
            raise ValueError(
                f"This is nearkin {nearkin.__version__}, but {place} has {found or 'none'}. Run "
                f'there: pip install "nearkin[dask]=={nearkin.__version__}"'
            )
