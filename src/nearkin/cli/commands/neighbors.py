"""The command ``nearkin neighbors``."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from nearkin.cli import options

_COLUMN_FLAGS = ("id_column", "ignore", "categorical", "numeric", "verbatim", "text")
_ROW_FLAGS = ("same", "before", "show")
_TABLE_HELP = "The rows to search: a table file, a .npy array, or a folder of Parquet files."
_QUERIES_HELP = "The rows to look up, or - for stdin. Default: TABLE's own."
_distance = partial(options.flag, rich_help_panel="Distance")


@options.with_flag_groups
def neighbors(
    context: typer.Context,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help=_TABLE_HELP)],
    queries: Annotated[Path | None, typer.Argument(metavar="QUERIES", help=_QUERIES_HELP)] = None,
    k: Annotated[
        int, options.flag("K", "The number of neighbours to list.", "-k", "--neighbors", min=1)
    ] = 5,
    id_column: Annotated[
        str | None, options.column("Name rows by this column, not by number.", "--id")
    ] = None,
    same: Annotated[
        list[str] | None, options.column("List only rows that equal the query here. Repeatable.")
    ] = None,
    before: Annotated[
        str | None, options.column("List only rows whose date or number is below the query's.")
    ] = None,
    show: Annotated[
        list[str] | None, options.column("Add this column of the rows found. Repeatable.")
    ] = None,
    output: options.OutputTable = None,
    as_json: options.JsonLines = False,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    verbatim: options.Verbatim = None,
    text: Annotated[
        list[str] | None, options.columns("Match by spelling, so that a slip counts little.")
    ] = None,
    metric: Annotated[
        str | None, _distance("NAME", "The distance, such as gower. Default: euclidean.")
    ] = None,
    p: Annotated[float | None, _distance("P", options.P_HELP, "-p")] = None,
    metric_param: Annotated[
        list[str] | None, _distance("NAME=VALUE", options.METRIC_PARAM_HELP)
    ] = None,
    scaling: Annotated[options.Scaling | None, _distance("NAME", options.SCALING_HELP)] = None,
    *,
    reading: options.ReadFlags,
) -> None:
    """List the rows of a table that are nearest to each query, or to each other.

    Example: nearkin neighbors penguins.csv new-penguins.csv -k 3 --ignore species
    """
    from nearkin.cli.cluster import connect, dispatch
    from nearkin.cli.inputs.column_roles import ColumnRoles
    from nearkin.cli.inputs.conditions import Conditions
    from nearkin.cli.inputs.metric_flags import MetricFlags
    from nearkin.cli.output.progress import progress_bar
    from nearkin.io.write import encoder_for

    if output:
        options.check_output(output, [table, queries or table], {".nearkin", ".npy"})
    options.check_one_pipe(table, queries)
    encode = encoder_for(output, as_json)
    distances = MetricFlags.from_flags([] if metric is None else [metric], p, metric_param or [])
    kinds = {"ignore": ignore, "categorical": categorical, "numeric": numeric, "verbatim": verbatim}
    roles, scaling_name = (
        ColumnRoles(kinds | {"text": text}, id_column),
        scaling.value if scaling else "auto",
    )
    parsing = reading.parsing
    is_folder, raw = connect.is_folder(table, scheduler), None
    if are_arrays := _are_arrays(table, queries):
        flags = (*_COLUMN_FLAGS, *_ROW_FLAGS, *vars(reading))
        connect.check_flags_absent(context, flags, "a .npy array")
    elif is_folder:
        connect.check_flags_absent(context, _ROW_FLAGS, "a folder of Parquet files")
    else:
        with progress_bar("Reading", may_compile=False):
            raw = reading.read(table)

    with progress_bar("Searching") as bar, ExitStack() as stack:
        from nearkin.cli.output.write_rows import write_rows
        from nearkin.cli.workflows.neighbors import TableSearch
        from nearkin.cli.workflows.npy_neighbors import neighbor_lines

        if are_arrays:
            lines = neighbor_lines(table, queries, k, distances, scaling_name, threads)
        else:
            settings = roles, parsing, distances, scaling_name
            if raw:
                search = TableSearch(
                    raw, *settings, threads, Conditions(same or (), before), show or ()
                )
            else:
                search = stack.enter_context(dispatch.open_folder_search(context, table, *settings))
            batches = queries and bar.counting(reading.stream(queries, is_second=True))
            lines = search.for_queries(batches, k) if batches else search.within_table(k)
        write_rows(encode(lines), output, bar)


def _are_arrays(table: Path, queries: Path | None) -> bool:
    kinds = {path.suffix.lower() == ".npy" for path in (table, queries or table)}
    if len(kinds) > 1:
        raise ValueError("Only one of TABLE and QUERIES is a .npy array. Give two, or two tables.")
    return kinds.pop()
