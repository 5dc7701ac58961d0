"""A folder of Parquet files against the same rows in one file."""

import shutil
import socket
import sys
from pathlib import Path

import dask
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import nearkin
from nearkin.storage import ModelFileError, read_model, write_model
from tests.cli.conftest import run as run
from tests.distributed.tables import mixed_frame

VERSION_1 = Path(__file__).parent / "version1"


def table(count, seed=0):
    frame, amounts = mixed_frame(count, seed)
    return pl.from_pandas(frame).with_columns(
        pl.col("size").cast(pl.Float32),
        pl.col("day").dt.date(),
        amount=amounts.to_numpy(),
        grade=np.digitize(amounts, [6.5, 8]),
        code=np.char.add("h", np.arange(count).astype(str)),
    )


TABLE, NEW = table(120), table(9, seed=1)
FEATURES = ["size", "town", "age", "day", "is_new"]


def write_folder(rows, folder=Path("homes")):
    folder.mkdir(exist_ok=True)
    for number, start, stop in ((1, 0, 50), (2, 50, 52), (3, 52, 52), (10, 52, None)):
        rows[start:stop].write_parquet(folder / f"part.{number}.parquet")
    (folder / "_SUCCESS").touch()


@pytest.fixture(autouse=True)
def files(run):
    write_folder(TABLE)
    TABLE.write_parquet("homes.parquet")
    NEW.write_csv("new.csv")


@pytest.fixture
def there(cluster):
    return "--scheduler", cluster.scheduler_address


@pytest.mark.parametrize(
    "more",
    [
        ["--ignore", "code"],
        ["new.csv", "--id", "code", "--metric", "manhattan", "--scaling", "robust"],
        ["--id", "code", "--categorical", "grade"],
    ],
)
def test_neighbors_are_those_in_one_file(run, there, more):
    expected = run("neighbors", "homes.parquet", *more, "-k", 4).rows
    assert run("neighbors", "homes", *more, "-k", 4, *there).rows == expected


@pytest.mark.parametrize(("target", "other"), [("grade", "amount"), ("amount", "grade")])
def test_fit_chooses_without_the_rows_it_is_tested_on(run, there, target, other):
    with_missing = TABLE.with_columns(pl.when(pl.int_range(120) != 60).then(target).alias(target))
    write_folder(with_missing)
    flags = "--target", target, "--id", "code", "--ignore", other, "--metric", "euclidean"
    outcome = run("fit", "homes", *flags, "-o", "m.nearkin", "--json", *there)
    report, known = outcome.json, with_missing.drop_nulls(target)
    assert "dropped 1 row" in outcome.err
    assert report.keys() == run("fit", "homes.parquet", *flags, "-k", 1, "--json").json.keys()
    assert (report["columns"][2]["kind"], report["missing_counts"]["age"]) == ("number", 5)

    X = known[FEATURES].with_columns(pl.col("size").cast(pl.String).cast(pl.Float64))
    is_classification = target == "grade"
    y = known[target].to_numpy().astype(str if is_classification else float)
    is_held = np.isin(range(119), np.random.default_rng(0).choice(119, 24, replace=False))
    tuned = nearkin.KNeighborsClassifierCV if is_classification else nearkin.KNeighborsRegressorCV
    local = tuned(metric="euclidean").fit(X.filter(~is_held), y[~is_held])
    guesses, truth = local.predict(X.filter(is_held)), y[is_held]
    error = (
        np.mean(guesses != truth) if is_classification else np.sqrt(np.mean((guesses - truth) ** 2))
    )
    assert report["chosen"] == local.best_params_ | {"p": None, "metric_params": {}}
    assert (report["error"]["value"], report["error"]["test_rows"]) == (pytest.approx(error), 24)
    if is_classification:
        loss = log_loss(truth, local.predict_proba(X.filter(is_held)), labels=local.classes_)
        assert report["ranking"]["log_loss"] == pytest.approx(loss)

    nearkin.save(tuned(**local.best_params_).fit(X, y), "local.nearkin")
    more = ["--probabilities"] * is_classification
    expected = run("predict", "local.nearkin", "new.csv", *more).rows
    assert run("predict", "m.nearkin", "new.csv", *more, *there).rows == expected
    NEW.with_columns(age=pl.col("age") + 1e3).write_csv("far.csv")
    expected = run("predict", "local.nearkin", "far.csv").err
    assert "far outside" in expected
    assert run("predict", "m.nearkin", "far.csv", *there).err == expected
    expected = run("evaluate", "local.nearkin", "new.csv", "--target", target, "--json")
    assert expected.json["error"]["test_rows"] == len(NEW)
    assert run("evaluate", "m.nearkin", "new.csv", "--json", *there) == expected
    card = run("info", "m.nearkin", "--json").json
    assert all(card[key] == report[key] for key in card.keys() & report.keys())
    assert (card["training_rows"], card["classes"]) == (
        119,
        ["0", "1", "2"] if is_classification else None,
    )
    assert (card["holds_training_rows"], card["predict_flags"]) == (False, more)


def test_a_large_folder_is_tuned_on_a_sample(run, there, monkeypatch):
    monkeypatch.setattr("nearkin.cli.cluster.fit.MAX_LEAVE_ONE_OUT_ROWS", 50)
    monkeypatch.setattr("nearkin.cli.cluster.fit.SPLIT_ROWS", 20)
    flags = "--target", "amount", "--id", "code", "--metric", "euclidean", "-o", "m.nearkin"
    assert run("fit", "homes", *flags, *there).status == 0
    assert "split0_test_score" in nearkin.load("m.nearkin").cv_results_


@pytest.fixture
def version_1(run):
    shutil.copytree(VERSION_1, ".", dirs_exist_ok=True)
    return "predict", "FolderModel.nearkin", "queries.csv"


def test_a_version_1_file_gives_its_answers_on_a_local_cluster(run, version_1):
    assert run(*version_1, "--threads", 1).predictions == ["2.5", "11.5"]
    assert "K = 2" in run("info", "FolderModel.nearkin").out
    assert dask.config.get("scheduler", None) is None


def test_evaluate_points_out_the_folders_own_rows(run, there, version_1):
    outcome = run("evaluate", "FolderModel.nearkin", "rows/b.parquet", *there)
    assert "100% of the rows of rows/b.parquet match a training row" in outcome.err


@pytest.mark.parametrize("method", ["predict", "predict_proba", "score", "kneighbors", "explain"])
def test_in_python_the_model_of_a_folder_says_how_to_use_it(method):
    model = nearkin.load(VERSION_1 / "FolderModel.nearkin")
    with pytest.raises(AttributeError, match=f"no {method}, .* but in rows. .*'nearkin predict'"):
        getattr(model, method)


def test_a_model_notices_what_happens_to_its_files(run, there, version_1):
    second = Path("rows/b.parquet")
    shutil.copy(second, "rows/c.parquet")
    outcome = run(*version_1, *there)
    assert outcome.predictions == ["2.5", "11.5"]
    assert "1 file that the model was not fitted on" in outcome.err

    pl.read_parquet(second).with_columns(pl.col("y") + 1).write_parquet(second)
    assert "b.parquet has changed since the model" in run(*version_1, *there).refusal
    second.write_text("no table")
    assert "changed since it was fitted" in run(*version_1, *there).refusal
    second.unlink()
    assert "b.parquet has gone" in run(*version_1, *there).refusal
    shutil.rmtree("rows")
    assert "rows has gone" in run(*version_1, *there).refusal


@pytest.mark.parametrize(
    "damage",
    [
        {"files_": []},
        {"task": "guessing"},
        {"best_index_": 99},
        {"folder": 3},
        {"n_samples_fit_": 0},
        {"cv_results_": {"params": [{"metric": "euclidean"}]}, "best_index_": 0},
    ],
)
def test_a_damaged_model_is_refused(damage):
    model = read_model(VERSION_1 / "FolderModel.nearkin")[0]
    vars(model).update(damage)
    write_model(model, "damaged.nearkin")
    with pytest.raises(ModelFileError, match="damaged"):
        nearkin.load("damaged.nearkin")


FIT = "fit", "homes", "--target", "amount", "--id", "code"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*FIT, "--groups", "town"), "--groups does not apply to a folder"),
        ((*FIT, "--report", "r.html"), "--report does not apply"),
        ((*FIT, "--skip-row", 3), "--skip-row does not apply"),
        ((*FIT, "--model", "rbf"), "only knn does"),
        ((*FIT, "--threads", 1), "--threads does not apply with --scheduler: a cluster's"),
        ((*FIT, "--metric", "gower"), "with --metric manhattan and --scaling minmax."),
        ((*FIT, "-k", 100), "-k 100 is too large"),
        (("fit", "homes", "--target", "town", "--task", "regression"), "needs numbers"),
        (("fit", "homes", "--target", "code"), "differs in every row"),
        (("fit", "homes", "--target", ""), "'--target': it is empty"),
        (("fit", "homes", "--target", "amout"), "Did you mean 'amount'?"),
        (("fit", "homes.parquet", "--target", "amount"), "--scheduler needs a folder"),
        (("neighbors", "homes", "--metric", "seuclidean"), "variances as --metric-param V."),
        (("neighbors", "homes", "--sheet", "a"), "--sheet does not apply"),
        (("neighbors", "homes", "-k", 120, "--id", "code"), "only 119 other rows"),
        (("predict", "FolderModel.nearkin", "queries.csv", "--explain", 1), "--explain does not"),
        (("predict", "FolderModel.nearkin", "queries.csv", "--report", "r"), "--report does not"),
        (("predict", "FolderModel.nearkin", "queries.csv", "--probabilities"), "is for classes"),
    ],
)
def test_what_cannot_work_is_refused(run, there, version_1, arguments, message):
    assert message in run(*arguments, *there).refusal


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.lit(np.inf).alias("age"), "part.2.parquet, row 1, column 'age': inf is not a finite"),
        (pl.lit(-1.0).alias("age"), "part.2.parquet, row 1, column 'age'"),
        (pl.col("age").cast(pl.String), "column 'age' is String, but Float64 in an earlier file"),
        (pl.lit(1).alias("more"), "has the column 'more'"),
    ],
)
def test_a_fault_is_placed_in_its_file(run, there, change, message):
    TABLE[50:52].with_columns(change).write_parquet("homes/part.2.parquet")
    assert message in run("neighbors", "homes", "--id", "code", "--metric", "kl", *there).refusal


def test_folders_that_hold_no_table(run, there):
    Path("empty").mkdir()
    assert "no .parquet file" in run("neighbors", "empty", *there).refusal
    write_folder(TABLE.with_columns(vector=pl.concat_list("size", "age")))
    assert "--ignore 'vector'" in run("neighbors", "homes", *there).refusal


def test_a_model_that_holds_its_rows_takes_no_scheduler(run, there):
    nearkin.save(nearkin.KNeighborsRegressor(1).fit([[0]], [0]), "m.nearkin")
    assert "holds its rows" in run("predict", "m.nearkin", "new.csv", *there).refusal


def test_an_absent_scheduler(run):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert (
            "no Dask scheduler answers" in run("neighbors", "homes", "--scheduler", address).refusal
        )


def test_a_missing_extra(run, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("nearkin.distributed")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert 'pip install "nearkin[dask]"' in run("neighbors", "homes").refusal
