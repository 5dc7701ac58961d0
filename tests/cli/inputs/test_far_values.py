from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import nearkin
from nearkin.cli.inputs import far_values
from nearkin.cli.inputs.far_values import FarValueCounter, summary_rows
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable

AREAS = np.linspace(50, 200, 31)
X = pl.DataFrame({"area": AREAS, "age": AREAS % 7})


def far_lines(outcome):
    assert outcome.status == 0, outcome.err
    return [line for line in outcome.err.splitlines() if "far outside" in line]


@pytest.mark.parametrize(
    "model",
    [
        nearkin.AutoRegressor(["knn"], cv=2),
        nearkin.KNeighborsRegressorCV(3),
        nearkin.KNeighborsRegressorCV(3, metric="gower"),
        nearkin.KNeighborsClassifier(3),
        nearkin.LocalRegressor(),
        nearkin.RBFNetworkRegressor(),
        nearkin.SVC(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_kind_of_model_names_the_row_and_the_column(run, write, model):
    nearkin.save(model.fit(X, AREAS // 70), "m")
    table = write("new.csv", "area,age", "80,1", "14530,2", "260,3", "20,0")
    (line,) = far_lines(run("predict", "m", table))
    assert "new.csv has 1 row far outside" in line
    assert line.endswith("column 'area' has 14530 in row 3 (training: 50 to 200).")


def test_sparse_rows_have_ranges_too(run, write, monkeypatch):
    monkeypatch.setattr(far_values, "_SAMPLE_CELLS", 1)
    rows = sparse.csr_array(np.eye(150, 2, -1) * 7)
    nearkin.save(nearkin.KNeighborsRegressor(1).fit(rows, np.arange(150)), "m")
    (line,) = far_lines(run("predict", "m", write("new.csv", "a,b", "7,0", "0,700")))
    assert "column 'x1' has 700 in row 3 (training: 0 to 7)" in line


def test_a_date_years_past_the_last_is_far(run, write):
    days = [date(2000, 1, 1) + timedelta(200 * at) for at in range(31)]
    nearkin.save(nearkin.KNeighborsRegressorCV(3).fit(pl.DataFrame({"sold": days}), AREAS), "m")
    (line,) = far_lines(run("predict", "m", write("new.csv", "sold", "2017-05-01", "2019-05-01")))
    assert "'sold' has 2019-05-01 in row 3 (training: 2000-01-01 to 2016-06-05)" in line


def test_a_value_that_is_read_as_missing_is_not_called_far_too(run, write, auto_regressor):
    outcome = run("predict", auto_regressor[0], write("new.csv", "x,kind", "-9999,u"))
    assert "read as missing" in outcome.err
    assert not far_lines(outcome)


def test_an_absurd_value_gets_one_warning_and_hides_no_other(run, write):
    nearkin.save(nearkin.KNeighborsRegressorCV(3).fit(X, AREAS), "m")
    outcome = run("predict", "m", write("new.csv", "area,age", "1e12,1"), "--comparables", 1)
    assert far_lines(outcome) == outcome.err.splitlines() != []
    outcome = run("predict", "m", write("new.csv", "area,age", "1e12,1", "-99,1"))
    far, code = outcome.err.splitlines()
    assert "1 row far outside" in far
    assert "row 3" in code
    assert "never negative" in code


@pytest.mark.parametrize(
    ("model", "unit"),
    [
        (nearkin.AutoRegressor(["knn"], cv=2), 1),
        (nearkin.KNeighborsRegressor(3, metric="haversine", metric_params={"degrees": True}), 1),
        (nearkin.KNeighborsRegressorCV(3, metric="haversine"), np.pi / 180),
    ],
)
@pytest.mark.parametrize("east_end", [179.5, 182])
def test_longitudes_go_round(run, write, model, unit, east_end):
    longitudes = (np.linspace(east_end - 4, east_end, 31) + 180) % 360 - 180
    places = pl.DataFrame({"lat": AREAS % 7 * unit, "lon": longitudes * unit})
    nearkin.save(model.fit(places, AREAS * 7 % 11), "m")
    queries = (f"{3 * unit},{east * unit}" for east in (179, -179, 181, -160))
    (line,) = far_lines(run("predict", "m", write("new.csv", "lat,lon", *queries)))
    west, east = longitudes[[0, -1]] * unit
    assert line.endswith(f"has {-160 * unit:.7g} in row 5 (training: {west:.7g} to {east:.7g}).")


def counter_of(training):
    columns = [ColumnSpec(f"c{at}", "number") for at in range(training.shape[1])]
    return FarValueCounter(columns, summary_rows(training), skips_fill_values=False)


def test_one_short_warning_covers_all_batches():
    counter = counter_of(np.tile(AREAS[:, None], 5))
    for column in [4, 0, 1, 2, 3, 4]:
        values = np.where(np.arange(5) == column, 1000.0, np.full((1000, 5), np.nan))
        counter.add(RawTable.empty("new.csv", 1000), pl.DataFrame(values))
    (message,) = counter.messages()
    assert message.startswith("new.csv has 6,000 rows")
    assert message.index("'c4'") < message.index("1,995 more") < message.index("'c0'")
    assert message.endswith("and likewise 2 more columns.")


@pytest.mark.parametrize("law", ["normal", "uniform", "exponential", "lognormal", "poisson"])
def test_ordinary_rows_are_hardly_ever_far(law):
    values = getattr(np.random.default_rng(0), law)(size=(5500, 10)).astype(float)
    counter = counter_of(values[:500])
    counter.add(RawTable.empty("new.csv", 5000), pl.DataFrame(values[500:]))
    assert counter.n_rows <= (25 if law == "lognormal" else 0)
