"""--metric, -p and --metric-param, from a file to predictions."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances

import nearkin

RANDOM = np.random.default_rng(0)
ROWS, QUERIES = RANDOM.uniform(1, 80, (30, 3)).round(3), RANDOM.uniform(1, 80, (8, 3)).round(3)
TARGETS = np.arange(30) + 0.5


@pytest.fixture
def write_rows(write):
    def write_rows(name, header, *parts):
        rows = np.column_stack(parts).tolist()
        return write(name, header, *(",".join(map(str, row)).replace("nan", "") for row in rows))

    return write_rows


def fit(run, table, flags):
    return run("fit", table, "--target", "y", "-o", "m", *flags.split())


def assert_nearest_predict(outcome, distances):
    assert_allclose(np.array(outcome.predictions, float), TARGETS[distances.argmin(axis=1)])


@pytest.mark.parametrize(
    ("flags", "name", "params"),
    [
        ("--metric lp -p 0.5 --scaling none", "minkowski", {"p": 0.5}),
        ("-p 2 --metric-param w=9,0,1 --scaling none", "minkowski", {"w": [9, 0, 1]}),
        ("--metric js", "jensenshannon", {}),
        ("--metric mahalanobis", "mahalanobis", {"VI": np.linalg.inv(np.cov(ROWS.T))}),
        ("--metric seuclidean --metric-param V=1,50,400", "seuclidean", {"V": [1, 50, 400]}),
        (
            "--metric mahalanobis --metric-param VI=2,1,0;1,2,0;0,0,9",
            "mahalanobis",
            {"VI": [[2, 1, 0], [1, 2, 0], [0, 0, 9]]},
        ),
        ("--metric geodesic --metric-param n_neighbors=30 --scaling none", "euclidean", {}),
    ],
)
def test_the_nearest_row_is_scipys(run, write_rows, flags, name, params):
    assert fit(run, write_rows("t.csv", "a,b,c,y", ROWS, TARGETS), f"-k 1 {flags}").err == ""
    outcome = run("predict", "m", write_rows("new.csv", "c,b,a", QUERIES[:, ::-1]))
    assert_nearest_predict(outcome, cdist(QUERIES, ROWS, name, **params))


@pytest.mark.parametrize("names", ["north,east", "Lon,Lat", "pickup_longitude,pickup_latitude"])
def test_haversine_finds_the_latitude(run, write_rows, names):
    order = [0, 1] if names.startswith("north") else [1, 0]
    table = write_rows("t.csv", f"{names},y", ROWS[:, order], TARGETS)
    report = fit(run, table, "-k 1 --metric haversine --metric-param degrees=true").out
    assert "haversine distance (degrees = True), no scaling" in report
    outcome = run("predict", "m", write_rows("new.csv", names, QUERIES[:, order]))
    distances = haversine_distances(np.radians(QUERIES[:, :2]), np.radians(ROWS[:, :2]))
    assert_nearest_predict(outcome, distances)
    gap = run("predict", "m", write_rows("new.csv", names, [[1, 2], [3, np.nan]]))
    assert f"no value in new.csv, row 3, column '{names.split(',')[1]}'" in gap.refusal


def test_gaps_reach_nan_euclidean_unfilled(run, write_rows):
    rows, queries = ROWS.copy(), QUERIES.copy()
    rows[::4, 0] = queries[::2, 1] = np.nan
    table = write_rows("t.csv", "a,b,c,y", rows, TARGETS)
    assert fit(run, table, "--json").json["gaps"] == "filled"
    assert fit(run, table, "-k 1 --metric nan_euclidean --json").json["gaps"] == "skipped"
    scales = np.nanstd(rows, axis=0)
    new = write_rows("new.csv", "a,b,c", queries)
    distances = nan_euclidean_distances(queries / scales, rows / scales)
    assert_nearest_predict(run("predict", "m", new), distances)

    nearkin.save(nearkin.KNeighborsRegressor(1, metric="nan_euclidean").fit(rows, TARGETS), "m")
    assert_nearest_predict(run("predict", "m", new), nan_euclidean_distances(queries, rows))


def test_gower_reads_text_and_gaps(run, write):
    rows = ["20,x,1.5", "30,y,2.5", "60,x,3.5", ",z,4.5", "59,y,5.5"]
    report = fit(run, write("t.csv", "age,town,y", *rows), "-k 1 --metric gower --json").json
    assert (report["chosen"]["scaling"], report["gaps"]) == ("none", "skipped")
    outcome = run("predict", "m", write("new.csv", "town,age,id", "X,28,a", "z,,b", "y,58,c"))
    assert (outcome.predictions, outcome.err) == (["1.5", "4.5", "5.5"], "")

    outcome = run("predict", "m", write("new.csv", "town,age,id", "w,31,a", ",,b"))
    assert outcome.predictions == ["2.5", "3.5"]
    assert "row 2, column 'town': the model has never seen 'w'" in outcome.err
    assert "new.csv, row 3: no training row is in reach" in outcome.err


def test_a_plain_gower_model_from_python(run, write):
    X = pl.DataFrame({"age": [20, 30, 60], "town": list("xyx")})
    for rows in (X, X.rows()):
        nearkin.save(nearkin.KNeighborsClassifier(1, metric="gower").fit(rows, list("abc")), "m")
        new = write("t.csv", "age,town", "28,x", ",y")
        assert run("predict", "m", new).predictions == ["a", "b"]


def test_one_weight_serves_all_that_a_column_becomes(run, write):
    rows = [f"{x},{'abc'[x % 3]},{'abc'[x % 3]}" for x in range(30)]
    table = write("t.csv", "x,kind,y", *rows)
    for weights, error in (("0,1", 0), ("1,0", 1)):
        report = fit(run, table, f"-k 1 -p 2 --metric-param w={weights} --json").json
        assert report["error"]["value"] == pytest.approx(error, abs=0.2)


def test_precomputed_distances_give_what_their_rows_give(run, write_rows):
    targets = ROWS[:, 0].copy()
    targets[4] = np.nan
    names = ",".join(f"to{row}" for row in range(30))
    table = write_rows("t.csv", "a,b,c,y", ROWS, targets)
    expected = fit(run, table, "--metric euclidean --scaling none --json").json
    answers = run("predict", "m", write_rows("new.csv", "a,b,c", QUERIES)).predictions

    table = write_rows("t.csv", f"y,{names}", targets, cdist(ROWS, ROWS))
    report = fit(run, table, "--metric precomputed --json").json
    assert report["error"] == pytest.approx(expected["error"] | {"linear_model": None})
    assert report["left_out"] == {"to4": "its row has no target"}
    outcome = run("predict", "m", write_rows("new.csv", names, cdist(QUERIES, ROWS)))
    assert_allclose(np.array(outcome.predictions, float), np.array(answers, float))


def test_distances_in_another_order_than_the_rows_are_pointed_out(run, write):
    table = write("t.csv", "b,a,c,y", "1,0,5,1.5", "0,1,4,2.5", "4,5,0,3.5")
    warning = fit(run, table, "--metric precomputed").err
    assert "row 2, column 'b' should be the distance from a row to itself" in warning


def test_a_graph_in_pieces_names_the_flag(run, write):
    table = write("t.csv", "x,y", *(f"{x + x // 5 * 99},{x}.5" for x in range(10)))
    warning = fit(run, table, "--metric geodesic --metric-param n_neighbors=2").err
    assert "raise --metric-param n_neighbors" in warning
    assert "raise --metric-param n_neighbors" in run("predict", "m", table).err


MIXED = ["kind,a,b,y", "p,1,2,1.5", "q,2,1,2.5", "r,5,5,", "r,3,BAD,3.5", "p,4,4,4.5"]
PLACES = ["a,b,y", "0.1,0.2,1.5", "0.2,0.1,2.5", "BAD,0.3,3.5"]
SQUARE = ["a,b,c,y", "0,1,2,1.5", "1,0,BAD,2.5", "2,1,0,3.5"]


@pytest.mark.parametrize(
    ("lines", "cell", "flags", "message"),
    [
        (MIXED, "1e305", "--scaling none", "table has 1e+305 in t.csv, row 5, column 'b'. Rescale"),
        (MIXED, "1e305", "--metric gower", "1e+305 in t.csv, row 5, column 'b'. Rescale"),
        (MIXED, "-3", "--metric kl", "-3 in t.csv, row 5, column 'b', is negative. --metric kl"),
        (MIXED, "3", "--metric kl --scaling standard", "after --scaling standard; try --scal"),
        (MIXED, "3", "--metric haversine", "has 'kind', 'a', 'b' in use"),
        (MIXED, "3", "--metric haversine --ignore a", "column 'kind' is read as a category"),
        (MIXED, "3", "--metric precomputed --ignore kind", "has 5 rows and 2 columns"),
        (MIXED, "3", "-p 2 --metric-param w=1,2", "--metric-param w is for 2 columns, but the"),
        (MIXED, "3", "-p 2 --metric-param w=1,2,-1", "--metric-param w cannot contain negative"),
        (MIXED, "3", "--metric seuclidean --metric-param V=1,2,3", "'kind' has categories"),
        (MIXED, "3", "--metric cosine --metric-param w=1", "--metric cosine does not take 'w'"),
        (MIXED, "3", "--metric-param w=1", "needs a --metric"),
        (MIXED, "3", "-p 1 --metric-param w", "must be NAME=VALUE"),
        (MIXED, "3", "-p 1 --metric-param w=1,x", "'x' is not a number"),
        (MIXED, "3", "-p 1 --metric-param w=1 --metric-param w=2", "given twice"),
        (MIXED, "3", "--metric lp --metric-param p=1", "Use -p"),
        (MIXED, "3", "-p 0", "-p 0.0 is not valid: p must be a number above 0 for minkowski. --me"),
        (MIXED, "3", "--metric gowre -p 1", "--metric gowre is not known. Did you mean 'gower'"),
        (MIXED, "3", "--metric geodesic --metric-param step=cosine -p 1", "no effect"),
        (MIXED, "3", "--metric geodesic --metric-param n_neighbors=0", "param n_neighbors must"),
        (MIXED, "3", "--metric gower --metric-param w=0,0,0", "--metric-param w is zero for all"),
        (MIXED, "3", "--metric kl --metric js --metric-param w=1", "--metric kl or --metric js do"),
        (PLACES, "1", "--metric haversine --metric-param degrees=2", "--metric-param degrees must"),
        (MIXED, "3", "--metric pyfunc", "only from Python"),
        (MIXED, "3", "--metric mine.py:distance", "only from Python"),
        (PLACES, "59.3", "--metric haversine", "latitude 59.3 in t.csv, row 4, column 'a'"),
        (PLACES, "59.3", "--metric haversine", "For degrees, use --metric-param degrees=true."),
        (PLACES, "99", "--metric geodesic --metric-param step=haversine", "row 4, column 'a'"),
        (PLACES, "", "--metric haversine", "no value in t.csv, row 4, column 'a'"),
        (SQUARE, "", "--metric precomputed", "row 3, column 'c' has no value"),
        (SQUARE, "-1", "--metric precomputed", "error: -1 is in t.csv, row 3, column 'c'"),
        (SQUARE, "1", "--metric precomputed --scaling minmax", "Use --scaling auto"),
        (SQUARE, "1", "--metric precomputed --metric lp", "--metric precomputed cannot be tried"),
    ],
)
def test_errors_speak_of_the_file_and_the_flags(run, write, lines, cell, flags, message):
    table = write("t.csv", *(line.replace("BAD", cell) for line in lines))
    assert message in fit(run, table, flags).refusal


def test_a_fault_that_shows_only_when_its_row_is_held_out(run, write):
    rows = [f"{x}e-200,{x}.5" for x in range(1, 10)]
    table = write("t.csv", "x,y", *rows[:6], "1e200,0.5", *rows[6:])
    assert "1e+200 in t.csv, row 8, column 'x' is too far" in fit(run, table, "--model knn").refusal
    # The automatic model takes it for a fill value.
    warnings = fit(run, table, "--model auto").err
    assert "1e+200 in t.csv, row 8, column 'x'" in warnings
    assert "read as missing" in warnings


def test_a_faulty_query_is_named_by_its_cell(run, write):
    fit(run, write("t.csv", *(line.replace("BAD", "3") for line in MIXED)), "--metric js")
    outcome = run("predict", "m", write("new.csv", "b,kind,a", "1,p,1", "", "2,q,-7"))
    assert "-7 in new.csv, row 4, column 'a', is negative" in outcome.refusal
