"""Rows stay with their targets, or the user is told why they may not.

Each row's target, weight and group can be worked out from its columns, so no order is assumed.
"""

import itertools
import threading
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker, wait
from scipy import sparse

from nearkin import NearkinWarning
from nearkin.distributed import KNeighborsRegressor, KNeighborsRegressorCV, NearestNeighbors
from nearkin.distributed.cluster import LOOPBACK_ONLY
from nearkin.distributed.data.checksums import with_checksum
from tests.distributed.conftest import UNWATCHED

COUNT = 120
SALES = pd.DataFrame({"shop": np.arange(COUNT) * 7 % 30, "x": np.arange(COUNT, dtype=float)})
SALES = SALES.assign(y=2 * SALES["x"], weight=SALES["x"] % 2, a=0.0, b=0.0, c=0.0)
SHOPS = pd.DataFrame({"shop": range(30), "size": 1.0})
FEATURES = ["x", "a", "b", "c"]
RUNS = itertools.count()


def merged(table):
    return table.merge(dd.from_pandas(SHOPS, npartitions=2), on="shop", broadcast=False)


def delayed_at_random(block):
    time.sleep(np.random.default_rng(next(RUNS)).uniform(0, 0.02))
    return block


def permuted_anew(block):
    return block.sample(frac=1, random_state=next(RUNS))


def sales(step=lambda block: block):
    return dd.from_pandas(SALES, npartitions=3).map_partitions(step, meta=SALES[:0])


STEPS = {
    "merge": merged,
    "shuffle": lambda table: table.shuffle("shop").repartition(npartitions=2),
    "set_index": lambda table: table.set_index("shop"),
    "sort": lambda table: table.sort_values("shop").sample(frac=0.8),
    "drop_duplicates": lambda table: table.shuffle("y").drop_duplicates(subset=["shop"]),
    "no seed": lambda table: table.map_partitions(permuted_anew, meta=SALES[:0]),
}


def assert_rows_have_their_targets(model):
    queries = SALES[FEATURES] if hasattr(model, "feature_names_in_") else SALES[FEATURES].values
    errors = model.predict(queries) - SALES["y"]
    assert (errors == 0).sum() == model.n_samples_fit_


@pytest.fixture
def on_disk():
    """The shuffle that Dask takes without a client."""
    with dask.config.set({"dataframe.shuffle.method": "disk"}):
        yield


@pytest.fixture
def parquet(tmp_path):
    """Dask joins these files into more or fewer partitions, depending on the columns wanted."""
    for number in range(6):
        SALES[20 * number : 20 * (number + 1)].to_parquet(tmp_path / f"{number}.parquet")
    return dd.read_parquet(tmp_path)


@pytest.mark.parametrize("step", STEPS)
def test_a_frame_keeps_its_targets(client, on_disk, step):
    table = STEPS[step](sales(delayed_at_random))
    model = KNeighborsRegressor(1).fit(table[FEATURES], table["y"])
    assert_rows_have_their_targets(model)


@pytest.mark.parametrize("step", ["merge", "set_index"])
def test_arrays_from_a_frame_keep_their_targets(client, on_disk, step):
    table = STEPS[step](sales(delayed_at_random))
    for X in (table[FEATURES], table[FEATURES].values):
        assert_rows_have_their_targets(KNeighborsRegressor(1).fit(X, table["y"].values))


def test_arrays_share_a_random_step(client):
    whole = da.from_array(SALES[[*FEATURES, "y"]].values, chunks=(40, 5))
    whole = whole.map_blocks(lambda block: permuted_anew(pd.DataFrame(block)).values, dtype=float)
    assert_rows_have_their_targets(KNeighborsRegressor(1).fit(whole[:, :4], whole[:, 4]))


def test_parquet_files_keep_their_targets(client, parquet):
    table = merged(parquet)
    model = KNeighborsRegressor(1).fit(table[FEATURES], table["y"])
    assert_rows_have_their_targets(model)
    assert model.score(table[FEATURES], table["y"]) == 1


def test_weights_and_groups_stay_with_their_rows(client):
    def split_if_aligned(X, y, groups):
        assert (np.asarray(groups) == y / 2 % 2).all()
        yield np.flatnonzero(y >= 40), np.flatnonzero(y < 40)

    class Splitter:
        split = staticmethod(split_if_aligned)

        def get_n_splits(self, *_, **__):
            return 1

    table = sales(permuted_anew)
    model = KNeighborsRegressorCV(2, weights="uniform", metric="euclidean", cv=Splitter())
    model.fit(table[["x"]], table["y"], table["weight"], groups=table["weight"])
    odd = SALES[SALES["weight"] == 1]
    assert (model.predict(odd[["x"]] - 0.25) == odd["y"]).all()
    spoiled = table["y"] + 50 * (1 - table["weight"])
    assert model.score(table[["x"]] - 0.25, spoiled, table["weight"]) == 1


def test_an_order_that_the_user_cannot_repeat_is_pointed_out(client, on_disk):
    table = merged(sales())
    model = KNeighborsRegressor(1).fit(table[FEATURES], table["y"], np.ones(COUNT))
    with pytest.warns(NearkinWarning, match="X comes from a merge.*answers may not line up"):
        model.predict(table[FEATURES])
    with pytest.warns(NearkinWarning, match="training table comes from a merge.*answers"):
        model.predict(None)
    with pytest.warns(NearkinWarning, match="positions that kneighbors gives"):
        model.kneighbors(SALES[FEATURES])
    with pytest.warns(NearkinWarning, match="X and y may not line up.*persist"):
        model.fit(table[FEATURES], SALES["y"].values)

    table = table.persist()
    rows = table.compute()
    model.fit(table[FEATURES], rows["y"].values)
    assert (model.predict(table[FEATURES]).compute() == rows["y"]).all()
    assert model.kneighbors(rows[FEATURES])[1].ravel().tolist() == list(range(COUNT))


def test_a_clusters_own_shuffle_is_repeatable(client):
    table = merged(sales(delayed_at_random))
    model = KNeighborsRegressor(1).fit(table[FEATURES], table["y"].compute().values)
    assert (model.predict(table[FEATURES]).compute() == table["y"].compute()).all()


@pytest.mark.parametrize("step", [merged, lambda table: table.groupby("shop").max()])
def test_arrays_with_different_plans_are_pointed_out(client, parquet, step):
    table = step(parquet)
    with pytest.warns(NearkinWarning, match="X and y may not line up.*persist"):
        KNeighborsRegressor(1).fit(table[FEATURES].values, table["y"].values)


@pytest.fixture
def with_ties(tmp_path):
    """Nine files, which Dask joins in one way for a single column and in another for most."""
    rng = np.random.default_rng(0)
    x = rng.permutation(1800).astype(float)
    rows = pd.DataFrame({"x": x, "y": 2 * x, "shop": x % 40, "unique": -x})
    rows[["a", "b", "c"]] = rng.random((len(x), 3))
    rows["month"] = np.arange(len(x)) // 200 * 3 + x % 3  # only the files are in its order
    rows["name"] = rows["shop"].astype(str)
    dd.from_pandas(rows, npartitions=9).to_parquet(tmp_path)
    return dd.read_parquet(tmp_path)


def assert_targets_are_right(model, table):
    rows = table.compute()
    queries = rows[FEATURES] if hasattr(model, "feature_names_in_") else rows[FEATURES].values
    assert (model.predict(queries) == 2 * rows["x"]).all()


@pytest.mark.parametrize("method", ["disk", "tasks", "p2p"])
@pytest.mark.parametrize("sort", ["sort_values", "set_index"])
def test_arrays_whose_ties_a_sort_has_parted_are_refused(client, with_ties, sort, method):
    with dask.config.set({"dataframe.shuffle.method": method}):
        table, model = getattr(with_ties, sort)("shop"), KNeighborsRegressor(1)
        for X in (table[FEATURES], table[FEATURES].values.astype("f4")):
            with pytest.raises(ValueError, match=r"X and y do not line up.*'shop'.*its column"):
                model.fit(X, table["y"].values + 0)
        assert_targets_are_right(model.fit(table[FEATURES], table["y"]), with_ties)


def test_sorted_weights_groups_and_scores_are_checked_too(client, with_ties):
    table = with_ties.sort_values("shop", ascending=False)
    X, y, array = table[FEATURES], table["y"], (-table["unique"].values) * 2
    with pytest.raises(ValueError, match="X and groups do not line up"):
        KNeighborsRegressorCV().fit(X, y, groups=array)
    with pytest.raises(ValueError, match="X and sample_weight do not line up"):
        KNeighborsRegressor(1).fit(X, y, array)
    table = table.persist()
    model = KNeighborsRegressor(1).fit(table[FEATURES].values, table["y"].values)
    assert_targets_are_right(model, with_ties)
    with pytest.raises(ValueError, match="X and y do not line up"):
        model.score(X.values, array)


def test_sorts_that_differ_only_in_their_divisions_are_told_apart(client, with_ties):
    table = dd.from_pandas(with_ties.compute(), npartitions=2)
    ours, theirs = (table.set_index("shop", divisions=[0, middle, 39]) for middle in (10, 30))
    with pytest.raises(ValueError, match="X and y do not line up"):
        KNeighborsRegressor(1).fit(ours[FEATURES].values, theirs["y"].values)


@pytest.mark.parametrize("by", ["unique", ["shop", "name"]])
def test_arrays_of_a_sort_that_keeps_its_order_are_accepted(client, with_ties, by):
    table = with_ties.sort_values(by)
    with pytest.warns(NearkinWarning, match="X and y may not line up"):
        model = KNeighborsRegressor(1).fit(table[FEATURES].values, table["y"].values)
    assert_targets_are_right(model, with_ties)


@pytest.mark.parametrize("sort", ["sort_values", "set_index"])
def test_a_sort_that_needs_no_shuffle_is_checked(client, with_ties, sort):
    table = getattr(with_ties, sort)("month")
    assert_targets_are_right(KNeighborsRegressor(1).fit(table[FEATURES], table["y"]), with_ties)
    with pytest.warns(NearkinWarning, match="X and y may not line up"):
        KNeighborsRegressor(1).fit(table[FEATURES].values, table["y"].values)


def test_arrays_that_each_repeat_a_random_step_are_pointed_out(client):
    table = sales(permuted_anew)
    with pytest.warns(NearkinWarning, match="y gives other rows each time"):
        KNeighborsRegressor(1).fit(table[FEATURES].values, table["y"].values)


def test_index_labels_in_another_order_are_pointed_out(client):
    rows = SALES.sample(frac=1, random_state=0)
    with pytest.warns(NearkinWarning, match="same index labels in a different order"):
        KNeighborsRegressor().fit(dd.from_pandas(rows[FEATURES], npartitions=3), rows["y"])
    table = dd.from_pandas(rows[FEATURES], npartitions=3, sort=False)
    assert_rows_have_their_targets(KNeighborsRegressor(1).fit(table, rows["y"]))


@pytest.fixture
def fragile():
    """A client whose workers a test may remove."""
    with (
        dask.config.set(UNWATCHED | {"distributed.scheduler.active-memory-manager.start": False}),
        LocalCluster(n_workers=2, threads_per_worker=2, processes=False, **LOOPBACK_ONLY) as made,
        Client(made) as client,
    ):
        yield client


def lose(client, address):
    scheduler = client.cluster.scheduler
    client.sync(scheduler.remove_worker, address, stimulus_id="lost")


def lose_first_shard(client, model):
    wait(model._index.shards)
    lose(client, client.who_has(model._index.shards[:1]).popitem()[1][0])


def test_a_merge_is_computed_again_in_the_same_order(fragile):
    table = merged(sales(delayed_at_random))
    model = KNeighborsRegressor(1).fit(table[FEATURES], table["y"])
    before = model.kneighbors(SALES[FEATURES])[1]
    lose_first_shard(fragile, model)
    assert_rows_have_their_targets(model)
    assert (model.kneighbors(SALES[FEATURES])[1] == before).all()


def test_a_block_that_comes_back_changed_is_an_error(fragile):
    model = NearestNeighbors().fit(sales(permuted_anew)[FEATURES])
    lose_first_shard(fragile, model)
    with pytest.raises(ValueError, match="rows or their order had changed"):
        model.kneighbors(SALES[FEATURES])


TARGETS_BEGUN, WORKER_LOST, DOOMED = threading.Event(), threading.Event(), []


def wait_for_the_loss(block):
    if not WORKER_LOST.is_set():
        DOOMED.append(get_worker().address)
        TARGETS_BEGUN.set()
        WORKER_LOST.wait(30)
    return block


def test_a_worker_lost_between_rows_and_targets(fragile):
    """The finished block of X survives, and the random step that it shares with y does not."""
    scheduler, whole = fragile.cluster.scheduler, dask.delayed(permuted_anew)(SALES)
    rows = dask.delayed(lambda block: block[FEATURES].values)(whole)
    targets = dask.delayed(lambda block: wait_for_the_loss(block["y"].values))(whole)
    X, y = da.from_delayed(rows, (COUNT, 4), float), da.from_delayed(targets, (COUNT,), float)

    def finished_blocks():
        wanted = (task for task in list(scheduler.tasks.values()) if task.who_wants)
        return [task.key for task in wanted if task.who_has and "with_checksum" in task.key[0]]

    def lose_the_worker():
        TARGETS_BEGUN.wait(30)
        while not (keys := finished_blocks()):
            time.sleep(0.01)
        fragile.sync(scheduler.replicate, keys=keys, n=2)
        lose(fragile, DOOMED[0])
        WORKER_LOST.set()

    (thread := threading.Thread(target=lose_the_worker, daemon=True)).start()
    model = KNeighborsRegressor(1).fit(X, y)
    thread.join(30)
    assert WORKER_LOST.is_set()
    assert_rows_have_their_targets(model)


@pytest.mark.parametrize(
    "block",
    [
        SALES.assign(text=SALES["x"].astype(str))[["text"]],
        SALES["shop"].astype("category"),
        pd.Series([[1], [2, 3], {"a": 4}]),
        pd.Series(pd.date_range("2020", periods=3)),
        SALES.values,
        np.array([["a", 1], ["b", None]], dtype=object),
        np.ma.masked_equal([0, 1, 2], 0),
        sparse.csr_array(np.eye(3)),
    ],
)
def test_a_checksum_tells_order_but_not_layout(block):
    backwards = np.arange(block.shape[0])[::-1]
    turned = getattr(block, "iloc", block)[backwards]
    restored = getattr(turned, "iloc", turned)[backwards]
    assert (
        with_checksum(turned).checksum
        != with_checksum(block).checksum
        == with_checksum(restored).checksum
    )
