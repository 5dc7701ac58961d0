"""From text to values: kinds, and the spellings of numbers, dates and categories."""

import random
from contextlib import nullcontext
from datetime import datetime, timedelta

import polars as pl
import pytest

from nearkin import NearkinWarning
from nearkin.io.parsing.convert import ParseOptions, parse_columns
from nearkin.io.parsing.infer import ColumnSpec, infer_column, infer_plain_columns
from nearkin.io.raw_table import RawTable


def table_of(*columns, favors_point=False):
    names = list("abc"[: len(columns)])
    cells = pl.DataFrame(dict(zip(names, columns, strict=True)))
    return RawTable("t.csv", names, cells, pl.Series(range(2, cells.height + 2)), favors_point)


def at_fit(*columns, favors_point=False, **given):
    """The values of the first column."""
    table, options = table_of(*columns, favors_point=favors_point), ParseOptions(**given)
    kinds = {
        position: infer_column(name, table.column(position), options.missing)
        for position, name in enumerate(table.names)
    }
    return parse_columns(table, kinds, options).frame["a"].to_list()


def at_predict(cells, column, favors_point=False, **fitted):
    table = table_of(cells, favors_point=favors_point)
    return (
        parse_columns(table, {0: column}, ParseOptions(), ParseOptions(**fitted))
        .frame["a"]
        .to_list()
    )


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " -2.5 ", "+3e2", ".5", "6."], [1, -2.5, 300, 0.5, 6]),
        (["1,234.5", "12", "1,234"], [1234.5, 12, 1234]),
        (["1.234,5", "12", "1.234"], [1234.5, 12, 1234]),
        (["1\u00a0234,5", "1\u202f234", "1,5E3"], [1234.5, 1234, 1500]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["$5", "-$6", "$-7", "($8.50)", "$ (2)", "9"], [5, -6, -7, -8.5, -2, 9]),
        (["0.63-", "1,200.50-", "7.00"], [-0.63, -1200.5, 7]),
        (["1.200,50-", "7,25"], [-1200.5, 7.25]),
        (["5,50 €", "6 €"], [5.5, 6]),
        ([" $1,200.50 ", " $-   ", " $ - ", " $(3.00)"], [1200.5, 0, 0, -3]),
        ([" 5,50 € ", " -   € ", "-"], [5.5, 0, None]),
        (["kr 1 200,50", "kr 7"], [1200.5, 7]),
        (["Rs. 1,00,000", "Rs. 50"], [100_000, 50]),
        (["1", "Err:502", "#¡DIV/0!", "#N/D"], [1, None, None, None]),
        (["a", "N/a", "n.a.", "#¡VALOR!"], ["a", None, None, None]),
        (["5%", "12.5 %"], [5, 12.5]),
        (["1 kg", "2kg", "3 kg", "4 kg", "5.5 kg"], [1, 2, 3, 4, 5.5]),
        (["\uff13\uff17\uff0e\uff18", "\u22124"], [37.8, -4]),
        (["1", "", "NA", "n/a", "NaN", "#DIV/0!", "?", "-"], [1, *[None] * 7]),
        (["01.5", "02", "10"], [1.5, 2, 10]),
        (["TRUE", "false", "", "True"], [True, False, None, True]),
    ],
)
def test_spellings_of_values(cells, values):
    assert at_fit(cells) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "120", "7"],
        ["1st", "2nd", "3rd", "3rd", "3rd"],
        ["2WD", "4WD"],
        ["1-", "2-", "2-", "3+"],
        ["None", "Na", "-", "?"],
        ["1.2.10", "1.3.11"],
        ["10.0.0.1", "10.0.0.2"],
        ["5", "x", "y"],
    ],
)
def test_text_that_resembles_something_else_stays_text(cells):
    assert at_fit(cells) == cells


@pytest.mark.parametrize("seed", range(6))
def test_random_numbers_in_any_locale(seed):
    rng = random.Random(seed)
    values = [round(rng.uniform(-1, 1) * 10 ** rng.randrange(9), 2) for _ in range(200)]
    thousands, decimal = [(",", "."), (".", ","), (" ", ","), ("", ","), ("'", "."), ("", ".")][
        seed
    ]
    cells = [
        f"{value:,.2f}".translate({ord(","): thousands, ord("."): decimal}) for value in values
    ]
    assert at_fit(cells) == values


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%Y年%m月%d日", "%Y-%m-%dT%H:%M:%S.%fZ"),
        *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p"),
        *("%A, %B %d, %Y", "%a %d/%m/%Y", "%a, %d %b %Y %H:%M:%S GMT"),
        *("%Y-%m", "%Y年%m月", "%b %Y", "%B %Y", "%b-%Y"),
    ],
)
def test_random_dates_in_any_spelling(form):
    rng = random.Random(0)
    moments = [datetime(1990, 1, 1) + timedelta(seconds=rng.uniform(0, 1e9)) for _ in range(60)]
    cells = [moment.strftime(form) for moment in moments]
    with pytest.warns(NearkinWarning, match="two digits") if "%y" in form else nullcontext():
        assert at_fit(cells) == [datetime.strptime(cell, form) for cell in cells]


@pytest.mark.parametrize(
    "cells", [["Monday", "Sun", "Sat"], ["May", "June"], ["Spring 2020", "Fall 2021"], ["1999-00"]]
)
def test_parts_of_dates_are_categories(cells):
    assert at_fit(cells) == cells


def test_zones_move_to_utc_and_spellings_may_mix():
    cells = ["2024-01-31T12:00+05:30", "2024-01-31 01:30:00-0500", "31st Jan 2024 6:30 am"]
    assert at_fit(cells) == [datetime(2024, 1, 31, 6, 30)] * 3


def test_a_word_in_most_cells_is_not_said_to_be_unlike_most():
    with pytest.raises(ValueError, match="'<1' is not a number, unlike others in the column"):
        at_fit([*"23456", *["<1"] * 9])


class TestDoubt:
    def test_a_doubtful_number_names_its_place_and_the_flag(self):
        message = r"row 3, column 'a': '1,234' may mean 1234 \(--decimal point\) or 1.234 \(--dec"
        with pytest.raises(ValueError, match=message):
            at_fit(["12", "1,234"], favors_point=True)
        assert at_fit(["12", "1,234"], decimal="point") == [12, 1234]
        assert at_fit(["12", "1,234"], decimal="comma") == [12, 1.234]

    def test_a_point_is_decimal_in_a_comma_separated_file(self):
        assert at_fit(["1.234"], favors_point=True) == [1.234]
        with pytest.raises(ValueError, match="--decimal"):
            at_fit(["1.234"])

    def test_other_columns_settle_it_if_they_agree(self):
        assert at_fit(["1.234"], ["2,5"]) == [1234]
        assert at_fit(["1,234"], ["2.5"]) == [1234]
        with pytest.raises(ValueError, match="may mean"):
            at_fit(["1,234"], ["2,5"], ["2.5"])

    def test_one_slip_does_not_divide_a_column_by_a_thousand(self):
        with pytest.raises(ValueError, match="may mean"):
            at_fit(["3,750", "3,800", "3,25"], ["1.5", "2.5", "3.5"])

    def test_day_or_month_first(self):
        with pytest.raises(ValueError, match=r"1 February 2024 \(--date-order day-first\) or 2 J"):
            at_fit(["01/02/2024"])
        assert at_fit(["01/02/2024"], date_order="month-first") == [datetime(2024, 1, 2)]
        assert at_fit(["01/02/2024"], ["13/02/2024"]) == [datetime(2024, 2, 1)]

    def test_the_fitted_table_settles_it_unless_the_new_one_differs(self):
        number, date = ColumnSpec("a", "number"), ColumnSpec("a", "date")
        assert at_predict(["1.234"], number, decimal="comma") == [1234]
        assert at_predict(["1.234", "2.5"], number, decimal="comma") == [1.234, 2.5]
        assert at_predict(["01/02/2024"], date, date_order="day-first") == [datetime(2024, 2, 1)]
        with pytest.raises(ValueError, match="may mean"):
            at_predict(["1.234"], number, favors_point=True, decimal="comma")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            ["1", "2", "about 3"],
            "'about 3' is not a number.*--missing 'about 3'.*--categorical 'a'",
        ),
        (["1", "2", "inf"], "not a finite number"),
        (["1", "2", "1e999"], "not a number"),
        (["1.5", "2.5", "3,5"], "not a number under --decimal point"),
        (["1", "2", "3k"], "not a bare number"),
        (["1%", "2%", "0.03"], "not in %"),
        (["$1", "$2", "€3"], r"not in \$"),
        (["2024-01-01", "2024-01-02", "2024-02-30"], "not a date"),
        (["2024-01-01", "2024-01-02", "45366"], "day number"),
    ],
)
def test_a_cell_that_does_not_fit_is_named(cells, message):
    with pytest.raises(ValueError, match=f"t.csv, row 4, column 'a': .*{message}"):
        at_fit(cells)


def test_a_late_word_is_found_in_a_long_column():
    with pytest.raises(ValueError, match=r"row 9002.*'lost'"):
        at_fit([*map(str, range(9000)), "lost"])


def test_a_frequent_word_does_not_turn_measurements_into_categories():
    cells = ["unknown"] * 20 + ["1", "2", "3", "4", "5"]
    with pytest.raises(ValueError, match="--missing 'unknown'"):
        at_fit(cells)
    assert at_fit(cells, missing=["Unknown"]) == [None] * 20 + [1, 2, 3, 4, 5]


def test_units_must_be_those_of_the_fitted_table():
    assert at_predict(["5", "6"], ColumnSpec("a", "number", "kg")) == [5, 6]
    assert at_predict(["$5", "6"], ColumnSpec("a", "number")) == [5, 6]
    table, column = table_of(["5 mm"]), ColumnSpec("length_mm", "number")
    assert parse_columns(table, {0: column}, ParseOptions(), ParseOptions()).frame.item() == 5
    for cells, unit in ((["5 lb"], "kg"), (["0.05"], "%"), (["5%"], "")):
        with pytest.raises(ValueError, match="that the model was fitted on"):
            at_predict(cells, ColumnSpec("a", "number", unit))


@pytest.mark.parametrize("kind", ["number", "date", "boolean", "category"])
def test_a_column_of_missing_values_can_be_of_any_kind(kind):
    assert at_predict(["", "NA"], ColumnSpec("a", kind, known=["x"])) == [None, None]


class TestCategories:
    def test_padding_and_split_accents_are_invisible(self):
        assert at_fit([" café ", "cafe\u0301", "café\x00"]) == ["café"] * 3

    def test_variants_join_the_most_frequent_with_a_warning(self):
        with pytest.warns(NearkinWarning, match="row 2.*'MALE' is read as 'male'.*--verbatim 'a'"):
            assert at_fit(["MALE", "male", "male.", "male"]) == ["male"] * 4

    def test_verbatim_keeps_case_and_na(self):
        column = ColumnSpec("a", "category", verbatim=True)
        assert at_predict(["AA", "Aa", "NA", ""], column) == ["AA", "Aa", "NA", None]

    def test_new_rows_take_the_fitted_spelling(self):
        column = ColumnSpec("a", "category", known=["Male", "007", "2009", "AA", "Aa"])
        cells = ["male", "7", "2009.0", "Aa", "aa", "other"]
        assert at_predict(cells, column) == ["Male", "007", "2009", "Aa", "aa", "other"]


@pytest.mark.parametrize("form", ["31/12/{}", "31-Dec-{}", "31.12.{} 00:00:00.0000"])
def test_years_of_two_digits_are_read_as_in_excel(form):
    with pytest.warns(NearkinWarning, match="row 2, .* 31 December 2000.* 1930 to 2029"):
        dates = at_fit([form.format(f"{year:02}") for year in range(100)])
    assert [date.year for date in dates] == [*range(2000, 2030), *range(1930, 2000)]


def test_integers_that_become_one_number_are_pointed_out():
    with pytest.warns(NearkinWarning, match=f"row 4, .* {2**60 + 1} and {2**60} .*--categorical"):
        at_fit([str(2**60), "7", str(2**60 + 1)])
    assert at_fit([str(2**60 + 1), str(2**60 + 1), str(2**61)]) == [2**60, 2**60, 2**61]


@pytest.mark.parametrize("seed", range(5))
def test_columns_read_together_are_as_when_read_alone(seed):
    rng = random.Random(seed)
    shares_weight = [
        ["1.5", "-2", "NA", ""],
        ["1,5", "2", " 3 "],
        ["5%", "7%"],
        ["$1,200.50", "3"],
        ["007", "12"],
        ["u", "v", "-", "NA"],
        ["true", "FALSE"],
        ["2024-01-31", ""],
        ["", "?"],
    ]
    columns = [rng.sample(pool * 4, 8) for pool in rng.choices(shares_weight, k=30)]
    names = [f"c{at}" for at in range(30)]
    table = RawTable("t", names, pl.DataFrame(columns, names, orient="col"), pl.Series(range(8)))
    kinds = {at: infer_column(name, table.column(at), ()) for at, name in enumerate(names)}
    evident = infer_plain_columns(table, range(30), ())
    assert evident
    assert evident.items() <= kinds.items()
    together = parse_columns(table, kinds, ParseOptions()).frame
    assert [values.to_list() for values in together] == list(map(at_fit, columns))
