"""The command ``nearkin fill``."""

from typing import Annotated

from nearkin.cli import options

_ONLY_HELP = "Fill only these columns. The others still help to find the nearest rows."


@options.with_flag_groups
def fill(
    table: options.TablePath,
    output: options.OutputTable = None,
    as_json: options.JsonLines = False,
    threads: options.Threads = None,
    only: Annotated[list[str] | None, options.columns(_ONLY_HELP)] = None,
    ignore: Annotated[list[str] | None, options.columns("Neither fill nor use these.")] = None,
    id_column: Annotated[
        str | None, options.column("The column that names the rows, which is left alone.", "--id")
    ] = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    verbatim: options.Verbatim = None,
    *,
    reading: options.ReadFlags,
) -> None:
    """Fill the missing cells of a table from the most similar rows.

    Example: nearkin fill penguins.csv -o filled.csv
    """
    from nearkin.cli.output.progress import progress_bar
    from nearkin.io.write import encoder_for

    if output:
        options.check_output(output, [table], {".nearkin"})
    encode = encoder_for(output, as_json)
    with progress_bar("Reading", may_compile=False):
        raw = reading.read(table, keeps_types=True)

    with progress_bar("Filling", logs=True) as bar:
        from nearkin.cli.inputs.column_roles import ColumnRoles
        from nearkin.cli.output.fill_summary import render_fill
        from nearkin.cli.output.terminal import show
        from nearkin.cli.output.write_rows import write_rows
        from nearkin.cli.workflows.compared_table import read_compared_table
        from nearkin.cli.workflows.fill import Filler

        kinds = {"categorical": categorical, "numeric": numeric, "verbatim": verbatim}
        roles = ColumnRoles({"ignore": ignore, **kinds}, id_column)
        compared = read_compared_table(raw, roles, reading.parsing)
        filled, report = Filler(compared, only or ()).fill(threads, bar.show_share)
        write_rows(encode([filled]), output, bar)
    show(render_fill(report), on_stderr=not output)
