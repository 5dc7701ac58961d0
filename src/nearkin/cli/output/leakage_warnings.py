"""Words the library's findings of leakage, with the flag that deals with each."""

import shlex

import polars as pl

from nearkin._exceptions import warn
from nearkin.cli.inputs.column_roles import ColumnRoles
from nearkin.evaluation import leakage
from nearkin.io.messages import format_list, quote
from nearkin.io.raw_table import RawTable

_MAX_NAMED = 5


def warn_of_findings(
    found: leakage.LeakageFindings, X: pl.DataFrame, roles: ColumnRoles, offers_text: bool
) -> None:
    """Give one warning for each kind of finding in the features X.

    `offers_text` says whether the command could read an identifier with --text.
    """
    counters = tuple(at for at in found.counters if X.columns[at] != roles.time)
    for positions, template in found._replace(counters=counters).column_messages():
        names = [X.columns[at] for at in positions]
        how = f" with {_flags('--ignore', names)}"
        if template != leakage.TARGET_LEAK and len(names) == 1 and not roles.id:
            how += ", or name the rows by it with --id"
        strings = [name for name in names if X.schema[name] == pl.String]
        if template == leakage.IDENTIFIER and strings and offers_text:
            how += f". If its words or spelling matter, use {_flags('--text', strings)}"
        warn(template.format(columns=_subject(names), how=how))
    if found.copied_rows:
        how = "use --groups with a column in which the copies of a row agree"
        warn(leakage.DUPLICATES.format(count=found.copied_rows, n_rows=len(X), how=how))


def warn_of_text_in_knn(names: list[str]) -> None:
    warn(
        f"{_subject(names)} holds free text, which --model knn takes as categories. Only the "
        f"automatic model reads its words. Use that, or {_flags('--ignore', names)}."
    )


def warn_of_unmatched_text(names: list[str]) -> None:
    warn(
        f"{_subject(names)} holds text, which counts only where it is exactly the same. To match "
        f"it by its spelling, use {_flags('--text', names)}."
    )


def _subject(names: list[str]) -> str:
    return f"{'Each of the columns' if names[1:] else 'Column'} {format_list(names)}"


def _flags(flag: str, names: list[str]) -> str:
    return " ".join(f"{flag} {shlex.quote(name)}" for name in names[:_MAX_NAMED])


def warn_of_drift(name: str) -> None:
    how = f"add --time {shlex.quote(name)}"
    warn(leakage.DRIFT.format(column=f"column {quote(name)}", how=how))


def warn_of_overlap(n_shared: int, training: RawTable, validation: RawTable) -> None:
    if n_shared:
        warn(
            f"{n_shared:,} of the {len(validation.rows):,} rows of {validation.source} are also in "
            f"{training.source}, so the error will look lower than it is on new rows. Take them "
            "out of one table, or leave out --validation."
        )


def warn_of_training_rows(share: float, table: RawTable) -> None:
    if share:
        warn(
            f"About {share:.0%} of the rows of {table.source} match a training row. If the model "
            "was fitted on them, this error is too low; fit reports the error on held-out rows."
        )
