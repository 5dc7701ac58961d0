"""The remark beside a column's errors in the report of fill."""

import pytest
from rich.console import Console

from nearkin.cli.output.fill_summary import ColumnReport, FillReport, render_fill
from nearkin.io.parsing.infer import ColumnSpec


@pytest.mark.parametrize(
    ("errors", "remark"),
    [((200, 337), ""), ((0, 0), ""), ((340, 337), "no better"), ((504, 337), "worse")],
)
def test_a_fill_that_does_not_beat_the_median_is_marked(errors, remark):
    column = ColumnReport(ColumnSpec("debt", "number"), 5, 100, errors)
    console = Console(width=100)
    with console.capture() as captured:
        console.print(*render_fill(FillReport([column], 5, 500, "filled", [])), sep="\n")
    (line,) = (line for line in captured.get().splitlines() if "debt" in line)
    assert " ".join(line.split()[5:]) == remark
