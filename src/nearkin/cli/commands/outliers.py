"""The command ``nearkin outliers``."""

from typing import Annotated

from nearkin.cli import options

_K_HELP = "The number of rows to compare each cell with. Default: 20, or fewer in a small table."


@options.with_flag_groups
def outliers(
    table: options.TablePath,
    output: options.OutputTable = None,
    k: Annotated[int | None, options.flag("K", _K_HELP, "-k", "--neighbors", min=1)] = None,
    id_column: Annotated[
        str | None, options.column("Name rows by this column, not by number.", "--id")
    ] = None,
    as_json: options.JsonLines = False,
    threads: options.Threads = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    verbatim: options.Verbatim = None,
    *,
    reading: options.ReadFlags,
) -> None:
    """Score how odd each row is, and say where it departs from its nearest rows.

    Example: nearkin outliers houses.csv --id parcel -o checked.xlsx
    """
    from nearkin.cli.inputs.column_roles import ColumnRoles
    from nearkin.cli.output.progress import progress_bar
    from nearkin.io.write import encoder_for

    if output:
        options.check_output(output, [table], {".nearkin"})
    encode = encoder_for(output, as_json)
    kinds = {"ignore": ignore, "categorical": categorical, "numeric": numeric, "verbatim": verbatim}
    with progress_bar("Reading", may_compile=False):
        raw = reading.read(table, keeps_types=True)

    with progress_bar("Comparing rows", logs=True) as bar:
        from nearkin.cli.output.outlier_summary import render_outliers
        from nearkin.cli.output.terminal import show
        from nearkin.cli.output.write_rows import write_rows
        from nearkin.cli.workflows.compared_table import read_compared_table
        from nearkin.cli.workflows.outliers import find_outliers

        roles = ColumnRoles(kinds, id_column)
        compared = read_compared_table(raw, roles, reading.parsing)
        scored, found = find_outliers(compared, k, threads, bar.show_share)
        write_rows(encode([scored]), output, bar)
    show(render_outliers(found), on_stderr=not output)
