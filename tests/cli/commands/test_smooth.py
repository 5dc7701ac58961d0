import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from nearkin import LocalRegressor

GENERATOR = np.random.default_rng(0)
A, B = GENERATOR.uniform(0, 6, (2, 60)).round(3)
Y = (np.sin(A) + B / 3 + GENERATOR.normal(0, 0.1, 60)).round(3)
TABLE = pl.DataFrame({"code": [f"{at:03}" for at in range(60)], "a": A, "b": 100 * B, "y": Y})


@pytest.fixture
def smooth(run):
    def smooth(*flags, table=TABLE):
        table.write_csv("table.csv")
        return run("smooth", "table.csv", "--target", "y", *flags)

    return smooth


def added(outcome):
    return np.array([[float(cell or "nan") for cell in row[-2:]] for row in outcome.rows[1:]]).T


def test_a_curve_is_the_estimators_and_the_cells_stay_as_typed(smooth):
    outcome = smooth("--along", "a", "--span", "0.5", "--degree", "1")
    model = LocalRegressor(0.5).fit(A[:, None], Y)
    assert outcome.rows[0] == ["code", "a", "b", "y", "smoothed", "standard_error"]
    assert outcome.rows[8][0] == "007"
    assert_allclose(added(outcome), model.predict(A[:, None], return_std=True), rtol=1e-12)

    hat = LocalRegressor(0.5).fit(A[:, None], np.eye(60)).predict(A[:, None])
    noise = np.sqrt(np.sum((Y - hat @ Y) ** 2) / np.sum((np.eye(60) - hat) ** 2))
    assert outcome.err.splitlines()[1:] == [
        "Span                     0.5: a line through the nearest 30 rows",
        f"Equivalent parameters    {np.sum(hat**2):.2f}",
        f"Residual standard error  {noise:.3g}",
    ]


def test_two_columns_are_found_scaled_and_mapped(smooth):
    outcome = smooth("-o", "out.jsonl", "--plot", "map.png")
    model = LocalRegressor("auto", degree=2, scaling="standard").fit(TABLE[["a", "b"]], Y)
    lines = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert_allclose([line["smoothed"] for line in lines], model.predict(TABLE[["a", "b"]]))
    assert "'y' along 'a' and 'b', from 60 rows" in outcome.out
    assert "chosen by cross-validation" in outcome.out
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_dates_and_missing_cells(smooth):
    days = [str(np.datetime64("2024-01-01") + at) for at in range(30)]
    values = [2.0 * at + at % 2 / 100 for at in range(30)]
    days[3], values[10], values[29] = None, None, None
    table = pl.DataFrame({r"$\day$": days, "y": values})
    outcome = smooth("--span", "0.5", "--plot", "curve.svg", table=table)
    assert outcome.rows[4][-2:] == ["", ""]
    assert_allclose(added(outcome)[0][[10, 29]], [20, 58], atol=0.02)
    assert "in 1 row (row 5), so the new cells are empty" in outcome.err
    assert "extrapolated in 1 row (row 31)" in outcome.err
    assert "95% confidence band" in Path("curve.svg").read_text()


def test_robust_names_the_outlier(smooth):
    table = TABLE.with_columns(y=pl.Series(np.where(np.arange(60) == 20, 9, Y)))
    outcome = smooth("--robust", "--span", "0.6", table=table)
    assert "Left out as outliers     1 row (row 22)" in outcome.err
    assert abs(added(outcome)[0][20] - Y[20]) < 0.5


def test_a_large_table_is_interpolated(smooth):
    x = np.linspace(0, 6, 5001)
    outcome = smooth("--span", "0.05", table=pl.DataFrame({"x": x, "y": np.sin(x)}))
    assert_allclose(added(outcome)[0], np.sin(x), atol=1e-3)
    assert "Interpolation error" in outcome.err


@pytest.mark.parametrize(
    ("flags", "table", "words"),
    [
        ("--along y", TABLE, "is the target"),
        ("--along a,a", TABLE, "twice"),
        ("--along a --ignore a", TABLE, "--along and to --ignore"),
        ("--along a,b,code", TABLE, "one or two columns, not 3"),
        ("--along code", TABLE, "add --numeric 'code'"),
        ("--numeric code", TABLE, "3 columns to smooth along: 'code', 'a', 'b'"),
        ("--ignore a,b", TABLE, "no column to smooth along"),
        ("--along a --scaling robust", TABLE, "only 'a' is used"),
        ("--span 0.05", TABLE, "takes 3 of the 60 rows"),
        ("--span nan", TABLE, "above 0"),
        ("--plot a.csv", TABLE, ".png, .svg or .pdf"),
        ("--plot none/a.png", TABLE, "no folder"),
        ("-o a.png", TABLE, "does not write .png"),
        ("", TABLE.with_columns(y=pl.Series(["oops", *map(str, Y[1:])])), "or --skip-row 2."),
        ("", TABLE[:7], "at least 8 are needed"),
        ("--along a", TABLE.with_columns(a=1.5), "one value in every row"),
        ("", TABLE.with_columns(y=pl.lit("tall")), "--target needs numbers"),
        ("", TABLE.with_columns(y=None), "no values in column 'y'"),
    ],
)
def test_refusals(smooth, flags, table, words):
    assert words in smooth(*flags.split(), table=table).refusal


def test_a_map_has_no_blank_stripes_between_a_columns_few_values(smooth, monkeypatch):
    from matplotlib.axes import Axes

    drawn = []
    monkeypatch.setattr(Axes, "contour", lambda *given, **_: drawn.append(given[3]))
    table = pl.DataFrame({"a": np.arange(300.0), "b": np.arange(300) % 3, "y": np.resize(Y, 300)})
    smooth("--span", "1", "--plot", "map.svg", table=table)
    assert not np.ma.is_masked(drawn[0])


def test_a_warning_keeps_the_word_and_in_a_columns_name(smooth):
    table = pl.DataFrame({"tax and fees": [None, *A[1:]], "y": Y})
    assert "no value of 'tax and fees' in 1 row" in smooth("--span", "1", table=table).err
