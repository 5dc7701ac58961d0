"""What `outliers` tells its user: how many rows are odd, and the oddest."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from rich.console import RenderableType

from nearkin._amounts import pluralize
from nearkin._typing import Array
from nearkin.cli.output.terminal import facts, plain_table, printable
from nearkin.models.explain.departures import ODD_SCORE

_MIN_ROWS, _MAX_ROWS = 3, 10


class Outliers(NamedTuple):
    """What `outliers` found."""

    added: pl.DataFrame  # the new columns
    id: str | None
    row_names: Array
    n_columns: int  # that were judged
    left_out: dict[str, str]  # the reason for each of the others


def render_outliers(found: Outliers) -> Iterator[RenderableType]:
    scores, reasons = found.added["outlier_score"].to_numpy(), found.added["outlier_reason"]
    n_odd = int(np.count_nonzero(scores >= ODD_SCORE))
    size = f"{pluralize(len(scores), 'row')}, {pluralize(found.n_columns, 'column')}"
    left_out = ", ".join(f"{name} ({why})" for name, why in found.left_out.items())
    odd = (
        f"{pluralize(n_odd, 'row')} with a score of {ODD_SCORE} or more; the median score is "
        f"{np.median(scores):.1f}"
    )
    lines = {"Checked": size, "Left out": left_out, "Odd": odd}
    yield facts(line for line in lines.items() if line[1])

    label = printable(found.id or "Row")
    table = plain_table(label, "Score", "Its value vs that of its nearest rows", numeric=("Score",))
    for row in np.argsort(-scores, kind="stable")[: np.clip(n_odd, _MIN_ROWS, _MAX_ROWS)].tolist():
        if scores[row] > 1 and reasons[row]:
            score = f"{scores[row]:.1f}" if scores[row] < 1e6 else f"{scores[row]:.1e}"
            table.add_row(printable(str(found.row_names[row])), score, printable(reasons[row]))
    if table.rows:
        yield from ("", table)
