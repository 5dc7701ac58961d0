from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from nearkin.io.parsing.convert import ParseOptions, parse_columns
from nearkin.io.parsing.infer import infer_column
from nearkin.io.raw_table import RawTable
from nearkin.io.spelling.cells import ColumnSpeller
from nearkin.preprocessing import read_table

pytestmark = pytest.mark.filterwarnings("ignore:.*A year of two digits")


def parsed(cells, spec=None, options=None):
    rows = pl.int_range(len(cells), eager=True)
    table = RawTable("t", ["x"], pl.DataFrame({"0": cells}), rows, favors_point=True)
    spec = spec or infer_column("x", table.column(0), ())
    return table, spec, parse_columns(table, {0: spec}, options or ParseOptions())


def check(cells, value, expected):
    """The value is spelled so, and any value in range is read back as it was rounded."""
    table, spec, found = parsed(cells)
    known = read_table(found.frame).values[:, 0]
    speller = ColumnSpeller(table, 0, spec.kind, known, found.detected_formats.get("x"))
    others = np.random.default_rng(0).uniform(known.min(), known.max(), 30)
    new = speller.spell(np.array([value, *others]))
    assert new.texts[0] == expected
    again = parsed([*cells, *new.texts], spec, found.options)[2]
    assert read_table(again.frame).values[len(cells) :, 0].tolist() == new.values.tolist()


@pytest.mark.parametrize(
    ("cells", "value", "expected"),
    [
        ("3|15|200", 17.6, "18"),
        ("3.0|15.0|200.0", 17.6, "18.0"),
        ("3.5|15|20.1|7.2", 17.04, "17"),
        ("3.50|15.25|20.10", 17.601, "17.60"),
        ("3,5|15,2|1.200,4", 1100.26, "1.100,3"),
        ("950|1,200,000|35,000", 1234.4, "1,234"),
        ("1 200,50 €|980,25 €|15,75 €", 1000.126, "1 000,13 €"),
        ("1'200.5|980.2|15.7", 1000.16, "1'000.2"),
        ("1990|2005|2020", 1999.7, "2000"),
        ("$1,200.00|($35.00)|$ -|$80.00", -3.2, "($3.00)"),
        ("$1,200.00|($35.00)|$900.00", 3.2, "$3.00"),
        ("-4.5|3.5|9.1", -0.01, "0.0"),
        ("12.50-|3.25|9.75", -2.0, "2.00-"),
        ("12%|15.5%|40.5%", 20.26, "20.3%"),
        ("Rs.500|Rs.120|Rs.75", 300.2, "Rs.300"),
        ("1 kg|2 kg|30 kg|44 kg|50 kg", 17.2, "17 kg"),
        ("1.25e-09|3.10e-08|7.00e-08", 2.3456e-08, "2.35e-08"),
        ("0.00012|0.00047|0.00091", 0.000333, "0.00033"),
        ("|".join(["0.75", *map(str, range(20, 40))]), 0.8333, "0.83"),
        ("|".join(["4", "6", "8"] * 5), 6.9, "6"),
        ("0|5", 2.2, "2"),
    ],
)
def test_a_number_is_written_as_the_others_are(cells, value, expected):
    check(cells.split("|"), value, expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("2024-01-15|2024-11-30", "2024-03-03"),
        ("15/01/2024|30/11/2024", "03/03/2024"),
        ("1/15/2024|11/30/2024", "3/3/2024"),
        ("15.01.24|30.11.24", "03.03.24"),
        ("15 Jan 2024|9 May 2024", "3 Mar 2024"),
        ("15-JAN-24|09-MAY-24", "03-MAR-24"),
        ("Monday, January 15th, 2024|Thursday, May 9th, 2024", "Sunday, March 3rd, 2024"),
        ("2024年1月15日|2024年11月30日", "2024年3月3日"),
        ("2023-10|2024-11", "2024-03"),
        ("October 2023|May 2024", "March 2024"),
        ("2024-01-15 08:30|2024-11-30 17:45", "2024-03-02 14:07"),
        ("2024-01-15T08:30:10Z|2024-11-30T17:45:00Z", "2024-03-02T14:07:09Z"),
        ("2024-01-15 08:30:10.125|2024-11-30 17:45:00.500", "2024-03-02 14:07:09.000"),
        ("2024-01-15 08:30:00+11:00|2024-11-30 17:45:00+11:00", "2024-03-03 01:07:00+11:00"),
        ("1/15/2024 8:30 AM|11/30/2024 5:45 PM", "3/2/2024 2:07 PM"),
        ("2024-03-01|2024-11-30 17:00:00", "2024-03-02 14:00:00"),
    ],
)
def test_a_date_is_written_as_the_others_are(cells, expected):
    check(cells.split("|"), datetime(2024, 3, 2, 14, 7, 9, tzinfo=UTC).timestamp(), expected)
